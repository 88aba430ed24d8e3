// The attention operators of com.microsoft. Where their schemas leave a case
// open, these follow ONNX Runtime's CPU kernels.
#include "compiler/Ops/Onnx/Attention.h"

#include <algorithm>

namespace taper::ops::onnx {

/// A scale of 0 stands for the default.
static optional<double> findScale(const Node &node) {
  optional<double> scale = node.find<double>("scale");
  return scale == 0 ? std::nullopt : scale;
}

static Tensor asIndices(const Tensor &x, std::string_view name) {
  require(isInteger(x.dtype()), "`{0}` must hold integers, but is {1}", name,
          x.dtype());
  return x.to(DType::Int64);
}

//===-- Masks -------------------------------------------------------------===//

/// The keys before each sequence's end. With two numbers for each sequence,
/// the second ones are the starts. With 3 * batch + 2, the rest are offsets
/// that only some kernels need.
static Tensor findUnpadded(const Attention &attention, const Tensor &bounds) {
  Size batch = attention.getScoreShape()[0], count = bounds.size(0);
  require(count == batch || count == 2 * batch || count == 3 * batch + 2,
          "for a batch of {0}, a mask with one dim must have {0}, {1} or {2} "
          "elements, but has {3}",
          batch, 2 * batch, 3 * batch + 2, count);
  Tensor columns = attention.getColumns();
  Tensor visible = columns < alongAxis(slice(bounds, 0, 0, batch), 0, 4);
  if (count.equals(batch))
    return visible;
  Tensor starts =
      select(count == 2 * batch, take(bounds, 0, iota(batch) + batch), 0);
  return visible & (columns >= alongAxis(starts, 0, 4));
}

static Tensor findUnmasked(const Attention &attention, const Tensor &mask) {
  Shape shape = attention.getScoreShape();
  Size queries = shape[2], keys = shape[3];
  if (mask.rank() == 1)
    return findUnpadded(attention, mask);
  if (mask.rank() == 2) {
    Tensor visible = unsqueeze(mask > 0, {1, 2});
    // A column that stands for all keys shifts all scores alike.
    return mask.size(1).equals(keys) ? visible : visible | (mask.size(1) == 1);
  }
  if (mask.rank() == 3)
    return unsqueeze(withShape(mask, {shape[0], queries, keys}, "mask") > 0,
                     {1});
  // Megatron's mask covers the longest sequence that the model allows.
  require(withRank(mask, 4, "mask").size(2) >= keys && mask.size(3) >= keys &&
              keys >= queries,
          "a mask of shape {0} does not cover {1} queries and {2} keys",
          mask.shape(), queries, keys);
  return slice(slice(mask, 3, 0, keys), 2, keys - queries, queries) > 0;
}

/// These masks are finite, so a row that hides all keys is not empty. `past`
/// keys come before the first query.
static void applyMasks(const Node &node, Attention &attention,
                       const optional<Tensor> &mask,
                       const optional<Tensor> &bias, const Size &past) {
  double filter = node.get<double>("mask_filter_value", -10000);
  if (mask)
    attention.keepOnly(findUnmasked(attention, asIndices(*mask, "mask")),
                       filter);
  if (node.get<bool>("unidirectional", false)) {
    Shape shape = attention.getScoreShape();
    Tensor rows = attention.getRows();
    Tensor visible = attention.getColumns() <= rows + past;
    // Given more keys than queries, the last query sees them all.
    if (!shape[3].equals(past + shape[2]))
      visible = visible | (rows == shape[2] - 1);
    if (!mask && !bias && !node.isUsed(3) && past.equals(0) &&
        shape[2].equals(shape[3]))
      attention.isCausal = true;
    else
      attention.keepOnly(visible, -getLargest(DType::Float32));
  }
  if (bias)
    attention.addBias(withRank(*bias, 4, "attention_bias"));
}

//===-- Attention with its projection -------------------------------------===//

/// GPT-NeoX's rotation, from position `start` on.
static Rotation getDefaultRotation(const Node &node, const Tensor &x,
                                   const Size &start) {
  int64_t stated = node.get<int64_t>("rotary_embedding_dim", 0);
  Size turned = stated == 0 ? x.size(3) : stated;
  require(turned > 0 && turned <= x.size(3) && mod(turned, 2) == 0,
          "cannot rotate {0} elements of a head of {1} in pairs", turned,
          x.size(3));
  Tensor exponents = iota(floorDiv(turned, 2)) * 2 / turned;
  Tensor angles =
      unsqueeze(iota(x.size(2)) + start, {0, 2}) / pow(10000.0, exponents);
  return {cos(angles), sin(angles)};
}

/// `projected` holds each token's queries, then its keys, then its values. The
/// past and the present hold keys and values along their first axis.
static Tensors attendToSelf(const Node &node, const Tensor &projected,
                            const optional<Tensor> &mask,
                            const optional<Tensor> &past,
                            const optional<Tensor> &bias) {
  if (node.get<bool>("past_present_share_buffer", false))
    unsupported("a past that shares its buffer with the present");
  Size hidden = projected.size(2);
  Shape widths(3, floorDiv(hidden, 3));
  if (Ints stated = node.get<Ints>("qkv_hidden_sizes", {}); !stated.empty()) {
    require(stated.size() == 3 && std::ranges::min(stated) > 0 &&
                std::ranges::max(stated) <= INT32_MAX,
            "`qkv_hidden_sizes` must be 3 positive sizes, but is {0}", stated);
    widths.assign(stated.begin(), stated.end());
  }
  require(widths[0] + widths[1] + widths[2] == hidden,
          "the weights' {0} columns do not split into queries, keys and values "
          "of {1}",
          hidden, widths);
  auto heads = node.get<int64_t>("num_heads");
  auto part = [&](const Size &start, const Size &width, const char *name) {
    return splitHeads(slice(projected, 2, start, width), heads, name);
  };
  Tensor query = part(0, widths[0], "query");
  Tensor key = part(widths[0], widths[1], "key");
  Tensor value = part(widths[0] + widths[1], widths[2], "value");

  Size start = past ? withRank(*past, 5, "past").size(3) : 0;
  node.ignore({"rotary_embedding_dim"});
  if (node.get<bool>("do_rotary", false)) {
    Rotation rotation = getDefaultRotation(node, query, start);
    query = rotation.apply(query, /*isInterleaved=*/false);
    key = rotation.apply(key, /*isInterleaved=*/false);
  }
  if (past) {
    Tensor both =
        withShape(*past, {2, key.size(0), heads, start, key.size(3)}, "past");
    key = extendCache(squeeze(slice(both, 0, 0, 1), {0}), key);
    value = extendCache(squeeze(slice(both, 0, 1, 1), {0}), value);
  }
  Attention attention(query, key, value, findScale(node));
  applyMasks(node, attention, mask, bias, start);
  Tensors results = {mergeHeads(attention.getOutput().to(query.dtype()))};
  if (node.isUsed(1))
    results.push_back(concat({unsqueeze(key, {0}), unsqueeze(value, {0})}, 0));
  return results;
}

static Tensors attention(const Node &node) {
  Tensor x = requireFloats(withRank(node[0], 3, "input"));
  Tensor weights = withRank(node[1], 2, "weights");
  optional<Tensor> bias = node.find(2);
  if (bias)
    bias = withShape(*bias, {weights.size(1)}, "bias");
  Tensor projected = call("aten.linear", x, swapAxes(weights, 0, 1), bias);
  return attendToSelf(node, projected, node.find(3), node.find(4),
                      node.find(5));
}

static Tensors quantizedAttention(const Node &node) {
  Tensor weights = withRank(node[1], 2, "weight");
  Shape columns = {weights.size(1)};
  auto center = [&](const Tensor &x, size_t zeroPoint, const Shape &shape) {
    require(x.dtype() == DType::UInt8 || x.dtype() == DType::Int8,
            "the input and the weight must be int8 or uint8, but one is {0}",
            x.dtype());
    optional<Tensor> zero = node.find(zeroPoint);
    Tensor wide = x.to(DType::Int32);
    return zero ? wide - broadcastTo(*zero, shape).to(DType::Int32) : wide;
  };
  Tensor x = center(withRank(node[0], 3, "input"), 6, {1});
  Tensor sums = call("aten.matmul", x, center(weights, 7, columns));
  Tensor bias = requireFloats(withShape(node[2], columns, "bias"));
  Tensor scale =
      widen(broadcastTo(node[3], {1})) * widen(broadcastTo(node[4], columns));
  Tensor projected = sums.to(scale.dtype()) * scale + widen(bias);
  return attendToSelf(node, projected.to(bias.dtype()), node.find(5),
                      node.find(8), std::nullopt);
}

//===-- MultiHeadAttention ------------------------------------------------===//

/// The `count` members of (batch, length, heads, count, width).
static Tensors unpack(const Tensor &x, int64_t heads, int64_t count,
                      std::string_view name) {
  Shape shape = withRank(x, 5, name).shape();
  shape[2] = heads;
  shape[3] = count;
  Tensor packed = withShape(x, shape, name);
  Tensors members;
  for (int64_t i = 0; i < count; ++i)
    members.push_back(flatten(slice(packed, 3, i, 1), 2, 5));
  return members;
}

/// The queries, keys and values by head, with the projection's bias.
static Tensors getProjections(const Node &node) {
  auto heads = node.get<int64_t>("num_heads");
  require(heads > 0, "`num_heads` must be positive, but is {0}", heads);
  Tensors parts = {node[0]};
  if (!node.find(1)) {
    parts = unpack(node[0], heads, 3, "query");
  } else {
    for (const Tensor &part : node.find(2) ? Tensors{node[1], node[2]}
                                           : unpack(node[1], heads, 2, "key"))
      parts.push_back(part);
  }
  // Keys and values with 4 dims come from a cache, and so have their bias.
  auto isCached = [&](size_t i) { return i > 0 && parts[i].rank() == 4; };
  const char *names[] = {"query", "key", "value"};
  Shape starts = {0};
  for (size_t i = 0; i < 3; ++i)
    starts.push_back(starts[i] +
                     (isCached(i) ? parts[i].size(1) * parts[i].size(3)
                                  : withRank(parts[i], 3, names[i]).size(2)));
  optional<Tensor> bias = node.find(3);
  for (size_t i = 0; i < 3; ++i) {
    if (isCached(i))
      continue;
    if (bias)
      parts[i] = parts[i] + slice(withShape(*bias, {starts[3]}, "bias"), 0,
                                  starts[i], parts[i].size(2));
    parts[i] = splitHeads(parts[i], heads, names[i]);
  }
  return parts;
}

static Tensors multiHeadAttention(const Node &node) {
  Tensors parts = getProjections(node);
  optional<Tensor> pastKey = node.find(6), pastValue = node.find(7);
  require(pastKey.has_value() == pastValue.has_value(),
          "`past_key` and `past_value` must be given together");
  if (node.find(8) || node.find(9))
    unsupported("a past that shares its buffer with the present");
  Tensor key = extendCache(pastKey, parts[1]);
  Tensor value = extendCache(pastValue, parts[2]);
  Attention attention(parts[0], key, value, findScale(node));
  applyMasks(node, attention, node.find(4), node.find(5),
             pastKey ? pastKey->size(2) : 0);
  DType dtype = parts[0].dtype();
  Tensors results = {mergeHeads(attention.getOutput().to(dtype)), key, value};
  if (node.isUsed(3))
    results.push_back(attention.getMaskedScores().to(dtype));
  return results;
}

//===-- GroupQueryAttention -----------------------------------------------===//

namespace {

/// Where a call's tokens lie in a cache whose sequences differ in length.
struct Chunk {
  Chunk(const Node &node, const Tensor &query, const Tensor &key);

