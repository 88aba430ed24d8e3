// Sums, products, quotients, powers, rounding and bit operations.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Control.h"

#include <cmath>

namespace taper::ops {

/// `x` plus or minus `alpha * y`, where `alpha` is rounded to the dtype of
/// both.
static Tensor addScaled(const Tensor &x, const Tensor &y, const Scalar &alpha,
                        bool subtracts) {
  require(x.isFloat() || !alpha.isFloat(),
          "the factor {0} must be an integer for operands of {1}", alpha,
          x.dtype());
  Tensor term = widen(y);
  if (!alpha.equals(1)) {
    requireFits(subtracts ? -alpha : alpha, x.dtype());
    term = term * widen(Tensor(alpha).to(x.dtype()));
  }
  return (subtracts ? widen(x) - term : widen(x) + term).to(x.dtype());
}

static Tensor sign(Tensor x) {
  return x.isBool() ? x : (x > 0).to(x.dtype()) - (x < 0).to(x.dtype());
}

// Starting from the nearer end makes weights of 0 and 1 exact.
static Tensor lerp(Tensor start, Tensor end, Tensor weight) {
  Tensor isNearStart = abs(weight) < 0.5;
  return select(isNearStart, start, end) +
         select(isNearStart, weight, weight - 1) * (end - start);
}

//===-- Division ----------------------------------------------------------===//

static Tensor checkDivisor(const Tensor &y) {
  return y.isFloat() ? y : guard(y, y != 0, "integer division by zero");
}

/// Whether C's remainder `rest` differs from Python's.
static Tensor hasWrongSign(const Tensor &rest, const Tensor &divisor) {
  return (rest != 0) & ((rest < 0) != (divisor < 0));
}

static Tensor remainder(Tensor x, Tensor y) {
  Tensor rest = fmod(x, checkDivisor(y));
  return select(hasWrongSign(rest, y), rest + y, rest);
}

// As in Python, floats floor the exact quotient, which `x / y` would round.
static Tensor floorDivide(Tensor x, Tensor y) {
  Tensor rest = fmod(x, y);
  Tensor excess = hasWrongSign(rest, y).to(x.dtype());
  if (!x.isFloat())
    return quotient(x, checkDivisor(y)) - excess;
  Tensor near = (x - rest) / y - excess;
  Tensor whole = select(near - floor(near) > 0.5, floor(near) + 1, floor(near));
  return select(y == 0, x / y, select(near == 0, copySign(0, x / y), whole));
}

static Tensor divide(Tensor x, Tensor y, optional<std::string> rounding) {
  if (!rounding)
    return call("aten.div.Tensor", x, y);
  if (rounding == "floor")
    return call("aten.floor_divide", x, y);
  require(rounding == "trunc",
          "the rounding mode must be None, 'trunc' or 'floor', not '{0}'",
          *rounding);
  DType dtype = resultType({x, y});
  if (!isFloat(dtype))
    return quotient(x.to(dtype), checkDivisor(y.to(dtype)));
  // Only under a lone divisor is the quotient not rounded first.
  if (y.numel().equals(1))
    return trunc(call("aten.div.Tensor", widen(x.to(dtype)),
                      y.to(getComputeType(dtype))))
        .to(dtype);
  return trunc(call("aten.div.Tensor", x, y));
}

// Euclid's algorithm, until the last element is done.
static Tensor gcd(Tensor x, Tensor y) {
  require(isInteger(x.dtype()), "the operands must be integers, but are {0}",
          x.dtype());
  Shape shape = broadcastShapes(x.shape(), y.shape());
  Operands last = loopWhile(
      {broadcastTo(abs(x), shape), broadcastTo(abs(y), shape)},
      [](const Operands &pair) {
        return item(call("aten.any", pair[0]).to(DType::Bool));
      },
      [](const Operands &pair) -> Operands {
        Tensor a = pair[0].getTensor(), b = pair[1].getTensor();
        return {fmod(b, a), select(a == 0, b, a)};
      });
  return last[1].getTensor();
}

// C computes narrow integers as int, so they wrap around after `abs`.
static Tensor lcm(Tensor x, Tensor y) {
  DType wide = getBitWidth(x.dtype()) < 32 ? DType::Int32 : x.dtype();
  return abs(quotient(x, gcd(x, y)).to(wide) * y.to(wide)).to(x.dtype());
}

//===-- Powers ------------------------------------------------------------===//

/// `exponent` is positive.
static Tensor multiplyRepeatedly(const Tensor &x, int64_t exponent) {
  if (exponent == 1)
    return x;
  Tensor half = multiplyRepeatedly(x, exponent / 2);
  return exponent % 2 ? half * half * x : half * half;
}

static Tensor power(Tensor base, Tensor exponent) {
  if (base.isFloat())
    return pow(base, exponent);
  Tensor result = Tensor(1).to(base.dtype()), square = base;
  for (int bit = 0; bit < getBitWidth(base.dtype()); ++bit) {
    result = select(((exponent >> bit) & 1) != 0, result * square, result);
    square = square * square;
  }
  // Under a negative exponent, only 1 and -1 do not round to 0.
  return select((exponent < 0) & (abs(base) != 1), 0, result);
}

// PyTorch takes roots here, which differ from `pow` at -0 and -infinity.
static Tensor powerOfNumber(Tensor self, Scalar exponent) {
  DType dtype = resultType({self, exponent});
  require(isFloat(dtype) || exponent >= 0,
          "an integer cannot be raised to the negative power {0}", exponent);
  // The rest of the trace assumes int64, so no result would agree with eager.
  if (dtype == DType::Bool)
    unsupported("a bool base and exponent, which PyTorch traces as int64 but "
                "runs as bool; cast one of them");
  if (dtype != DType::Float32)
    requireFits(exponent, dtype);
  Tensor x = widen(self.to(dtype));
  if (exponent.equals(0))
    return full(x.shape(), 1, dtype);
  // Each multiplication rounds, so floats take only a few.
  constexpr int maxFloatExponent = 8;
  double constant = exponent.constant().value_or(NAN);
  if (constant > 0 && constant == std::trunc(constant) &&
      (constant <= maxFloatExponent || !x.isFloat()))
    return multiplyRepeatedly(x, exponent.specialize<int64_t>()).to(dtype);
  if (constant == -1 || constant == -2)
    return (1 / multiplyRepeatedly(x, constant == -1 ? 1 : 2)).to(dtype);
  if (std::abs(constant) == 0.5 && dtype != DType::Float16)
    return (constant > 0 ? sqrt(x) : rsqrt(x)).to(dtype);
  return power(x, widen(Tensor(exponent).to(dtype))).to(dtype);
}

//===-- Rounding ----------------------------------------------------------===//

static Tensor roundDecimals(Tensor x, int64_t decimals) {
  if (decimals == 0)
    return round(x);
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? round(x * unit) / unit : round(x / unit) * unit;
}

void addArithmetic(OpTable &ops) {
  using T = Tensor;
  using enum Promote;
  using enum Numbers;
  ops.elementwise("aten.add", Exact, [](T x, T y, Scalar alpha) {
    return addScaled(x, y, alpha, /*subtracts=*/false);
  });
  ops.elementwise("aten.sub", Exact, [](T x, T y, Scalar alpha) {
    return addScaled(x, y, alpha, /*subtracts=*/true);
  });
  ops.elementwise("aten.rsub", Exact, [](T x, T y, Scalar alpha) {
    return addScaled(y, x, alpha, /*subtracts=*/true);
  });
  ops.elementwise(
      "aten.mul", Common, [](T x, T y) { return x * y; }, WideSecond);
  ops.elementwise("aten.addcmul", Common, [](T x, T a, T b, Scalar value) {
    return x + a * T(value).to(x.dtype()) * b;
  });
  ops.elementwise("aten.addcdiv", FloatOnly, [](T x, T a, T b, Scalar value) {
    return x + a * value / b;
  });
  ops.elementwise("aten.lerp", FloatOnly, [](T start, T end, Scalar weight) {
    return lerp(start, end, T(weight).to(start.dtype()));
  });
  ops.elementwise("aten.lerp", FloatOnly, lerp);
  ops.elementwise("aten.neg", Exact, [](T x) { return -x; });
  ops.elementwise("aten.positive", Exact, [](T x) { return x; });
  ops.elementwise("aten.abs", Exact, abs);
  for (auto name : {"aten.sign", "aten.sgn"})
    ops.elementwise(name, Exact, sign);
  ops.elementwise("aten.copysign", IntToFloat, copySign);

  ops.elementwise(
      "aten.div", IntToFloat, [](T x, T y) { return x / y; }, WideSecond);
  ops.elementwise("aten.div", None, divide);
  ops.elementwise("aten.reciprocal", IntToFloat, [](T x) { return 1 / x; });
  ops.elementwise("aten.floor_divide", Common, floorDivide, WideSecond);
  ops.elementwise("aten.remainder", Common, remainder);
  ops.elementwise("aten.fmod", Common,
                  [](T x, T y) { return fmod(x, checkDivisor(y)); });
  ops.elementwise("aten.gcd", Exact, gcd);
  ops.elementwise("aten.lcm", Exact, lcm);

  ops.elementwise("aten.pow", Common, power);
  ops.define("aten.pow.Tensor_Scalar", powerOfNumber);
  ops.elementwise("aten.float_power", None, [](T x, T y) {
    return pow(x.to(DType::Float64), y.to(DType::Float64));
  });
  ops.define("aten.float_power.Tensor_Scalar", [](T x, Scalar exponent) {
    return powerOfNumber(x.to(DType::Float64), exponent);
  });
  ops.elementwise("aten.square", None, [](T x) { return powerOfNumber(x, 2); });

  ops.elementwise("aten.floor", Exact, floor);
  ops.elementwise("aten.ceil", Exact, ceil);
  ops.elementwise("aten.trunc", Exact, trunc);
  ops.elementwise("aten.round", Exact, round);
  ops.elementwise("aten.round", Common, roundDecimals);
  ops.elementwise("aten.frac", FloatOnly, [](T x) { return x - trunc(x); });

  ops.elementwise("aten.bitwise_not", Exact, [](T x) { return ~x; });
  ops.elementwise("aten.bitwise_and", Exact, [](T x, T y) { return x & y; });
  ops.elementwise("aten.bitwise_or", Exact, [](T x, T y) { return x | y; });
  ops.elementwise("aten.bitwise_xor", Exact, [](T x, T y) { return x ^ y; });
  for (auto name : {"aten.bitwise_left_shift", "aten.__lshift__"})
    ops.elementwise(name, Exact, [](T x, T y) { return x << y; });
  for (auto name : {"aten.bitwise_right_shift", "aten.__rshift__"})
    ops.elementwise(name, Exact, [](T x, T y) { return x >> y; });

  ops.alias("aten.subtract", "aten.sub");
  ops.alias("aten.multiply", "aten.mul");
  ops.alias("aten.divide", "aten.div");
  ops.alias("aten.true_divide", "aten.div");
  ops.alias("aten.negative", "aten.neg");
  ops.alias("aten.absolute", "aten.abs");
  ops.alias("aten.special_round", "aten.round");
  ops.alias("aten.fix", "aten.trunc");
  ops.alias("aten.__and__", "aten.bitwise_and");
  ops.alias("aten.__or__", "aten.bitwise_or");
  ops.alias("aten.__xor__", "aten.bitwise_xor");
}

} // namespace taper::ops
