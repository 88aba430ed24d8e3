#include "compiler/Ops/Pairs.h"
#include "compiler/Ops/Primitives.h"
#include "compiler/Ops/Recipe.h"

#include <algorithm>
#include <numeric>

namespace taper::ops {

using core::Elementwise;

static DType getNaturalType(const Scalar &number) {
  return number.isBool()    ? DType::Bool
         : number.isFloat() ? DType::Float64
                            : DType::Int64;
}

Tensor::Tensor(Node node) : node(std::make_shared<Node>(std::move(node))) {}

Tensor::Tensor(const Scalar &number)
    : Tensor(Node{.dtype = getNaturalType(number), .number = number}) {}

DType Tensor::dtype() const { return node->dtype; }

const Shape &Tensor::shape() const { return node->shape; }

bool Tensor::isNumber() const {
  return isComplex() ? node->parts.front().isNumber() : !node->handle;
}

Size Tensor::size(int64_t dim) const {
  require(rank() > 0, "a 0-d tensor has no dim {0}", dim);
  return shape()[axis(dim)];
}

int64_t Tensor::axis(int64_t dim) const {
  int64_t count = std::max<int64_t>(rank(), 1);
  require(dim >= -count && dim < count,
          "dim {0} is out of range for the shape {1}; it must be from {2} to "
          "{3}",
          dim, shape(), -count, count - 1);
  return dim < 0 ? dim + count : dim;
}

Ints Tensor::axes(const Ints &dims) const {
  Ints result;
  for (int64_t dim : dims)
    result.push_back(axis(dim));
  std::ranges::sort(result);
  require(std::ranges::adjacent_find(result) == result.end(),
          "the dims {0} name an axis twice", dims);
  return rank() == 0 ? Ints() : result;
}

Ints Tensor::allAxes() const {
  Ints result(rank());
  std::iota(result.begin(), result.end(), 0);
  return result;
}

Tensor Tensor::to(DType target) const {
  if (isComplex() || ops::isComplex(target))
    return pairs::cast(*this, target);
  // `scalar_tensor` refuses a number that a cast wraps around.
  if (isNumber() && !surelyFits(*node->number, target))
    return to(dtype()).to(target);
  if (isNumber())
    return record("aten.scalar_tensor", {*node->number, target}, [&] {
      Node typed = primitive::constant(*node->number, target).getNode();
      typed.number = node->number;
      return Tensor(std::move(typed));
    });
  if (dtype() == target)
    return *this;
  return record("aten.to.dtype", {*this, target},
                [&] { return primitive::cast(*this, target); });
}

//===-- Promotion ---------------------------------------------------------===//

DType resultType(const Tensors &operands) {
  // Numbers, 0-d tensors and the others each promote among themselves. A later
  // group overrides an earlier one, unless its category is lower.
  std::optional<DType> groups[3];
  for (const Tensor &operand : operands) {
    auto &group = groups[operand.isNumber() ? 0 : operand.rank() == 0 ? 1 : 2];
    DType dtype = operand.dtype();
    if (operand.isNumber() && isFloat(getRealType(dtype)))
      dtype = isFloat(dtype) ? getDefaultFloat()
                             : getComplexType(getDefaultFloat());
    group = group ? promoteTypes(*group, dtype) : dtype;
  }
  DType result = DType::Bool;
  for (std::optional<DType> group : groups)
    if (group && canCast(result, *group))
      result = *group;
    else if (group && isFloat(*group))
      result = getComplexType(*group);
  return result;
}

static DType floatType(const Tensors &operands) {
  DType dtype = resultType(operands);
  return isFloat(getRealType(dtype)) ? dtype : getDefaultFloat();
}

static DType numberType(const Tensors &operands) {
  DType dtype = resultType(operands);
  require(dtype != DType::Bool, "the operands must be numbers, but are bool");
  return dtype;
}

static DType bitsType(const Tensors &operands) {
  DType dtype = resultType(operands);
  require(!isFloat(dtype), "the operands must be integers or bool, but are {0}",
          dtype);
  return dtype;
}

static DType integerType(const Tensors &operands) {
  DType dtype = resultType(operands);
  require(isInteger(dtype), "the operands must be integers, but are {0}",
          dtype);
  return dtype;
}

/// Broadcasts operands that have their final dtypes, and applies `kind`.
/// `name` is the ATen op that does the same.
static Tensor broadcastAndApply(Elementwise kind, std::string_view name,
                                Tensors operands) {
  return record(name, Operands(operands.begin(), operands.end()), [&] {
    Shape shape;
    for (const Tensor &operand : operands)
      shape = broadcastShapes(shape, operand.shape());
    for (Tensor &operand : operands)
      operand = broadcastTo(operand, shape);
    return primitive::elementwise(kind, operands);
  });
}

static Tensor apply(Elementwise kind, std::string_view name,
                    DType (*promote)(const Tensors &), Tensors operands) {
  DType dtype = promote(operands);
  for (Tensor &operand : operands)
    operand = operand.to(dtype);
  return broadcastAndApply(kind, name, std::move(operands));
}

//===-- Arithmetic --------------------------------------------------------===//

static bool isOne(const Tensor &x) {
  return x.getNode().number && x.getNode().number->equals(1);
}

static bool hasComplex(const Tensor &lhs, const Tensor &rhs) {
  return lhs.isComplex() || rhs.isComplex();
}

Tensor operator+(const Tensor &lhs, const Tensor &rhs) {
  if (hasComplex(lhs, rhs))
    return pairs::add(lhs, rhs);
  if (lhs.isBool() && rhs.isBool())
    return lhs | rhs;
  return apply(Elementwise::Add, "aten.add.Tensor", resultType, {lhs, rhs});
}

Tensor operator-(const Tensor &lhs, const Tensor &rhs) {
  if (hasComplex(lhs, rhs)) {
    DType dtype = resultType({lhs, rhs});
    return lhs + -rhs.to(rhs.isComplex() ? dtype : getRealType(dtype));
  }
  return apply(Elementwise::Sub, "aten.sub.Tensor", numberType, {lhs, rhs});
}

Tensor operator*(const Tensor &lhs, const Tensor &rhs) {
  if (isOne(lhs) || isOne(rhs))
    return (isOne(lhs) ? rhs : lhs).to(resultType({lhs, rhs}));
  if (hasComplex(lhs, rhs))
    return pairs::multiply(lhs, rhs);
  if (lhs.isBool() && rhs.isBool())
    return lhs & rhs;
  return apply(Elementwise::Mul, "aten.mul.Tensor", resultType, {lhs, rhs});
}

Tensor operator/(const Tensor &lhs, const Tensor &rhs) {
  if (isOne(rhs))
    return lhs.to(floatType({lhs, rhs}));
  if (hasComplex(lhs, rhs))
    return pairs::divide(lhs, rhs);
  return apply(Elementwise::Div, "aten.div.Tensor", floatType, {lhs, rhs});
}

Tensor operator-(const Tensor &x) {
  if (x.isComplex())
    return pairs::map(x, std::negate());
  return apply(Elementwise::Neg, "aten.neg", numberType, {x});
}

/// Drops the recipe of a result whose ATen twin fails where core does not.
static Tensor withoutRecipe(const Tensor &x) {
  Tensor::Node node = x.getNode();
  node.recipe = nullptr;
  return Tensor(std::move(node));
}

Tensor quotient(const Tensor &lhs, const Tensor &rhs) {
  return withoutRecipe(apply(Elementwise::Div, "", integerType, {lhs, rhs}));
}

Tensor fmod(const Tensor &lhs, const Tensor &rhs) {
  if (isFloat(resultType({lhs, rhs})))
    return apply(Elementwise::Rem, "aten.fmod.Tensor", numberType, {lhs, rhs});
  return withoutRecipe(apply(Elementwise::Rem, "", numberType, {lhs, rhs}));
}

Tensor maximum(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::Max, "aten.maximum", resultType, {lhs, rhs});
}

