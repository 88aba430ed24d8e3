// Operators that make a tensor from attributes and sizes.
#include "compiler/Ops/Onnx/Node.h"

#include <algorithm>

namespace taper::ops::onnx {

static Tensor constant(const Node &node) {
  if (optional<Tensor> value = node.find<Tensor>("value"))
    return *value;
  if (optional<double> value = node.find<double>("value_float"))
    return full({}, *value, DType::Float32);
  if (optional<int64_t> value = node.find<int64_t>("value_int"))
    return full({}, *value, DType::Int64);
  if (optional<Reals> values = node.find<Reals>("value_floats"))
    return constantOf(*values, {std::ssize(*values)}, DType::Float32);
  if (optional<Ints> values = node.find<Ints>("value_ints"))
    return tensorOf({values->begin(), values->end()});
  if (node.find<std::string>("value_string") ||
      node.find<Strings>("value_strings"))
    unsupported("strings");
  fail("the attribute 'value' is missing");
}

static Tensor shape(const Node &node) {
  Tensor x = node[0];
  auto place = [&](int64_t dim) {
    return std::clamp<int64_t>(dim < 0 ? dim + x.rank() : dim, 0, x.rank());
  };
  int64_t start = place(node.get<int64_t>("start", 0));
  int64_t end = std::max(start, place(node.get<int64_t>("end", x.rank())));
  Shape sizes(x.shape().begin() + start, x.shape().begin() + end);
  // Bounds cannot always prove this, and Reshape must know that none is -1.
  for (const Size &size : sizes)
    require(size >= 0, "the shape {0} has a negative size", x.shape());
  return tensorOf(sizes);
}

void addConstants(Table &ops) {
  ops.define("Constant", constant);
  ops.define("Shape", shape);
  ops.define("Size", [](const Node &node) {
    return full({}, node[0].numel(), DType::Int64);
  });
  ops.define("Identity",
             [](const Node &node) { return Operands{node.operand(0)}; });
}

} // namespace taper::ops::onnx
