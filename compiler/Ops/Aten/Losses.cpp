// Loss functions.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

namespace {

enum class Reduction : uint8_t { None, Mean, Sum };

} // namespace

static Reduction getReduction(int64_t code) {
  require(code >= 0 && code <= 2, "the reduction must be 0, 1 or 2, not {0}",
          code);
  return static_cast<Reduction>(code);
}

static Tensor total(const Tensor &x) { return sum(x, x.allAxes()); }

/// A mean divides by `count`.
static Tensor combine(const Tensor &losses, int64_t code, const Tensor &count) {
  Reduction reduction = getReduction(code);
  if (reduction == Reduction::None)
    return losses;
  return reduction == Reduction::Sum ? total(losses) : total(losses) / count;
}

template <Tensor (*Penalty)(const Tensor &)>
static Tensor distanceLoss(Tensor x, Tensor target, int64_t reduction) {
  DType dtype = resultType({x, target});
  require(isFloat(dtype), "the operands must be floats, but are {0}", dtype);
  Tensor losses = Penalty(widen(x.to(dtype)) - widen(target.to(dtype)));
  return combine(losses, reduction, losses.numel()).to(dtype);
}

static Tensor square(const Tensor &x) { return x * x; }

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
  require(sameShape(target.shape(), shape),
          "for the input {0} the target must have the shape {1}, but has {2}",
          input.shape(), shape, target.shape());

  Tensor labels = target.to(DType::Int64), counts = labels != ignored;
  labels = guard(labels, ~counts | ((labels >= 0) & (labels < classes)),
                 "target {0} is out of range for {1} classes", classes);
  Tensor x = widen(input), weights = counts.to(x.dtype());
  if (classWeights) {
    require(sameShape(classWeights->shape(), {classes}),
            "the weight must have the shape [{0}], but has {1}", classes,
            classWeights->shape());
    weights = select(counts, take(classWeights->to(x.dtype()), 0, labels), 0);
  }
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
  if (target.isFloat())
    unsupported("probabilities as the target");
  if (!smoothing.equals(0))
    unsupported("label smoothing");
  Tensor scores = call("aten.log_softmax.int", x, x.rank() > 1 ? 1 : 0);
  return get<0>(nllLoss(scores, target, weights, reduction, ignored));
}

void addLosses(OpTable &ops) {
  ops.define("aten.l1_loss", distanceLoss<abs>);
  ops.define("aten.mse_loss", distanceLoss<square>);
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
