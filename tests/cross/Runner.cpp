// Prepares and runs programs where there is no Python, as under an emulator.
//
//   runner prepare THREADS PROGRAM CODE WEIGHT...
//   runner run THREADS PROGRAM RESULTS INPUT...
//
// The first saves PROGRAM. The second writes RESULTS0, RESULTS1 and so on, and
// prints the kernels that it launched. An input's or a result's file is a line
// with the dtype and the sizes, and then the elements in row-major order.

#include "runtime/Encoding.h"
#include "runtime/File.h"
#include "runtime/ProgramFile.h"

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <sstream>

using namespace taper::runtime;
using Paths = std::span<char *const>;

[[noreturn]] static void fail(const std::string &message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(1);
}

static void require(const Status &status) {
  if (status.failed())
    fail(status.error().message);
}

template <typename T>
static T take(Expected<T> expected) {
  require(expected);
  return std::move(*expected);
}

namespace {

/// Dense and row-major.
class Tensor {
public:
  Tensor(DType dtype, std::vector<int64_t> shape)
      : dtype(dtype), sizes(std::move(shape)),
        buffer(take(allocateBuffer(getDenseBytes(dtype, sizes).value_or(0)))),
        bytes(static_cast<char *>(buffer.get()),
              getDenseBytes(dtype, sizes).value_or(0)) {
    std::vector<int64_t> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    strides = getDenseStrides(sizes, order, getElementBytes(dtype));
  }

  static Tensor read(const std::string &path) {
    std::string file = take(readFile(path)), name;
    size_t end = file.find('\n');
    std::istringstream line(file.substr(0, end));
    line >> name;
    std::vector<int64_t> sizes;
    for (int64_t size = 0; line >> size;)
      sizes.push_back(size);
    for (int number = 0; number < kNumDTypes; ++number) {
      if (name != getName(DType(number)))
        continue;
      Tensor tensor(DType(number), sizes);
      if (tensor.bytes.size() != file.size() - end - 1)
        break;
      file.copy(tensor.bytes.data(), tensor.bytes.size(), end + 1);
      return tensor;
    }
    fail(path + " holds no tensor");
  }

  void write(const std::string &path) const {
    std::string line = getName(dtype);
    for (int64_t size : sizes)
      line += " " + std::to_string(size);
    std::string_view pieces[] = {line, "\n", {bytes.data(), bytes.size()}};
    require(writeFileAtomically(path, pieces, Durability::Unsynced));
  }

  TensorView view() { return {dtype, sizes, strides.data(), bytes.data()}; }

private:
  DType dtype;
  std::vector<int64_t> sizes, strides;
  Buffer buffer;
  std::span<char> bytes;
};

} // namespace

static void prepare(int threads, const char *path, const char *code,
                    Paths weightPaths) {
  auto program = take(Program::create(take(decodeCode(take(readFile(code))))));
  std::vector<Buffer> weights;
  std::vector<std::string_view> views;
  for (const char *weightPath : weightPaths) {
    std::string weight = take(readFile(weightPath));
    auto *data = static_cast<char *>(
        weights.emplace_back(take(allocateBuffer(weight.size()))).get());
    views.emplace_back(data, weight.copy(data, weight.size()));
  }
  require(program->prepare(views, threads));
  require(saveProgram(*program, "", path));
}

/// The result for an input that is updated is that input afterwards.
static void run(int threads, const char *path, const std::string &prefix,
                Paths inputPaths) {
  auto program = take(loadProgram(path)).program;
  std::vector<Tensor> inputs;
  std::vector<TensorView> views;
  inputs.reserve(inputPaths.size());
  for (const char *input : inputPaths)
    views.push_back(inputs.emplace_back(Tensor::read(input)).view());

  static Profile profile;
  getThreadProfile() = &profile;
  std::vector<Result> results = take(program->run(views, threads));
  for (const auto &launch : profile)
    std::puts(launch.site.kernel.c_str());

  for (size_t i = 0; i < results.size(); ++i) {
    const TensorSpec &spec = program->getSignature().outputs[i];
    if (spec.updates) {
      inputs[*spec.updates].write(prefix + std::to_string(i));
      continue;
    }
    const Result &result = results[i];
    std::vector<int64_t> strides =
        getDenseStrides(result.sizes, spec.order, getElementBytes(spec.dtype));
    Tensor tensor(spec.dtype, result.sizes);
    copy({spec.dtype, result.sizes, strides.data(), result.data.get()},
         tensor.view());
    tensor.write(prefix + std::to_string(i));
  }
}

int main(int argc, char **argv) {
  std::string_view command = argc >= 5 ? argv[1] : "";
  if (command != "prepare" && command != "run")
    fail("usage: runner prepare THREADS PROGRAM CODE WEIGHT...\n"
         "       runner run THREADS PROGRAM RESULTS INPUT...");
  auto threads = int(std::strtol(argv[2], nullptr, 10));
  Paths rest(argv + 5, argv + argc);
  if (command == "prepare")
    prepare(threads, argv[3], argv[4], rest);
  else
    run(threads, argv[3], argv[4], rest);
}
