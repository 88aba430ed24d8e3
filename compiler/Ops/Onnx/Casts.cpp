// Operators that change the element type.
#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

static Tensor castTo(const Node &node, DType dtype) {
  // These concern only float8.
  node.ignore({"saturate", "round_mode"});
  return node[0].to(dtype);
}

static Tensor bitCast(const Node &node) {
  Tensor x = node[0];
  DType dtype = getDType(node.get<int64_t>("to"));
  require(getBitWidth(dtype) == getBitWidth(x.dtype()) ||
              std::max(getBitWidth(dtype), getBitWidth(x.dtype())) <= 8,
          "{0} and {1} must have one width", x.dtype(), dtype);
  return call("aten.view.dtype", x, dtype);
}

void addCasts(Table &ops) {
  ops.define("Cast", [](const Node &node) {
    return castTo(node, getDType(node.get<int64_t>("to")));
  });
  ops.define("CastLike",
             [](const Node &node) { return castTo(node, node[1].dtype()); });
  ops.define("BitCast", bitCast);
}

} // namespace taper::ops::onnx
