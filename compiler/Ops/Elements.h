// Small tensors as lists of numbers. ONNX passes shapes and axes in tensors,
// and computes them with the operators that it uses on data.
//
//   Shape sizes = getSizes(concat({tensorOf({n}), tensorOf({2, 3})}, 0));
//   // {n, 2, 3}, and nothing is read at run time
//
// An element is traced back through the ops that made it, as far as constants
// and sizes. Only one that depends on data is read from its tensor, once.
#pragma once

#include "compiler/Ops/Tensor.h"

namespace taper::ops {

/// An int64 vector.
Tensor tensorOf(const Shape &sizes);

/// The elements in row-major order, or nothing if one depends on data. They may
/// be symbolic.
std::optional<std::vector<Scalar>> findElements(const Tensor &x);

/// The elements in row-major order, read at run time if need be. Their number
/// is specialised.
std::vector<Scalar> getElements(const Tensor &x);

/// Requires `x` to have one element, whatever its rank.
Scalar getElement(const Tensor &x);

/// `getElements` of a tensor that is required to hold integers.
Shape getSizes(const Tensor &x);

/// These specialise the elements, as `Scalar::specialize` does. Use them only
/// for what decides a rank, an axis or the like.
Ints getInts(const Tensor &x);
std::vector<double> getReals(const Tensor &x);

} // namespace taper::ops
