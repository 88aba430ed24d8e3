// Dropout and random samples.
//
// The attribute `seed` starts a stream that goes on from call to call. A
// program keeps no state, and to start again would repeat one sample for ever,
// so these draw from the seed of the call, as ATen's do.
#include "compiler/Ops/Draws.h"
#include "compiler/Ops/Onnx/Node.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

namespace taper::ops::onnx {

static DType getResultType(const Node &node, DType otherwise) {
  optional<int64_t> code = node.find<int64_t>("dtype");
  return code ? getDType(*code) : otherwise;
}

// Before opset 12 nothing in a graph asks for training, but for `is_test`,
// which ONNX Runtime and ONNX's own evaluator pass over too.
static Tensors dropout(const Node &node) {
  Tensor x = node[0];
  node.ignore({"ratio", "is_test", "seed"});
  optional<Tensor> ratio = node.find(1), mode = node.find(2);
  Scalar isTraining = mode ? getElement(*mode).toBool() : false;
  if (isTraining.isFalse())
    return {x, full(x.shape(), 1, node.opset() < 10 ? x.dtype() : DType::Bool)};
  Scalar probability = select(
      isTraining, ratio ? getElement(requireFloats(*ratio)) : 0.5, Scalar(0.0));
  Operands results = callWith("aten.native_dropout", {x, probability, true});
  return {results[0].getTensor(), results[1].getTensor()};
}

static Tensor uniform(const Node &node, const Shape &shape, DType dtype) {
  return call("aten.uniform", requireFloats(full(shape, 0, dtype)),
              node.get<double>("low", 0), node.get<double>("high", 1));
}

static Tensor normal(const Node &node, const Shape &shape, DType dtype) {
  return (drawNormal(shape, dtype) * node.get<double>("scale", 1) +
          node.get<double>("mean", 0))
      .to(dtype);
}

template <Tensor (*Draw)(const Node &, const Shape &, DType)>
static void addDistribution(Table &ops, const std::string &name) {
  ops.define(name, [](const Node &node) {
    node.ignore({"seed"});
    Ints sizes = node.get<Ints>("shape");
    return Draw(node, Shape(sizes.begin(), sizes.end()),
                getResultType(node, DType::Float32));
  });
  ops.define(name + "Like", [](const Node &node) {
    node.ignore({"seed"});
    return Draw(node, node[0].shape(), getResultType(node, node[0].dtype()));
  });
}

static Tensor bernoulli(const Node &node) {
  node.ignore({"seed"});
  Tensor x = requireFloats(node[0]);
  return call("aten.bernoulli", x).to(getResultType(node, x.dtype()));
}

// Unlike ATen's, it takes logarithms.
static Tensor multinomial(const Node &node) {
  node.ignore({"seed"});
  Tensor x = requireFloats(node[0]);
  require(x.rank() == 2, "the input must be a matrix, but has the shape {0}",
          x.shape());
  return call("aten.multinomial", call("aten.softmax.int", widen(x), 1),
              node.get<int64_t>("sample_size", 1), /*replacement=*/true)
      .to(getResultType(node, DType::Int32));
}

void addRandom(Table &ops) {
  ops.define("Dropout", dropout);
  addDistribution<uniform>(ops, "RandomUniform");
  addDistribution<normal>(ops, "RandomNormal");
  ops.define("Bernoulli", bernoulli);
  ops.define("Multinomial", multinomial);
}

} // namespace taper::ops::onnx
