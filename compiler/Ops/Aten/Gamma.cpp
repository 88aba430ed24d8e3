// The gamma function's relatives. Section numbers are those of NIST's Digital
// Library of Mathematical Functions.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Fits.h"

#include <numbers>

namespace taper::ops {

using std::numbers::pi;

/// pi times the distance to the nearest integer, which is found exactly.
static Tensor reduceAngle(const Tensor &x) { return (x - round(x)) * pi; }

/// For `x >= 0`. The zeros at 1 and 2 are factors, so they stay accurate.
static Tensor logGammaOfPositive(const Tensor &x) {
  Tensor isSmall = x < 1, logarithm = log(x);
  Tensor near = evaluate(fits::kLogGammaNear, select(isSmall, x + 1, x)) *
                    (x - 1) * select(isSmall, x, x - 2) -
                select(isSmall, logarithm, 0);
  Tensor far = (x - 0.5) * (logarithm - 1) + (std::log(2 * pi) - 1) / 2 +
               evaluate(fits::kLogGammaFar, 3 / x) / x;
  return select(x < 3, near, far);
}

static Tensor lgamma(Tensor x) {
  Tensor direct = logGammaOfPositive(abs(x));
  Tensor reflected =
      std::log(pi) - log(abs(sin(reduceAngle(x)))) - log(-x) - direct;
  return select((x < 0) & (x == floor(x)), kInfinity,
                select(x < 0, reflected, direct));
}

static Tensor mvlgamma(Tensor x, int64_t p) {
  require(p >= 1, "p must be at least 1, but is {0}", p);
  Tensor shifted = unsqueeze(x, {x.rank()}) - iota(p).to(x.dtype()) * 0.5;
  return sum(lgamma(shifted), {x.rank()}) + std::log(pi) / 4 * p * (p - 1);
}

static Tensor digamma(Tensor self) {
  Tensor x = select(self < 0, 1 - self, self), isSmall = x < 1;
  Tensor near = evaluate(fits::kDigammaNear, select(isSmall, x + 1, x)) -
                select(isSmall, 1 / x, 0);
  Tensor far = log(x) - evaluate(fits::kDigammaFar, 3 / x) / x;
  Tensor direct = select(x < 3, near, far);
  Tensor reflected = direct - pi / tan(reduceAngle(self));
  return select(self < 0, select(self == floor(self), kNan, reflected), direct);
}

//===-- Zeta --------------------------------------------------------------===//

/// For `q > 0`: a few terms, and Euler and Maclaurin's formula for the rest.
static Tensor zetaOfPositive(const Tensor &s, const Tensor &q) {
  static constexpr double kBernoulli[] = {
      1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
      -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330};
  int count = isDouble(q) ? 10 : 4;
  Tensor head = pow(q, -s);
  for (int k = 1; k < count; ++k)
    head = head + pow(q + k, -s);
  Tensor end = q + count, inverse = 1 / end, scale = pow(end, 1 - s);
  Tensor rest = 1 / (s - 1) + 0.5 * inverse;
  Tensor term = 0.5 * s * inverse * inverse;
  for (int k = 1; k <= count; ++k) {
    rest = rest + kBernoulli[k - 1] * term;
    term = term * ((s + (2 * k - 1)) * inverse) * ((s + 2 * k) * inverse) *
           (1.0 / ((2 * k + 1) * (2 * k + 2)));
  }
  return head + select(scale == 0, 0, scale * rest);
}

// Under a negative `q`, the negative terms are a difference of two sums.
static Tensor zeta(Tensor s, Tensor q) {
  Tensor isNegative = q < 0, isEven = floor(s * 0.5) * 2 == s;
  Tensor direct = zetaOfPositive(s, select(isNegative, q - floor(q), q));
  Tensor sign = select(isEven, 1, -1).to(q.dtype());
  Tensor mirrored = direct + sign * zetaOfPositive(s, abs(ceil(q) - q)) -
                    sign * zetaOfPositive(s, 1 + abs(q));
  Tensor value =
      select(isNegative, select(s == floor(s), mirrored, kNan), direct);
  Tensor isPole = (s == 1) | ((q <= 0) & (q == floor(q)));
  // PyTorch gives NaN where the limit at an infinity is 0.
  Tensor isEndless = (q == kInfinity) | ((s == kInfinity) & (q > 1));
  return select(s < 1, kNan,
                select(isPole, kInfinity, select(isEndless, kNan, value)));
}

// As in PyTorch, the angle is rounded, so the poles below 0 are finite.
static Tensor trigamma(const Tensor &x) {
  Tensor reflects = x < 0.5, sine = sin(pi * x);
  Tensor direct =
      zetaOfPositive(Tensor(2).to(x.dtype()), select(reflects, 1 - x, x));
  return select(reflects, pi * pi / (sine * sine) - direct, direct);
}

static Tensor polygamma(int64_t n, Tensor x) {
  require(n >= 0, "n must not be negative, but is {0}", n);
  if (n < 2)
    return n == 0 ? digamma(x) : trigamma(x);
  double factorial = std::tgamma(n + 1.0);
  return (n % 2 ? factorial : -factorial) *
         zeta(Tensor(n + 1.0).to(x.dtype()), x);
}

//===-- Incomplete gamma functions ----------------------------------------===//

/// `x - log(1 + x)` without cancellation, for `x` from -1/2 to 1.
static Tensor excessOverLog1p(const Tensor &x) {
  Tensor u = x / (2 + x), square = u * u, series = Tensor(0).to(x.dtype());
  for (int k = isDouble(x) ? 17 : 8; k > 0; --k)
    series = square * series + 1.0 / (2 * k + 1);
  return u * (x - 2 * square * series);
}

/// The Taylor coefficients of eta / mu, where eta^2 / 2 = mu - log(1 + mu).
static std::vector<double> getTemmeCoefficients(int count) {
  // Those of mu follow from mu mu' = eta (1 + mu).
  std::vector<double> mu = {0, 1}, ratio = {1};
  for (int n = 2; n <= count; ++n) {
    double next = mu[n - 1] / (n + 1), inverse = 0;
    for (int i = 2; i < n; ++i)
      next -= mu[i] * mu[n + 1 - i] / 2;
    mu.push_back(next);
    for (int i = 2; i <= n; ++i)
      inverse -= mu[i] * ratio[n - i];
    ratio.push_back(inverse);
  }
  return ratio;
}

/// Temme's expansion (8.12), for a large `a` within a factor 2 of `x`. Its
/// terms in 1 / a are summed by a recurrence.
static Tensor expandUniformly(const Tensor &a, const Tensor &x, bool upper) {
  Tensor mu = (x - a) / a, excess = excessOverLog1p(mu), inverse = 1 / a;
  Tensor eta = select(mu < 0, -sqrt(2 * excess), sqrt(2 * excess));
  std::vector<double> taylor = getTemmeCoefficients(isDouble(x) ? 30 : 14);
  Tensor next = Tensor(0).to(x.dtype()), after = next, series = next;
  for (size_t m = taylor.size() - 1; m > 0; --m) {
    after = std::exchange(next, taylor[m] + (m + 1.0) * after * inverse);
    series = series * eta + next;
  }
  Tensor correction =
      exp(-a * excess) * series / ((1 + after * inverse) * sqrt(2 * pi * a));
  Tensor distance = eta * sqrt(a * 0.5);
  return upper ? 0.5 * erfc(distance) + correction
               : 0.5 * erfc(-distance) - correction;
}

// Each of three methods takes a fixed number of terms, so nothing loops.
template <bool Upper>
static Tensor incompleteGamma(Tensor a, Tensor x) {
  // The series 8.7.1 gives the lower function, and the continued fraction
  // 8.9.2 the upper one.
  Tensor series = 1, gap = x - a, fraction = x;
  for (int k = isDouble(x) ? 56 : 28; k > 0; --k) {
    series = 1 + series * x / (a + k);
    fraction = gap + (2 * k - 1) + k * ((a - k) / fraction);
  }
  Tensor weight = exp(a * log(x) - x - logGammaOfPositive(a + 1));
  Tensor lower = weight * series, upper = weight * a / fraction;
  Tensor isCentral = (a > 10) & (x > 0.5 * a) & (0.5 * x < a);
  Tensor value = select(
      isCentral, expandUniformly(a, x, Upper),
      select(gap < 1.5, Upper ? 1 - lower : lower, Upper ? upper : 1 - upper));

  Tensor isNone = (x == 0) | (a == kInfinity);
  Tensor isAll = (a == 0) | (x == kInfinity);
  Tensor isInvalid =
      (a < 0) | (x < 0) | (isNone & isAll) | ((a == 0) & isNan(x));
  return select(
      isInvalid, kNan,
      select(isNone | isAll, (Upper ? isNone : isAll).to(x.dtype()), value));
}

void addGamma(OpTable &ops) {
  using enum Promote;
  ops.elementwise("aten.lgamma", IntToFloat, lgamma);
  ops.elementwise("aten.mvlgamma", IntToFloat, mvlgamma);
  ops.elementwise("aten.digamma", IntToFloat, digamma);
  ops.elementwise("aten.polygamma", IntToFloat, polygamma);
  ops.define("aten.polygamma_", [](Tensor x, int64_t n) {
    require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
    return call("aten.polygamma", n, x);
  });
  ops.elementwise("aten.special_zeta", IntToFloat, zeta);
  ops.elementwise("aten.igamma", FloatOnly, incompleteGamma<false>);
  ops.elementwise("aten.igammac", FloatOnly, incompleteGamma<true>);

  ops.alias("aten.special_gammaln", "aten.lgamma");
  ops.alias("aten.special_multigammaln", "aten.mvlgamma");
  ops.alias("aten.special_digamma", "aten.digamma");
  ops.alias("aten.special_psi", "aten.digamma");
  ops.alias("aten.special_polygamma", "aten.polygamma");
  ops.alias("aten.special_gammainc", "aten.igamma");
  ops.alias("aten.special_gammaincc", "aten.igammac");
}

} // namespace taper::ops
