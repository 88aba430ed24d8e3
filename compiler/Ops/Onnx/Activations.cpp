// Activation functions, their gated forms and softmax.
#include "compiler/Ops/Onnx/Activations.h"

#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

namespace taper::ops::onnx {

/// Takes the node and its input, which holds floats of at least 32 bits.
using Activation = Tensor (*)(const Node &, const Tensor &);

static Tensor prelu(const Node &node) {
  Tensor x = requireNumbers(node[0]), slope = node[1];
  requireOneDType({x, slope});
  // Before opset 7, a vector has a slope for each channel.
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 1)
    slope = alongAxis(slope, 1, x.rank());
  return x.isFloat() ? call("aten._prelu_kernel", x, slope)
                     : select(x < 0, slope * x, x);
}

static Tensor selu(const Node &node, const Tensor &x) {
  bool isOld = node.opset() < 6;
  return call("aten.elu", x,
              node.get<double>("alpha", isOld ? 1.6732F : 1.6732632F),
              node.get<double>("gamma", isOld ? 1.0507F : 1.050701F));
}

static Tensor gelu(const Node &node, const Tensor &x) {
  return call("aten.gelu", x, node.get<std::string>("approximate", "none"));
}

static Tensor swish(const Node &node, const Tensor &x) {
  double alpha = node.get<double>("alpha", 1);
  return alpha == 1 ? call("aten.silu", x)
                    : x * call("aten.sigmoid", x * alpha);
}

static Tensor hardSigmoid(const Node &node, const Tensor &x) {
  double alpha = node.get<double>("alpha", 0.2F),
         beta = node.get<double>("beta", 0.5);
  if (alpha == 1.0F / 6 && beta == 0.5 && x.dtype() == DType::Float32)
    return call("aten.hardsigmoid", x);
  return clamp(x * alpha + beta, 0, 1);
}

// Above the threshold the result rounds to `x`.
static Tensor softplus(const Node &, const Tensor &x) {
  return call("aten.softplus", x, 1, x.dtype() == DType::Float64 ? 40 : 20);
}

static Tensor shrink(const Node &node) {
  Tensor input = requireNumbers(node[0]);
  Tensor x = input.isFloat() ? widen(input) : input.to(DType::Float64);
  double bias = node.get<double>("bias", 0),
         lambda = node.get<double>("lambd", 0.5);
  return select(x < -lambda, x + bias, select(x > lambda, x - bias, 0))
      .to(input.dtype());
}

template <Activation Gate>
static Tensor gated(const Node &node) {
  Tensor gate = requireFloats(node[0]), value = node[1];
  DType dtype = requireOneDType({gate, value});
  require(sameShape(gate.shape(), value.shape()),
          "the gate and the value must have one shape, but are {0} and {1}",
          gate.shape(), value.shape());
  return (Gate(node, widen(gate)) * widen(refine(value, gate.shape())))
      .to(dtype);
}

//===-- Softmax -----------------------------------------------------------===//

static Tensor softmax(const Tensor &x, int64_t axis) {
  return call("aten.softmax.int", x, axis);
}

// The greatest term is 1, and would swallow small ones in the sum.
Tensor logSoftmax(const Tensor &input, int64_t axis) {
  Tensor x = widen(input);
  Ints axes = {axis};
  auto body = [&] {
    Tensor shifted = x - amax(x, axes, kKeepAxes), isPeak = shifted == 0;
    Tensor ties = sum(isPeak.to(x.dtype()), axes) - 1;
    Tensor rest = sum(select(isPeak, 0, exp(shifted)), axes) + ties;
    return shifted - unsqueeze(log1p(rest), axes);
  };
  return composite("log_softmax", {x}, {{"axes", axes}}, body)
      .to(input.dtype());
}

static Tensor hardmax(const Tensor &x, int64_t axis) {
  if (x.numel().equals(0))
    return x;
  Tensor first = call("aten.argmax", x, axis, kKeepAxes);
  return (iota(x.shape(), axis) == first).to(x.dtype());
}

// Before opset 13, the axis and all those after it count as one.
template <Tensor (*Along)(const Tensor &, int64_t)>
static Tensor normalize(const Node &node) {
  Tensor x = requireFloats(node[0]);
  if (node.opset() >= 13)
    return Along(x, toAxis(node.get<int64_t>("axis", -1), x.rank()));
  int64_t axis = toAxis(node.get<int64_t>("axis", 1), x.rank());
  return reshape(Along(flatten(x, axis, x.rank()), axis), x.shape());
}

void addActivations(Table &ops) {
  using N = const Node &;
  using T = const Tensor &;
  auto activation = [&](std::string_view name, Activation function) {
    ops.define(name, [=](N node) {
      Tensor x = requireFloats(node[0]);
      return function(node, widen(x)).to(x.dtype());
    });
  };
  activation("Sigmoid", [](N, T x) { return call("aten.sigmoid", x); });
  activation("Mish", [](N, T x) { return call("aten.mish", x); });
  activation("HardSwish", [](N, T x) { return call("aten.hardswish", x); });
  activation("Softsign", [](N, T x) { return x / (abs(x) + 1); });
  activation("LeakyRelu", [](N node, T x) {
    return call("aten.leaky_relu", x, node.get<double>("alpha", 0.01F));
  });
  activation("Elu", [](N node, T x) {
    return call("aten.elu", x, node.get<double>("alpha", 1));
  });
  activation("Celu", [](N node, T x) {
    return call("aten.celu", x, node.get<double>("alpha", 1));
  });
  activation("ThresholdedRelu", [](N node, T x) {
    return select(x > node.get<double>("alpha", 1), x, 0);
  });
  activation("Selu", selu);
  activation("Gelu", gelu);
  activation("Swish", swish);
  activation("HardSigmoid", hardSigmoid);
  activation("Softplus", softplus);
  ops.define("Relu",
             [](N node) { return call("aten.relu", requireNumbers(node[0])); });
  ops.define("PRelu", prelu);
  ops.define("Shrink", shrink);
  ops.define("SwiGLU", gated<swish>);
  ops.define("GeGLU", gated<gelu>);
  ops.define("Softmax", normalize<softmax>);
  ops.define("LogSoftmax", normalize<logSoftmax>);
  ops.define("Hardmax", normalize<hardmax>);
}

} // namespace taper::ops::onnx
