// Orthogonal polynomials, by their three-term recurrences.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Fits.h"
#include "compiler/Ops/Control.h"

namespace taper::ops {

namespace {

using T = const Tensor &;

struct Recurrence {
  /// The polynomial of degree 1; that of degree 0 is 1.
  Tensor (*first)(T x);
  /// That of degree k + 1, from `p` and `q` of the degrees k - 1 and k.
  Tensor (*next)(T x, T k, T p, T q);
  /// Chebyshev's kinds, at the cosine of `angle`.
  Tensor (*wave)(T angle, T n) = nullptr;
  /// PyTorch gives NaN above the degree 128, or 512 in float64.
  bool isLimited = false;
};

Tensor nextChebyshev(T x, T, T p, T q) { return (x + x) * q - p; }

constexpr Recurrence kChebyshevT = {
    [](T x) { return x; }, nextChebyshev,
    [](T angle, T n) { return cos(n * angle); }};
constexpr Recurrence kChebyshevU = {
    [](T x) { return x + x; }, nextChebyshev,
    [](T angle, T n) { return sin((n + 1) * angle) / sin(angle); }};
constexpr Recurrence kChebyshevV = {
    [](T x) { return x + x - 1; }, nextChebyshev,
    [](T angle, T n) { return cos((n + 0.5) * angle) / cos(angle * 0.5); }};
constexpr Recurrence kChebyshevW = {
    [](T x) { return x + x + 1; }, nextChebyshev,
    [](T angle, T n) { return sin((n + 0.5) * angle) / sin(angle * 0.5); }};
constexpr Recurrence kHermiteH = {
    [](T x) { return x + x; },
    [](T x, T k, T p, T q) { return (x + x) * q - (k + k) * p; }, nullptr,
    true};
constexpr Recurrence kHermiteHe = {
    [](T x) { return x; }, [](T x, T k, T p, T q) { return x * q - k * p; },
    nullptr, true};
constexpr Recurrence kLaguerre = {[](T x) { return 1 - x; },
                                  [](T x, T k, T p, T q) {
                                    return ((k + k + (1 - x)) * q - k * p) /
                                           (k + 1);
                                  }};
constexpr Recurrence kLegendre = {
    [](T x) { return x; },
    [](T x, T k, T p, T q) { return ((k + k + 1) * x * q - k * p) / (k + 1); }};

} // namespace

/// Takes each element up to its own degree, or until it is NaN.
static Tensor recur(const Recurrence &rule, T x, T degree) {
  Shape shape = broadcastShapes(x.shape(), degree.shape());
  Operands start = {Size(1), full(shape, 1, x.dtype()),
                    broadcastTo(rule.first(x), shape)};
  auto isOpen = [&](const Operands &state) {
    return (state[0].getTensor() < degree) & ~isNan(state[2].getTensor());
  };
  auto continues = [&](const Operands &state) {
    Tensor open = isOpen(state);
    return item(amax(open, open.allAxes()));
  };
  auto step = [&](const Operands &state) -> Operands {
    Scalar k = state[0].getScalar();
    Tensor p = state[1].getTensor(), q = state[2].getTensor();
    Tensor next = rule.next(x, Tensor(k).to(x.dtype()), p, q);
    return {k + 1, q, select(isOpen(state), next, q)};
  };
  return loopWhile(start, continues, step)[2].getTensor();
}

static Tensor ofAnyDegree(const Recurrence &rule, T x, T order) {
  constexpr int kLeastWave = 9;
  // PyTorch casts to int64, which makes a negative degree of what does not fit.
  Tensor n = select(order < 0x1p63, trunc(order), -1);
  Tensor isDirect = rule.wave        ? (n >= kLeastWave) & (abs(x) < 1)
                    : rule.isLimited ? n > (isDouble(x) ? 512 : 128)
                                     : Tensor(false).to(DType::Bool);
  Tensor direct = rule.wave ? rule.wave(acos(x), n) : kNan;
  Tensor value =
      select(isDirect, direct,
             recur(rule, x, select(isDirect, 0, n).to(DType::Int64)));
  return select(n < 0, 0, select(n == 0, 1, value));
}

/// A small constant degree needs no loop.
static Tensor ofOneDegree(const Recurrence &rule, T x, const Scalar &order) {
  constexpr int kMostUnrolled = 32;
  double n = std::trunc(order.constant().value_or(kNan));
  if (!(n <= kMostUnrolled))
    return ofAnyDegree(rule, x, Tensor(order).to(x.dtype()));
  if (n < 1)
    return full(x.shape(), n == 0, x.dtype());
  Tensor p = 1, q = rule.first(x);
  for (int k = 1; k < n; ++k)
    p = std::exchange(q, rule.next(x, Tensor(k).to(x.dtype()), p, q));
  return q;
}

/// A shifted polynomial is orthogonal on [0, 1].
template <const Recurrence &Rule, bool Shifted = false>
static void addPolynomial(OpTable &ops, const std::string &name) {
  ops.elementwise("aten.special_" + name, Promote::IntToFloat, [](T x, T n) {
    return ofAnyDegree(Rule, Shifted ? x + x - 1 : x, n);
  });
  ops.define("aten.special_" + name + ".n_scalar", [](T self, Scalar n) {
    DType dtype = self.isFloat() ? self.dtype() : getDefaultFloat();
    Tensor x = widen(self.to(dtype));
    return ofOneDegree(Rule, Shifted ? x + x - 1 : x, n).to(dtype);
  });
}

template <const Recurrence &Rule>
static void addChebyshev(OpTable &ops, const std::string &kind) {
  addPolynomial<Rule>(ops, "chebyshev_polynomial_" + kind);
  addPolynomial<Rule, true>(ops, "shifted_chebyshev_polynomial_" + kind);
}

void addPolynomials(OpTable &ops) {
  addChebyshev<kChebyshevT>(ops, "t");
  addChebyshev<kChebyshevU>(ops, "u");
  addChebyshev<kChebyshevV>(ops, "v");
  addChebyshev<kChebyshevW>(ops, "w");
  addPolynomial<kHermiteH>(ops, "hermite_polynomial_h");
  addPolynomial<kHermiteHe>(ops, "hermite_polynomial_he");
  addPolynomial<kLaguerre>(ops, "laguerre_polynomial_l");
  addPolynomial<kLegendre>(ops, "legendre_polynomial_p");
}

} // namespace taper::ops
