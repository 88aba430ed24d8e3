#include "compiler/Core/Expansions/Expansions.h"
#include "compiler/Core/Expansions/Term.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace taper::core {

using enum Elementwise;
using std::numbers::pi;

/// Tells -0 from 0 by its reciprocal. A NaN counts as positive.
static Term isNegative(Term x) { return (x < 0) | (1 / x < 0); }

static Term copySign(Term magnitude, Term sign) {
  Term size = magnitude.apply(Abs);
  return where(isNegative(sign), -size, size);
}

/// The coefficients start with the constant one.
static Term polynomial(Term x, ArrayRef<double> coefficients) {
  Term sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = sum * x + coefficient;
  return sum;
}

static Term roundEven(Term x) {
  Term below = x.apply(Floor), fraction = x - below;
  Term isOdd = (below * 0.5).apply(Floor) * 2 < below;
  return where((0.5 < fraction) | (equal(fraction, 0.5) & isOdd), x.apply(Ceil),
               below);
}

static Term expm1(Term x) {
  SmallVector<double> taylor = {1};
  for (int n = 2; n <= 9; ++n)
    taylor.push_back(taylor.back() / n);
  return where(x.apply(Abs) < 0.5, x * polynomial(x, taylor), x.apply(Exp) - 1);
}

/// The quotient makes up for the rounding of `1 + x`.
static Term log1p(Term x) {
  Term sum = 1 + x, logarithm = sum.apply(Log);
  return where(equal(sum, 1), x,
               where(x < 1, logarithm * (x / (sum - 1)), logarithm));
}

static Term log2(Term x) {
  Term close = x.apply(Log) * std::numbers::log2e;
  Term whole = (close + 0.5).apply(Floor);
  return where(equal(x.like(2).apply(Pow, whole), x), whole, close);
}

/// For `x >= 0`. Takes off the nearest multiple of pi / 4, after which the
/// Taylor series converges quickly.
static Term atanOfPositive(Term x) {
  Term isLarge = std::tan(3 * pi / 8) < x, isMiddle = std::tan(pi / 8) < x;
  Term t = where(isLarge, -1 / x, where(isMiddle, (x - 1) / (x + 1), x));
  SmallVector<double> taylor;
  for (int n = 0; n < 9; ++n)
    taylor.push_back((n % 2 ? -1.0 : 1.0) / (2 * n + 1));
  return where(isLarge, x.like(pi / 2),
               where(isMiddle, x.like(pi / 4), x.like(0))) +
         t * polynomial(t * t, taylor);
}

static Term atan2(Term y, Term x) {
  Term rise = y.apply(Abs), run = x.apply(Abs);
  // A target may divide by way of a reciprocal, which must stay in range.
  Term scale = where(run < 0x1p-96, x.like(0x1p32),
                     where(0x1p96 < run, x.like(0x1p-32), x.like(1)));
  // Two zeros or two infinities have no quotient.
  Term slope = where(equal(rise, run), where(equal(rise, 0), rise, x.like(1)),
                     (rise * scale) / (run * scale));
  Term angle = atanOfPositive(slope);
  return copySign(where(isNegative(x), pi - angle, angle), y);
}

/// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
static Term halfExp(Term x) {
  Term root = (x.apply(Abs) * 0.5).apply(Exp);
  return root * 0.5 * root;
}

static Term sinh(Term x) {
  Term half = halfExp(x);
  Term taylor = polynomial(x * x, {1, 1.0 / 6, 1.0 / 120, 1.0 / 5040});
  return where(x.apply(Abs) < 0.5, x * taylor, copySign(half - 0.25 / half, x));
}

/// Where `1 - erf(x)` cancels, Laplace's continued fraction takes over.
static Term erfc(Term x) {
  Term fraction = x;
  for (int n = 24; n > 0; --n)
    fraction = x + n / 2.0 / fraction;
  // The square of `head` is exact, and exp would magnify its rounding.
  Term bounded = x.apply(Elementwise::Min, x.like(32));
  Term head = (bounded * 128).apply(Floor) * (1.0 / 128);
  Term tail = ((head - bounded) * (head + bounded)).apply(Exp) *
              std::numbers::inv_sqrtpi / fraction * (-(head * head)).apply(Exp);
  return where(x < 1.25, 1 - x.apply(Erf), tail);
}

