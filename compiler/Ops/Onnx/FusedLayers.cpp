// The norms, activations and products that ONNX Runtime's optimisers fuse. Each
// is taken apart into the operators that it came from.
#include "compiler/Ops/Onnx/Attention.h"
#include "compiler/Ops/Onnx/Windows.h"

#include <map>

namespace taper::ops::onnx {

/// Input 0 in the dtype of the arithmetic, so that a result is rounded once.
static Tensor getInput(const Node &node) {
  return widen(requireFloats(node[0]));
}

/// Adds input `bias`, if there is one, along the last axis.
static Tensor addBias(const Tensor &x, const Node &node, size_t bias) {
  optional<Tensor> vector = node.find(bias);
  return vector ? x + withShape(*vector, {x.size(-1)}, "bias").to(x.dtype())
                : x;
}

static Tensor addSkip(const Tensor &x, const Tensor &skip) {
  return x + broadcastTo(skip, x.shape()).to(x.dtype());
}

//===-- Norms -------------------------------------------------------------===//

static double getEpsilon(const Node &node) {
  return node.get<double>("epsilon", 1e-12);
}

static Tensors skipLayerNormalization(const Node &node) {
  Tensor total = addBias(addSkip(getInput(node), node[1]), node, 4);
  Operands results =
      callWith("aten.native_layer_norm",
               {total, Shape{total.size(-1)}, node[2].to(total.dtype()),
                node.find(3), getEpsilon(node)});
  DType dtype = node[0].dtype();
  return {results[0].getTensor().to(dtype),
          results[1].getTensor().to(DType::Float32),
          results[2].getTensor().to(DType::Float32), total.to(dtype)};
}

static Tensors skipSimplifiedLayerNormalization(const Node &node) {
  Tensor total = addBias(addSkip(getInput(node), node[1]), node, 3);
  Operands results =
      callWith("aten._fused_rms_norm",
               {total, Shape{total.size(-1)}, node[2], getEpsilon(node)});
  Tensor scales = results[1].getTensor().to(DType::Float32);
  DType dtype = node[0].dtype();
  return {results[0].getTensor().to(dtype),
          full(scales.shape(), 0, DType::Float32), scales, total.to(dtype)};
}

static Tensors simplifiedLayerNormalization(const Node &node) {
  Tensor x = getInput(node), scale = requireFloats(node[1]);
  int64_t axis = x.axis(node.get<int64_t>("axis", -1));
  Shape shape(x.shape().begin() + axis, x.shape().end());
  // The composite takes only a weight that needs no broadcasting.
  bool fits = sameShape(scale.shape(), shape).isTrue();
  Operands results = callWith("aten._fused_rms_norm",
                              {x, shape, fits ? Operand(scale) : Operand(),
                               node.get<double>("epsilon", 1e-5)});
  Tensor y = results[0].getTensor();
  if (!fits)
    y = y * broadcastTo(scale, y.shape());
  DType stash = getDType(node.get<int64_t>("stash_type", 1));
  return {y.to(scale.dtype()), results[1].getTensor().to(stash)};
}

static Tensors embedLayerNormalization(const Node &node) {
  node.ignore({"mask_index_type"});
  Shape tokens = withRank(node[0], 2, "input_ids").shape();
  Tensor words = requireFloats(withRank(node[2], 2, "word_embedding"));
  auto lookUp = [&](size_t input, const Tensor &ids, std::string_view name) {
    Shape shape = {withRank(node[input], 2, name).size(0), words.size(1)};
    return widen(
        call("aten.embedding", withShape(node[input], shape, name), ids));
  };
  optional<Tensor> positions = node.find(8), segments = node.find(1);
  Tensor total = lookUp(2, node[0], "word_embedding");
  total = addSkip(total, lookUp(3, positions.value_or(iota(tokens[1])),
                                "position_embedding"));
  require(segments.has_value() == node.find(4).has_value(),
          "`segment_ids` and `segment_embedding` must be given together");
  if (segments)
    total = total + lookUp(4, withShape(*segments, tokens, "segment_ids"),
                           "segment_embedding");
  Tensor y = call("aten.layer_norm", total, Shape{words.size(1)}, node[5],
                  node[6], getEpsilon(node));
  Tensor lengths = full({tokens[0]}, 0, DType::Int32);
  if (optional<Tensor> mask = node.find(7))
    lengths =
        sum((withShape(*mask, tokens, "mask") == 1).to(DType::Int32), {1});
  return {y.to(words.dtype()), lengths, total.to(words.dtype())};
}

static int64_t getChannelAxis(const Node &node) {
  withRank(node[0], 4, "X");
  return node.get<bool>("channels_last", true) ? 3 : 1;
}

static Tensor normalizeGroups(const Node &node, const Tensor &x) {
  int64_t axis = getChannelAxis(node);
  Tensor y =
      call("aten.group_norm", moveAxis(x, axis, 1), node.get<int64_t>("groups"),
           node[1], node[2], node.get<double>("epsilon", 1e-5));
  auto activation = node.get<int64_t>("activation");
  require(activation == 0 || activation == 1,
          "`activation` must be 0 or 1, but is {0}", activation);
  y = activation == 1 ? call("aten.silu", y) : y;
  return moveAxis(y, 1, axis).to(node[0].dtype());
}

static Tensors skipGroupNorm(const Node &node) {
  int64_t axis = getChannelAxis(node);
  Tensor skip = node[3];
  skip = skip.rank() == 2 ? unsqueeze(skip, {1, 2})
                          : moveAxis(withRank(skip, 4, "skip"), axis, 3);
  Tensor total = addSkip(moveAxis(getInput(node), axis, 3), skip);
  total = moveAxis(addBias(total, node, 4), 3, axis);
  return {normalizeGroups(node, total), total.to(node[0].dtype())};
}

//===-- Activations -------------------------------------------------------===//

static Tensor biasGelu(const Node &node, const char *approximation) {
  return call("aten.gelu", addBias(getInput(node), node, 1), approximation)
      .to(node[0].dtype());
}

static Tensor quickGelu(const Node &node) {
  Tensor x = getInput(node);
  double alpha = node.get<double>("alpha", 1.702F);
  // The optimiser fuses SiLU into this too.
  Tensor y =
      alpha == 1 ? call("aten.silu", x) : x * call("aten.sigmoid", x * alpha);
  return y.to(node[0].dtype());
}

static Tensor biasSplitGelu(const Node &node) {
  Tensor x = addBias(withRank(getInput(node), 3, "X"), node, 1);
  Size half = floorDiv(x.size(2), 2);
  require(half * 2 == x.size(2), "the last dim of {0} must be even", x.shape());
  return (slice(x, 2, 0, half) * call("aten.gelu", slice(x, 2, half, half)))
      .to(node[0].dtype());
}

namespace {

struct Activation {
  size_t numParameters;
  Tensor (*apply)(const Tensor &x, const Reals &parameters);
};

} // namespace

/// ONNX's operator of the name in `activation`, with its attributes in order.
static Tensor activate(const Node &node, const Tensor &x,
                       const Reals &parameters) {
  using T = const Tensor &;
  using P = const Reals &;
  static const std::map<std::string, Activation> activations = {
      {"", {0, [](T x, P) { return x; }}},
      {"Celu", {1, [](T x, P p) { return call("aten.celu", x, p[0]); }}},
      {"Clip", {2, [](T x, P p) { return clamp(x, p[0], p[1]); }}},
      {"Elu", {1, [](T x, P p) { return call("aten.elu", x, p[0]); }}},
      {"HardSigmoid",
       {2, [](T x, P p) { return clamp(x * p[0] + p[1], 0, 1); }}},
      {"HardSwish", {0, [](T x, P) { return call("aten.hardswish", x); }}},
      {"LeakyRelu",
       {1, [](T x, P p) { return call("aten.leaky_relu", x, p[0]); }}},
      {"ParametricSoftplus",
       {2, [](T x, P p) { return call("aten.softplus", x * p[1]) * p[0]; }}},
      {"Relu", {0, [](T x, P) { return call("aten.relu", x); }}},
      {"ScaledTanh", {2, [](T x, P p) { return tanh(x * p[1]) * p[0]; }}},
      {"Selu", {2, [](T x, P p) { return call("aten.elu", x, p[0], p[1]); }}},
      {"Sigmoid", {0, [](T x, P) { return call("aten.sigmoid", x); }}},
      {"Softplus", {0, [](T x, P) { return call("aten.softplus", x); }}},
      {"Softsign", {0, [](T x, P) { return x / (1 + abs(x)); }}},
      {"Tanh", {0, [](T x, P) { return tanh(x); }}},
      {"ThresholdedRelu", {1, [](T x, P p) { return select(x > p[0], x, 0); }}},
  };
  auto name = node.get<std::string>("activation", "");
  auto found = activations.find(name);
  if (found == activations.end())
    unsupported("the activation '{0}'", std::string_view(name));
  const Activation &activation = found->second;
  require(parameters.size() == activation.numParameters,
          "the activation '{0}' takes {1} parameters, but gets {2}",
          std::string_view(name), activation.numParameters, parameters.size());
  return activation.apply(widen(requireFloats(x)), parameters).to(x.dtype());
}

//===-- Products ----------------------------------------------------------===//

static Tensor fusedGemm(const Node &node) {
  Reals parameters;
  for (const char *name :
       {"activation_alpha", "activation_beta", "activation_gamma"})
    if (optional<double> value = node.find<double>(name))
      parameters.push_back(*value);
  // The node has Gemm's inputs and attributes.
  Operands product = Table::get().find("Gemm")->run(node);
  return activate(node, product.front().getTensor(), parameters);
}

static Tensor fusedConv(const Node &node) {
  Tensor x = requireFloats(node[0]);
  requireOneDType({x, node[1], node.find(2).value_or(x)});
  Tensor y = convolveAs(node, x, node[1], node.find(2));
  if (optional<Tensor> residual = node.find(3))
    y = y + withShape(*residual, y.shape(), "Z");
  return activate(node, y, node.get<Reals>("activation_params", {}));
}

static Tensor fusedMatMul(const Node &node) {
  auto arrange = [&](size_t input, const std::string &name) {
    Tensor x = widen(requireFloats(node[input]));
    int64_t last = x.rank() - 1;
    if (node.get<bool>("transBatch" + name, false)) {
      require(x.rank() >= 3, "`{0}` has no batch to transpose in its shape {1}",
              std::string_view(name), x.shape());
      x = moveAxis(x, 0, last - 1);
    }
    bool isTransposed = node.get<bool>("trans" + name, false);
    return isTransposed && last > 0 ? swapAxes(x, last - 1, last) : x;
  };
  Tensor y = call("aten.matmul", arrange(0, "A"), arrange(1, "B"));
  return (y * node.get<double>("alpha", 1)).to(node[0].dtype());
}

static Tensor gemmFastGelu(const Node &node) {
  Tensor y = call("aten.matmul", getInput(node), widen(node[1]));
  return call("aten.gelu", addBias(y, node, 2), "tanh").to(node[0].dtype());
}

void addFusedLayers(Table &ops) {
  auto define = [&](const std::string &name, auto function) {
    ops.define("com.microsoft." + name, function);
  };
  define("SkipLayerNormalization", skipLayerNormalization);
  define("SkipSimplifiedLayerNormalization", skipSimplifiedLayerNormalization);
  // ONNX Runtime adds this one to the default domain.
  ops.define("SimplifiedLayerNormalization", simplifiedLayerNormalization);
  define("EmbedLayerNormalization", embedLayerNormalization);
  define("GroupNorm", [](const Node &node) {
    return normalizeGroups(node, getInput(node));
  });
  define("SkipGroupNorm", skipGroupNorm);

  define("Gelu", [](const Node &node) { return call("aten.gelu", node[0]); });
  define("BiasGelu", [](const Node &node) { return biasGelu(node, "none"); });
  define("FastGelu", [](const Node &node) { return biasGelu(node, "tanh"); });
  define("QuickGelu", quickGelu);
  define("BiasSplitGelu", biasSplitGelu);
  define("BiasAdd", [](const Node &node) {
    return addSkip(addBias(getInput(node), node, 1), node[2])
        .to(node[0].dtype());
  });

  define("FusedGemm", fusedGemm);
  define("FusedConv", fusedConv);
  define("FusedMatMul", fusedMatMul);
  define("TransposeMatMul", fusedMatMul);
  define("GemmFastGelu", gemmFastGelu);
}

} // namespace taper::ops::onnx
