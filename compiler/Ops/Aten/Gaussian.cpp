// The error function's relatives, and the normal distribution.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Fits.h"

#include <numbers>

namespace taper::ops {

using std::numbers::sqrt2;

static Tensor erfcxOfPositive(const Tensor &x) {
  Tensor inverse = 1 / (4 + x);
  return evaluate(fits::kScaledErfc, 4 * inverse) * inverse;
}

static Tensor erfcx(Tensor x) {
  Tensor direct = erfcxOfPositive(abs(x));
  return select(x < 0, 2 * exp(x * x) - direct, direct);
}

/// erfinv(x) / x. `rest` is 1 - x^2, which callers know better than x tells.
static Tensor getInverseErfRatio(const Tensor &rest) {
  Tensor w = -log(rest);
  Tensor far = evaluate(fits::kInverseErfFar, log(w)) * sqrt(w);
  return select(w < 6, evaluate(fits::kInverseErfNear, w),
                select(rest == 0, kInfinity, far));
}

static Tensor erfinv(Tensor x) {
  return x * getInverseErfRatio((1 - x) * (1 + x));
}

static Tensor ndtri(Tensor p) {
  return sqrt2 * (2 * p - 1) * getInverseErfRatio(4 * p * (1 - p));
}

// The tail's Gaussian factor stays in the logarithm, where it cannot underflow.
static Tensor logNdtr(Tensor x) {
  Tensor t = abs(x) * (sqrt2 / 2), scaled = 0.5 * erfcxOfPositive(t);
  return select(x < 0, log(scaled) - t * t, log1p(-scaled * exp(-t * t)));
}

void addGaussian(OpTable &ops) {
  using enum Promote;
  ops.elementwise("aten.erfinv", IntToFloat, erfinv);
  ops.alias("aten.special_erfinv", "aten.erfinv");
  ops.elementwise("aten.special_erfcx", IntToFloat, erfcx);
  ops.elementwise("aten.special_ndtr", IntToFloat,
                  [](Tensor x) { return 0.5 * (1 + erf(x * (sqrt2 / 2))); });
  ops.elementwise("aten.special_ndtri", IntToFloat, ndtri);
  ops.elementwise("aten.special_log_ndtr", IntToFloat, logNdtr);
}

} // namespace taper::ops
