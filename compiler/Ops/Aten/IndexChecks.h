// Checks of the indices that a user gives.
#pragma once

#include "compiler/Ops/Aten/Indices.h"

namespace taper::ops {

inline Tensor toIndices(const Tensor &index) {
  require(index.dtype() == DType::Int64 || index.dtype() == DType::Int32 ||
              index.numel().equals(0),
          "indices must be int64 or int32, but are {0}", index.dtype());
  return index.to(DType::Int64);
}

/// Positions along `axis`, which must be at least `least`.
inline Tensor checkFrom(const Size &least, const Tensor &index, const Tensor &x,
                        int64_t axis) {
  Tensor positions = toIndices(index);
  Size extent = x.size(axis);
  return guard(positions, (positions >= least) & (positions < extent),
               "index {0} is out of range for dim {1} of size {2}", axis,
               extent);
}

inline Tensor checked(const Tensor &index, const Tensor &x, int64_t axis) {
  return checkFrom(0, index, x, axis);
}

/// As `checked`, but a negative index counts from the end.
inline Tensor wrapped(const Tensor &index, const Tensor &x, int64_t axis) {
  Tensor positions = checkFrom(-x.size(axis), index, x, axis);
  return select(positions < 0, positions + x.size(axis), positions);
}

/// The positions in `x` of each element of `index`, with `along` for `axis`.
inline Tensors getCoordinates(const Tensor &x, int64_t axis,
                              const Tensor &along) {
  require(along.rank() == x.rank(),
          "the index {0} must have as many dims as the input {1}",
          along.shape(), x.shape());
  for (int64_t other : x.allAxes())
    if (other != axis)
      require(along.size(other) <= x.size(other),
              "the index {0} must not exceed the input {1}, except in dim {2}",
              along.shape(), x.shape(), axis);
  return alongLines(along, axis);
}

} // namespace taper::ops
