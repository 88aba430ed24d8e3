// The tensor handle, and arithmetic on it.
//
//   Tensor vanishes = (x == 0) & ~isNan(y);
//   return select(vanishes, 0, x * log(y));
//
// Every function here promotes and broadcasts its operands as PyTorch does. It
// computes in the promoted dtype, so `widen` half precision first.
//
// A complex tensor is a pair of real ones. A function that has no meaning for
// it, such as `<` or `floor`, fails as unsupported.
#pragma once

#include "compiler/Ops/DType.h"
#include "compiler/Ops/Scalar.h"

#include <limits>

namespace taper::ops {

using Ints = std::vector<int64_t>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Tensor {
public:
  /// A Python number. It acts as a 0-d tensor, but gives way in promotion.
  Tensor(const Scalar &number);
  Tensor(const Size &number) : Tensor(Scalar(number)) {}
  template <Number T>
  Tensor(T number) : Tensor(Scalar(number)) {}

  DType dtype() const;
  const Shape &shape() const;
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  Size numel() const { return product(shape()); }
  /// A negative `dim` counts from the end.
  Size size(int64_t dim) const;

  /// The axis that a user's `dim` names; fails if there is none. As in PyTorch,
  /// 0 and -1 both give 0 on a 0-d tensor.
  int64_t axis(int64_t dim) const;
  /// The distinct axes that `dims` name, sorted. A 0-d tensor has none.
  Ints axes(const Ints &dims) const;
  Ints allAxes() const;

  bool isNumber() const;
  bool isFloat() const { return ops::isFloat(dtype()); }
  bool isComplex() const { return ops::isComplex(dtype()); }
  bool isBool() const { return dtype() == DType::Bool; }

  Tensor to(DType dtype) const;

  struct Node;
  explicit Tensor(Node node);
  const Node &getNode() const { return *node; }

private:
  std::shared_ptr<const Node> node;
};

using Tensors = std::vector<Tensor>;

/// The dtype that PyTorch gives an elementwise result, as `torch.result_type`.
DType resultType(const Tensors &operands);

/// `x` in the dtype that arithmetic on it runs in.
inline Tensor widen(const Tensor &x) { return x.to(getComputeType(x.dtype())); }

/// The parts are real, and at least one of them holds floats.
Tensor makeComplex(const Tensor &re, const Tensor &im);
/// These take real tensors too.
Tensor real(const Tensor &x);
Tensor imag(const Tensor &x);
Tensor conj(const Tensor &x);

/// On bools, `+` is or and `*` is and. Multiplying by a constant 1 is free.
Tensor operator+(const Tensor &lhs, const Tensor &rhs);
Tensor operator-(const Tensor &lhs, const Tensor &rhs);
Tensor operator*(const Tensor &lhs, const Tensor &rhs);
/// True division: integers become floats.
Tensor operator/(const Tensor &lhs, const Tensor &rhs);
Tensor operator-(const Tensor &x);

/// C's `/` and `%` on integers, and `fmod` on floats. An integer divisor of 0
/// counts as 1.
Tensor quotient(const Tensor &lhs, const Tensor &rhs);
Tensor fmod(const Tensor &lhs, const Tensor &rhs);

Tensor operator==(const Tensor &lhs, const Tensor &rhs);
Tensor operator!=(const Tensor &lhs, const Tensor &rhs);
Tensor operator<(const Tensor &lhs, const Tensor &rhs);
Tensor operator<=(const Tensor &lhs, const Tensor &rhs);
Tensor operator>(const Tensor &lhs, const Tensor &rhs);
Tensor operator>=(const Tensor &lhs, const Tensor &rhs);

Tensor operator&(const Tensor &lhs, const Tensor &rhs);
Tensor operator|(const Tensor &lhs, const Tensor &rhs);
Tensor operator^(const Tensor &lhs, const Tensor &rhs);
Tensor operator<<(const Tensor &lhs, const Tensor &rhs);
Tensor operator>>(const Tensor &lhs, const Tensor &rhs);
Tensor operator~(const Tensor &x);

Tensor select(const Tensor &condition, const Tensor &onTrue,
              const Tensor &onFalse);

/// NaN wins.
Tensor maximum(const Tensor &lhs, const Tensor &rhs);
Tensor minimum(const Tensor &lhs, const Tensor &rhs);
Tensor clamp(const Tensor &x, const Tensor &low, const Tensor &high);
Tensor abs(const Tensor &x);
Tensor isNan(const Tensor &x);
Tensor isInf(const Tensor &x);

/// These leave integers as they are. `round` takes ties to even.
Tensor floor(const Tensor &x);
Tensor ceil(const Tensor &x);
Tensor trunc(const Tensor &x);
Tensor round(const Tensor &x);

/// These turn integers into floats.
Tensor sqrt(const Tensor &x);
Tensor rsqrt(const Tensor &x);
Tensor exp(const Tensor &x);
Tensor expm1(const Tensor &x);
Tensor log(const Tensor &x);
Tensor log1p(const Tensor &x);
Tensor log2(const Tensor &x);
Tensor sin(const Tensor &x);
Tensor cos(const Tensor &x);
Tensor tan(const Tensor &x);
Tensor asin(const Tensor &x);
Tensor acos(const Tensor &x);
Tensor atan(const Tensor &x);
Tensor sinh(const Tensor &x);
Tensor cosh(const Tensor &x);
Tensor tanh(const Tensor &x);
Tensor erf(const Tensor &x);
Tensor erfc(const Tensor &x);
Tensor pow(const Tensor &base, const Tensor &exponent);
Tensor atan2(const Tensor &y, const Tensor &x);
Tensor copySign(const Tensor &magnitude, const Tensor &sign);

} // namespace taper::ops
