// Loss functions.
#include "compiler/Ops/Aten/Losses.h"
#include "compiler/Ops/Aten/Families.h"

#include <numbers>

namespace taper::ops {

static Tensor total(const Tensor &x) { return sum(x, x.allAxes()); }

/// The dtype of a loss that turns integers into floats.
static DType getFloatType(const Tensors &operands) {
  DType dtype = resultType(operands);
  return isFloat(dtype) ? dtype : getDefaultFloat();
}

static Tensor widenAs(const Tensor &x, DType dtype) {
  return widen(x.to(dtype));
}

//===-- Element by element ------------------------------------------------===//

static Tensor penalize(const Tensor &x, const Tensor &target, int64_t reduction,
                       const std::function<Tensor(const Tensor &)> &penalty) {
  DType dtype = resultType({x, target});
  require(isFloat(dtype), "the operands must be floats, but are {0}", dtype);
  return finish(penalty(widenAs(x, dtype) - widenAs(target, dtype)), reduction,
                dtype);
}

template <Tensor (*Penalty)(const Tensor &)>
static Tensor distanceLoss(Tensor x, Tensor target, int64_t reduction) {
  return penalize(x, target, reduction, Penalty);
}

static Tensor square(const Tensor &x) { return x * x; }

static Tensor smoothL1Loss(Tensor x, Tensor target, int64_t reduction,
                           Scalar beta) {
  require(beta >= 0, "beta must not be negative, but is {0}", beta);
  return penalize(x, target, reduction, [&](const Tensor &gap) {
    return select(abs(gap) < beta, 0.5 * gap * gap / beta,
                  abs(gap) - 0.5 * beta);
  });
}

static Tensor huberLoss(Tensor x, Tensor target, int64_t reduction,
                        Scalar delta) {
  require(delta > 0, "delta must be positive, but is {0}", delta);
  return penalize(x, target, reduction, [&](const Tensor &gap) {
    return select(abs(gap) < delta, 0.5 * gap * gap,
                  delta * (abs(gap) - 0.5 * delta));
  });
}

static Tensor weigh(const Tensor &losses, const optional<Tensor> &weights) {
  return weights
             ? losses * broadcastTo(weights->to(losses.dtype()), losses.shape())
             : losses;
}

static Tensor binaryCrossEntropy(Tensor input, Tensor target,
                                 optional<Tensor> weights, int64_t reduction) {
  require(input.isFloat() && target.dtype() == input.dtype(),
          "the input and the target must have one float dtype, but are {0} and "
          "{1}",
          input.dtype(), target.dtype());
  auto getProbabilities = [&](const Tensor &given) {
    Tensor p = widen(reshape(given, input.shape()));
    return guard(p, (p >= 0) & (p <= 1),
                 "a probability must be from 0 to 1, but is {0}");
  };
  constexpr double kLeastLog = -100;
  Tensor x = getProbabilities(input), y = getProbabilities(target);
  Tensor losses =
      (y - 1) * maximum(log1p(-x), kLeastLog) - y * maximum(log(x), kLeastLog);
  return finish(weigh(losses, weights), reduction, input.dtype());
}

static Tensor binaryCrossEntropyWithLogits(Tensor input, Tensor target,
                                           optional<Tensor> weights,
                                           optional<Tensor> positiveWeights,
                                           int64_t reduction) {
  require(input.isFloat() && target.isFloat(),
          "the input and the target must be floats, but are {0} and {1}",
          input.dtype(), target.dtype());
  Tensor x = widen(input), y = widen(target);
  Tensor logs = call("aten.log_sigmoid", x);
  if (positiveWeights)
    logs = weigh(logs, (widen(*positiveWeights) - 1) * y + 1);
  return finish(weigh((1 - y) * x - logs, weights), reduction, target.dtype());
}

static Tensor klDiv(Tensor input, Tensor target, int64_t reduction,
                    bool isLogTarget) {
  require(input.isFloat() && target.isFloat(),
          "the input and the target must be floats, but are {0} and {1}",
          input.dtype(), target.dtype());
  DType dtype = resultType({input, target});
  Tensor x = widenAs(input, dtype), y = widenAs(target, dtype);
  return finish(isLogTarget ? exp(y) * (y - x)
                            : select(y == 0, 0, y * log(y)) - y * x,
                reduction, dtype);
}

static Tensor poissonLoss(Tensor input, Tensor target, bool isLogInput,
                          bool isFull, Scalar eps, int64_t reduction) {
  DType dtype = getFloatType({input, target});
  Tensor x = widen(input), y = widen(target);
  Tensor losses = isLogInput ? exp(x) - y * x : x - y * log(x + eps);
  // Stirling's approximation of log(y!).
  if (isFull)
    losses =
        losses +
        select(y <= 1, 0, y * log(y) - y + 0.5 * log(2 * std::numbers::pi * y));
  return finish(losses, reduction, dtype);
}

//===-- Margins -----------------------------------------------------------===//

static Tensor softMarginLoss(Tensor x, Tensor target, int64_t reduction) {
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  // PyTorch stores the odds in the input's dtype, where they may overflow.
  Tensor odds = exp(weigh(-widen(x), target));
  odds = select(isInf(odds.to(x.dtype())), kInfinity, odds);
  return finish(log1p(odds), reduction, x.dtype());
}

static Tensor marginRankingLoss(Tensor a, Tensor b, Tensor target,
                                Scalar margin, int64_t reduction) {
  require(a.rank() == b.rank() && a.rank() == target.rank(),
          "the operands must have one rank, but are {0}, {1} and {2}",
          a.shape(), b.shape(), target.shape());
  return finish(maximum(-widen(target) * (widen(a) - widen(b)) + margin, 0),
                reduction, getFloatType({a, b, target}));
}

static Tensor hingeEmbeddingLoss(Tensor input, Tensor target, Scalar margin,
                                 int64_t reduction) {
  Tensor x = widen(input);
  return finish(select(target != 1, maximum(margin - x, 0), 0) +
                    select(target != -1, x, 0),
                reduction, getFloatType({input}));
}

static Tensor cosineEmbeddingLoss(Tensor a, Tensor b, Tensor target,
                                  Scalar margin, int64_t reduction) {
  int64_t axis = target.rank();
  require(axis <= 1 && a.rank() == axis + 1 && b.rank() == axis + 1,
          "expected a target of 0 or 1 dims and inputs of one more, but got "
          "{0}, {1} and {2}",
          target.shape(), a.shape(), b.shape());
  DType dtype = getFloatType({a, b});
  auto dot = [&](const Tensor &x, const Tensor &y) {
    return sum((widen(x) * widen(y)).to(getComputeType(dtype)), {axis});
  };
  constexpr double kEps = 1e-12;
  Tensor cosine = dot(a, b) / sqrt((dot(a, a) + kEps) * (dot(b, b) + kEps));
  return finish(select(target == 1, 1 - cosine, 0) +
                    select(target == -1, maximum(cosine - margin, 0), 0),
                reduction, dtype);
}

static Tensor tripletMarginLoss(Tensor anchor, Tensor positive, Tensor negative,
                                Scalar margin, Scalar order, Scalar eps,
                                bool swaps, int64_t reduction) {
  require(anchor.rank() == positive.rank() && anchor.rank() == negative.rank(),
          "the operands must have one rank, but are {0}, {1} and {2}",
          anchor.shape(), positive.shape(), negative.shape());
  auto distance = [&](const Tensor &a, const Tensor &b) {
    return call("aten.pairwise_distance", widen(a), widen(b), order, eps);
  };
  Tensor far = distance(anchor, negative);
  if (swaps)
    far = minimum(far, distance(positive, negative));
  return finish(maximum(margin + distance(anchor, positive) - far, 0),
                reduction,
                getFloatType({real(anchor), real(positive), real(negative)}));
}

/// Scores of up to 2 dims, as (batch, classes).
static Tensor asRows(const Tensor &x, const Tensor &target) {
  require(x.isFloat() && x.rank() <= 2 && target.dtype() == DType::Int64,
          "expected float scores of at most 2 dims and int64 targets, but got "
          "{0} of shape {1} and {2}",
          x.dtype(), x.shape(), target.dtype());
  Tensor rows = widen(x.rank() == 2 ? x : reshape(x, {1, x.numel()}));
  require(rows.size(1) > 0, "the scores {0} have no classes", x.shape());
  return rows;
}

/// The weight of each class, as a vector.
static Tensor getClassWeights(const Tensor &weights, const Size &classes,
                              DType dtype) {
  require(sameShape(weights.shape(), {classes}),
          "the weight must have the shape [{0}], but has {1}", classes,
          weights.shape());
  return refine(weights, {classes}).to(dtype);
}

static Tensor multiMarginLoss(Tensor input, Tensor target, double power,
                              Scalar margin, optional<Tensor> weights,
                              int64_t reduction) {
  require(power == 1 || power == 2, "p must be 1 or 2, not {0}", power);
  Tensor x = asRows(input, target);
  Size batch = x.size(0), classes = x.size(1);
  require(target.rank() <= 1 && target.numel() == batch,
          "the input {0} needs {1} targets in one dim, but got {2}",
          input.shape(), batch, target.shape());
  Tensor labels = reshape(target, {batch, 1});
  labels = guard(labels, (labels >= 0) & (labels < classes),
                 "target {0} is out of range for {1} classes", classes);
  Tensor excess =
      margin - gather(x, {iota(x.shape(), 0), labels}, {0, 1}, 0) + x;
  Tensor terms = power == 2 ? square(excess) : excess;
  if (weights)
    terms =
        terms * take(getClassWeights(*weights, classes, x.dtype()), 0, labels);
  terms = select((excess > 0) & (iota(classes) != labels), terms, 0);
  return finish(reshape(sum(terms, {1}) / classes, target.shape()), reduction,
                input.dtype());
}

/// A row of targets ends at its first -1. Also gives which classes are targets.
static tuple<Tensor, Tensor> multilabelMarginLoss(Tensor input, Tensor target,
                                                  int64_t reduction) {
  Tensor x = asRows(input, target);
  Size classes = x.size(1);
  require(input.rank() == 2 ? sameShape(target.shape(), input.shape())
                            : target.rank() <= 1 && target.numel() == classes,
          "the target must have the input's shape, {0}, but has {1}",
          input.shape(), target.shape());
  Tensor labels = reshape(target, x.shape());
  labels = guard(labels, (labels >= -1) & (labels < classes),
                 "target {0} is out of range for {1} classes", classes);
  Tensor number = iota(classes);
  // The terms have the axes (batch, target, class).
  Tensor isListed = unsqueeze(
      number < amin(select(labels < 0, number, classes), {1}, kKeepAxes), {2});
  Tensor isTarget = amax(isListed & (unsqueeze(labels, {2}) == number), {1});
  Tensor wanted = gather(x, {iota(x.shape(), 0), labels}, {0, 1}, 0);
  Tensor excess = 1 - unsqueeze(wanted, {2}) + unsqueeze(x, {1});
  Tensor terms =
      select(isListed & ~unsqueeze(isTarget, {1}) & (excess > 0), excess, 0);
  Tensor losses = sum(terms, {1, 2}) / classes;
  return {finish(input.rank() == 2 ? losses : squeeze(losses, {0}), reduction,
                 input.dtype()),
          reshape(isTarget, target.shape()).to(input.dtype())};
}

//===-- Classes -----------------------------------------------------------===//

/// Also gives the total weight of the targets that are not ignored.
static tuple<Tensor, Tensor> nllLoss(Tensor input, Tensor target,
                                     optional<Tensor> classWeights,
                                     int64_t reduction, Size ignored) {
  require(input.isFloat() && input.rank() > 0 && isInteger(target.dtype()),
          "expected float scores and integer targets, but got {0} of shape {1} "
          "and {2}",
          input.dtype(), input.shape(), target.dtype());
  int64_t axis = input.rank() == 1 ? 0 : 1;
  Size classes = input.size(axis);
  Shape shape = input.shape();
  shape.erase(shape.begin() + axis);
  if (input.rank() == 1 && target.rank() == 1)
    target = reshape(target, {});
  require(sameShape(target.shape(), shape),
          "for the input {0} the target must have the shape {1}, but has {2}",
          input.shape(), shape, target.shape());

  Tensor labels = target.to(DType::Int64), counts = labels != ignored;
  labels = guard(labels, ~counts | ((labels >= 0) & (labels < classes)),
                 "target {0} is out of range for {1} classes", classes);
  Tensor x = widen(input), weights = counts.to(x.dtype());
  if (classWeights)
    weights = select(
        counts,
        take(getClassWeights(*classWeights, classes, x.dtype()), 0, labels), 0);
  Tensors coordinates;
  for (int64_t other : labels.allAxes())
    coordinates.push_back(iota(shape, other));
  coordinates.insert(coordinates.begin() + axis, labels);
  Tensor scores = gather(x, coordinates, x.allAxes(), 0);
  Tensor losses = select(counts, -scores * weights, 0);
  bool isTotalKept =
      getReduction(reduction) != Reduction::None || input.rank() == 1;
  return {combine(losses, reduction, total(weights)).to(input.dtype()),
          isTotalKept ? total(weights).to(input.dtype())
                      : full({}, 0, input.dtype())};
}

static Tensor crossEntropy(Tensor x, Tensor target, optional<Tensor> weights,
                           int64_t reduction, Size ignored, Scalar smoothing) {
  require(smoothing <= 1, "the label smoothing must be at most 1, but is {0}",
          smoothing);
  // PyTorch ignores a negative amount.
  smoothing = select(smoothing > 0, smoothing, Scalar(0.0));
  int64_t axis = x.rank() > 1 ? 1 : 0;
  Tensor scores = call("aten.log_softmax.int", widen(x), axis);
  if (!target.isFloat() && smoothing.equals(0))
    return get<0>(nllLoss(scores, target, weights, reduction, ignored))
        .to(x.dtype());

  Size classes = x.size(axis);
  Tensor weighted = scores;
  if (weights)
    weighted =
        scores * alongAxis(getClassWeights(*weights, classes, scores.dtype()),
                           axis, x.rank());
  if (target.isFloat()) {
    require(sameShape(target.shape(), x.shape()),
            "probabilities must have the input's shape, {0}, but have {1}",
            x.shape(), target.shape());
    require(ignored < 0, "probabilities as the target rule out `ignore_index`");
    Tensor p = widen(target);
    if (!smoothing.equals(0))
      p = p * (1 - smoothing) + smoothing / classes;
    return finish(-sum(weighted * p, {axis}), reduction,
                  resultType({x, target}));
  }
  auto nll = [&](Reduction how) {
    return nllLoss(scores, target, weights, static_cast<int64_t>(how), ignored);
  };
  Tensor plain = get<0>(nll(Reduction::None));
  Tensor counts = reshape(target.to(DType::Int64), plain.shape()) != ignored;
  Tensor uniform = select(counts, -sum(weighted, {axis}), 0);
  return combine(plain * (1 - smoothing) + uniform * (smoothing / classes),
                 reduction, get<1>(nll(Reduction::Sum)))
      .to(x.dtype());
}

void addLosses(OpTable &ops) {
  ops.define("aten.l1_loss", distanceLoss<abs>);
  ops.define("aten.mse_loss", distanceLoss<square>);
  ops.define("aten.smooth_l1_loss", smoothL1Loss);
  ops.define("aten.huber_loss", huberLoss);
  ops.define("aten.binary_cross_entropy", binaryCrossEntropy);
  ops.define("aten.binary_cross_entropy_with_logits",
             binaryCrossEntropyWithLogits);
  ops.define("aten.kl_div", klDiv);
  ops.define("aten.poisson_nll_loss", poissonLoss);

  ops.define("aten.soft_margin_loss", softMarginLoss);
  ops.define("aten.margin_ranking_loss", marginRankingLoss);
  ops.define("aten.hinge_embedding_loss", hingeEmbeddingLoss);
  ops.define("aten.cosine_embedding_loss", cosineEmbeddingLoss);
  ops.define("aten.triplet_margin_loss", tripletMarginLoss);
  ops.define("aten.multi_margin_loss", multiMarginLoss);
  ops.define("aten.multilabel_margin_loss_forward", multilabelMarginLoss);
  ops.define("aten.multilabel_margin_loss",
             [](Tensor x, Tensor target, int64_t reduction) {
               return get<0>(multilabelMarginLoss(x, target, reduction));
             });

  for (auto name : {"aten.nll_loss_forward", "aten.nll_loss2d_forward"})
    ops.define(name, nllLoss);
  for (auto name : {"aten.nll_loss", "aten.nll_loss2d", "aten.nll_loss_nd"})
    ops.define(name, [](Tensor x, Tensor target, optional<Tensor> weights,
                        int64_t reduction, Size ignored) {
      return get<0>(nllLoss(x, target, weights, reduction, ignored));
    });
  ops.define("aten.cross_entropy_loss", crossEntropy);
}

} // namespace taper::ops
