// Batch, instance, group, layer, RMS, response and vector normalisation.
#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

static constexpr std::nullopt_t kNone = std::nullopt;

static double getEpsilon(const Node &node) {
  return node.get<double>("epsilon", 1e-5F);
}

static Tensor getInput(const Node &node, int64_t leastRank) {
  Tensor x = node[0];
  require(x.isFloat() && x.rank() >= leastRank,
          "the input must hold floats in {0} dims or more, but is {1} of shape "
          "{2}",
          leastRank, x.dtype(), x.shape());
  return x;
}

static DType getStashType(const Node &node) {
  DType dtype = getDType(node.get<int64_t>("stash_type", 1));
  require(isFloat(dtype), "'stash_type' must be a float type, but is {0}",
          dtype);
  return dtype;
}

/// `stash_type` may raise the precision of statistics, but never lowers it.
static Tensor toStashed(const Node &node, const Tensor &x) {
  return x.to(promoteTypes(getComputeType(x.dtype()), getStashType(node)));
}

//===-- Over channels -----------------------------------------------------===//

static bool isTraining(const Node &node) {
  if (node.opset() < 7)
    return !node.get<bool>("is_test", false);
  return node.opset() < 14 ? node.numOutputs() > 1
                           : node.get<bool>("training_mode", false);
}

static Tensors batchNormalization(const Node &node) {
  Tensor input = getInput(node, 1);
  Tensor x = input.rank() == 1 ? unsqueeze(input, {1}) : input;
  Tensors vectors = {node[1], node[2], node[3], node[4]};
  // Without `spatial`, each element of a sample is a channel of its own.
  if (!node.get<bool>("spatial", true) && vectors[0].rank() > 1) {
    x = flatten(x, 1, x.rank());
    for (Tensor &vector : vectors)
      vector = flatten(vector, 0, vector.rank());
  }
  double momentum = node.get<double>("momentum", 0.9F);
  if (!isTraining(node))
    return {
        reshape(call("aten.batch_norm", x, vectors[0], vectors[1], vectors[2],
                     vectors[3], false, 0.0, getEpsilon(node), false),
                input.shape())};

  Tensor y = call("aten.batch_norm", x, vectors[0], vectors[1], kNone, kNone,
                  true, 0.0, getEpsilon(node), false);
  Ints axes = x.allAxes();
  axes.erase(axes.begin() + 1);
  Tensor average = mean(widen(x), axes);
  Tensor centered = widen(x) - unsqueeze(average, axes);
  auto update = [&](size_t index, const Tensor &now) {
    Tensor old = node[index];
    require(old.numel() == now.numel(),
            "input {0} must have {1} elements, but has the shape {2}", index,
            now.numel(), old.shape());
    return (widen(old) * momentum + reshape(now, old.shape()) * (1 - momentum))
        .to(old.dtype());
  };
  // Unlike PyTorch's, the running variance takes the biased estimate.
  return {reshape(y, input.shape()), update(3, average),
          update(4, mean(centered * centered, axes))};
}

static Tensor instanceNormalization(const Node &node) {
  return call("aten.instance_norm", node[0], node[1], node[2], kNone, kNone,
              true, 0.0, getEpsilon(node), false);
}

static Tensor groupNormalization(const Node &node) {
  Tensor x = getInput(node, 2);
  auto groups = node.get<int64_t>("num_groups");
  require(groups > 0, "'num_groups' must be positive, but is {0}", groups);
  // Before opset 21, a group has one scale and one bias.
  auto perChannel = [&](const Tensor &vector) {
    if (node.opset() >= 21)
      return vector;
    require(sameShape(vector.shape(), {groups}),
            "before opset 21, the scale and the bias must have one element for "
            "each of {0} groups, but one has the shape {1}",
            groups, vector.shape());
    return call("aten.repeat_interleave.self_int", vector,
                floorDiv(x.size(1), groups), 0);
  };
  return call("aten.group_norm", toStashed(node, x), groups,
              perChannel(node[1]), perChannel(node[2]), getEpsilon(node))
      .to(x.dtype());
}

