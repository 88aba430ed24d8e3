// Gradients of activation functions, softmax and dropout.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"

#include <cmath>
#include <numbers>

namespace taper::ops {

static Tensor sigmoid(const Tensor &x) { return call("aten.sigmoid", x); }

static Tensor geluBackward(Tensor grad, Tensor x, std::string approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  require(approximate == "none" || approximate == "tanh",
          "`approximate` must be 'none' or 'tanh', not '{0}'", approximate);
  if (approximate == "none") {
    Tensor density = exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
    return grad * (0.5 * (1 + erf(x * (sqrt2 / 2))) + x * density);
  }
  constexpr double beta = sqrt2 * inv_sqrtpi, kappa = 0.044715;
  Tensor t = tanh(beta * (x + kappa * (x * x * x)));
  Tensor inner = beta * (1 + 3 * kappa * (x * x));
  return grad * (0.5 * (1 + t) + 0.5 * x * (1 - t * t) * inner);
}

static Tensor siluBackward(Tensor grad, Tensor x) {
  Tensor gate = sigmoid(x);
  return grad * gate * (1 + x * (1 - gate));
}

static Tensor mishBackward(Tensor grad, Tensor x) {
  Tensor gate = tanh(log1p(exp(x)));
  return grad * (gate + x * sigmoid(x) * (1 - gate * gate));
}

/// An in-place activation saves its result, which must keep the input's sign.
static void requireSignKept(const Scalar &slope, bool isResult) {
  require(!isResult || slope >= 0,
          "the result of an in-place activation with the negative slope {0} "
          "does not give its gradient",
          slope);
}

static Tensor eluBackward(Tensor grad, Scalar alpha, Scalar scale,
                          Scalar inputScale, bool isResult, Tensor x) {
  requireSignKept(alpha, isResult);
  Tensor slope =
      isResult ? x + alpha * scale : exp(x * inputScale) * (alpha * scale);
  return select(x <= 0, grad * inputScale * slope, grad * scale);
}

static Tensor leakyReluBackward(Tensor grad, Tensor x, Scalar slope,
                                bool isResult) {
  requireSignKept(slope, isResult);
  return select(x > 0, grad, grad * slope);
}

static Tensor rreluBackward(Tensor grad, Tensor x, Tensor noise, Scalar lower,
                            Scalar upper, bool training, bool isResult) {
  return training ? call("aten.mul.Tensor", noise, grad)
                  : call("aten.leaky_relu_backward", grad, x,
                         (lower + upper) / 2, isResult);
}

static tuple<Tensor, Tensor> preluBackward(Tensor grad, Tensor x,
                                           Tensor weight) {
  return {select(x > 0, grad, call("aten.mul.Tensor", weight, grad)),
          select(x > 0, 0, call("aten.mul.Tensor", x, grad))};
}

static Tensor softplusBackward(Tensor grad, Tensor x, Scalar beta,
                               Scalar threshold) {
  Tensor z = exp(x * beta);
  return select(x * beta > threshold, grad, grad * z / (z + 1));
}

static Tensor shrinkBackward(Tensor grad, Tensor x, Scalar lambda) {
  return select(abs(x) <= lambda, 0, grad);
}

static Tensor logSigmoidBackward(Tensor grad, Tensor x, Unused buffer) {
  Tensor z = exp(-abs(x));
  return grad * (select(x < 0, 1, z) / (1 + z));
}

static Tensor logitBackward(Tensor grad, Tensor x, optional<Scalar> eps) {
  Scalar isClamped = eps.value_or(-1) >= 0;
  Tensor low = Tensor(select(isClamped, eps.value_or(0.0), 0.0)).to(x.dtype());
  return select((x < low) | (x > 1 - low), select(isClamped, 0.0, Scalar(NAN)),
                grad / abs(x * (1 - x)));
}

static Tensor gluBackward(Tensor gradOutput, Tensor input, int64_t dim) {
  int64_t axis = input.axis(dim);
  Shape shape = call("aten.glu", input, dim).shape();
  Tensor grad = expectShape(gradOutput, shape), x = widen(input);
  const Size &half = shape[axis];
  Tensor gate = sigmoid(slice(x, axis, half, half));
  Tensor joined = concat(
      {gate * grad, (1 - gate) * gate * slice(x, axis, 0, half) * grad}, axis);
  return refine(joined, input.shape()).to(input.dtype());
}

template <bool IsLog>
static Tensor softmaxBackward(Tensor gradOutput, Tensor output, int64_t dim,
                              DType inputType) {
  Tensor grad = expectShape(gradOutput, output.shape()), y = widen(output);
  Ints axes = y.axes({dim});
  Tensor result = IsLog ? grad - exp(y) * sum(grad, axes, kKeepAxes)
                        : y * (grad - sum(grad * y, axes, kKeepAxes));
  // Only `half_to_float` makes the two dtypes differ.
  bool wasWidened =
      inputType == DType::Float16 && gradOutput.dtype() == DType::Float32;
  return result.to(wasWidened ? inputType : gradOutput.dtype());
}

void addActivationGradients(OpTable &ops) {
  using T = Tensor;
  ops.elementwise(
      "aten.threshold_backward", Promote::Common,
      [](T grad, T x, Scalar limit) { return select(x <= limit, 0, grad); });

  auto backward = [&](const std::string &name, auto definition) {
    ops.elementwise("aten." + name + "_backward", Promote::FloatOnly,
                    definition);
  };
  backward("sigmoid", [](T grad, T y) { return grad * (1 - y) * y; });
  backward("tanh", [](T grad, T y) { return grad * (1 - y * y); });
  backward("hardtanh", [](T grad, T x, Scalar low, Scalar high) {
    return select((x <= low) | (x >= high), 0, grad);
  });
  backward("hardsigmoid",
           [](T grad, T x) { return select(abs(x) < 3, grad / 6, 0); });
  backward("hardswish", [](T grad, T x) {
    return select(x <= -3, 0, select(x < 3, grad * (x / 3 + 0.5), grad));
  });
  backward("gelu", geluBackward);
  backward("silu", siluBackward);
  backward("mish", mishBackward);
  backward("elu", eluBackward);
  backward("leaky_relu", leakyReluBackward);
  backward("softplus", softplusBackward);
  backward("softshrink", shrinkBackward);
  backward("hardshrink", shrinkBackward);
  backward("log_sigmoid", logSigmoidBackward);
  backward("logit", logitBackward);
  ops.define("aten.rrelu_with_noise_backward", rreluBackward);
  ops.define("aten._prelu_kernel_backward", preluBackward);
  ops.define("aten.glu_backward", gluBackward);

  ops.define("aten._softmax_backward_data", softmaxBackward<false>);
  ops.define("aten._log_softmax_backward_data", softmaxBackward<true>);
  ops.define("aten.native_dropout_backward", [](T grad, T mask, Scalar scale) {
    return call("aten.mul.Scalar", call("aten.mul.Tensor", grad, mask), scale);
  });
}

} // namespace taper::ops
