// The layers of linear-attention models, which hand on a state of fixed size.
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Onnx/Attention.h"

namespace taper::ops::onnx {

/// From (batch, length, heads * width) to (batch, length, heads, width).
static Tensor getTokens(const Node &node, size_t input, const Size &heads,
                        std::string_view name) {
  Tensor x = requireFloats(withRank(node[input], 3, name));
  x = withShape(x, {node[0].size(0), node[0].size(1), x.size(2)}, name);
  return swapAxes(splitHeads(widen(x), heads, name), 1, 2);
}

/// Repeats each head, so that there are `heads`.
static Tensor repeatHeads(const Tensor &x, int64_t heads) {
  Tensor single = unsqueeze(x, {3});
  Shape shape = single.shape();
  shape[3] = floorDiv(heads, x.size(2));
  return flatten(broadcastTo(single, shape), 2, 4);
}

namespace {

/// The inputs as (batch, length, state heads, rows, columns), so that a token's
/// part broadcasts with the state, (batch, heads, key width, value width).
struct Recurrence {
  explicit Recurrence(const Node &node);

  Tensor update(Tensor state, const Size &time) const;

  /// A row of `queries` for each query head that shares a state.
  Tensor queries = 0, keys = 0, values = 0;
  optional<Tensor> decays, rates;
  Shape stateShape;
};

} // namespace

Recurrence::Recurrence(const Node &node) {
  auto queryHeads = node.get<int64_t>("q_num_heads");
  auto keyHeads = node.get<int64_t>("kv_num_heads");
  auto valueHeads = node.get<int64_t>("v_num_heads", 0);
  Tensor query = getTokens(node, 0, queryHeads, "query");
  Tensor key = getTokens(node, 1, keyHeads, "key").to(query.dtype());
  require(valueHeads == 0
              ? queryHeads % keyHeads == 0
              : queryHeads == keyHeads && valueHeads % keyHeads == 0,
          "either the {0} query heads or the {2} value heads may be a multiple "
          "of the {1} key heads",
          queryHeads, keyHeads, valueHeads == 0 ? keyHeads : valueHeads);
  int64_t heads = valueHeads == 0 ? keyHeads : valueHeads;
  Tensor value = getTokens(node, 2, heads, "value").to(query.dtype());
  Size batch = query.size(0), width = query.size(3);
  key = withShape(key, {batch, query.size(1), keyHeads, width}, "key");
  if (heads != keyHeads) {
    query = repeatHeads(query, heads);
    key = repeatHeads(key, heads);
  }
  queries = unflatten(query, 2, {heads, queryHeads / keyHeads});
  keys = unsqueeze(key, {4});
  values = unsqueeze(value, {3});
  stateShape = {batch, heads, width, value.size(3)};

  auto rule = node.get<std::string>("update_rule", "gated_delta");
  bool isGated = rule == "gated" || rule == "gated_delta";
  bool isDelta = rule == "delta" || rule == "gated_delta";
  require(isGated || isDelta || rule == "linear",
          "`update_rule` must be 'linear', 'gated', 'delta' or 'gated_delta', "
          "not '{0}'",
          std::string_view(rule));
  require(node.find(4).has_value() == isGated &&
              node.find(5).has_value() == isDelta,
          "`decay` goes with the gated rules and `beta` with the delta rules, "
          "but the rule is '{0}'",
          std::string_view(rule));
  if (isGated) {
    Tensor decay = getTokens(node, 4, heads, "decay").to(query.dtype());
    require(decay.size(3) == 1 || decay.size(3) == width,
            "`decay` must have 1 or {0} elements for each head, but has {1}",
            width, decay.size(3));
    decays = unsqueeze(exp(decay), {4});
  }
  if (isDelta) {
    Tensor beta = swapAxes(getTokens(node, 5, 1, "beta"), 2, 3);
    beta = broadcastTo(beta, {batch, query.size(1), heads, 1});
    rates = unsqueeze(beta.to(query.dtype()), {4});
  }
}

Tensor Recurrence::update(Tensor state, const Size &time) const {
  Tensor key = take(keys, 1, time), written = take(values, 1, time);
  if (decays)
    state = state * broadcastTo(take(*decays, 1, time), stateShape);
  if (rates)
    written =
        take(*rates, 1, time) * (written - matmul(swapAxes(key, 2, 3), state));
  return state + key * written;
}

static Tensors linearAttention(const Node &node) {
  node.ignore({"chunk_size"});
  Recurrence recurrence(node);
  const Tensor &queries = recurrence.queries;
  const Shape &shape = recurrence.stateShape;
  Tensor initial = node.find(3).value_or(full(shape, 0, node[0].dtype()));
  initial = requireFloats(withShape(initial, shape, "past_state"));
  Size length = queries.size(1);

  Shape outputs = queries.shape(), history = shape;
  outputs.back() = shape.back();
  history.insert(history.begin() + 1, length);
  Tensors results = {full(outputs, 0, queries.dtype()),
                     initial.to(queries.dtype())};
  if (node.isUsed(2))
    results.push_back(full(history, 0, initial.dtype()));
  auto step = [&](const Size &time, const Operands &before) {
    auto record = [&](size_t output, const Tensor &x) {
      Tensor all = before[output].getTensor();
      return scatter(all, {time}, {1}, 1, x.to(all.dtype()));
    };
    Tensor state = recurrence.update(before[1].getTensor(), time);
    Operands after = {record(0, matmul(take(queries, 1, time), state)), state};
    if (node.isUsed(2))
      after.emplace_back(record(2, state));
    return after;
  };
  if (!length.equals(0))
    results = Parameter<Tensors>::from(
        loop(length, {results.begin(), results.end()}, step));

  double stated = node.get<double>("scale", 0);
  Scalar scale = stated != 0 ? stated : 1 / Scalar(shape[2]).sqrt();
  results[0] = flatten(results[0] * scale, 2, 5).to(node[0].dtype());
  results[1] = results[1].to(initial.dtype());
  return results;
}

static Tensors causalConvWithState(const Node &node) {
  Tensor x = requireFloats(withRank(node[0], 3, "input"));
  Size channels = x.size(1), length = x.size(2);
  Size taps = withRank(node[1], 3, "weight").size(2);
  Tensor weight = withShape(node[1], {channels, 1, taps}, "weight");
  auto dilation = node.get<int64_t>("dilation", 1);
  require(taps > 0 && dilation > 0,
          "the kernel size and the dilation must be positive, but are {0} and "
          "{1}",
          taps, dilation);
  auto count = Scalar(taps).specialize<int64_t>();
  if (count - 1 > std::numeric_limits<int32_t>::max() / dilation)
    unsupported("a history of {0} times {1} samples", count - 1, dilation);
  Shape history = {x.size(0), channels, (count - 1) * dilation};
  Tensor past = node.find(3).value_or(full(history, 0, x.dtype()));
  Tensor samples = concat({withShape(past, history, "past_state"), x}, 2);

  // One more sample keeps the convolution valid for an input of none.
  Tensor padded =
      pad(widen(samples), {0, 0, 0}, {0, 0, Size(0).isBelow(length) ? 0 : 1});
  optional<Tensor> bias = node.find(2);
  Tensor y = call("aten.conv1d", padded, widen(weight),
                  bias ? optional(widen(*bias)) : bias, Ints{1}, Ints{0},
                  Ints{dilation}, channels);
  y = slice(y, 2, 0, length);
  auto activation = node.get<std::string>("activation", "none");
  if (activation == "silu" || activation == "swish")
    y = call("aten.silu", y);
  else
    require(activation == "none",
            "`activation` must be 'none', 'silu' or 'swish', not '{0}'",
            std::string_view(activation));
  return {y.to(x.dtype()), slice(samples, 2, length, history[2])};
}

void addLinearAttention(Table &ops) {
  ops.define("LinearAttention", linearAttention, /*since=*/27);
  ops.define("CausalConvWithState", causalConvWithState, /*since=*/27);
}

} // namespace taper::ops::onnx
