// Python's arithmetic on ints, floats and bools, the sizes and elements that
// tensors give as such numbers, and the checks that a trace makes on them.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Control.h"

#include <cmath>

namespace taper::ops {

static void requireDivisor(const Scalar &divisor) {
  require(divisor != 0, "division by zero");
}

static Size floorDivide(Size a, Size b) {
  requireDivisor(b);
  if (b.isConstant() || b.isNonNegative())
    return floorDiv(a, b);
  Size sign = select(b < 0, Size(-1), Size(1));
  return floorDiv(a * sign, b * sign);
}

/// Scalars have only the arithmetic that sizes need. Tensors do the rest.
static Tensor asDouble(const Scalar &x) { return full({}, x, DType::Float64); }

static Scalar isBounded(const Scalar &x) {
  return x > -kInfinity && x < kInfinity;
}

/// Python raises where C gives NaN or an infinity.
static Scalar requireDefined(const Tensor &result, const Scalar &isFinite) {
  Scalar value = item(result);
  require(!isFinite || isBounded(value), "math domain or range error");
  return value;
}

template <Tensor (*Function)(const Tensor &)>
static Scalar applyMath(Scalar x) {
  return requireDefined(Function(asDouble(x)), isBounded(x));
}

template <Tensor (*Function)(const Tensor &, const Tensor &)>
static Size applyBitwise(Size a, Size b) {
  return item(Function(full({}, a, DType::Int64), b)).toInt();
}

static Size powerOfTwo(const Size &count) {
  require(count >= 0 && count < 63, "cannot shift by {0} bits", count);
  if (count.isConstant())
    return int64_t{1} << count.constantTerm();
  return itemSize(full({}, 1, DType::Int64) << count, Size(1), std::nullopt);
}

/// Python's `divmod`, which floors the exact quotient, not the rounded one.
static std::pair<Scalar, Scalar> divmod(const Scalar &a, const Scalar &b) {
  if (!a.isFloat() && !b.isFloat()) {
    Size whole = floorDivide(a.toInt(), b.toInt());
    return {whole, a - whole * b};
  }
  requireDivisor(b);
  if (!a.isConstant() || !b.isConstant())
    return {item(call("aten.floor_divide", asDouble(a), asDouble(b))),
            item(call("aten.remainder.Tensor", asDouble(a), asDouble(b)))};
  auto x = a.specialize<double>(), y = b.specialize<double>();
  double rest = std::fmod(x, y);
  if (rest != 0 && (rest < 0) != (y < 0))
    rest += y;
  return {std::round((x - rest) / y), rest};
}

static Scalar anyPower(const Scalar &base, const Scalar &exponent) {
  if (base.isFloat() || exponent.isFloat())
    return requireDefined(pow(asDouble(base), asDouble(exponent)),
                          isBounded(base) && isBounded(exponent));
  require(exponent >= 0,
          "an integer's exponent must not be negative, but is {0}", exponent);
  return item(call("aten.pow.Tensor_Tensor", full({}, base, DType::Int64),
                   full({}, exponent, DType::Int64)));
}

static Scalar power(Scalar base, Scalar exponent) {
  constexpr int maxExponent = 63;
  if (!exponent.isConstant())
    return anyPower(base, exponent);
  auto count = exponent.specialize<double>();
  bool isWhole = !base.isFloat() && !exponent.isFloat() && count >= 0;
  if (base.isConstant() && !isWhole)
    return std::pow(base.specialize<double>(), count);
  if (count < 0)
    return 1 / power(base, -exponent.toFloat());
  if (count == 0.5)
    return base.sqrt();
  if (count != std::trunc(count) || count > maxExponent)
    return anyPower(base, exponent);
  Scalar result = isWhole ? Scalar(1) : Scalar(1.0);
  for (int i = 0; i < count; ++i)
    result = result * base;
  return result;
}

static Scalar larger(Scalar a, Scalar b) {
  return a.isFloat() || b.isFloat() ? select(a < b, b, a)
                                    : max(a.toInt(), b.toInt());
}

static Scalar smaller(Scalar a, Scalar b) {
  return a.isFloat() || b.isFloat() ? select(b < a, b, a)
                                    : min(a.toInt(), b.toInt());
}

static void addOperators(OpTable &ops) {
  using S = Scalar;
  ops.arithmetic("aten.add", [](S a, S b) { return a + b; });
  ops.arithmetic("aten.sub", [](S a, S b) { return a - b; });
  ops.arithmetic("aten.mul", [](S a, S b) { return a * b; });
  ops.arithmetic("aten.div", [](S a, S b) {
    requireDivisor(b);
    return a / b;
  });
  ops.arithmetic("aten.floordiv", [](S a, S b) { return divmod(a, b).first; });
  ops.arithmetic("aten.remainder",
                 [](S a, S b) { return divmod(a, b).second; });
  ops.arithmetic("aten.pow", power);
  ops.arithmetic("aten.neg", [](S a) { return -a; });
  ops.arithmetic("aten.sqrt", [](S a) { return a.sqrt(); });
  ops.arithmetic("aten.floor", [](S a) -> S { return a.floor(); });
  ops.arithmetic("aten.ceil", [](S a) -> S { return a.ceil(); });
  ops.arithmetic("aten.round", [](S a) -> S {
    if (!a.isFloat())
      return a;
    return a.isConstant() ? std::nearbyint(a.specialize<double>())
                          : item(round(asDouble(a)));
  });
  ops.arithmetic("aten.sin", applyMath<sin>);
  ops.arithmetic("aten.cos", applyMath<cos>);
  ops.arithmetic("aten.tan", applyMath<tan>);
  ops.arithmetic("aten.asin", applyMath<asin>);
  ops.arithmetic("aten.acos", applyMath<acos>);
  ops.arithmetic("aten.atan", applyMath<atan>);
  ops.arithmetic("aten.sinh", applyMath<sinh>);
  ops.arithmetic("aten.cosh", applyMath<cosh>);
  ops.arithmetic("aten.tanh", applyMath<tanh>);
  ops.arithmetic("aten.exp", applyMath<exp>);
  ops.arithmetic("aten.log", applyMath<log>);
  ops.define("aten.log.float_int", [](S a, Size base) {
    // Python's `log2` arrives as this, and is exact for powers of two.
    return base.equals(2) ? applyMath<log2>(a)
                          : applyMath<log>(a) / applyMath<log>(base);
  });
  ops.arithmetic("prim.abs", [](S a) { return larger(a, -a); });
  ops.arithmetic("prim.max", larger);
  ops.arithmetic("prim.min", smaller);

  ops.arithmetic("aten.eq", [](S a, S b) { return a == b; });
  ops.arithmetic("aten.ne", [](S a, S b) { return a != b; });
  ops.arithmetic("aten.lt", [](S a, S b) { return a < b; });
  ops.arithmetic("aten.le", [](S a, S b) { return a <= b; });
  ops.arithmetic("aten.gt", [](S a, S b) { return a > b; });
  ops.arithmetic("aten.ge", [](S a, S b) { return a >= b; });
  ops.define("aten.__and__.bool", [](S a, S b) { return a && b; });
  ops.define("aten.__or__.bool", [](S a, S b) { return a || b; });
  ops.define("aten.__xor__.bool", [](S a, S b) { return a != b; });
  ops.define("aten.__and__.int", applyBitwise<operator&>);
  ops.define("aten.__or__.int", applyBitwise<operator| >);
  ops.define("aten.__xor__.int", applyBitwise<operator^ >);
  ops.define("aten.__lshift__.int",
             [](Size a, Size b) { return a * powerOfTwo(b); });
  ops.define("aten.__rshift__.int",
             [](Size a, Size b) { return floorDiv(a, powerOfTwo(b)); });
  ops.define("aten.__not__", [](S a) { return !a; });

  ops.arithmetic("aten.Int", [](S a) -> S { return a.toInt(); });
  ops.arithmetic("aten.Float", [](S a) { return a.toFloat(); });
  ops.arithmetic("aten.Bool", [](S a) { return a.toBool(); });
}

static Scalar isNonZero(Tensor x) { return item(x.to(DType::Bool)); }

static Scalar allOf(const Tensor &holds) {
  return item(reduce(Combiner::Product, holds, holds.allAxes()));
}

static Scalar equal(Tensor a, Tensor b) {
  return branch(
             sameShape(a.shape(), b.shape()),
             [&] {
               Shape shape = a.shape();
               for (int64_t axis : b.allAxes())
                 if (b.size(axis).isConstant())
                   shape[axis] = b.size(axis);
               return Operands{allOf(refine(a, shape) == refine(b, shape))};
             },
             [] { return Operands{false}; })[0]
      .getScalar();
}

/// A tensor that TorchScript passes for a number.
static Scalar implicitItem(Tensor x) {
  require(x.rank() == 0, "the tensor must be 0-d, but has the shape {0}",
          x.shape());
  return item(x);
}

static void addItems(OpTable &ops) {
  for (auto name : {"aten.item", "aten._local_scalar_dense"})
    ops.define(name, item);
  ops.define("aten.Int.Tensor", [](Tensor x) { return item(x).toInt(); });
  ops.define("aten.Float.Tensor", [](Tensor x) { return item(x).toFloat(); });
  for (auto name : {"aten.Bool.Tensor", "aten.is_nonzero"})
    ops.define(name, isNonZero);
  ops.define("aten.ScalarImplicit", implicitItem);
  ops.define("aten.FloatImplicit",
             [](Tensor x) { return implicitItem(x).toFloat(); });
  ops.define("aten.IntImplicit", [](Tensor x) {
    require(!x.isFloat() && !x.isBool(),
            "the tensor must hold integers, but is {0}", x.dtype());
    return implicitItem(x).toInt();
  });
  ops.define("aten.equal", equal);
  ops.define("aten.allclose",
             [](Tensor a, Tensor b, Scalar rtol, Scalar atol, bool equalNan) {
               return allOf(call("aten.isclose", a, b, rtol, atol, equalNan));
             });
}

static void constrainRange(Scalar value, optional<Size> low,
                           optional<Size> high) {
  if (low)
    require(value >= *low, "{0} must be at least {1}", value, *low);
  if (high)
    require(value <= *high, "{0} must be at most {1}", value, *high);
}

// Strides are the back end's choice, so there are none to check.
static void assertMetadata(Tensor x, optional<Shape> shape, Unused strides,
                           optional<DType> dtype) {
  if (shape)
    require(sameShape(x.shape(), *shape), "expected the shape {0}, but got {1}",
            *shape, x.shape());
  if (dtype)
    require(x.dtype() == *dtype, "expected {0}, but got {1}", *dtype,
            x.dtype());
}

void addNumbers(OpTable &ops) {
  addOperators(ops);
  addItems(ops);

  for (auto name : {"aten.size.int", "aten.sym_size.int"})
    ops.define(name, [](Tensor x, int64_t dim) { return x.size(dim); });
  for (auto name : {"aten.size", "aten.sym_size"})
    ops.define(name, [](Tensor x) { return x.shape(); });
  for (auto name : {"aten.numel", "aten.sym_numel"})
    ops.define(name, [](Tensor x) { return x.numel(); });
  ops.define("aten.len.Tensor", [](Tensor x) { return x.size(0); });
  ops.define("aten.is_floating_point", [](Tensor x) { return x.isFloat(); });
  ops.define("prim.dtype",
             [](Tensor x) { return static_cast<int64_t>(x.dtype()); });
  ops.define("aten.dim", [](Tensor x) { return x.rank(); });

  ops.define("aten._assert_tensor_metadata", assertMetadata);
  ops.define("aten._assert_scalar", [](Scalar holds, std::string message) {
    require(holds, "{0}", message);
  });
  ops.define("aten._assert_async", [](Tensor holds) {
    require(isNonZero(holds), "expected a tensor that is not zero");
  });
  ops.define("aten._assert_async.msg", [](Tensor holds, std::string message) {
    require(isNonZero(holds), "{0}", message);
  });
  ops.define("aten.sym_constrain_range", constrainRange);
  ops.define("aten.sym_constrain_range_for_size",
             [](Scalar size, optional<Size> low, optional<Size> high) {
               constrainRange(size, low.value_or(0), high);
             });
}

} // namespace taper::ops
