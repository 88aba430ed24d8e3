// Bessel functions of the orders 0 and 1, and Airy's function. Each is one fit
// near 0, and its asymptotic form times another fit beyond.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Fits.h"

#include <numbers>

namespace taper::ops {

using namespace fits;
using std::numbers::inv_pi, std::numbers::inv_sqrtpi, std::numbers::sqrt2;

//===-- Modified Bessel functions -----------------------------------------===//

/// exp(-|x|) I(x).
template <int Order>
static Tensor scaledI(Tensor x) {
  Tensor a = abs(x);
  Tensor near = Order ? evaluate(kI1Near, a) * a : evaluate(kI0Near, a);
  Tensor far = evaluate(Order ? Fit(kI1Far) : Fit(kI0Far), 8 / a) / sqrt(a);
  Tensor value = select(a < 8, near, far);
  return Order ? select(x < 0, -value, value) : value;
}

template <int Order>
static Tensor besselI(Tensor x) {
  return exp(abs(x)) * scaledI<Order>(x);
}

/// K(x), or exp(x) K(x).
template <int Order, bool Scaled>
static Tensor besselK(Tensor x) {
  Tensor logarithmic =
      log(x) * exp(x) *
      (Order ? evaluate(kI1Near, x) * x : evaluate(kI0Near, x));
  Tensor near = Order ? evaluate(kK1Near, x * x) / x + logarithmic
                      : evaluate(kK0Near, x * x) - logarithmic;
  Tensor far = evaluate(Order ? Fit(kK1Far) : Fit(kK0Far), 2 / x) / sqrt(x);
  return select(x == 0, kInfinity,
                select(x < 2, Scaled ? near * exp(x) : near,
                       Scaled ? far : far * exp(-x)));
}

//===-- Oscillating functions ---------------------------------------------===//

/// The parts of (p + iq) exp(i (angle - pi / 4)), times the root of 2.
/// Subtracting from the angle itself would round it.
static tuple<Tensor, Tensor> rotate(const Tensor &p, const Tensor &q,
                                    const Tensor &angle) {
  Tensor sine = sin(angle), cosine = cos(angle);
  return {p * (sine + cosine) - q * (sine - cosine),
          p * (sine - cosine) + q * (sine + cosine)};
}

/// PyTorch's Q over the true one. It takes Cephes's rational function, but
/// drops the denominator's leading term, which moves results by up to 9e-7.
template <int Order>
static Tensor getEagerExcess(const Tensor &t) {
  constexpr double denominators[2][7] = {
      {64.317825612, 856.43002598, 3882.4018361, 7240.4677420, 5930.7270119,
       2062.0933166, 242.00574024},
      {74.237327704, 1056.4488604, 4986.4105834, 9562.3189240, 7997.0416045,
       2826.1927852, 336.09360781}};
  Tensor kept = 0, dropped = 1;
  for (double coefficient : denominators[Order]) {
    kept = kept * t + coefficient;
    dropped = dropped * t;
  }
  return 1 + dropped / kept;
}

/// J(x) and Y(x) for `x > 5`, by Hankel's expansion.
template <int Order>
static tuple<Tensor, Tensor> farWaves(const Tensor &x) {
  Tensor t = 25 / (x * x), amplitude = inv_sqrtpi / sqrt(x);
  Tensor p = evaluate(Order ? Fit(kHankelP1) : Fit(kHankelP0), t) * amplitude;
  Tensor q = evaluate(Order ? Fit(kHankelQ1) : Fit(kHankelQ0), t) * amplitude /
             x * getEagerExcess<Order>(t);
  // The order 1 lags by a quarter turn.
  return Order ? rotate(q, -p, x) : rotate(p, q, x);
}

template <int Order>
static Tensor nearJ(const Tensor &x) {
  return Order ? evaluate(kJ1Near, x * x) * x : evaluate(kJ0Near, x * x);
}

template <int Order>
static Tensor besselJ(Tensor x) {
  Tensor far = get<0>(farWaves<Order>(abs(x)));
  return select(abs(x) <= 5, nearJ<Order>(x),
                Order ? select(x < 0, -far, far) : far);
}

template <int Order>
static Tensor besselY(Tensor x) {
  Tensor logarithmic = 2 * inv_pi * log(x) * nearJ<Order>(x);
  Tensor near = Order ? evaluate(kY1Near, x * x) * x - 2 * inv_pi / x
                      : evaluate(kY0Near, x * x);
  return select(x == 0, -kInfinity,
                select(x <= 5, near + logarithmic, get<1>(farWaves<Order>(x))));
}

static Tensor airyAi(Tensor x) {
  Tensor a = abs(x), root = sqrt(a), zeta = 2 * a * root / 3;
  Tensor decaying = evaluate(kAiryFar, 2 * sqrt2 / (a * root)) * exp(-zeta);
  Tensor t = 64 / (a * a * a);
  Tensor wave =
      get<0>(rotate(evaluate(kAiryP, t), evaluate(kAiryQ, t) / zeta, zeta));
  Tensor far =
      select(x > 0, decaying, wave * (inv_sqrtpi / sqrt2)) / sqrt(root);
  // PyTorch gives NaN at both infinities.
  return select((x > -4) & (x < 2), evaluate(kAiryNear, x),
                select(isInf(x), kNan, far));
}

static Tensor sphericalJ0(Tensor x) {
  return select(x == 0, 1, select(isInf(x), 0, sin(x) / x));
}

void addBessel(OpTable &ops) {
  auto function = [&](const std::string &name, Tensor (*definition)(Tensor)) {
    ops.elementwise("aten.special_" + name, Promote::IntToFloat, definition);
  };
  ops.elementwise("aten.i0", Promote::IntToFloat, besselI<0>);
  function("i0", besselI<0>);
  function("i1", besselI<1>);
  function("i0e", scaledI<0>);
  function("i1e", scaledI<1>);
  function("modified_bessel_i0", besselI<0>);
  function("modified_bessel_i1", besselI<1>);
  function("modified_bessel_k0", besselK<0, false>);
  function("modified_bessel_k1", besselK<1, false>);
  function("scaled_modified_bessel_k0", besselK<0, true>);
  function("scaled_modified_bessel_k1", besselK<1, true>);
  function("bessel_j0", besselJ<0>);
  function("bessel_j1", besselJ<1>);
  function("bessel_y0", besselY<0>);
  function("bessel_y1", besselY<1>);
  function("spherical_bessel_j0", sphericalJ0);
  function("airy_ai", airyAi);
}

} // namespace taper::ops
