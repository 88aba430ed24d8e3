// Activation functions and softmax.
#include "compiler/Ops/Aten/Families.h"

#include <numbers>

namespace taper::ops {

static Tensor sigmoid(Tensor x) { return 1 / (1 + exp(-x)); }

static Tensor gelu(Tensor x, std::string approximate) {
  require(approximate == "none" || approximate == "tanh",
          "`approximate` must be 'none' or 'tanh', not '{0}'", approximate);
  return composite("gelu", {x}, {{"approximate", approximate}}, [&] {
    using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
    if (approximate == "none")
      return 0.5 * x * (1 + erf(x * (sqrt2 / 2)));
    Tensor inner = sqrt2 * inv_sqrtpi * (x + 0.044715 * (x * x * x));
    return 0.5 * x * (1 + tanh(inner));
  });
}

static Tensor hardtanh(Tensor x, Scalar low, Scalar high) {
  require(!isUnsigned(x.dtype()) || (low > -1 && high > -1),
          "the limits {0} and {1} must not be negative for {2}", low, high,
          x.dtype());
  return clamp(x, convert(low, x.dtype()), convert(high, x.dtype()));
}

static Tensor threshold(Tensor x, Scalar limit, Scalar value) {
  Tensor wide = widen(x);
  return select(wide <= convert(limit, wide.dtype()), convert(value, x.dtype()),
                x);
}

static Tensor elu(Tensor x, Scalar alpha, Scalar scale, Scalar inputScale) {
  return select(x > 0, x * scale, expm1(x * inputScale) * (alpha * scale));
}

static Tensor celu(Tensor x, Scalar alpha) {
  require(alpha != 0, "`alpha` must not be 0");
  return elu(x, alpha, 1, 1 / alpha);
}

static Tensor selu(Tensor x) {
  return elu(x, 1.6732632423543773, 1.0507009873554805, 1);
}

static Tensor softplus(Tensor x, Scalar beta, Scalar threshold) {
  return select(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
}

static Tensor softshrink(Tensor x, Scalar lambda) {
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  require(lambda >= 0, "lambda must not be negative, but is {0}", lambda);
  Tensor bound = widen(convert(lambda, x.dtype())), wide = widen(x);
  return (wide - clamp(wide, -bound, bound)).to(x.dtype());
}

static Tensor hardshrink(Tensor x, Scalar lambda) {
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  return select(abs(x) <= convert(lambda, x.dtype()), 0, x);
}

static Tensor logSigmoid(Tensor x) {
  return minimum(x, 0) - log1p(exp(-abs(x)));
}

static Tensor preluKernel(Tensor x, Tensor slope) {
  return select(x > 0, x, slope * x);
}

static Tensor prelu(Tensor x, Tensor weight) {
  Size channels = x.rank() > 1 ? x.size(1) : 1;
  require(weight.rank() <= 1 &&
              (weight.numel() == 1 || weight.numel() == channels),
          "the weight must have 1 element or one for each of {0} channels, but "
          "has the shape {1}",
          channels, weight.shape());
  return call("aten._prelu_kernel", x,
              x.rank() > 1 && weight.rank() == 1
                  ? alongAxis(weight, 1, x.rank())
                  : reshape(weight, {}));
}

static Tensor glu(Tensor x, int64_t dim) {
  Size half = floorDiv(x.size(dim), 2);
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  require(half * 2 == x.size(dim), "dim {0} must be even, but has size {1}",
          dim, x.size(dim));
  auto part = [&](const Size &start) {
    return widen(slice(x, x.axis(dim), start, half));
  };
  return (part(0) * sigmoid(part(half))).to(x.dtype());
}

//===-- Softmax -----------------------------------------------------------===//

static Tensor softmaxAlong(const Tensor &x, const Ints &axes) {
  return composite("softmax", {x}, {{"axes", axes}}, [&] {
    Tensor weights = exp(x - amax(x, axes, kKeepAxes));
    return weights * unsqueeze(1 / sum(weights, axes), axes);
  });
}

static Tensor logSoftmaxAlong(const Tensor &x, const Ints &axes) {
  return composite("log_softmax", {x}, {{"axes", axes}}, [&] {
    Tensor shifted = x - amax(x, axes, kKeepAxes);
    return shifted - unsqueeze(log(sum(exp(shifted), axes)), axes);
  });
}

// A row of only -infinity gives zeros, not NaN.
static Tensor safeSoftmaxAlong(const Tensor &x, const Ints &axes) {
  return select(amax(x, axes, kKeepAxes) == -kInfinity, 0,
                softmaxAlong(x, axes));
}

template <Tensor (*Along)(const Tensor &, const Ints &)>
static Tensor softmax(Tensor self, int64_t dim, optional<DType> dtype) {
  Tensor x = self.to(dtype.value_or(self.dtype()));
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  return Along(widen(x), x.axes({dim})).to(x.dtype());
}

template <Tensor (*Along)(const Tensor &, const Ints &)>
static Tensor softmaxKernel(Tensor x, int64_t dim, bool halfToFloat) {
  return softmax<Along>(x, dim, halfToFloat ? DType::Float32 : x.dtype());
}

void addActivations(OpTable &ops) {
  using T = Tensor;
  using enum Promote;
  ops.elementwise("aten.relu", Exact, [](T x) { return maximum(x, 0); });
  ops.elementwise("aten.relu6", Exact, [](T x) { return clamp(x, 0, 6); });
  ops.elementwise("aten.hardtanh", Exact, hardtanh);
  ops.elementwise("aten.threshold", Exact, threshold);
  ops.elementwise("aten.softshrink", Exact, softshrink);
  ops.elementwise("aten.hardshrink", Exact, hardshrink);
  ops.elementwise("aten.sigmoid", IntToFloat, sigmoid);
  ops.alias("aten.special_expit", "aten.sigmoid");

  auto activation = [&](std::string_view name, auto definition) {
    ops.elementwise(name, FloatOnly, definition);
  };
  activation("aten.gelu", gelu);
  activation("aten.silu", [](T x) { return x / (1 + exp(-x)); });
  activation("aten.mish", [](T x) { return x * tanh(log1p(exp(x))); });
  activation("aten.hardsigmoid", [](T x) { return clamp(x + 3, 0, 6) / 6; });
  activation("aten.hardswish", [](T x) { return x * clamp(x + 3, 0, 6) / 6; });
  activation("aten.leaky_relu",
             [](T x, Scalar slope) { return preluKernel(x, slope); });
  activation("aten._prelu_kernel", preluKernel);
  activation("aten.elu", elu);
  activation("aten.celu", celu);
  activation("aten.selu", selu);
  activation("aten.softplus", softplus);
  activation("aten.log_sigmoid", logSigmoid);
  ops.define("aten.log_sigmoid_forward", [](T x) {
    return tuple(call("aten.log_sigmoid", x), exp(-abs(x)));
  });
  ops.define("aten.prelu", prelu);
  ops.define("aten.glu", glu);

  ops.define("aten.softmax.int", softmax<softmaxAlong>);
  ops.define("aten._softmax", softmaxKernel<softmaxAlong>);
  ops.define("aten._safe_softmax", softmax<safeSoftmaxAlong>);
  ops.define("aten.log_softmax.int", softmax<logSoftmaxAlong>);
  ops.define("aten._log_softmax", softmaxKernel<logSoftmaxAlong>);
  ops.alias("aten.special_softmax", "aten.softmax");
  ops.alias("aten.special_log_softmax", "aten.log_softmax");
}

} // namespace taper::ops