  /// Rotary positions, (batch, length).
  Tensor getPositions(const Node &node) const;
  /// The cache with `x` written into it, and zeros after that.
  Tensor store(const optional<Tensor> &past, const Tensor &x) const;

  /// `total` bounds all sequences, and the past has `room` for so many tokens.
  Size length, total, room;
  /// For each sequence, its length before the call and after it.
  Tensor starts = 0, ends = 0;
  /// False for a layer that only reads another one's cache.
  Scalar hasKeys;
};

} // namespace

Chunk::Chunk(const Node &node, const Tensor &query, const Tensor &key)
    : length(query.size(2)), hasKeys(key.size(2) > 0) {
  require(key.size(2) == length || !hasKeys,
          "{0} queries need as many keys or none, but have {1}", length,
          key.size(2));
  Size batch = query.size(0);
  optional<Tensor> past = node.find(3), counts = node.find(16);
  room = past ? withRank(*past, 4, "past_key").size(2) : 0;
  total = getElement(asIndices(node[6], "total_sequence_length")).toInt();
  require(total >= length && total <= room + key.size(2),
          "`total_sequence_length` must be from {0} to {1}, which the past and "
          "the new keys hold, but is {2}",
          length, room + key.size(2), total);
  total = max(total, 0);

  Tensor last = asIndices(node[5], "seqlens_k");
  require(last.numel() == batch,
          "`seqlens_k` must have an element for each of {0} sequences, but has "
          "the shape {1}",
          batch, last.shape());
  last = reshape(last, {batch});
  ends = guard(last, (last >= 0) & (last < total),
               "`seqlens_k` must be from 0 to {1}, but holds {0}", total - 1) +
         1;
  // A sequence that is shorter than the call is padded on the right.
  Tensor added = minimum(ends, length);
  if (counts) {
    Tensor given = asIndices(*counts, "query_seqlens");
    given = withShape(given, {batch}, "query_seqlens");
    added = guard(given, (given >= 0) & (given <= added),
                  "`query_seqlens` holds {0}, which the call or the sequence "
                  "does not have room for");
  }
  starts = ends - added;
  starts = guard(starts, starts + key.size(2) <= max(room, total),
                 "after {0} tokens, the cache has no room for {1} more",
                 key.size(2));
}

Tensor Chunk::getPositions(const Node &node) const {
  Tensor steps = unsqueeze(iota(length), {0});
  optional<Tensor> ids = node.find(9);
  if (!ids)
    return unsqueeze(starts, {1}) + steps;
  Tensor positions = withShape(*ids, {starts.size(0), length}, "position_ids");
  if (node.find(16))
    return positions;
  // A prompt counts on from the very first position, and ignores the others.
  Tensor first = gather(positions, {Size(0), Size(0)}, {0, 1}, 0);
  return select(total == length, first + steps, positions);
}

Tensor Chunk::store(const optional<Tensor> &past, const Tensor &x) const {
  if (!past)
    return x;
  require(past->dtype() == x.dtype(), "the past must be {0}, but is {1}",
          x.dtype(), past->dtype());
  Tensor cache =
      withShape(*past, {x.size(0), x.size(1), room, x.size(3)}, "past");
  cache = pad(cache, {0, 0, 0, 0}, {0, 0, max(total - room, 0), 0});
  // Unused rows may hold anything, and a weight of 0 would not hide a NaN.
  Tensor kept = alongAxis(select(hasKeys, starts, ends), 0, 4);
  cache = select(iota(cache.shape(), 2) < kept, cache, 0);
  Shape rows = {x.size(0), x.size(1), x.size(2)};
  return scatter(
      cache,
      {iota(rows, 0), iota(rows, 1), iota(rows, 2) + alongAxis(starts, 0, 3)},
      {0, 1, 2}, 0, x);
}

/// The queries, keys and values by head, normalised if there are weights.
static Tensors getGroups(const Node &node) {
  auto heads = node.get<int64_t>("num_heads");
  auto shared = node.get<int64_t>("kv_num_heads");
  require(heads > 0 && heads <= INT32_MAX && shared > 0 && heads % shared == 0,
          "{0} query heads cannot share {1} key or value heads evenly", heads,
          shared);
  Tensors parts;
  if (node.find(1) || node.find(2)) {
    parts = {splitHeads(node[0], heads, "query"),
             splitHeads(node[1], shared, "key"),
             splitHeads(node[2], shared, "value")};
  } else {
    Tensor all = splitHeads(node[0], heads + 2 * shared, "query");
    parts = {slice(all, 1, 0, heads), slice(all, 1, heads, shared),
             slice(all, 1, heads + shared, shared)};
  }
  Shape shape = {parts[0].size(0), shared, parts[1].size(2), parts[0].size(3)};
  parts[1] = withShape(parts[1], shape, "key");
  parts[2] = withShape(parts[2], shape, "value");

  double common = node.get<double>("qk_norm_epsilon", 1e-6);
  for (size_t i : {0, 1}) {
    double epsilon =
        node.get<double>(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", common);
    if (optional<Tensor> weight = node.find(14 + i))
      parts[i] =
          call("aten.rms_norm", parts[i], Shape{shape[3]}, weight, epsilon);
  }
  return parts;
}

static Tensor findVisible(const Node &node, const Attention &attention,
                          const Chunk &chunk) {
  auto window = node.get<int64_t>("local_window_size", -1);
  Tensor columns = attention.getColumns();
  Tensor last = alongAxis(chunk.ends, 0, 4) - 1;
  if (!node.get<bool>("causal", true)) {
    require(window < 0, "a local window needs causal attention");
    return columns <= last;
  }
  // Padding sees what its sequence's last token sees.
  last = minimum(attention.getRows() + alongAxis(chunk.starts, 0, 4), last);
  Tensor visible = columns <= last;
  return window < 0 ? visible : visible & (last - columns < window);
}

static void requirePlainCache(const Node &node) {
  if (node.get<bool>("sliding_window_cache", false))
    unsupported("a cache that holds only the window");
  if (node.get<std::string>("k_quant_type", "NONE") != "NONE" ||
      node.get<std::string>("v_quant_type", "NONE") != "NONE" ||
      node.get<int64_t>("kv_cache_bit_width", 0) != 0)
    unsupported("a quantised cache");
  require(node.find(3).has_value() == node.find(4).has_value(),
          "`past_key` and `past_value` must be given together");
}

static Tensors groupQueryAttention(const Node &node) {
  requirePlainCache(node);
  Tensors parts = getGroups(node);
  Tensor query = parts[0], key = parts[1];
  Chunk chunk(node, query, key);

  // The tables and positions may be there without being used.
  for (size_t input : {7, 8, 9})
    node.find(input);
  bool isInterleaved = node.get<bool>("rotary_interleaved", false);
  if (node.get<bool>("do_rotary", false)) {
    Tensor positions = chunk.getPositions(node);
    auto rotate = [&](const Tensor &x) {
      return Rotation::lookUp(node[7], node[8],
                              slice(positions, 1, 0, x.size(2)))
          .apply(x, isInterleaved);
    };
    query = rotate(query);
    key = rotate(key);
  }
  key = chunk.store(node.find(3), key);
  Tensor value = chunk.store(node.find(4), parts[2]);

  Attention attention(query, slice(key, 2, 0, chunk.total),
                      slice(value, 2, 0, chunk.total), findScale(node));
  attention.softcap = node.get<double>("softcap", 0);
  if (node.get<int64_t>("smooth_softmax", -1) == 1)
    attention.sinks = full({query.size(1)}, 0, query.dtype());
  if (optional<Tensor> sinks = node.find(11))
    attention.sinks = withShape(*sinks, {query.size(1)}, "head_sink");
  if (optional<Tensor> bias = node.find(10)) {
    require(withRank(*bias, 4, "attention_bias").size(3) >= chunk.total,
            "a bias of shape {0} does not cover {1} keys", bias->shape(),
            chunk.total);
    attention.addBias(slice(*bias, 3, 0, chunk.total));
  }
  Tensor visible = findVisible(node, attention, chunk);
  attention.keepOnly(visible);

  Tensors results = {mergeHeads(attention.getOutput().to(query.dtype())), key,
                     value};
  auto stage = node.get<int64_t>("qk_output", 0);
  if (node.isUsed(3)) {
    require(stage == 1 || stage == 2,
            "`qk_output` must be 1 or 2 to give scores, but is {0}", stage);
    Tensor scores = stage == 1 ? select(visible, attention.getMaskedScores(), 0)
                               : attention.getWeights();
    results.push_back(scores.to(query.dtype()));
  }
  return results;
}

void addFusedAttention(Table &ops) {
  ops.define("com.microsoft.Attention", attention);
  ops.define("com.microsoft.QAttention", quantizedAttention);
  ops.define("com.microsoft.MultiHeadAttention", multiHeadAttention);
  ops.define("com.microsoft.GroupQueryAttention", groupQueryAttention);
}

} // namespace taper::ops::onnx
