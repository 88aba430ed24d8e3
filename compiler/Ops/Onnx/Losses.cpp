// Losses for classification.
#include "compiler/Ops/Aten/Losses.h"

#include "compiler/Ops/Onnx/Activations.h"
#include "compiler/Ops/Onnx/Node.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

namespace taper::ops::onnx {

static Tensor getScores(const Node &node) {
  Tensor scores = requireFloats(node[0]);
  require(scores.rank() >= 2,
          "the input needs a batch and classes, but has the shape {0}",
          scores.shape());
  return scores;
}

static Tensor getLoss(const Node &node, const Tensor &logProbabilities) {
  auto name = node.get<std::string>("reduction", "mean");
  require(name == "none" || name == "mean" || name == "sum",
          "the reduction must be 'none', 'mean' or 'sum', not '{0}'", name);
  Reduction reduction = name == "none"   ? Reduction::None
                        : name == "mean" ? Reduction::Mean
                                         : Reduction::Sum;
  // ATen always ignores some label, so it gets one that no model has.
  int64_t ignored = node.get<int64_t>("ignore_index", INT32_MIN);
  return call("aten.nll_loss_nd", logProbabilities, node[1], node.find(2),
              static_cast<int64_t>(reduction), ignored);
}

static Tensors softmaxCrossEntropy(const Node &node) {
  Tensor scores = getScores(node);
  Tensor logProbabilities = logSoftmax(widen(scores), 1);
  return {getLoss(node, logProbabilities).to(scores.dtype()),
          logProbabilities.to(scores.dtype())};
}

void addLosses(Table &ops) {
  ops.define("NegativeLogLikelihoodLoss",
             [](const Node &node) { return getLoss(node, getScores(node)); });
  ops.define("SoftmaxCrossEntropyLoss", softmaxCrossEntropy);
}

} // namespace taper::ops::onnx
