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

void addProducts(Table &ops) {
  ops.define("MatMul", [](const Node &node) {
    return call("aten.matmul", requireNumbers(node[0]), node[1]);
  });
  ops.define("Gemm", gemm);
  ops.define("Einsum", einsum);
  ops.define("Det", [](const Node &node) {
    Tensor x = requireFloats(node[0]);
    return call("aten.linalg_det", widen(x)).to(x.dtype());
  });
}

} // namespace taper::ops::onnx