namespace {
/// A positive f32, as an integer of 24 bits times a power of two.
struct Parts {
  Term significand, exponent;
  /// Factors, each within range, whose product is that power.
  SmallVector<Term> scales;
};
} // namespace

/// Bisects, because a target's logarithms and powers need not be exact.
static Parts split(Term x) {
  Type integer =
      IntegerType::get(x.value.getContext(), 32, IntegerType::Signed);
  Term exponent = x.like(0);
  SmallVector<Term> scales;
  for (int step : {64, 64, 32, 16, 8, 4, 2, 1}) {
    double factor = std::exp2(step);
    Term isSmall = x < 0x1p24 / factor, isLarge = 0x1p23 * factor <= x;
    auto pick = [&](double small, double large, double other) {
      return where(isSmall, x.like(small),
                   where(isLarge, x.like(large), x.like(other)));
    };
    exponent = exponent + pick(-step, step, 0);
    scales.push_back(pick(1 / factor, factor, 1));
    x = x * pick(factor, 1 / factor, 1);
  }
  return {x.to(integer), exponent.to(integer), scales};
}

/// C's fmod, exactly: the dividend's significand times 2^n, modulo the
/// divisor's, with the power found by squaring.
static Term fmod(Term x, Term y) {
  Term size = x.apply(Abs), period = y.apply(Abs);
  Term reduces = (0 < period) & (period <= size) & (size < INFINITY);
  Parts top = split(where(reduces, size, x.like(1)));
  Parts bottom = split(where(reduces, period, x.like(1)));
  Term modulus = bottom.significand, n = top.exponent - bottom.exponent;
  Term inverse = 1 / modulus.to(x.element());
  // A float quotient is off by less than 16, so 30 bits of each product tell
  // what it leaves. The result is congruent to `a * b`, and below 2^29.
  auto multiply = [&](Term a, Term b) {
    constexpr double kLow = 0x1p30 - 1;
    Term quotient =
        (a.to(x.element()) * b.to(x.element()) * inverse).to(n.element());
    return (((a * b) & kLow) - (((quotient - 16) * modulus) & kLow)) & kLow;
  };
  auto reduce = [&](Term a) { return a - a / modulus * modulus; };
  Term power = 1 << (n >> 4); // n is at most 276.
  for (int bit = 3; bit >= 0; --bit)
    power = reduce(multiply(power, power) << ((n >> bit) & 1));
  Term rest = reduce(multiply(power, top.significand)).to(x.element());
  for (Term scale : bottom.scales)
    rest = rest * scale;
  return where(reduces, where(x < 0, -rest, rest),
               where(size < period, x, x.like(NAN)));
}

static std::optional<Term> expand(Elementwise kind, Term x, Term y) {
  auto otherSide = [&] { return ((1 - x) * (1 + x)).apply(Sqrt); };
  switch (kind) {
    // clang-format off
  case Trunc: return where(x < 0, x.apply(Ceil), x.apply(Floor));
  case RoundEven: return roundEven(x);
  case Expm1: return expm1(x);
  case Log1p: return log1p(x);
  case Log2: return log2(x);
  case Tan: return x.apply(Sin) / x.apply(Cos);
  case Asin: return atan2(x, otherSide());
  case Acos: return atan2(otherSide(), x);
  case Atan: return copySign(atanOfPositive(x.apply(Abs)), x);
  case Atan2: return atan2(x, y);
  case Sinh: return sinh(x);
  case Erfc: return erfc(x);
  case CopySign: return copySign(x, y);
    // clang-format on
  case Cosh: {
    Term half = halfExp(x);
    return half + 0.25 / half;
  }
  case Rem:
    if (isa<FloatType>(x.element()))
      return fmod(x, y);
    return where(equal(y, 0), y, x - x / y * y);
  default:
    return std::nullopt;
  }
}

Value expandFunction(Operation *op) {
  std::optional<Elementwise> kind = getElementwiseKind(op);
  if (!kind)
    return {};
  Term x = Term::operand(op, 0);
  Term y = Term::operand(op, op->getNumOperands() - 1);
  std::optional<Term> result = expand(*kind, x.widened(), y.widened());
  return result ? result->to(x.element()).value : Value();
}

} // namespace taper::core
