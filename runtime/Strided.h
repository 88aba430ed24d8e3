// Tensors as callers hold them, in any layout.
#pragma once

#include "runtime/Signature.h"

namespace taper::runtime {

class Gpu;

struct TensorView {
  DType dtype = DType::Float32;
  std::span<const int64_t> sizes;
  /// In bytes, one for each axis. They may be zero or negative.
  const int64_t *strides = nullptr;
  void *data = nullptr;
  bool isWritable = true;
  /// Its elements are the complex conjugates of what its memory holds.
  bool isConjugate = false;
  /// The device whose memory `data` is in, or null for the host.
  Gpu *gpu = nullptr;

  bool isEmpty() const;
  /// True if generated code can read it as a dense tensor of this axis order.
  bool hasLayout(std::span<const int64_t> order) const;
};

/// Nothing if a size is negative or the product overflows.
std::optional<int64_t> getDenseBytes(DType dtype,
                                     std::span<const int64_t> sizes);

/// The strides of a dense tensor, counting `unit` for an element.
std::vector<int64_t> getDenseStrides(std::span<const int64_t> sizes,
                                     std::span<const int64_t> order,
                                     int64_t unit);

/// A loop that steps through two tensors.
struct Loop {
  int64_t count, fromStride, toStride;
};

/// The fewest loops that visit both tensors, outermost in `to` first.
std::vector<Loop> getLoops(const TensorView &from, const TensorView &to);

/// Calls `visit` with the byte offsets of each iteration.
template <typename Visit>
void walkLoops(std::span<const Loop> loops, int64_t from, int64_t to,
               const Visit &visit) {
  if (loops.empty())
    return visit(from, to);
  const Loop &loop = loops.front();
  for (int64_t i = 0; i < loop.count; ++i)
    walkLoops(loops.subspan(1), from + i * loop.fromStride,
              to + i * loop.toStride, visit);
}

/// The two lie on the host, have one dtype and shape, and share no memory.
void copy(const TensorView &from, const TensorView &to);

/// True if two elements of `view` share a byte.
bool overlapsItself(const TensorView &view);
/// True if an element of `a` shares a byte with one of `b`.
bool overlap(const TensorView &a, const TensorView &b);

} // namespace taper::runtime
