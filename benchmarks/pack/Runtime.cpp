// What run.py calls. Each function gives null, or else why it failed.
#include "runtime/Encoding.h"
#include "runtime/include/taper.h"

#include <algorithm>

using namespace taper::runtime;

namespace {

struct Loaded {
  std::shared_ptr<Program> program;
  /// Of the last call.
  std::vector<Result> results;
  Stream stream = nullptr;
};

} // namespace

static const char *describe(const Status &status) {
  static std::string message;
  if (!status.failed())
    return nullptr;
  message = status.error().message;
  return message.c_str();
}

static TensorView toView(const TaperTensor &tensor, Gpu *gpu) {
  TensorView view = {DType(tensor.dtype),
                     {tensor.sizes, tensor.rank},
                     tensor.strides,
                     tensor.data};
  view.gpu = gpu;
  return view;
}

extern "C" {

/// `api` is "cuda" or "opencl".
const char *taper_pack_describe(const char *api, const char **name,
                                int64_t *capability) {
  Expected<Gpu *> gpu = Gpu::open(api);
  if (!gpu.failed()) {
    *name = (*gpu)->getInfo().name.c_str();
    *capability = (*gpu)->getInfo().capability;
  }
  return describe(gpu);
}

const char *taper_pack_load(const char *code, size_t bytes,
                            const TaperTensor *weights, size_t count,
                            Loaded **loaded) {
  Expected<ProgramCode> decoded = decodeCode({code, bytes});
  if (decoded.failed())
    return describe(decoded);
  auto program = Program::create(std::move(*decoded));
  if (program.failed())
    return describe(program);
  std::vector<std::string_view> views;
  for (const TaperTensor &weight : std::span(weights, count))
    views.emplace_back(
        static_cast<const char *>(weight.data),
        *getDenseBytes(DType(weight.dtype), {weight.sizes, weight.rank}));
  if (Status status = (*program)->prepare(views, 1); status.failed())
    return describe(status);
  *loaded = new Loaded{*program};
  return nullptr;
}

const char *taper_pack_run(Loaded *loaded, const TaperTensor *inputs,
                           size_t count, bool areOnGpu, Stream stream) {
  std::vector<TensorView> views;
  for (const TaperTensor &input : std::span(inputs, count))
    views.push_back(
        toView(input, areOnGpu ? loaded->program->getGpu() : nullptr));
  loaded->results.clear();
  loaded->stream = stream;
  auto results = loaded->program->run(views, 1, std::nullopt, {},
                                      {stream, /*keepsResults=*/true});
  if (!results.failed())
    loaded->results = std::move(*results);
  return describe(results);
}

const char *taper_pack_wait(Loaded *loaded) {
  return describe(loaded->program->getGpu()->synchronize());
}

/// Copies result `index` of the last call to the host.
const char *taper_pack_read(Loaded *loaded, size_t index,
                            const TaperTensor *to) {
  const TensorSpec &spec = loaded->program->getSignature().outputs[index];
  const Result &result = loaded->results[index];
  TensorView target = toView(*to, nullptr);
  if (spec.dtype != target.dtype ||
      !std::ranges::equal(result.sizes, target.sizes))
    return describe(Error{"a result is " +
                          describeTensor(getName(spec.dtype), result.sizes)});
  std::vector<int64_t> strides =
      getDenseStrides(result.sizes, spec.order, getElementBytes(spec.dtype));
  TensorView source = {spec.dtype, result.sizes, strides.data(),
                       result.data.get()};
  source.gpu = loaded->program->getGpu();
  return describe(Queue{source.gpu, loaded->stream}.copy(source, target));
}

const char *taper_pack_free(Loaded *loaded) {
  loaded->results.clear();
  delete loaded;
  return nullptr;
}

} // extern "C"
