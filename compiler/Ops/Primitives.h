// Core ops as they are: nothing is promoted, broadcast or recorded. For the
// builder's own files; definitions use Builder.h.
#pragma once

#include "compiler/Core/Elementwise.h"
#include "compiler/Ops/Builder.h"

namespace taper::ops::primitive {

Tensor constant(const Scalar &value, DType dtype);
Tensor cast(const Tensor &x, DType dtype);
Tensor elementwise(core::Elementwise kind, const Tensors &operands);
Tensor reshape(const Tensor &x, const Shape &shape);
Tensor transpose(const Tensor &x, const Ints &order);
Tensor broadcast(const Tensor &x, const Ints &axes, const Shape &shape);
Tensor reduce(Combiner combiner, const Tensor &x, const Ints &axes);

/// Whether the function promises that no symbolic size stretches.
bool hasStrictShapes();

/// The size that two symbolic sizes, either of which may be 1, broadcast to.
/// Sizes that have met before give the same symbol again.
Size mergeSizes(const Size &lhs, const Size &rhs);

/// Whether `merged` comes from `mergeSizes` of `size` and others.
bool isMergedInto(const Size &size, const Size &merged);

/// True if both are the same expressions. False proves nothing.
bool isSameShape(const Shape &lhs, const Shape &rhs);

} // namespace taper::ops::primitive