static Tensor localResponse(const Node &node) {
  Tensor x = widen(getInput(node, 2));
  auto size = node.get<int64_t>("size");
  require(size > 0 && size <= INT32_MAX,
          "'size' must be from 1 to {0}, but is {1}", INT32_MAX, size);
  // The channels become the rows of an image.
  Tensor squares = unsqueeze(flatten(x * x, 2, x.rank()), {1});
  Tensor total =
      windowReduce(Combiner::Sum, squares, {size, 1},
                   {{1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}});
  double slope = node.get<double>("alpha", 1e-4F) / static_cast<double>(size);
  Tensor base = reshape(total, x.shape()) * slope + node.get<double>("bias", 1);
  return (x /
          call("aten.pow.Tensor_Scalar", base, node.get<double>("beta", 0.75)))
      .to(node[0].dtype());
}

//===-- Over trailing axes ------------------------------------------------===//

static Shape getNormalizedShape(const Node &node, const Tensor &x) {
  return {x.shape().begin() + x.axis(node.get<int64_t>("axis", -1)),
          x.shape().end()};
}

/// A scale or bias may also vary along the axes that are not normalised, and
/// PyTorch's cannot.
static bool isTrailing(const optional<Tensor> &parameter, const Shape &shape) {
  return !parameter || parameter->rank() <= std::ssize(shape);
}

static Tensors layerNormalization(const Node &node) {
  Tensor input = getInput(node, 1), x = toStashed(node, input);
  Shape shape = getNormalizedShape(node, x);
  optional<Tensor> scale = node[1], bias = node.find(2);
  bool isFused = isTrailing(scale, shape) && isTrailing(bias, shape);
  auto expand = [&](const optional<Tensor> &parameter, const Shape &to) {
    return parameter ? optional(broadcastTo(parameter->to(x.dtype()), to))
                     : kNone;
  };
  Operands results =
      callWith("aten.native_layer_norm",
               {x, shape, expand(isFused ? scale : kNone, shape),
                expand(isFused ? bias : kNone, shape), getEpsilon(node)});
  Tensor y = results[0].getTensor();
  if (!isFused)
    y = y * *expand(scale, x.shape());
  if (!isFused && bias)
    y = y + *expand(bias, x.shape());
  return {y.to(input.dtype()), results[1].getTensor().to(getStashType(node)),
          results[2].getTensor().to(getStashType(node))};
}

/// The result has the dtype of the scale.
static Tensor rmsNormalization(const Node &node) {
  Tensor x = toStashed(node, getInput(node, 1)), scale = node[1];
  Shape shape = getNormalizedShape(node, x);
  Tensor y = isTrailing(scale, shape)
                 ? call("aten.rms_norm", x, shape, broadcastTo(scale, shape),
                        getEpsilon(node))
                 : call("aten.rms_norm", x, shape, kNone, getEpsilon(node)) *
                       broadcastTo(scale, x.shape());
  return y.to(scale.dtype());
}

//===-- Over any axes -----------------------------------------------------===//

static Tensor lpNormalization(const Node &node) {
  Tensor x = widen(getInput(node, 1));
  auto order = node.get<int64_t>("p", 2);
  require(order == 1 || order == 2, "'p' must be 1 or 2, but is {0}", order);
  Tensor norm = call("aten.linalg_vector_norm", x, order,
                     Ints{node.get<int64_t>("axis", -1)}, true);
  return (x / select(norm == 0, kInfinity, norm)).to(node[0].dtype());
}

static Tensor meanVarianceNormalization(const Node &node) {
  Tensor x = widen(getInput(node, 0));
  Ints dims = node.get<Ints>("axes", {0, 2, 3});
  Ints axes = dims.empty() ? x.allAxes() : x.axes(dims);
  Tensor centered = x - mean(x, axes, kKeepAxes);
  Tensor deviation = sqrt(mean(centered * centered, axes, kKeepAxes));
  return (centered / (deviation + node.get<double>("epsilon", 1e-9F)))
      .to(node[0].dtype());
}

void addNorms(Table &ops) {
  ops.define("BatchNormalization", batchNormalization);
  ops.define("InstanceNormalization", instanceNormalization);
  ops.define("GroupNormalization", groupNormalization);
  ops.define("LRN", localResponse);
  ops.define("LayerNormalization", layerNormalization);
  ops.define("RMSNormalization", rmsNormalization);
  ops.define("LpNormalization", lpNormalization);
  ops.define("MeanVarianceNormalization", meanVarianceNormalization);
}

} // namespace taper::ops::onnx
