// What the families that work with positions and masks share.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// All elements as a vector, in row-major order.
inline Tensor toRow(const Tensor &x) { return flatten(x, 0, x.rank()); }

/// For each element of `at`, its own position, but with its value for `axis`.
inline Tensors alongLines(const Tensor &at, int64_t axis) {
  Tensors coordinates;
  for (int64_t other : at.allAxes())
    coordinates.push_back(other == axis ? at : iota(at.shape(), other));
  return coordinates;
}

/// The elements at the positions `at` of each line along `axis`.
inline Tensor pickAlong(const Tensor &x, int64_t axis, const Tensor &at) {
  return x.rank() == 0 ? x : gather(x, alongLines(at, axis), x.allAxes(), 0);
}

/// How many elements of `mask` are true, as a 0-d tensor.
inline Tensor countTrue(const Tensor &mask) {
  return sum(mask.to(DType::Int64), mask.allAxes());
}

/// How many true elements come before each true one, in row-major order.
inline Tensor numberTrue(const Tensor &mask) {
  return reshape(scan(Combiner::Sum, toRow(mask).to(DType::Int64), 0) - 1,
                 mask.shape());
}

/// The row-major positions of the first `count` true elements, then -1.
Tensor findTrue(const Tensor &mask, const Size &count);

/// The row-major positions of all true elements. Their number is a new symbol.
Tensor findTrue(const Tensor &mask);

/// The position along each axis of `shape`, for row-major `positions`.
Tensors unravel(Tensor positions, const Shape &shape);

} // namespace taper::ops
