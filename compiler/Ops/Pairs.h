// Arithmetic on complex tensors, as pairs of real ones. For the builder's own
// files; definitions reach it through Tensor.h and Builder.h.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops::pairs {

using Unary = std::function<Tensor(const Tensor &)>;
using Binary = std::function<Tensor(const Tensor &, const Tensor &)>;

/// Applies to each part a function that never mixes the two.
Tensor map(const Tensor &z, const Unary &function);

/// Extends a product of real tensors that is linear in each operand.
Tensor multiplyBy(const Binary &product, const Tensor &lhs, const Tensor &rhs);

/// Either `x` or `dtype` is complex.
Tensor cast(const Tensor &x, DType dtype);

/// One operand may be real. It then has no imaginary part, rather than one of
/// zero, which would lose signed zeros and turn infinities into NaN.
Tensor add(const Tensor &lhs, const Tensor &rhs);
Tensor multiply(const Tensor &lhs, const Tensor &rhs);
Tensor divide(const Tensor &lhs, const Tensor &rhs);
Tensor equal(const Tensor &lhs, const Tensor &rhs);

Tensor product(const Tensor &z, const Ints &axes);
Tensor runningProduct(const Tensor &z, int64_t axis);

/// Principal values. The sign of a zero chooses the side of a branch cut.
Tensor abs(const Tensor &z);
Tensor sqrt(const Tensor &z);
Tensor rsqrt(const Tensor &z);
Tensor exp(const Tensor &z);
Tensor expm1(const Tensor &z);
Tensor log(const Tensor &z);
Tensor log1p(const Tensor &z);
Tensor log2(const Tensor &z);
Tensor sin(const Tensor &z);
Tensor cos(const Tensor &z);
Tensor tan(const Tensor &z);
Tensor asin(const Tensor &z);
Tensor acos(const Tensor &z);
Tensor atan(const Tensor &z);
Tensor sinh(const Tensor &z);
Tensor cosh(const Tensor &z);
Tensor tanh(const Tensor &z);
Tensor asinh(const Tensor &z);
Tensor acosh(const Tensor &z);
Tensor atanh(const Tensor &z);

} // namespace taper::ops::pairs
