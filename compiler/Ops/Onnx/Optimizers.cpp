// The optimisers of ai.onnx.preview.training.
#include "compiler/Ops/Onnx/Node.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

namespace taper::ops::onnx {

namespace {

/// What one parameter's update takes, all in its dtype.
struct Step {
  Tensor rate, count, parameter;
  /// With the gradient of the norm's penalty added.
  Tensor gradient;
  Tensors states;
};

} // namespace

/// After the rate and the count of steps come all parameters, all gradients and
/// then each kind of state. `update` gives one parameter and its states.
static Tensors updateAll(const Node &node, size_t numStates,
                         Tensors (*update)(const Node &, const Step &)) {
  Tensor rate = reshape(requireFloats(node[0]), {}),
         steps = reshape(requireNumbers(node[1]), {});
  Tensors inputs = node.inputs(2);
  size_t count = inputs.size() / (2 + numStates);
  require(count > 0 && count * (2 + numStates) == inputs.size(),
          "each parameter needs {0} inputs, but there are {1} in all",
          2 + numStates, inputs.size());
  double penalty = node.get<double>("norm_coefficient", 0);
  Tensors results(count * (1 + numStates), rate);
  for (size_t i = 0; i < count; ++i) {
    Tensors own;
    for (size_t input = i; input < inputs.size(); input += count)
      own.push_back(requireFloats(inputs[input]));
    DType dtype = requireOneDType(own);
    Tensors updated = update(node, {rate.to(dtype),
                                    steps.to(dtype),
                                    own[0],
                                    penalty * own[0] + own[1],
                                    {own.begin() + 2, own.end()}});
    for (size_t kind = 0; kind < updated.size(); ++kind)
      results[kind * count + i] = updated[kind];
  }
  return results;
}

static Tensors adagrad(const Node &node, const Step &step) {
  Tensor rate =
      step.rate / (1 + step.count * node.get<double>("decay_factor", 0));
  Tensor squares = step.states[0] + step.gradient * step.gradient;
  Tensor size = sqrt(squares) + node.get<double>("epsilon", 1e-6F);
  return {step.parameter - rate * step.gradient / size, squares};
}

static Tensors adam(const Node &node, const Step &step) {
  double alpha = node.get<double>("alpha", 0.9F),
         beta = node.get<double>("beta", 0.999F);
  Tensor average = alpha * step.states[0] + (1 - alpha) * step.gradient;
  Tensor squares =
      beta * step.states[1] + (1 - beta) * (step.gradient * step.gradient);
  Tensor correction =
      sqrt(1 - pow(beta, step.count)) / (1 - pow(alpha, step.count));
  Tensor rate = step.rate * select(step.count > 0, correction, 1);
  Tensor size = sqrt(squares) + node.get<double>("epsilon", 1e-6F);
  double decay = 1 - node.get<double>("norm_coefficient_post", 0);
  return {decay * (step.parameter - rate * (average / size)), average, squares};
}

static Tensors momentum(const Node &node, const Step &step) {
  auto mode = node.get<std::string>("mode");
  require(mode == "standard" || mode == "nesterov",
          "the mode must be 'standard' or 'nesterov', not '{0}'", mode);
  auto alpha = node.get<double>("alpha"), beta = node.get<double>("beta");
  Tensor velocity = alpha * step.states[0] +
                    select(step.count > 0, beta * step.gradient, step.gradient);
  Tensor direction =
      mode == "standard" ? velocity : step.gradient + alpha * velocity;
  return {step.parameter - step.rate * direction, velocity};
}

void addOptimizers(Table &ops) {
  ops.define("ai.onnx.preview.training.Adagrad",
             [](const Node &node) { return updateAll(node, 1, adagrad); });
  ops.define("ai.onnx.preview.training.Adam",
             [](const Node &node) { return updateAll(node, 2, adam); });
  ops.define("ai.onnx.preview.training.Momentum",
             [](const Node &node) { return updateAll(node, 1, momentum); });
}

} // namespace taper::ops::onnx
