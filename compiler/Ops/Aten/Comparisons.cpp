// Comparisons, logic, and the operators that choose between elements.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

static Tensor truth(const Tensor &x) { return x.to(DType::Bool); }

static Tensor isFinite(Tensor x) {
  return x.isFloat() ? abs(x) < kInfinity : full({}, true, DType::Bool);
}

static Tensor where(Tensor condition, Tensor x, Tensor y) {
  require(condition.isBool() || condition.dtype() == DType::UInt8,
          "the condition must be bool, but is {0}", condition.dtype());
  // PyTorch lets a number overflow half precision here.
  DType dtype = resultType({x, y});
  for (Tensor *side : {&x, &y})
    if (side->isNumber() && getComputeType(dtype) == dtype)
      *side = convert(*side, dtype);
  return select(condition, x.to(dtype), y.to(dtype));
}

static Tensor maskedFill(Tensor x, Tensor mask, Tensor value) {
  require(mask.isBool(), "the mask must be bool, but is {0}", mask.dtype());
  require(value.rank() == 0, "the value must be 0-d, but has the shape {0}",
          value.shape());
  return select(mask, convert(value, x.dtype()), x);
}

static Tensor clampBetween(Tensor x, optional<Tensor> low,
                           optional<Tensor> high) {
  require(low || high, "at least one of `min` and `max` must be given");
  x = low ? maximum(x, *low) : x;
  return high ? minimum(x, *high) : x;
}

static Tensor heaviside(Tensor x, Tensor atZero) {
  require(x.dtype() == atZero.dtype(),
          "the operands must have one dtype, but are {0} and {1}", x.dtype(),
          atZero.dtype());
  return select(x == 0, atZero, (x > 0).to(x.dtype()));
}

static Tensor nanToNum(Tensor x, optional<Scalar> nan, optional<Scalar> posinf,
                       optional<Scalar> neginf) {
  if (!x.isFloat())
    return x;
  double largest = getLargest(x.dtype());
  return select(isNan(x), nan.value_or(0),
                select(x == kInfinity, posinf.value_or(largest),
                       select(x == -kInfinity, neginf.value_or(-largest), x)));
}

static Tensor isClose(Tensor x, Tensor y, Scalar rtol, Scalar atol,
                      bool equalNan) {
  Tensor same = equalNan ? (x == y) | (isNan(x) & isNan(y)) : x == y;
  DType dtype = x.isFloat() ? x.dtype() : getDefaultFloat();
  Tensor error = abs(x.to(dtype) - y.to(dtype));
  return same | (isFinite(error) & (error <= atol + abs(rtol * y.to(dtype))));
}

static Tensor isIn(Tensor x, Tensor set, Unused assumeUnique, bool invert) {
  DType dtype = resultType({x, set});
  Tensor matches = unsqueeze(x.to(dtype), {x.rank()}) ==
                   flatten(set.to(dtype), 0, set.rank());
  Tensor found = amax(matches, {x.rank()});
  return invert ? ~found : found;
}

void addComparisons(OpTable &ops) {
  using T = Tensor;
  using enum Promote;
  ops.elementwise("aten.eq", Exact, [](T x, T y) { return x == y; });
  ops.elementwise("aten.ne", Exact, [](T x, T y) { return x != y; });
  ops.elementwise("aten.lt", Exact, [](T x, T y) { return x < y; });
  ops.elementwise("aten.le", Exact, [](T x, T y) { return x <= y; });
  ops.elementwise("aten.gt", Exact, [](T x, T y) { return x > y; });
  ops.elementwise("aten.ge", Exact, [](T x, T y) { return x >= y; });
  ops.elementwise("aten.isclose", Exact, isClose);
  ops.define("aten.isin.Tensor_Tensor", isIn);
  ops.define("aten.isin.Tensor_Scalar", [](T x, Scalar y, Unused, bool invert) {
    return isIn(x, y, {}, invert);
  });
  ops.define("aten.isin.Scalar_Tensor", [](Scalar x, T y, Unused, bool invert) {
    return isIn(x, y, {}, invert);
  });

  ops.elementwise("aten.isnan", None, isNan);
  ops.elementwise("aten.isinf", None, isInf);
  ops.elementwise("aten.isfinite", None, isFinite);
  ops.elementwise("aten.isposinf", None, [](T x) { return x == kInfinity; });
  ops.elementwise("aten.isneginf", None, [](T x) { return x == -kInfinity; });
  ops.elementwise("aten.signbit", None, [](T x) { return copySign(1, x) < 0; });

  ops.elementwise("aten.logical_not", None, [](T x) { return ~truth(x); });
  ops.elementwise("aten.logical_and", None,
                  [](T x, T y) { return truth(x) & truth(y); });
  ops.elementwise("aten.logical_or", None,
                  [](T x, T y) { return truth(x) | truth(y); });
  ops.elementwise("aten.logical_xor", None,
                  [](T x, T y) { return truth(x) ^ truth(y); });

  ops.elementwise("aten.where", None, where);
  ops.elementwise("aten.masked_fill", None, maskedFill);
  ops.elementwise("aten.heaviside", None, heaviside);
  ops.elementwise("aten.nan_to_num", None, nanToNum);
  ops.elementwise("aten.clamp", Exact, clampBetween, Numbers::Checked);
  for (auto name : {"aten.maximum", "aten.max", "aten.clamp_min"})
    ops.elementwise(name, Exact, maximum, Numbers::Checked);
  for (auto name : {"aten.minimum", "aten.min", "aten.clamp_max"})
    ops.elementwise(name, Exact, minimum, Numbers::Checked);
  ops.elementwise("aten.fmax", Exact,
                  [](T x, T y) { return select(isNan(x) | (x < y), y, x); });
  ops.elementwise("aten.fmin", Exact,
                  [](T x, T y) { return select(isNan(x) | (y < x), y, x); });

  ops.alias("aten.not_equal", "aten.ne");
  ops.alias("aten.less", "aten.lt");
  ops.alias("aten.less_equal", "aten.le");
  ops.alias("aten.greater", "aten.gt");
  ops.alias("aten.greater_equal", "aten.ge");
  ops.alias("aten.clip", "aten.clamp");
}

} // namespace taper::ops
