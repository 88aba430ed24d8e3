#include "runtime/Strided.h"

#include <algorithm>
#include <cstring>

namespace taper::runtime {

bool TensorView::isEmpty() const {
  return std::ranges::find(sizes, 0) != sizes.end();
}

bool TensorView::hasLayout(std::span<const int64_t> order) const {
  int64_t stride = getElementBytes(dtype);
  if (reinterpret_cast<uintptr_t>(data) & (stride - 1))
    return false;
  for (size_t i = order.size(); i-- > 0;) {
    int64_t size = sizes[order[i]];
    if (size != 1 && strides[order[i]] != stride)
      return false;
    if (__builtin_mul_overflow(stride, size, &stride))
      return false;
  }
  return true;
}

std::optional<int64_t> getDenseBytes(DType dtype,
                                     std::span<const int64_t> sizes) {
  // An empty tensor has strides too, and they must not overflow either.
  int64_t bytes = getElementBytes(dtype);
  bool isEmpty = false;
  for (int64_t size : sizes) {
    isEmpty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(bytes, size ? size : 1, &bytes))
      return std::nullopt;
  }
  return isEmpty ? 0 : bytes;
}

std::vector<int64_t> getDenseStrides(std::span<const int64_t> sizes,
                                     std::span<const int64_t> order,
                                     int64_t unit) {
  std::vector<int64_t> strides(sizes.size());
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = unit;
    unit *= std::max<int64_t>(sizes[order[i]], 1);
  }
  return strides;
}

std::vector<Loop> getLoops(const TensorView &from, const TensorView &to) {
  std::vector<Loop> axes;
  for (size_t axis = 0; axis < to.sizes.size(); ++axis)
    if (to.sizes[axis] != 1)
      axes.push_back({to.sizes[axis], from.strides[axis], to.strides[axis]});
  std::ranges::sort(axes, std::greater(),
                    [](const Loop &loop) { return std::abs(loop.toStride); });

  std::vector<Loop> loops;
  for (Loop axis : axes) {
    if (!loops.empty() &&
        loops.back().fromStride == axis.count * axis.fromStride &&
        loops.back().toStride == axis.count * axis.toStride) {
      axis.count *= loops.back().count;
      loops.pop_back();
    }
    loops.push_back(axis);
  }
  return loops;
}

/// Copies in square tiles, so that a transposition uses whole cache lines on
/// both sides.
template <size_t Bytes>
static void copyPlane(const char *from, char *to, Loop rows, Loop columns) {
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.count; top += kTile)
    for (int64_t left = 0; left < columns.count; left += kTile)
      for (int64_t i = top; i < std::min(top + kTile, rows.count); ++i)
        for (int64_t j = left; j < std::min(left + kTile, columns.count); ++j)
          std::memcpy(to + i * rows.toStride + j * columns.toStride,
                      from + i * rows.fromStride + j * columns.fromStride,
                      Bytes);
}

void copy(const TensorView &from, const TensorView &to) {
  if (to.isEmpty())
    return;
  const char *source = static_cast<const char *>(from.data);
  char *target = static_cast<char *>(to.data);
  int64_t bytes = getElementBytes(to.dtype);

  std::vector<Loop> loops = getLoops(from, to);
  Loop columns = {1, bytes, bytes};
  if (!loops.empty()) {
    columns = loops.back();
    loops.pop_back();
  }
  if (columns.fromStride == bytes && columns.toStride == bytes)
    return walkLoops(loops, 0, 0, [&](int64_t fromOffset, int64_t toOffset) {
      std::memcpy(target + toOffset, source + fromOffset,
                  columns.count * bytes);
    });

  Loop rows = {1, 0, 0};
  auto densest = std::ranges::min_element(
      loops, {}, [](const Loop &loop) { return std::abs(loop.fromStride); });
  if (densest != loops.end()) {
    rows = *densest;
    loops.erase(densest);
  }
  auto *copyTiles = bytes == 1   ? copyPlane<1>
                    : bytes == 2 ? copyPlane<2>
                    : bytes == 4 ? copyPlane<4>
                    : bytes == 8 ? copyPlane<8>
                                 : copyPlane<16>;
  walkLoops(loops, 0, 0, [&](int64_t fromOffset, int64_t toOffset) {
    copyTiles(source + fromOffset, target + toOffset, rows, columns);
  });
}

namespace {
/// The addresses [begin, end).
struct Extent {
  intptr_t begin, end;
};
} // namespace

static Extent getExtent(const TensorView &view) {
  auto first = reinterpret_cast<intptr_t>(view.data);
  Extent extent = {first, first + getElementBytes(view.dtype)};
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    int64_t reach = (view.sizes[axis] - 1) * view.strides[axis];
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

/// Calls `visit` with the offset in `window` of each byte of `view` inside it.
template <typename Visit>
static void visitBytes(const TensorView &view, Extent window,
                       const Visit &visit) {
  std::vector<Loop> loops = getLoops(view, view);
  std::erase_if(loops, [](const Loop &loop) { return loop.toStride == 0; });
  int64_t start = reinterpret_cast<intptr_t>(view.data) - window.begin;
  int64_t bytes = getElementBytes(view.dtype);
  walkLoops(loops, start, start, [&](int64_t offset, int64_t) {
    int64_t end = std::min(offset + bytes, window.end - window.begin);
    for (int64_t byte = std::max<int64_t>(offset, 0); byte < end; ++byte)
      visit(byte);
  });
}

bool overlapsItself(const TensorView &view) {
  if (view.isEmpty())
    return false;
  // Ordinarily each axis steps over everything that the inner ones reach.
  std::vector<Loop> loops = getLoops(view, view);
  int64_t reach = getElementBytes(view.dtype);
  bool isNested = true;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (loop->toStride == 0)
      return true;
    isNested &= std::abs(loop->toStride) >= reach;
    reach += (loop->count - 1) * std::abs(loop->toStride);
  }
  if (isNested)
    return false;

  std::vector<bool> used(reach);
  bool found = false;
  visitBytes(view, getExtent(view), [&](int64_t byte) {
    found |= used[byte];
    used[byte] = true;
  });
  return found;
}

bool overlap(const TensorView &a, const TensorView &b) {
  if (a.isEmpty() || b.isEmpty())
    return false;
  Extent first = getExtent(a), second = getExtent(b);
  Extent common = {std::max(first.begin, second.begin),
                   std::min(first.end, second.end)};
  if (common.begin >= common.end)
    return false;

  // Slices of one tensor may interleave without touching.
  std::vector<bool> used(common.end - common.begin);
  bool found = false;
  visitBytes(a, common, [&](int64_t byte) { used[byte] = true; });
  visitBytes(b, common, [&](int64_t byte) { found |= used[byte]; });
  return found;
}

} // namespace taper::runtime
