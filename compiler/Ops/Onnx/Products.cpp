// Matrix products and determinants.
#include "compiler/Ops/Onnx/Node.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

#include <cmath>

namespace taper::ops::onnx {

static bool isWhole(double value) {
  return value == std::trunc(value) && std::abs(value) < 0x1p63;
}

static Tensor gemm(const Node &node) {
  Tensor a = requireNumbers(node[0]), b = node[1];
  optional<Tensor> c = node.find(2);
  DType dtype = requireOneDType({a, b, c.value_or(a)});
  require(a.rank() > 0 && b.rank() == 2,
          "A needs a dim and B must be a matrix, but they are {0} and {1}",
          a.shape(), b.shape());
  // Before opset 7, a permission for what C may now always do.
  node.ignore({"broadcast"});
  if (node.get<bool>("transA", false) && a.rank() > 1)
    a = swapAxes(a, a.rank() - 2, a.rank() - 1);
  if (node.get<bool>("transB", false))
    b = swapAxes(b, 0, 1);
  double alpha = node.get<double>("alpha", 1),
         beta = node.get<double>("beta", 1);
  // Integers stay exact under whole factors.
  auto scale = [&](const Tensor &x, double factor) {
    if (x.isFloat())
      return widen(x) * factor;
    return isWhole(alpha) && isWhole(beta) ? x * static_cast<int64_t>(factor)
                                           : x.to(DType::Float64) * factor;
  };
  Tensor y = scale(call("aten.matmul", widen(a), widen(b)), alpha);
  if (c && beta != 0)
    y = y + broadcastTo(scale(*c, beta), y.shape());
  return y.to(dtype);
}

static Tensor einsum(const Node &node) {
  Tensors operands = node.inputs();
  DType dtype = requireOneDType(operands);
  return call("aten.einsum", node.get<std::string>("equation"), operands)
      .to(dtype);
}

/// Multiplies each of `rows` by the matrix that `groups` gives it. The rows of
/// a group are packed into blocks of the average group's size, so there are at
/// most twice as many blocks as groups, and no size depends on the data.
static Tensor multiplyInBlocks(const Tensor &rows, const Tensor &matrices,
                               const Tensor &groups) {
  Size count = rows.size(0), numGroups = matrices.size(0);
  Size height = max(ceilDiv(count, max(numGroups, 1)), 1),
       numBlocks = min(count, 2 * numGroups);
  Tensor isMember =
      (unsqueeze(groups, {1}) == iota(numGroups)).to(DType::Int64);
  Tensor blocks = quotient(sum(isMember, {0}) + (height - 1), height);
  Tensor ends = scan(Combiner::Sum, blocks, 0);
  Tensor slots = take(ends - blocks, 0, groups) * height +
                 sum(isMember * (scan(Combiner::Sum, isMember, 0) - 1), {1});
  Tensor sources = scatter(full({numBlocks * height}, 0, DType::Int64), {slots},
                           {0}, 0, iota(count));
  Tensor owners = sum((ends <= iota({numBlocks, 1}, 0)).to(DType::Int64), {1});
  Tensor products =
      matmul(widen(take(rows, 0, reshape(sources, {numBlocks, height}))),
             widen(take(matrices, 0, owners)));
  return take(flatten(products, 0, 2), 0, slots);
}

static Tensor groupedMatMul(const Node &node) {
  Tensor x = requireFloats(node[0]), weights = node[1], choices = node[2];
  optional<Tensor> bias = node.find(3);
  DType dtype = requireOneDType({x, weights, bias.value_or(x)});
  require(x.rank() == 2 && weights.rank() == 3 && choices.rank() == 2,
          "the input, weights and indices must have 2, 3 and 2 dims, but are "
          "{0}, {1} and {2}",
          x.shape(), weights.shape(), choices.shape());
  require(isInteger(choices.dtype()), "the indices must be integers, not {0}",
          choices.dtype());
  if (node.get<bool>("transB", false))
    weights = swapAxes(weights, 1, 2);
  require(x.size(1) == weights.size(1) && x.size(0) == choices.size(0),
          "the input {0} does not fit the matrices {1} and the indices {2}",
          x.shape(), weights.shape(), choices.shape());
  Size numGroups = weights.size(0), width = weights.size(2);
  if (bias)
    require(sameShape(bias->shape(), {numGroups, width}),
            "the bias must have the shape [{0}, {1}], but has {2}", numGroups,
            width, bias->shape());
  Shape shape = {x.size(0), choices.size(1), width};
  if (product(shape).equals(0))
    return full(shape, 0, dtype);
  require(numGroups > 0, "there must be a group");

  Tensor groups = reshape(choices, {shape[0] * shape[1]}).to(DType::Int64);
  groups = guard(groups, (groups >= 0) & (groups < numGroups),
                 "index {0} is out of range for {1} groups", numGroups);
  Tensor rows = broadcastTo(unsqueeze(x, {1}), {shape[0], shape[1], x.size(1)});
  Tensor y = multiplyInBlocks(flatten(rows, 0, 2), weights, groups);
  if (bias)
    y = y + widen(take(refine(*bias, {numGroups, width}), 0, groups));
  return reshape(y, shape).to(dtype);
}

void addProducts(Table &ops) {
  ops.define("MatMul", [](const Node &node) {
    return call("aten.matmul", requireNumbers(node[0]), node[1]);
  });
  ops.define("Gemm", gemm);
  ops.define("GroupedMatMul", groupedMatMul);
  ops.define("Einsum", einsum);
  ops.define("Det", [](const Node &node) {
    Tensor x = requireFloats(node[0]);
    return call("aten.linalg_det", widen(x)).to(x.dtype());
  });
}

} // namespace taper::ops::onnx