Tensor minimum(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::Min, "aten.minimum", resultType, {lhs, rhs});
}

Tensor clamp(const Tensor &x, const Tensor &low, const Tensor &high) {
  return minimum(maximum(x, low), high);
}

Tensor abs(const Tensor &x) {
  if (x.isComplex())
    return pairs::abs(x);
  return apply(Elementwise::Abs, "aten.abs", numberType, {x});
}

//===-- Comparisons and logic ---------------------------------------------===//

Tensor operator==(const Tensor &lhs, const Tensor &rhs) {
  if (hasComplex(lhs, rhs))
    return pairs::equal(lhs, rhs);
  return apply(Elementwise::Eq, "aten.eq.Tensor", resultType, {lhs, rhs});
}

Tensor operator!=(const Tensor &lhs, const Tensor &rhs) {
  if (hasComplex(lhs, rhs))
    return ~pairs::equal(lhs, rhs);
  return apply(Elementwise::Ne, "aten.ne.Tensor", resultType, {lhs, rhs});
}

Tensor operator<(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::Lt, "aten.lt.Tensor", resultType, {lhs, rhs});
}

Tensor operator<=(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::Le, "aten.le.Tensor", resultType, {lhs, rhs});
}

Tensor operator>(const Tensor &lhs, const Tensor &rhs) { return rhs < lhs; }

