// Roots, exponentials, logarithms and trigonometry.
#include "compiler/Ops/Aten/Families.h"

#include <numbers>

namespace taper::ops {

using std::numbers::ln2, std::numbers::log10e, std::numbers::pi;

// A zero `x` overrides any logarithm, but a NaN in `y` still propagates.
static Tensor xlogy(Tensor x, Tensor y) {
  Tensor vanishes = (x == 0) & ~isNan(y);
  return select(vanishes, 0, x * log(y));
}

static Tensor xlog1py(Tensor x, Tensor y) {
  return select((x == 0) & ~isNan(y), 0, x * log1p(y));
}

static Tensor entr(Tensor x) {
  return select(x < 0, -kInfinity, select(x == 0, 0, -x * log(x)));
}

// The bounds are rounded to the input's dtype, so the upper one may be 1.
static Tensor logit(Tensor self, optional<Scalar> eps) {
  DType dtype = self.isFloat() ? self.dtype() : getDefaultFloat();
  Tensor x = self.to(dtype);
  if (eps) {
    Tensor low = convert(*eps, dtype);
    x = select(*eps < 0, x, select(x < low, low, minimum(x, 1 - low)));
  }
  x = widen(x);
  return log(x / (1 - x)).to(dtype);
}

// The difference of two equal infinities would be NaN.
static Tensor logaddexp(Tensor x, Tensor y) {
  return select(isInf(x) & (x == y), x,
                maximum(x, y) + log1p(exp(-abs(x - y))));
}

static Tensor logaddexp2(Tensor x, Tensor y) {
  return select(isInf(x) & (x == y), x,
                maximum(x, y) + log1p(exp(-abs(x - y) * ln2)) * (1 / ln2));
}

// Scaling by the larger side keeps the squares in range.
static Tensor hypot(Tensor x, Tensor y) {
  Tensor large = maximum(abs(x), abs(y));
  Tensor ratio = select(large == 0, 0, minimum(abs(x), abs(y)) / large);
  return select(isInf(x) | isInf(y), kInfinity,
                large * sqrt(1 + ratio * ratio));
}

/// Beyond this, x * x + 1 is x * x in every float dtype.
constexpr double kLarge = 0x1p28;

// The forms with log1p stay accurate where the result is near 0.
static Tensor asinh(Tensor x) {
  Tensor a = abs(x);
  Tensor moderate = log1p(a + a * a / (1 + sqrt(1 + a * a)));
  return copySign(select(a > kLarge, log(a) + ln2, moderate), x);
}

static Tensor acosh(Tensor x) {
  Tensor t = x - 1;
  return select(x > kLarge, log(x) + ln2, log1p(t + sqrt(t) * sqrt(x + 1)));
}

void addFunctions(OpTable &ops) {
  using T = Tensor;
  auto function = [&](std::string_view name, auto definition) {
    ops.elementwise(name, Promote::IntToFloat, definition);
  };
  function("aten.sqrt", sqrt);
  function("aten.rsqrt", rsqrt);
  function("aten.hypot", hypot);

  function("aten.exp", exp);
  function("aten.exp2", [](T x) { return pow(2, x); });
  function("aten.expm1", expm1);
  function("aten.log", log);
  function("aten.log2", log2);
  function("aten.log10", [](T x) { return log(x) * log10e; });
  function("aten.log1p", log1p);
  ops.elementwise("aten.logit", Promote::None, logit);
  function("aten.logaddexp", logaddexp);
  function("aten.logaddexp2", logaddexp2);
  function("aten.xlogy", xlogy);
  function("aten.special_xlog1py", xlog1py);
  function("aten.special_entr", entr);
  function("aten.erf", erf);
  function("aten.erfc", erfc);

  function("aten.sin", sin);
  function("aten.cos", cos);
  function("aten.tan", tan);
  function("aten.sinc",
           [](T x) { return select(x == 0, 1, sin(pi * x) / (pi * x)); });
  function("aten.asin", asin);
  function("aten.acos", acos);
  function("aten.atan", atan);
  function("aten.atan2", atan2);
  function("aten.sinh", sinh);
  function("aten.cosh", cosh);
  function("aten.tanh", tanh);
  function("aten.asinh", asinh);
  function("aten.acosh", acosh);
  function("aten.atanh", [](T x) { return 0.5 * (log1p(x) - log1p(-x)); });
  function("aten.deg2rad", [](T x) { return x * (pi / 180); });
  function("aten.rad2deg", [](T x) { return x * (180 / pi); });

  for (std::string name : {"sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"})
    ops.alias("aten.arc" + name, "aten.a" + name);
  for (std::string name :
       {"erf", "erfc", "exp2", "expm1", "log1p", "logit", "sinc", "xlogy"})
    ops.alias("aten.special_" + name, "aten." + name);

  ops.define("prims.sqrt", [](Tensor x) { return call("aten.sqrt", x); });
}

} // namespace taper::ops
