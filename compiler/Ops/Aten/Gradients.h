// What the definitions of backward operators share.
//
// They ignore `output_mask` and build every gradient, since those that nothing
// reads are removed.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// A gradient or a saved result, checked against the shape that the forward
/// operator gave it, in the dtype that arithmetic runs in.
inline Tensor expectShape(const Tensor &x, const Shape &shape,
                          std::string_view name = "grad_output") {
  require(sameShape(x.shape(), shape),
          "`{0}` must have the shape {1}, but has {2}", name, shape, x.shape());
  return widen(refine(x, shape));
}

/// The gradient of `take(x, axis, index)`, where `x` has `extent` elements
/// along `axis`.
inline Tensor takeBackward(const Tensor &grad, int64_t axis,
                           const Tensor &index, const Size &extent) {
  Shape shape = grad.shape();
  auto first = shape.begin() + axis;
  shape.insert(shape.erase(first, first + index.rank()), extent);
  return scatter(full(shape, 0, grad.dtype()), {index}, {axis}, axis, grad,
                 Combiner::Sum);
}

} // namespace taper::ops
