// Elementary functions of complex tensors. The hyperbolic tangent and the
// inverse functions take the forms of Kahan's "Branch Cuts for Complex
// Elementary Functions", which do not cancel and respect signed zeros.
#include "compiler/Ops/Pairs.h"

#include "compiler/Ops/OpTable.h"

#include <numbers>

namespace taper::ops {

static Tensor timesI(const Tensor &z) { return makeComplex(-imag(z), real(z)); }

static Tensor overI(const Tensor &z) { return makeComplex(imag(z), -real(z)); }

/// `x * y`, where a factor of zero overrides an infinity and NaN.
static Tensor scale(const Tensor &x, const Tensor &y) {
  return select((x == 0) | (y == 0), copySign(0, x) * copySign(1, y), x * y);
}

namespace {

/// The magnitudes of the two parts, in terms that cannot overflow.
struct Sides {
  explicit Sides(const Tensor &z)
      : large(select(isInf(z), kInfinity, maximum(abs(real(z)), abs(imag(z))))),
        small(minimum(abs(real(z)), abs(imag(z)))),
        ratio(select((large == 0) | isInf(z), 0, small / large)) {}

  Tensor large, small, ratio;
};

} // namespace

//===-- Roots, exponentials and logarithms --------------------------------===//

Tensor pairs::abs(const Tensor &z) {
  Sides sides(widen(z));
  return (sides.large * ops::sqrt(1 + sides.ratio * sides.ratio))
      .to(getRealType(z.dtype()));
}

Tensor pairs::sqrt(const Tensor &z) {
  Tensor a = real(z), b = imag(z);
  Tensor major = ops::sqrt(0.5 * ops::abs(a) + pairs::abs(0.5 * z));
  Tensor minor = select(major == 0, 0, 0.5 * ops::abs(b) / major);
  Tensor root = makeComplex(select(a < 0, minor, major),
                            copySign(select(a < 0, major, minor), b));
  return select(isInf(b), makeComplex(kInfinity, b), root);
}

Tensor pairs::rsqrt(const Tensor &z) { return 1 / pairs::sqrt(z); }

// A part may be in range although the magnitude is not, so large magnitudes are
// applied in two halves.
Tensor pairs::exp(const Tensor &z) {
  Tensor a = real(z), b = imag(z), isLarge = a > 80;
  Tensor first = ops::exp(select(isLarge, 0.5 * a, a));
  Tensor second = select(isLarge, first, 1);
  return map(makeComplex(ops::cos(b), ops::sin(b)), [&](const Tensor &part) {
    return scale(second, scale(first, part));
  });
}

Tensor pairs::expm1(const Tensor &z) {
  Tensor a = real(z), b = imag(z), half = ops::sin(0.5 * b);
  return makeComplex(ops::expm1(a) * ops::cos(b) - 2 * half * half,
                     ops::exp(a) * ops::sin(b));
}

// Near the unit circle, rounding the magnitude would lose its logarithm.
static Tensor logOfAbs(const Tensor &z) {
  auto [large, small, ratio] = Sides(z);
  return select((large > 0.5) & (large < 2),
                0.5 * log1p((large - 1) * (large + 1) + small * small),
                log(large) + 0.5 * log1p(ratio * ratio));
}

Tensor pairs::log(const Tensor &z) {
  return makeComplex(logOfAbs(z), atan2(imag(z), real(z)));
}

Tensor pairs::log1p(const Tensor &z) {
  Tensor a = real(z), b = imag(z), plain = pairs::log(1 + z);
  return makeComplex(select(Sides(z).large < 0.5,
                            0.5 * ops::log1p(a * (2 + a) + b * b), real(plain)),
                     imag(plain));
}

Tensor pairs::log2(const Tensor &z) {
  return pairs::log(z) * std::numbers::log2e;
}

//===-- Hyperbolic and circular functions ---------------------------------===//

Tensor pairs::sinh(const Tensor &z) {
  Tensor a = real(z), b = imag(z);
  return makeComplex(scale(ops::sinh(a), ops::cos(b)),
                     scale(ops::cosh(a), ops::sin(b)));
}

Tensor pairs::cosh(const Tensor &z) {
  Tensor a = real(z), b = imag(z);
  return makeComplex(scale(ops::cosh(a), ops::cos(b)),
                     scale(ops::sinh(a), ops::sin(b)));
}

Tensor pairs::tanh(const Tensor &z) {
  Tensor a = real(z), b = imag(z);
  Tensor t = ops::tan(b), s = ops::sinh(a), secant2 = 1 + t * t;
  Tensor near = makeComplex(secant2 * ops::sqrt(1 + s * s) * s, t) /
                (1 + secant2 * s * s);
  Tensor far = makeComplex(copySign(1, a),
                           scale(ops::exp(-2 * ops::abs(a)), 4 * t / secant2));
  Tensor result = select(ops::abs(a) > 20, far, near);
  return makeComplex(select(a == 0, a, real(result)),
                     select(b == 0, b, imag(result)));
}

Tensor pairs::sin(const Tensor &z) { return overI(pairs::sinh(timesI(z))); }

Tensor pairs::cos(const Tensor &z) { return pairs::cosh(timesI(z)); }

Tensor pairs::tan(const Tensor &z) { return overI(pairs::tanh(timesI(z))); }

//===-- Their inverses ----------------------------------------------------===//

/// `z`, with a huge number for an infinite part, so that its direction counts.
static Tensor bound(const Tensor &z) {
  double huge = getLargest(getRealType(z.dtype())) / 8;
  return pairs::map(z, [&](const Tensor &part) {
    return select(isInf(part), copySign(huge, part), part);
  });
}

/// The part of an inverse function of `z` that grows as its logarithm does.
static Tensor getGrowingPart(const Tensor &z, const Tensor &sinhOfPart) {
  return select(isInf(z), copySign(kInfinity, sinhOfPart),
                call("aten.asinh", sinhOfPart));
}

Tensor pairs::asin(const Tensor &z) {
  Tensor w = bound(z), below = pairs::sqrt(1 - w), above = pairs::sqrt(1 + w);
  return makeComplex(atan2(real(w), real(below * above)),
                     getGrowingPart(z, imag(conj(below) * above)));
}

Tensor pairs::acos(const Tensor &z) {
  Tensor w = bound(z), below = pairs::sqrt(1 - w), above = pairs::sqrt(1 + w);
  return makeComplex(2 * atan2(real(below), real(above)),
                     getGrowingPart(z, imag(conj(above) * below)));
}

Tensor pairs::acosh(const Tensor &z) {
  Tensor angle = pairs::acos(z);
  return makeComplex(ops::abs(imag(angle)), copySign(real(angle), imag(z)));
}

Tensor pairs::atanh(const Tensor &z) {
  Tensor w = bound(z), a = ops::abs(real(w)), b = imag(w);
  Tensor distance = pairs::abs(makeComplex(1 - a, b));
  Tensor re =
      select(distance < 0.5,
             0.5 * (logOfAbs(makeComplex(1 + a, b)) - ops::log(distance)),
             0.25 * ops::log1p(4 * (a / distance) / distance));
  return makeComplex(copySign(re, real(z)),
                     0.5 * atan2(2 * b, (1 - a) * (1 + a) - b * b));
}

Tensor pairs::asinh(const Tensor &z) { return overI(pairs::asin(timesI(z))); }

Tensor pairs::atan(const Tensor &z) { return overI(atanh(timesI(z))); }

} // namespace taper::ops
