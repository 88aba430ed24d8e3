// Scaled dot-product attention.
#include "compiler/Ops/Aten/Attention.h"

#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"

#include <cfloat>
#include <numbers>

namespace taper::ops {

namespace {

/// Queries are (..., heads, L, E), keys (..., heads, S, E) and values
/// (..., heads, S, V), all in the dtype that the work is done in.
struct Attention {
  Tensor query, key, value;
  /// Added to the scores.
  optional<Tensor> bias;
  Scalar scale;
  bool isCausal;
  Scalar dropout;
  LostRows lostRows = LostRows::Masked;

  Tensor getScores() const;
  Tensor getOutput() const;
  Tensor getLogSumExp() const;
};

} // namespace

Tensor Attention::getScores() const {
  int64_t last = key.rank() - 1;
  Tensor scores = matmul(query, swapAxes(key, last - 1, last)) * scale;
  if (bias)
    scores = scores + broadcastTo(*bias, scores.shape());
  if (!isCausal)
    return scores;
  Shape square = {scores.size(-2), scores.size(-1)};
  return select(iota(square, 1) <= iota(square, 0), scores, -kInfinity);
}

/// What each row's scores are lowered by. A row that may see no key keeps its
/// scores of -infinity, and so gets weights of 0 rather than NaN.
static Tensor getPeaks(const Tensor &scores) {
  Tensor peaks = amax(scores, {scores.rank() - 1});
  return select(peaks == -kInfinity, 0, peaks);
}

static Tensor perRow(const Tensor &x) { return unsqueeze(x, {x.rank()}); }

static Tensor getTotals(const Tensor &weights) {
  Tensor totals = sum(weights, {weights.rank() - 1});
  return select(totals == 0, 1, totals);
}

// Dividing the output, not the weights, takes V rather than S steps a row.
Tensor Attention::getOutput() const {
  Tensors inputs = {query, key, value};
  if (bias)
    inputs.push_back(*bias);
  std::vector<CompositeParameter> parameters = {{"is_causal", isCausal},
                                                {"has_bias", bias.has_value()},
                                                {"scale", scale}};
  if (lostRows != LostRows::Masked)
    parameters.push_back(
        {"lost_rows", std::string(lostRows == LostRows::Nan ? "nan" : "zero")});
  auto attend = [&] {
    Tensor scores = getScores();
    Tensor peaks = lostRows == LostRows::Masked
                       ? getPeaks(scores)
                       : amax(scores, {scores.rank() - 1});
    Tensor weights = exp(scores - perRow(peaks));
    if (lostRows == LostRows::Zero)
      weights = select(perRow(abs(peaks) < kInfinity), weights, 0);
    Tensor kept = dropout.equals(0)
                      ? weights
                      : call("aten.dropout", weights, dropout, /*train=*/true);
    return matmul(kept, value) * perRow(1 / getTotals(weights));
  };
  return dropout.equals(0) ? composite("attention", inputs, parameters, attend)
                           : attend();
}

Tensor attendAsSpelt(const Tensor &query, const Tensor &key,
                     const Tensor &value, const optional<Tensor> &bias,
                     double scale, LostRows lostRows) {
  return Attention{query,         key,     value,
                   bias,          scale,   /*isCausal=*/false,
                   /*dropout=*/0, lostRows}
      .getOutput();
}

Tensor Attention::getLogSumExp() const {
  Tensor scores = getScores(), peaks = getPeaks(scores);
  return peaks + log(getTotals(exp(scores - perRow(peaks))));
}

Tensor shareHeads(const Tensor &x, const Size &heads) {
  int64_t axis = x.axis(-3);
  Size shared = x.size(axis), group = floorDiv(heads, shared);
  if (shared.equals(heads))
    return x;
  require(shared > 0 && group * shared == heads,
          "{0} query heads cannot share {1} key or value heads evenly", heads,
          shared);
  Tensor single = unsqueeze(x, {axis + 1});
  Shape shape = single.shape();
  shape[axis + 1] = group;
  return flatten(broadcastTo(single, shape), axis, axis + 2);
}

static Attention prepare(Tensor query, Tensor key, Tensor value,
                         const optional<Tensor> &mask, const Scalar &dropout,
                         bool isCausal, const optional<Scalar> &scale,
                         bool sharesHeads) {
  require(query.isFloat() && key.dtype() == query.dtype() &&
              value.dtype() == query.dtype(),
          "query, key and value must have one float dtype, but are {0}, {1} "
          "and {2}",
          query.dtype(), key.dtype(), value.dtype());
  require(query.rank() >= 2 && key.rank() >= 2 && value.rank() >= 2,
          "query, key and value need 2 dims or more, but are {0}, {1} and {2}",
          query.shape(), key.shape(), value.shape());
  if (sharesHeads) {
    key = shareHeads(key, query.size(-3));
    value = shareHeads(value, query.size(-3));
  }
  DType dtype = getComputeType(query.dtype());
  optional<Tensor> bias;
  if (mask) {
    require(mask->isBool() || mask->isFloat(),
            "the mask must be bool or float, but is {0}", mask->dtype());
    bias = mask->isBool() ? select(*mask, Tensor(0).to(dtype), -kInfinity)
                          : mask->to(dtype);
  }
  return {widen(query),
          widen(key),
          widen(value),
          bias,
          scale ? *scale : 1 / Scalar(query.size(-1)).sqrt(),
          isCausal,
          dropout};
}

static Tensor attention(Tensor query, Tensor key, Tensor value,
                        optional<Tensor> mask, Scalar dropout, bool isCausal,
                        optional<Scalar> scale, bool enableGqa) {
  return prepare(query, key, value, mask, dropout, isCausal, scale, enableGqa)
      .getOutput()
      .to(query.dtype());
}

/// Also gives the weights. `kept` replaces the random choice of dropout.
static tuple<Tensor, Tensor>
mathAttention(Tensor query, Tensor key, Tensor value, optional<Tensor> mask,
              Scalar dropout, bool isCausal, optional<Tensor> kept,
              optional<Scalar> scale, bool enableGqa) {
  Attention prepared =
      prepare(query, key, value, mask, dropout, isCausal, scale, enableGqa);
  Tensor weights = call("aten._safe_softmax", prepared.getScores(), -1);
  if (kept && !dropout.equals(0)) {
    weights = select(kept->to(DType::Bool), weights, 0);
    prepared.value = prepared.value / (1 - dropout);
  } else if (!dropout.equals(0)) {
    weights = call("aten.dropout", weights, dropout, /*train=*/true);
  }
  return {matmul(weights, prepared.value).to(query.dtype()),
          weights.to(query.dtype())};
}

static void requireNoDropout(const Scalar &dropout) {
  require(dropout == 0, "this kernel has no dropout, but got {0}", dropout);
}

static tuple<Tensor, Tensor>
flashAttention(Tensor query, Tensor key, Tensor value, Scalar dropout,
               bool isCausal, optional<Tensor> mask, optional<Scalar> scale) {
  requireNoDropout(dropout);
  Attention prepared = prepare(query, key, value, mask, dropout, isCausal,
                               scale, /*sharesHeads=*/true);
  return {prepared.getOutput().to(query.dtype()), prepared.getLogSumExp()};
}

tuple<Tensor, Tensor, Tensor>
flexAttention(const Tensor &query, const Tensor &key, const Tensor &value,
              const optional<Scalar> &scale, const ScoreModifier &modify) {
  require(query.rank() == 4 && key.rank() == 4 && value.rank() == 4,
          "query, key and value must have 4 dims, but are {0}, {1} and {2}",
          query.shape(), key.shape(), value.shape());
  Attention prepared = prepare(query, key, value, {}, 0, /*isCausal=*/false,
                               scale, /*sharesHeads=*/true);
  Tensor scores = modify ? modify(prepared.getScores()) : prepared.getScores();
  Tensor output =
      modify ? matmul(call("aten._safe_softmax", scores, -1), prepared.value)
             : prepared.getOutput();
  return {output.to(query.dtype()),
          call("aten.logsumexp", scores, Ints{-1}) * std::numbers::log2e,
          amax(scores, {3}) * std::numbers::log2e};
}

/// The gradient of `shareHeads(x, ...)`, in the dtype of `x`.
static Tensor sumOverSharers(const Tensor &grad, const Tensor &x) {
  int64_t axis = grad.axis(-3);
  Size shared = x.size(-3), heads = grad.size(axis);
  Tensor total =
      shared.equals(heads)
          ? grad
          : sum(unflatten(grad, axis, {shared, floorDiv(heads, shared)}),
                {axis + 1});
  return reshape(total, x.shape()).to(x.dtype());
}

static tuple<Tensor, Tensor, Tensor>
flashAttentionBackward(Tensor gradOutput, Tensor query, Tensor key,
                       Tensor value, Tensor output, Tensor logSumExp,
                       Scalar dropout, bool isCausal, optional<Tensor> mask,
                       optional<Scalar> scale) {
  requireNoDropout(dropout);
  Attention prepared = prepare(query, key, value, mask, dropout, isCausal,
                               scale, /*sharesHeads=*/true);
  auto transposed = [](const Tensor &x) {
    return swapAxes(x, x.axis(-2), x.axis(-1));
  };
  Tensor grad = expectShape(gradOutput, output.shape());
  Tensor weights = exp(prepared.getScores() - perRow(widen(logSumExp)));
  Tensor products = grad * widen(output);
  Ints last = {grad.axis(-1)};
  Tensor expected = sum(products, last, kKeepAxes);
  Tensor gradScores =
      weights * (matmul(grad, transposed(prepared.value)) - expected);
  // A row sums to 0, but where the softmax saturates, the rounding of the two
  // dot products is all that is left of it. A larger sum is real: the output
  // then covers more keys than these, as in ring attention.
  Tensor excess = sum(gradScores, last, kKeepAxes);
  double rounding =
      16 * (grad.dtype() == DType::Float64 ? DBL_EPSILON : FLT_EPSILON);
  Tensor isRounding =
      abs(excess) <= rounding * sum(abs(products), last, kKeepAxes);
  gradScores = gradScores - weights * select(isRounding, excess, 0);
  return {(matmul(gradScores, prepared.key) * prepared.scale).to(query.dtype()),
          sumOverSharers(matmul(transposed(gradScores), prepared.query) *
                             prepared.scale,
                         key),
          sumOverSharers(matmul(transposed(weights), grad), value)};
}

void addAttention(OpTable &ops) {
  ops.define("aten.scaled_dot_product_attention", attention);
  ops.define("aten._scaled_dot_product_attention_math", mathAttention);
  ops.define("aten._scaled_dot_product_flash_attention_for_cpu",
             flashAttention);
  ops.define("aten._scaled_dot_product_flash_attention_for_cpu_backward",
             flashAttentionBackward);
  ops.define("hop_flex_attention", [](Tensor query, Tensor key, Tensor value,
                                      optional<Scalar> scale, Unused, Unused) {
    return flexAttention(query, key, value, scale, {});
  });
}

} // namespace taper::ops
