// Attention and FlexAttention, and the stages that other families build on.
#include "compiler/Ops/Onnx/Attention.h"

#include "compiler/Ops/Aten/Attention.h"

#include <algorithm>

namespace taper::ops::onnx {

//===-- Operands ----------------------------------------------------------===//

Tensor withRank(const Tensor &x, int64_t rank, std::string_view name) {
  require(x.rank() == rank, "`{0}` must have {1} dims, but has the shape {2}",
          name, rank, x.shape());
  return x;
}

Tensor withShape(const Tensor &x, const Shape &shape, std::string_view name) {
  require(sameShape(x.shape(), shape),
          "`{0}` must have the shape {1}, but has {2}", name, shape, x.shape());
  return refine(x, shape);
}

Tensor splitHeads(const Tensor &x, const Size &heads, std::string_view name) {
  Size hidden = withRank(x, 3, name).size(2);
  require(heads > 0, "`{0}` needs a positive number of heads, but has {1}",
          name, heads);
  Size width = floorDiv(hidden, heads);
  require(width * heads == hidden,
          "the last dim of `{0}`, {1}, does not split into {2} heads", name,
          hidden, heads);
  return swapAxes(unflatten(x, 2, {heads, width}), 1, 2);
}

Tensor mergeHeads(const Tensor &x) { return flatten(swapAxes(x, 1, 2), 2, 4); }

Tensor extendCache(const optional<Tensor> &past, const Tensor &x) {
  if (!past)
    return x;
  Shape shape = x.shape();
  shape[2] = withRank(*past, 4, "past").size(2);
  return concat({withShape(*past, shape, "past"), x}, 2);
}

//===-- Stages ------------------------------------------------------------===//

Attention::Attention(const Tensor &query, const Tensor &key,
                     const Tensor &value, optional<double> scale)
    : query(widen(requireFloats(withRank(query, 4, "query")))),
      key(requireFloats(withRank(key, 4, "key"))),
      value(requireFloats(withRank(value, 4, "value"))),
      scale(scale ? Scalar(*scale) : 1 / Scalar(query.size(3)).sqrt()) {
  auto prepare = [&](const Tensor &x, const Size &width, const char *name) {
    Shape shape = {query.size(0), key.size(1), key.size(2), width};
    return shareHeads(withShape(x, shape, name).to(this->query.dtype()),
                      query.size(1));
  };
  this->key = prepare(key, query.size(3), "key");
  this->value = prepare(value, value.size(3), "value");
}

Shape Attention::getScoreShape() const {
  return {query.size(0), query.size(1), query.size(2), key.size(2)};
}

/// Stretches the axes that are 1 only at run time, and no others, so that a
/// mask for all heads stays as small as it is.
static Tensor fit(const Tensor &x, Shape shape) {
  require(x.rank() <= 4, "a mask of shape {0} does not broadcast to {1}",
          x.shape(), shape);
  for (int64_t back = 1; back <= 4; ++back)
    if (back > x.rank() || x.size(-back).equals(1))
      shape[4 - back] = 1;
  return broadcastTo(x, shape);
}

void Attention::addBias(const Tensor &term) {
  Tensor added = fit(term, getScoreShape()).to(query.dtype());
  bias = bias ? *bias + added : added;
}

void Attention::keepOnly(const Tensor &visible, double fill) {
  bias = select(fit(visible, getScoreShape()),
                bias.value_or(full({}, 0, query.dtype())), fill);
}

Tensor Attention::getScores() const {
  return matmul(query, swapAxes(key, 2, 3)) * scale;
}

Tensor Attention::getCappedScores() const {
  return softcap > 0 ? tanh(getScores() / softcap) * softcap : getScores();
}

Tensor Attention::getMaskedScores() const {
  Tensor scores = bias ? getCappedScores() + *bias : getCappedScores();
  return isCausal ? select(getColumns() <= getRows(), scores, -kInfinity)
                  : scores;
}

Tensor Attention::getWeights() const {
  Tensor scores = getMaskedScores();
  if (sinks) {
    Shape shape = getScoreShape();
    shape[3] = 1;
    Tensor column = broadcastTo(alongAxis(*sinks, 1, 4), shape);
    scores = concat({scores, column.to(scores.dtype())}, 3);
  }
  Tensor weights = call("aten._safe_softmax", scores, 3, softmaxType);
  return (sinks ? slice(weights, 3, 0, key.size(2)) : weights)
      .to(query.dtype());
}

Tensor Attention::weighValues(const Tensor &weights) const {
  DType dtype = promoteTypes(weights.dtype(), value.dtype());
  return matmul(weights.to(dtype), value.to(dtype));
}

Tensor Attention::getOutput() const {
  if (softcap > 0 || sinks ||
      softmaxType.value_or(query.dtype()) != query.dtype())
    return weighValues(getWeights());
  return call("aten.scaled_dot_product_attention", query, key, value, bias,
              /*dropout_p=*/0.0, isCausal, scale);
}

//===-- Operators ---------------------------------------------------------===//

static optional<DType> findSoftmaxType(const Node &node) {
  optional<int64_t> code = node.find<int64_t>("softmax_precision");
  if (!code)
    return std::nullopt;
  DType dtype = getDType(*code);
  require(isFloat(dtype), "`softmax_precision` must be a float type, not {0}",
          dtype);
  return dtype;
}

static Tensor getHeads(const Node &node, size_t input, std::string_view count) {
  std::string_view name = std::string_view("QKV").substr(input, 1);
  if (node[0].rank() == 3)
    return splitHeads(node[input], node.get<int64_t>(count), name);
  Tensor x = withRank(node[input], 4, name);
  if (optional<int64_t> heads = node.find<int64_t>(count))
    require(x.size(1) == *heads, "`{0}` is {1}, but `{2}` has the shape {3}",
            count, *heads, name, x.shape());
  return x;
}

static void applyMask(const Node &node, Attention &attention) {
  optional<Tensor> mask = node.find(3);
  if (!mask)
    return;
  Tensor bias = mask->isBool()
                    ? select(*mask, full({}, 0, DType::Float32), -kInfinity)
                    : mask->to(promoteTypes(mask->dtype(), DType::Float32));
  Size keys = attention.getScoreShape()[3];
  // Since opset 24 a short mask hides the last keys, even if its size is 1.
  if (node.opset() >= 24 && bias.rank() > 0 && !bias.size(-1).equals(keys)) {
    require(bias.size(-1) <= keys, "the mask {0} is longer than the {1} keys",
            bias.shape(), keys);
    Shape none(bias.rank(), 0), missing = none, padded = bias.shape();
    missing.back() = max(keys - bias.size(-1), 0);
    padded.back() = keys;
    bias =
        refine(pad(bias, none, missing, PadMode::Constant, -kInfinity), padded);
  }
  attention.addBias(bias);
}

/// Hides keys by their position: padding, the future, and what lies outside
/// the window. The first query is at `past`, unless lengths are given.
static void applyPositions(const Node &node, Attention &attention,
                           const Size &past) {
  Shape shape = attention.getScoreShape();
  Tensor columns = attention.getColumns(), start = past;
  optional<Tensor> lengths = node.find(6);
  if (lengths) {
    require(!node.find(4), "`nonpad_kv_seqlen` cannot go with a past");
    Tensor ends = withShape(*lengths, {shape[0]}, "nonpad_kv_seqlen");
    ends = alongAxis(ends, 0, 4);
    attention.keepOnly(columns < ends);
    start = ends - shape[2];
  }
  Tensor ahead = columns - (attention.getRows() + start);
  int64_t left = node.get<int64_t>("left_window_size", -1);
  int64_t right = node.get<int64_t>("right_window_size", -1);
  require(left >= -1 && right >= -1,
          "window sizes must be at least -1, but are {0} and {1}", left, right);
  if (left >= 0)
    attention.keepOnly(ahead >= -left);
  if (node.get<bool>("is_causal", false))
    right = 0;
  if (right == 0 && past.equals(0) && !attention.getBias())
    attention.isCausal = true;
  else if (right >= 0)
    attention.keepOnly(ahead <= right);
}

static Tensors attention(const Node &node) {
  Tensor query = getHeads(node, 0, "q_num_heads");
  optional<Tensor> pastKey = node.find(4), pastValue = node.find(5);
  require(pastKey.has_value() == pastValue.has_value(),
          "`past_key` and `past_value` must be given together");
  Tensor key = extendCache(pastKey, getHeads(node, 1, "kv_num_heads"));
  Tensor value = extendCache(pastValue, getHeads(node, 2, "kv_num_heads"));

  Attention attention(query, key, value, node.find<double>("scale"));
  attention.softcap = node.get<double>("softcap", 0);
  // Half precision is always widened, also when the node names its own dtype.
  if (optional<DType> dtype = findSoftmaxType(node); dtype != query.dtype())
    attention.softmaxType = dtype;
  applyMask(node, attention);
  applyPositions(node, attention, pastKey ? pastKey->size(2) : 0);

  // The mask alone decides that a row is empty, even if its scores are NaN.
  auto clearEmptyRows = [&](const Tensor &x) {
    const optional<Tensor> &bias = attention.getBias();
    return bias ? select(amax(*bias, {3}, kKeepAxes) == -kInfinity, 0, x) : x;
  };
  Tensor output = clearEmptyRows(attention.getOutput()).to(query.dtype());
  Tensors results = {node[0].rank() == 3 ? mergeHeads(output) : output, key,
                     value};
  int64_t stage = node.get<int64_t>("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3,
          "`qk_matmul_output_mode` must be 0 to 3, but is {0}", stage);
  if (node.isUsed(3)) {
    Tensor scores = stage == 0   ? attention.getScores()
                    : stage == 1 ? attention.getCappedScores()
                    : stage == 2 ? attention.getMaskedScores()
                                 : clearEmptyRows(attention.getWeights());
    results.push_back(scores.to(query.dtype()));
  }
  return results;
}

static Tensor flexAttention(const Node &node) {
  Attention attention(node[0], node[1], node[2], node.find<double>("scale"));
  attention.softmaxType = findSoftmaxType(node);
  DType dtype = node[0].dtype();
  if (node.numGraphs() == 0)
    return attention.getOutput().to(dtype);

  Strings names = node.getGraphNames();
  if (names.empty() && node.numGraphs() == 2)
    names = {"prob_mod", "score_mod"};
  if (names.size() != node.numGraphs())
    unsupported("a subgraph that may be `score_mod` or `prob_mod`, since "
                "torch.onnx_meta.graph_names does not say which");
  for (const std::string &name : names)
    if (name != "prob_mod" && name != "score_mod")
      unsupported("the attribute '{0}'", std::string_view(name));
  auto modify = [&](std::string_view name, const Tensor &x) {
    size_t graph = std::ranges::find(names, name) - names.begin();
    if (graph == names.size())
      return x;
    Operands results = node.runGraph(graph, {Operand(x)});
    require(results.size() == 1, "`{0}` must have 1 output, but has {1}", name,
            results.size());
    return withShape(results[0].getTensor(), x.shape(), name).to(x.dtype());
  };
  Tensor scores = attention.getScores().to(
      attention.softmaxType.value_or(getComputeType(dtype)));
  Tensor weights = call("aten.softmax.int", modify("score_mod", scores), 3);
  return attention.weighValues(modify("prob_mod", weights)).to(dtype);
}

void addAttention(Table &ops) {
  ops.define("Attention", attention, /*since=*/23);
  ops.define("ai.onnx.preview.FlexAttention", flexAttention);
}

} // namespace taper::ops::onnx
