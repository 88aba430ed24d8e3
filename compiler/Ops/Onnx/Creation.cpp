// Operators whose elements follow from their positions.
#include "compiler/Ops/Onnx/Axes.h"

namespace taper::ops::onnx {

static Tensor constantOfShape(const Node &node) {
  Shape shape = getSizes(node[0]);
  optional<Tensor> value = node.find<Tensor>("value");
  if (!value)
    return full(shape, 0, DType::Float32);
  require(value->numel() == 1,
          "the value must have one element, but has the shape {0}",
          value->shape());
  // A number folds into its users, where a stored tensor is a weight.
  optional<std::vector<Scalar>> known = findElements(*value);
  if (known && getBitWidth(value->dtype()) >= 16)
    return full(shape, known->front(), value->dtype());
  return broadcastTo(reshape(*value, {}), shape);
}

static Tensor range(const Node &node) {
  DType dtype = node[0].dtype();
  require(node[1].dtype() == dtype && node[2].dtype() == dtype &&
              dtype != DType::Bool,
          "the inputs must be numbers of one dtype, but are {0}, {1} and {2}",
          dtype, node[1].dtype(), node[2].dtype());
  // Each element is computed from its position, so no error accumulates.
  node.ignore({"stash_type"});
  Scalar start = getElement(node[0]), limit = getElement(node[1]);
  Scalar delta = getElement(node[2]);
  require(delta != 0, "delta must not be 0");
  Size count;
  if (isFloat(dtype)) {
    count = ((limit - start) / delta).ceil();
  } else {
    auto isNear = [](const Scalar &end) {
      constexpr int64_t kFar = int64_t{1} << 62;
      return end > -kFar && end < kFar;
    };
    require((start >= 0 && limit >= 0) || (start < 0 && limit < 0) ||
                (isNear(start) && isNear(limit)),
            "the range from {0} to {1} is too large", start, limit);
    Size sign = select(delta > 0, Size(1), Size(-1));
    count = ceilDiv((limit - start).toInt() * sign, delta.toInt() * sign);
  }
  DType compute = isFloat(dtype) ? getComputeType(dtype) : DType::Int64;
  Tensor offsets =
      iota(atLeastZero(count)).to(compute) * Tensor(delta).to(compute);
  return (start.equals(0) ? offsets : offsets + Tensor(start).to(compute))
      .to(dtype);
}

static Tensor eyeLike(const Node &node) {
  Tensor x = node[0];
  require(x.rank() == 2, "the input must have rank 2, but is {0}", x.shape());
  optional<int64_t> code = node.find<int64_t>("dtype");
  Tensor diagonal = iota(x.shape(), 1) - iota(x.shape(), 0);
  return (diagonal == node.get<int64_t>("k", 0))
      .to(code ? getDType(*code) : x.dtype());
}

static Tensor trilu(const Node &node) {
  optional<Tensor> offset = node.find(1);
  return call(node.get<bool>("upper", true) ? "aten.triu" : "aten.tril",
              node[0], offset ? getElement(*offset).toInt() : 0);
}

static Tensor oneHot(const Node &node) {
  Tensor labels = node[0].to(DType::Int64), values = node[2];
  Size depth = getElement(node[1]).toInt();
  require(depth > 0, "the depth must be positive, but is {0}", depth);
  require(values.numel() == 2,
          "the values must be an off and an on value, but have the shape {0}",
          values.shape());
  values = reshape(values, {2});
  int64_t rank = labels.rank() + 1;
  int64_t axis = toAxis(node.get<int64_t>("axis", -1), rank);
  if (node.opset() >= 11)
    labels = select(labels < 0, labels + depth, labels);
  return select(unsqueeze(labels, {axis}) == alongAxis(iota(depth), axis, rank),
                slice(values, 0, 1, 1), slice(values, 0, 0, 1));
}

void addCreation(Table &ops) {
  ops.define("ConstantOfShape", constantOfShape);
  ops.define("Range", range);
  ops.define("EyeLike", eyeLike);
  ops.define("Trilu", trilu);
  ops.define("OneHot", oneHot);
}

} // namespace taper::ops::onnx
