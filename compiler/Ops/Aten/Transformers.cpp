// The fused layers that nn.MultiheadAttention and nn.TransformerEncoderLayer
// call when no gradient is needed, and rotary embeddings.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

/// Where a query may not look, shaped to broadcast over (batch, heads, L, L).
/// Any element that is not zero hides a key, even in a float mask.
static Tensor getHidden(const Tensor &mask, optional<int64_t> maskType) {
  constexpr int64_t kKeyPadding = 1;
  require(mask.rank() == 4 || (mask.rank() == 2 && maskType.has_value()),
          "the mask must have 4 dims, or 2 and a mask_type, but is {0}",
          mask.shape());
  Tensor hidden = mask.to(DType::Bool);
  return mask.rank() == 2 && maskType == kKeyPadding ? unsqueeze(hidden, {1, 2})
                                                     : hidden;
}

static tuple<Tensor, Tensor>
multiHeadAttention(Tensor query, Tensor key, Tensor value, int64_t width,
                   int64_t heads, Tensor qkvWeight, Tensor qkvBias,
                   Tensor outWeight, Tensor outBias, optional<Tensor> mask,
                   bool needWeights, bool averageWeights,
                   optional<int64_t> maskType) {
  require(heads > 0 && width > 0 && width % heads == 0,
          "{0} features cannot be split evenly among {1} heads", width, heads);
  require(query.rank() == 3 && key.rank() == 3 && value.rank() == 3,
          "query, key and value must have 3 dims, but are {0}, {1} and {2}",
          query.shape(), key.shape(), value.shape());
  Tensor weights = reshape(qkvWeight, {3 * width, width});
  Tensor biases = reshape(qkvBias, {3 * width});
  auto project = [&](const Tensor &x, int64_t part) {
    Tensor projected =
        call("aten.linear", x, slice(weights, 0, part * width, width),
             slice(biases, 0, part * width, width));
    return swapAxes(unflatten(projected, 2, {heads, width / heads}), 1, 2);
  };
  auto finish = [&](const Tensor &attended) {
    return call("aten.linear", flatten(swapAxes(attended, 1, 2), 2, 4),
                outWeight, outBias);
  };
  Tensor q = project(query, 0), k = project(key, 1), v = project(value, 2);
  Tensor noWeights = full({0}, 0, query.dtype());
  // That operator gives 0 for a query that sees no key, where this gives NaN.
  if (!mask && !needWeights)
    return {finish(call("aten.scaled_dot_product_attention", q, k, v)),
            noWeights};

  Tensor scores =
      call("aten.matmul", q / Scalar(width / heads).sqrt(), swapAxes(k, 2, 3));
  if (mask)
    scores = select(broadcastTo(getHidden(*mask, maskType), scores.shape()),
                    -kInfinity, scores);
  Tensor attention = call("aten.softmax.int", scores, 3);
  Tensor output = finish(call("aten.matmul", attention, v));
  if (!needWeights)
    return {output, noWeights};
  return {output, averageWeights
                      ? mean(widen(attention), {1}).to(attention.dtype())
                      : attention};
}

static Tensor encoderLayer(Tensor x, int64_t width, int64_t heads,
                           Tensor qkvWeight, Tensor qkvBias, Tensor outWeight,
                           Tensor outBias, bool useGelu, bool normFirst,
                           Scalar eps, Tensor firstScale, Tensor firstShift,
                           Tensor secondScale, Tensor secondShift,
                           Tensor upWeight, Tensor upBias, Tensor downWeight,
                           Tensor downBias, optional<Tensor> mask,
                           optional<int64_t> maskType) {
  auto attend = [&](const Tensor &y) {
    return std::get<0>(multiHeadAttention(
        y, y, y, width, heads, qkvWeight, qkvBias, outWeight, outBias, mask,
        /*needWeights=*/false, /*averageWeights=*/false, maskType));
  };
  auto feedForward = [&](const Tensor &y) {
    Tensor hidden = call(useGelu ? "aten.gelu" : "aten.relu",
                         call("aten.linear", y, upWeight, upBias));
    return call("aten.linear", hidden, downWeight, downBias);
  };
  auto addBlock = [&](auto block, const Tensor &scale, const Tensor &shift) {
    auto normalize = [&](const Tensor &y) {
      return call("aten.layer_norm", y, Shape{width}, scale, shift, eps);
    };
    x = normFirst ? x + block(normalize(x)) : normalize(x + block(x));
  };
  addBlock(attend, firstScale, firstShift);
  addBlock(feedForward, secondScale, secondShift);
  return x;
}

/// ONNX Runtime's operator, on (batch, heads, L, E) or (batch, L, heads * E).
/// `positions` is (batch, L), or the first position alone.
static Tensor rotaryEmbedding(Tensor input, Tensor positions, Tensor cosines,
                              Tensor sines, int64_t interleaves,
                              int64_t isPacked, int64_t heads, int64_t rotated,
                              Scalar scale) {
  if (isPacked || !scale.equals(1))
    unsupported("packed batches, or a scale other than 1");
  require((input.rank() == 3 || input.rank() == 4) && cosines.rank() == 2,
          "expected an input of 3 or 4 dims and tables of 2, but got {0} and "
          "{1}",
          input.shape(), cosines.shape());
  Size pairs = rotated > 0 ? rotated / 2 : cosines.size(1);
  Tensor x = widen(input);
  if (input.rank() == 3) {
    Size width = heads > 0 ? floorDiv(x.size(2), heads) : 2 * pairs;
    x = swapAxes(unflatten(x, 2, {floorDiv(x.size(2), width), width}), 1, 2);
  }
  require(2 * pairs <= x.size(3) && pairs <= cosines.size(1) &&
              sameShape(sines.shape(), cosines.shape()),
          "cannot rotate {0} pairs of {1} features with tables {2} and {3}",
          pairs, x.size(3), cosines.shape(), sines.shape());
  if (positions.rank() < 2)
    positions = reshape(positions, {1, 1}) + iota(x.size(2));
  auto lookUp = [&](const Tensor &table) {
    Tensor rows = call("aten.embedding", slice(table, 1, 0, pairs), positions);
    return unsqueeze(widen(rows), {1});
  };
  Tensor c = lookUp(cosines), s = lookUp(sines);
  int64_t step = interleaves ? 2 : 1, axis = interleaves ? 4 : 3;
  Tensor a = slice(x, 3, 0, pairs, step);
  Tensor b = slice(x, 3, interleaves ? 1 : pairs, pairs, step);
  Tensor turned = concat(
      {unsqueeze(a * c - b * s, {axis}), unsqueeze(a * s + b * c, {axis})},
      axis);
  Tensor y = concat(
      {flatten(turned, 3, 5), slice(x, 3, 2 * pairs, x.size(3) - 2 * pairs)},
      3);
  return reshape(input.rank() == 3 ? swapAxes(y, 1, 2) : y, input.shape())
      .to(input.dtype());
}

void addTransformers(OpTable &ops) {
  ops.define("onnx.rotary_embedding", rotaryEmbedding);
  ops.define("aten._native_multi_head_attention", multiHeadAttention);
  ops.define("aten._transformer_encoder_layer_fwd", encoderLayer);
}

} // namespace taper::ops
