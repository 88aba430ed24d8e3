// Copies to a GPU, from it and within it.
#include "runtime/Abi.h"
#include "runtime/gpu/Queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace taper::runtime {

static int64_t countBytes(const TensorView &view) {
  return getDenseBytes(view.dtype, view.sizes).value_or(INT64_MAX);
}

/// Whether the two are one run of bytes each, in the same order.
static bool lieAlike(const TensorView &from, const TensorView &to) {
  std::vector<Loop> loops = getLoops(from, to);
  int64_t bytes = getElementBytes(to.dtype);
  return loops.empty() || (loops.size() == 1 && loops[0].fromStride == bytes &&
                           loops[0].toStride == bytes);
}

Status Gpu::copyWithin(const TensorView &from, const TensorView &to,
                       Stream stream) {
  if (lieAlike(from, to))
    return driver->copy(stream, to.data, from.data, countBytes(to));
  Expected<LoadedModule *> module = getCopier();
  if (module.failed())
    return module.error();

  // The kernels move the widest words at which every element starts.
  std::vector<Loop> loops = getLoops(from, to);
  int64_t bytes = getElementBytes(to.dtype);
  auto source = reinterpret_cast<int64_t>(from.data);
  auto target = reinterpret_cast<int64_t>(to.data);
  int64_t offsets = source | target | bytes | 8;
  for (Loop loop : loops)
    offsets |= loop.fromStride | loop.toStride;
  int kernel = std::countr_zero(uint64_t(offsets));
  int64_t word = int64_t{1} << kernel;
  if (word < bytes)
    loops.push_back({bytes / word, word, word});

  std::vector<int64_t> arguments = {0, 0, 0, 1};
  int64_t count = 1;
  for (int axis = 0; axis < kTaperCopyAxes; ++axis) {
    Loop loop = {1, 0, 0};
    if (!loops.empty()) {
      loop = loops.back();
      loops.pop_back();
    }
    count *= loop.count;
    arguments.insert(arguments.end(), {loop.count, loop.fromStride / word,
                                       loop.toStride / word});
  }
  arguments[3] = count;
  int64_t width = copierCode.kernels[kernel].width;
  Status status;
  walkLoops(loops, source, target, [&](int64_t first, int64_t second) {
    arguments[1] = first;
    arguments[2] = second;
    if (!status.failed())
      status = launch(**module, stream, kernel, arguments,
                      (count + width - 1) / width);
  });
  return status;
}

/// One lies on the host, and the two lie alike.
Status Gpu::transfer(const TensorView &from, const TensorView &to,
                     Stream stream) {
  int64_t bytes = countBytes(to);
  if (from.gpu)
    return driver->download(stream, to.data, from.data, bytes);
  // A seed or a scalar should not have to wait for the device.
  constexpr int64_t fewBytes = 16, wordBytes = sizeof(uint32_t);
  if (bytes > fewBytes ||
      (bytes | reinterpret_cast<int64_t>(to.data)) % wordBytes)
    return driver->upload(stream, to.data, from.data, bytes);
  for (int64_t at = 0; at < bytes; at += wordBytes) {
    uint32_t word;
    std::memcpy(&word, static_cast<char *>(from.data) + at, wordBytes);
    if (Status status =
            driver->setWord(stream, static_cast<char *>(to.data) + at, word);
        status.failed())
      return status;
  }
  return {};
}

Status Gpu::copy(const TensorView &from, const TensorView &to, Stream stream) {
  if (Expected<Driver *> usable = getDriver(); usable.failed())
    return usable.error();
  if (to.isEmpty())
    return {};
  if (from.gpu && to.gpu)
    return copyWithin(from, to, stream);
  if (lieAlike(from, to))
    return transfer(from, to, stream);

  // It passes through a dense tensor in the order of the device's. That lies on
  // the host if the device's is dense itself.
  const TensorView &here = from.gpu ? from : to;
  std::vector<int64_t> order(here.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int64_t axis) {
    return std::pair(here.strides[axis], -axis);
  });
  std::vector<int64_t> strides =
      getDenseStrides(here.sizes, order, getElementBytes(here.dtype));
  TensorView middle = {here.dtype, here.sizes, strides.data()};
  middle.gpu = lieAlike(here, middle) ? nullptr : this;
  Expected<Buffer> buffer = Queue{middle.gpu, stream}.allocate(countBytes(to));
  if (buffer.failed())
    return buffer.error();
  middle.data = buffer->get();
  Queue queue{this, stream};
  Status status = queue.copy(from, middle);
  return status.failed() ? status : queue.copy(middle, to);
}

} // namespace taper::runtime