Tensor operator>=(const Tensor &lhs, const Tensor &rhs) { return rhs <= lhs; }

Tensor isNan(const Tensor &x) {
  if (x.isComplex())
    return isNan(real(x)) | isNan(imag(x));
  return record("aten.isnan", {x}, [&] {
    return x.isFloat() ? primitive::elementwise(Elementwise::Ne, {x, x})
                       : full(x.shape(), false, DType::Bool);
  });
}

Tensor isInf(const Tensor &x) {
  if (x.isComplex())
    return isInf(real(x)) | isInf(imag(x));
  return x.isFloat() ? abs(x) == kInfinity
                     : full(x.shape(), false, DType::Bool);
}

Tensor operator&(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::And, "aten.bitwise_and.Tensor", bitsType,
               {lhs, rhs});
}

Tensor operator|(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::Or, "aten.bitwise_or.Tensor", bitsType, {lhs, rhs});
}

Tensor operator^(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::Xor, "aten.bitwise_xor.Tensor", bitsType,
               {lhs, rhs});
}

Tensor operator<<(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::ShiftLeft, "aten.bitwise_left_shift.Tensor",
               integerType, {lhs, rhs});
}

Tensor operator>>(const Tensor &lhs, const Tensor &rhs) {
  return apply(Elementwise::ShiftRight, "aten.bitwise_right_shift.Tensor",
               integerType, {lhs, rhs});
}

Tensor operator~(const Tensor &x) {
  return apply(Elementwise::Not, "aten.bitwise_not", bitsType, {x});
}

Tensor select(const Tensor &condition, const Tensor &onTrue,
              const Tensor &onFalse) {
  DType dtype = resultType({onTrue, onFalse});
  if (isComplex(dtype)) {
    Tensor x = onTrue.to(dtype), y = onFalse.to(dtype);
    return makeComplex(select(condition, real(x), real(y)),
                       select(condition, imag(x), imag(y)));
  }
  return broadcastAndApply(
      Elementwise::Select, "aten.where.self",
      {condition.to(DType::Bool), onTrue.to(dtype), onFalse.to(dtype)});
}

//===-- Functions of floats -----------------------------------------------===//

#define ROUNDING(name, Kind)                                                   \
  Tensor name(const Tensor &x) {                                               \
    return x.isFloat() || x.isComplex()                                        \
               ? apply(Elementwise::Kind, "aten." #name, floatType, {x})       \
               : x;                                                            \
  }
ROUNDING(floor, Floor)
ROUNDING(ceil, Ceil)
ROUNDING(trunc, Trunc)
ROUNDING(round, RoundEven)
#undef ROUNDING

#define FUNCTION(name, Kind)                                                   \
  Tensor name(const Tensor &x) {                                               \
    if (x.isComplex())                                                         \
      return pairs::name(x);                                                   \
    return apply(Elementwise::Kind, "aten." #name, floatType, {x});            \
  }
FUNCTION(sqrt, Sqrt)
FUNCTION(rsqrt, Rsqrt)
FUNCTION(exp, Exp)
FUNCTION(expm1, Expm1)
FUNCTION(log, Log)
FUNCTION(log1p, Log1p)
FUNCTION(log2, Log2)
FUNCTION(sin, Sin)
FUNCTION(cos, Cos)
FUNCTION(tan, Tan)
FUNCTION(asin, Asin)
FUNCTION(acos, Acos)
FUNCTION(atan, Atan)
FUNCTION(sinh, Sinh)
FUNCTION(cosh, Cosh)
FUNCTION(tanh, Tanh)
#undef FUNCTION

Tensor erf(const Tensor &x) {
  return apply(Elementwise::Erf, "aten.erf", floatType, {x});
}

Tensor erfc(const Tensor &x) {
  return apply(Elementwise::Erfc, "aten.erfc", floatType, {x});
}

Tensor pow(const Tensor &base, const Tensor &exponent) {
  if (hasComplex(base, exponent))
    return exp(exponent * log(base.to(resultType({base, exponent}))));
  return apply(Elementwise::Pow, "aten.pow.Tensor_Tensor", floatType,
               {base, exponent});
}

Tensor atan2(const Tensor &y, const Tensor &x) {
  return apply(Elementwise::Atan2, "aten.atan2", floatType, {y, x});
}

Tensor copySign(const Tensor &magnitude, const Tensor &sign) {
  return apply(Elementwise::CopySign, "aten.copysign.Tensor", floatType,
               {magnitude, sign});
}

} // namespace taper::ops
