#include "runtime/Call.h"
#include "runtime/Device.h"

#include <mutex>
#include <unistd.h>

namespace taper::runtime {

namespace {

class CpuDevice final : public Device {
public:
  Gpu *getGpu() override { return nullptr; }
  Expected<Buffer> allocate(uint64_t bytes) override {
    Expected<Buffer> buffer = allocateBuffer(bytes);
    if (!buffer.failed())
      usage.add(*buffer);
    return buffer;
  }
  void releaseCache() override {
    releaseIdleWorkspaces();
    releaseIdleBuffers();
  }
  MemoryUsage &getUsage() override { return usage; }
  uint64_t getCachedBytes() override { return countIdleBytes(); }
  std::pair<uint64_t, uint64_t> getFreeAndTotalBytes() override {
    uint64_t page = getpagesize();
    return {page * sysconf(_SC_AVPHYS_PAGES), page * sysconf(_SC_PHYS_PAGES)};
  }
  Status copy(const TensorView &from, const TensorView &to) override {
    return Queue().copy(from, to);
  }
  Expected<std::vector<Result>> run(const Program &program,
                                    const Invocation &invocation) override;
  Status runTogether(const Program &program,
                     std::span<const Invocation> invocations,
                     bool isElementwise) override;
  Status synchronize() override { return {}; }

private:
  MemoryUsage usage;
};

/// Elements [first, first + count) of an invocation's vectors of `length`.
struct Piece {
  Status run(const Program &program) const;

  const Invocation *invocation;
  int64_t length, first, count;
};

} // namespace

Expected<std::vector<Result>> CpuDevice::run(const Program &program,
                                             const Invocation &invocation) {
  auto results =
      program.run(invocation.inputs, 0, invocation.seed, invocation.places);
  if (!results.failed())
    for (Result &result : *results)
      if (result.data)
        usage.add(result.data);
  return results;
}

Status Piece::run(const Program &program) const {
  if (count == length)
    return program.run(invocation->inputs, 1, std::nullopt, invocation->places);
  std::vector inputs(invocation->inputs.begin(), invocation->inputs.end());
  for (TensorView &input : inputs)
    if (!input.sizes.empty()) {
      input.sizes = {&count, 1};
      input.data = static_cast<char *>(input.data) + first * input.strides[0];
    }
  std::vector<Place> places;
  for (Place place : invocation->places) {
    size_t elementBytes = place.size() / length;
    places.push_back(place.subspan(first * elementBytes, count * elementBytes));
  }
  return program.run(inputs, 1, std::nullopt, places);
}

static int64_t getLength(const Invocation &invocation) {
  for (const TensorView &input : invocation.inputs)
    if (!input.sizes.empty())
      return input.sizes.front();
  return 1;
}

Status CpuDevice::runTogether(const Program &program,
                              std::span<const Invocation> invocations,
                              bool isElementwise) {
  constexpr int64_t pieceLength = 32 << 10;
  struct Work {
    const Program &program;
    std::vector<Piece> pieces;
    std::mutex failing;
    Status status;
  } work{program};
  int64_t elements = 0, bytes = 0;
  for (const Invocation &invocation : invocations) {
    int64_t length = getLength(invocation), first = 0;
    int64_t step = isElementwise ? pieceLength : length;
    do {
      work.pieces.push_back(
          {&invocation, length, first, std::min(step, length - first)});
    } while ((first += step) < length);
    elements += length;
    for (const TensorView &input : invocation.inputs)
      bytes += *getDenseBytes(input.dtype, input.sizes);
    for (Place place : invocation.places)
      bytes += std::ssize(place);
  }

  // A profile shows the launch, and not its pieces.
  Profile *profile = std::exchange(getThreadProfile(), nullptr);
  int64_t start = readClock(), count = std::ssize(work.pieces);
  Team(0).parallelFor(
      count, elements > pieceLength ? 1 : count,
      [](void *context, int, int64_t begin, int64_t end) {
        auto &work = *static_cast<Work *>(context);
        for (int64_t i = begin; i < end; ++i)
          if (Status status = work.pieces[i].run(work.program);
              status.failed()) {
            std::scoped_lock lock(work.failing);
            work.status = status;
          }
      },
      &work);
  getThreadProfile() = profile;
  if (const auto &sites = program.getCode().sites; profile && !sites.empty())
    profile->push_back({sites.back(), 0, bytes, start, readClock()});
  return work.status;
}

Device &getCpuDevice() {
  // Tensors may be freed in the destructors of globals.
  static Device &device = *new CpuDevice;
  return device;
}

Device *&getEagerDevice() {
  static Device *device = nullptr;
  return device;
}

} // namespace taper::runtime
