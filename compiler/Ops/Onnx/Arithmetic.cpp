// Elementwise arithmetic, functions, comparisons and logic.
#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

#include <cmath>

namespace taper::ops::onnx {

using Names = std::initializer_list<std::pair<const char *, const char *>>;

/// Input 1, ready to broadcast against input 0. Before opset 7 it may line up
/// with any run of that one's axes.
static Tensor getSecond(const Node &node) {
  Tensor x = node[0], y = node[1];
  if (node.opset() >= 7)
    return y;
  optional<int64_t> axis = node.find<int64_t>("axis");
  if (!node.get<bool>("broadcast", false) || !axis || y.rank() == 0)
    return y;
  int64_t trailing = x.rank() - toAxis(*axis, x.rank()) - y.rank();
  require(trailing >= 0, "the shape {0} does not fit {1} from axis {2} on",
          y.shape(), x.shape(), *axis);
  Shape shape = y.shape();
  shape.insert(shape.end(), trailing, 1);
  return reshape(y, shape);
}

static std::pair<Tensor, Tensor> getPair(const Node &node) {
  Tensor x = node[0], y = getSecond(node);
  requireOneDType({x, y});
  return {x, y};
}

//===-- Arithmetic --------------------------------------------------------===//

static Tensor divide(const Node &node) {
  auto [x, y] = getPair(node);
  return requireNumbers(x).isFloat()
             ? call("aten.div.Tensor", x, y)
             : call("aten.div.Tensor_mode", x, y, "trunc");
}

static Tensor modulo(const Node &node) {
  auto [x, y] = getPair(node);
  if (node.get<bool>("fmod", false))
    return call("aten.fmod.Tensor", x, y);
  Tensor rest = call("aten.remainder.Tensor", x, y);
  // Unlike in PyTorch, a zero takes the divisor's sign too.
  return x.isFloat() ? call("aten.copysign.Tensor", rest, y) : rest;
}

/// The value of a lone exponent, if it is known and small.
static optional<double> findExponent(const Tensor &exponent) {
  constexpr double largest = 64;
  if (!exponent.numel().equals(1))
    return std::nullopt;
  optional<std::vector<Scalar>> elements = findElements(exponent);
  optional<double> value =
      elements ? elements->front().constant() : std::nullopt;
  return value && std::abs(*value) <= largest ? value : std::nullopt;
}

/// The power in a dtype that is wide enough for both operands.
static Tensor raise(const Tensor &x, const Tensor &exponent) {
  if (optional<double> known = findExponent(exponent)) {
    if (x.isFloat())
      return call("aten.pow.Tensor_Scalar", widen(x), *known);
    if (*known >= 0 && *known == std::trunc(*known))
      return call("aten.pow.Tensor_Scalar", x, static_cast<int64_t>(*known));
  }
  if (exponent.isFloat()) {
    DType dtype = x.isFloat() && exponent.dtype() != DType::Float64
                      ? getComputeType(x.dtype())
                      : DType::Float64;
    return pow(x.to(dtype), exponent.to(dtype));
  }
  if (!x.isFloat()) {
    DType dtype = x.dtype() == exponent.dtype() ? x.dtype() : DType::Int64;
    return call("aten.pow.Tensor_Tensor", x.to(dtype), exponent.to(dtype));
  }
  // A large odd exponent turns even as a float.
  Tensor wide = widen(x), result = pow(wide, exponent.to(wide.dtype()));
  return select((exponent & 1) != 0, copySign(result, wide), result);
}

static Tensor power(const Node &node) {
  Tensor x = requireNumbers(node[0]),
         exponent = requireNumbers(getSecond(node));
  return broadcastTo(raise(x, exponent).to(x.dtype()),
                     broadcastShapes(x.shape(), exponent.shape()));
}

static Tensor sign(const Node &node) {
  Tensor x = requireNumbers(node[0]), result = call("aten.sign", x);
  return x.isFloat() ? select(isNan(x), x, result) : result;
}

static Tensor combineAll(const char *name, const Tensors &operands) {
  Tensor result = operands.front();
  for (size_t i = 1; i < operands.size(); ++i)
    result = call(name, result, operands[i]);
  return result;
}

template <bool Averages>
static Tensor addAll(const Node &node) {
  Tensors terms = node.inputs();
  DType dtype = requireOneDType(terms);
  for (Tensor &term : terms)
    term = widen(Averages ? requireFloats(term) : requireNumbers(term));
  Tensor total = combineAll("aten.add.Tensor", terms);
  return (Averages ? total / terms.size() : total).to(dtype);
}

//===-- Choosing ----------------------------------------------------------===//

static Tensor where(const Node &node) {
  Tensor condition = node[0], x = node[1], y = node[2];
  require(condition.isBool(), "the condition must be bool, but is {0}",
          condition.dtype());
  requireOneDType({x, y});
  return select(condition, x, y);
}

static Tensor clip(const Node &node) {
  Tensor x = requireNumbers(node[0]);
  if (node.opset() < 11) {
    double largest = getLargest(DType::Float32);
    Tensor low = node.get<double>("min", -largest),
           high = node.get<double>("max", largest);
    return clamp(requireFloats(x), low, high);
  }
  auto findBound = [&](size_t input) -> optional<Tensor> {
    optional<Tensor> bound = node.find(input);
    if (!bound)
      return std::nullopt;
    requireOneDType({x, *bound});
    require(bound->numel() == 1,
            "a bound must have one element, but has the shape {0}",
            bound->shape());
    return reshape(*bound, {});
  };
  optional<Tensor> low = findBound(1), high = findBound(2);
  return low || high ? call("aten.clamp.Tensor", x, low, high) : x;
}

//===-- Tests and bits ----------------------------------------------------===//

static Tensor isInfinite(const Node &node) {
  Tensor x = requireFloats(node[0]);
  bool negative = node.get<bool>("detect_negative", true),
       positive = node.get<bool>("detect_positive", true);
  if (negative != positive)
    return x == (positive ? kInfinity : -kInfinity);
  return positive ? isInf(x) : full(x.shape(), false, DType::Bool);
}

static Tensor bitShift(const Node &node) {
  auto [x, count] = getPair(node);
  auto direction = node.get<std::string>("direction");
  require(direction == "LEFT" || direction == "RIGHT",
          "the direction must be 'LEFT' or 'RIGHT', not '{0}'", direction);
  return direction == "LEFT" ? x << count : x >> count;
}

static Tensor requireBools(const Tensor &x) {
  require(x.isBool(), "the input must be bool, but is {0}", x.dtype());
  return x;
}

static void addUnary(Table &ops, Tensor (*check)(const Tensor &), Names names) {
  for (auto [name, aten] : names)
    ops.define(name,
               [=](const Node &node) { return call(aten, check(node[0])); });
}

static void addBinary(Table &ops, Tensor (*check)(const Tensor &),
                      Names names) {
  for (auto [name, aten] : names)
    ops.define(name, [=](const Node &node) {
      auto [x, y] = getPair(node);
      return call(aten, check(x), y);
    });
}

void addArithmetic(Table &ops) {
  addBinary(ops, requireNumbers,
            {{"Add", "aten.add.Tensor"},
             {"Sub", "aten.sub.Tensor"},
             {"Mul", "aten.mul.Tensor"},
             {"Less", "aten.lt.Tensor"},
             {"LessOrEqual", "aten.le.Tensor"},
             {"Greater", "aten.gt.Tensor"},
             {"GreaterOrEqual", "aten.ge.Tensor"},
             {"BitwiseAnd", "aten.bitwise_and.Tensor"},
             {"BitwiseOr", "aten.bitwise_or.Tensor"},
             {"BitwiseXor", "aten.bitwise_xor.Tensor"}});
  addBinary(ops, requireBools,
            {{"And", "aten.logical_and"},
             {"Or", "aten.logical_or"},
             {"Xor", "aten.logical_xor"}});
  addUnary(ops, requireBools, {{"Not", "aten.logical_not"}});
  addUnary(ops, requireNumbers,
           {{"Neg", "aten.neg"},
            {"Abs", "aten.abs"},
            {"Floor", "aten.floor"},
            {"Ceil", "aten.ceil"},
            {"Round", "aten.round"},
            {"BitwiseNot", "aten.bitwise_not"}});
  addUnary(ops, requireFloats,
           {{"Reciprocal", "aten.reciprocal"},
            {"Sqrt", "aten.sqrt"},
            {"Exp", "aten.exp"},
            {"Expm1", "aten.expm1"},
            {"Log", "aten.log"},
            {"Log1p", "aten.log1p"},
            {"Sin", "aten.sin"},
            {"Cos", "aten.cos"},
            {"Tan", "aten.tan"},
            {"Asin", "aten.asin"},
            {"Acos", "aten.acos"},
            {"Atan", "aten.atan"},
            {"Sinh", "aten.sinh"},
            {"Cosh", "aten.cosh"},
            {"Tanh", "aten.tanh"},
            {"Asinh", "aten.asinh"},
            {"Acosh", "aten.acosh"},
            {"Atanh", "aten.atanh"},
            {"IsNaN", "aten.isnan"}});
  // Opset 9 takes integers too.
  ops.define("Erf", [](const Node &node) {
    return call("aten.erf", requireNumbers(node[0])).to(node[0].dtype());
  });
  ops.define("Equal", [](const Node &node) {
    auto [x, y] = getPair(node);
    return call("aten.eq.Tensor", x, y);
  });
  for (auto [name, aten] :
       Names{{"Min", "aten.minimum"}, {"Max", "aten.maximum"}})
    ops.define(name, [=](const Node &node) {
      Tensors operands = node.inputs();
      requireOneDType(operands);
      return combineAll(aten, operands);
    });
  ops.define("Sum", addAll<false>);
  ops.define("Mean", addAll<true>);
  ops.define("Div", divide);
  ops.define("Mod", modulo);
  ops.define("Pow", power);
  ops.define("Sign", sign);
  ops.define("Where", where);
  ops.define("Clip", clip);
  ops.define("IsInf", isInfinite);
  ops.define("BitShift", bitShift);
}

} // namespace taper::ops::onnx
