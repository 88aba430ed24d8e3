// Operators that change the element type.
#include "compiler/Ops/Onnx/Types.h"

namespace taper::ops::onnx {

static Tensor castTo(const Node &node, DType dtype) {
  using enum Encoding::Rounding;
  auto mode = node.get<std::string>("round_mode", "up");
  require(mode == "up" || mode == "down" || mode == "nearest",
          "round_mode must be up, down or nearest, but is '{0}'",
          std::string_view(mode));
  return encode(node[0], dtype,
                {.saturates = node.get<bool>("saturate", true),
                 .rounding = mode == "up"     ? Up
                             : mode == "down" ? Down
                                              : Nearest});
}

/// Before opset 6, the type is spelt as a string.
static Tensor cast(const Node &node) {
  if (node.opset() < 6)
    unsupported("an opset older than 6");
  return castTo(node, getAnyDType(node.get<int64_t>("to")));
}

static Tensor bitCast(const Node &node) {
  Tensor x = node[0];
  DType dtype = getAnyDType(node.get<int64_t>("to"));
  auto width = [](DType each) {
    return each == DType::Bool ? 8 : getBitWidth(each);
  };
  require(width(x.dtype()) == width(dtype), "{0} and {1} must have one width",
          x.dtype(), dtype);
  DType stored = isNarrow(dtype) ? DType::UInt8 : dtype;
  return fromCodes(call("aten.view.dtype", getCodes(x), stored), dtype);
}

void addCasts(Table &ops) {
  ops.define("Cast", cast);
  ops.define("CastLike",
             [](const Node &node) { return castTo(node, node[1].dtype()); });
  ops.define("BitCast", bitCast);
}

} // namespace taper::ops::onnx
