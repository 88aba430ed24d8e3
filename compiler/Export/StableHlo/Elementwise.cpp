// Elementwise ops and casts, on core's tensors and on scalars.
#include "compiler/Export/StableHlo/HloBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringSwitch.h"

#include <numbers>

using namespace mlir;

namespace taper::stablehlo {

using Kind = core::Elementwise;

static unsigned widthOf(Value x) {
  return elementOf(x).getIntOrFloatBitWidth();
}

static Value asUnsigned(HloBuilder &b, Value x) {
  if (widthOf(x) == 1)
    return x;
  return b.convert(x, b.getIntegerType(widthOf(x), /*isSigned=*/false));
}

/// The value of an integer constant that was broadcast to `x`.
static std::optional<int64_t> getSplat(Value x) {
  Operation *op = x.getDefiningOp();
  if (!op)
    return std::nullopt;
  StringRef name = op->getName().getStringRef();
  if (name.ends_with("broadcast_in_dim"))
    return getSplat(op->getOperand(0));
  auto value = op->getAttrOfType<DenseIntElementsAttr>("value");
  if (name != "stablehlo.constant" || !value || !value.isSplat())
    return std::nullopt;
  return value.getSplatValue<APInt>().getSExtValue();
}

/// StableHLO leaves a division by zero, and one that overflows, open. Dividing
/// by 1 gives core's answer to both.
static Value safeDivisor(HloBuilder &b, Value x, Value y) {
  if (isa<FloatType>(elementOf(y)) || getSplat(y).value_or(0) > 0)
    return y;
  Value isOpen = b.compare("EQ", y, b.like(y, 0));
  if (!elementOf(y).isUnsignedInteger()) {
    Value least = b.like(x, APInt::getSignedMinValue(widthOf(x)));
    Value overflows = b.op(
        "and", {b.compare("EQ", x, least), b.compare("EQ", y, b.like(y, -1))});
    isOpen = b.op("or", {isOpen, overflows});
  }
  return b.select(isOpen, b.like(y, 1), y);
}

/// StableHLO leaves a count outside [0, width) open.
static Value shift(HloBuilder &b, Kind kind, Value x, Value count) {
  bool isArithmetic =
      kind == Kind::ShiftRight && !elementOf(x).isUnsignedInteger();
  StringRef name = kind == Kind::ShiftLeft ? "shift_left"
                   : isArithmetic          ? "shift_right_arithmetic"
                                           : "shift_right_logical";
  int64_t width = widthOf(x), known = getSplat(count).value_or(-1);
  if (known >= 0 && known < width)
    return b.op(name, {x, count});
  Value bits = asUnsigned(b, count);
  Value fits = b.compare("LT", bits, b.like(bits, width));
  if (isArithmetic)
    return b.op(name, {x, b.select(fits, count, b.like(count, width - 1))});
  Value shifted = b.op(name, {x, count});
  return b.select(fits, shifted, b.like(x, 0));
}

static Value copySign(HloBuilder &b, Value x, Value y) {
  Type type = core::getTensorType(x).clone(b.getIntegerType(widthOf(x)));
  Value magnitude = b.op("bitcast_convert", b.op("abs", x), type);
  Value bits = b.op("bitcast_convert", y, type);
  Value sign =
      b.op("and", {bits, b.like(bits, APInt::getSignMask(widthOf(x)))});
  return b.op("bitcast_convert", b.op("or", {magnitude, sign}), x.getType());
}

static Value binaryLogarithm(HloBuilder &b, Value input) {
  Value x = b.widen(input);
  Value near =
      b.op("multiply", {b.op("log", x), b.like(x, std::numbers::log2e)});
  Value whole = b.op("round_nearest_even", near);
  Value isPower = b.compare("EQ", b.op("power", {b.like(x, 2), whole}), x);
  return b.convert(b.select(isPower, whole, near), elementOf(input));
}

Value emitElementwise(HloBuilder &b, Kind kind, ValueRange operands) {
  Value x = operands.front(), y = operands.back();
  bool isBool = elementOf(x).isInteger(1);
  auto plain = [&](StringRef name) { return b.op(name, operands); };
  // The result of a function of halves is rounded only once.
  auto function = [&](StringRef name) {
    HloBuilder::Values wide;
    for (Value operand : operands)
      wide.push_back(b.widen(operand));
    return b.convert(b.op(name, wide), elementOf(x));
  };
  switch (kind) {
    // clang-format off
  case Kind::Abs: return elementOf(x).isUnsignedInteger() ? x : plain("abs");
  case Kind::Neg: return plain("negate");
  case Kind::Not: return plain("not");
  case Kind::Floor: return plain("floor");
  case Kind::Ceil: return plain("ceil");
  case Kind::RoundEven: return plain("round_nearest_even");
  case Kind::Sqrt: return plain("sqrt");
  case Kind::Rsqrt: return function("rsqrt");
  case Kind::Exp: return function("exponential");
  case Kind::Expm1: return function("exponential_minus_one");
  case Kind::Log: return function("log");
  case Kind::Log1p: return function("log_plus_one");
  case Kind::Log2: return binaryLogarithm(b, x);
  case Kind::Sin: return function("sine");
  case Kind::Cos: return function("cosine");
  case Kind::Tan: return function("tan");
  case Kind::Asin: return function("chlo.asin");
  case Kind::Acos: return function("chlo.acos");
  case Kind::Atan: return function("chlo.atan");
  case Kind::Sinh: return function("chlo.sinh");
  case Kind::Cosh: return function("chlo.cosh");
  case Kind::Tanh: return function("tanh");
  case Kind::Erf: return function("chlo.erf");
  case Kind::Erfc: return function("chlo.erfc");
  case Kind::Add: return plain("add");
  case Kind::Sub: return plain("subtract");
  case Kind::Mul: return plain("multiply");
  case Kind::Div: return b.op("divide", {x, safeDivisor(b, x, y)});
  case Kind::Rem: return b.op("remainder", {x, safeDivisor(b, x, y)});
  case Kind::Pow: return function("power");
  case Kind::Atan2: return function("atan2");
  case Kind::CopySign: return copySign(b, x, y);
  case Kind::Max: return plain(isBool ? "or" : "maximum");
  case Kind::Min: return plain(isBool ? "and" : "minimum");
  case Kind::And: return plain("and");
  case Kind::Or: return plain("or");
  // Shape refinement evaluates a comparison, but not `xor`.
  case Kind::Xor: return isBool ? b.compare("NE", x, y) : plain("xor");
  case Kind::ShiftLeft:
  case Kind::ShiftRight: return shift(b, kind, x, y);
  case Kind::Eq: return b.compare("EQ", x, y);
  case Kind::Ne: return b.compare("NE", x, y);
  case Kind::Lt: return b.compare("LT", x, y);
  case Kind::Le: return b.compare("LE", x, y);
  case Kind::Select: return plain("select");
    // clang-format on
  case Kind::Trunc:
    return b.op("select", {b.compare("LT", x, b.like(x, 0)), plain("ceil"),
                           plain("floor")});
  }
  llvm_unreachable("unknown elementwise op");
}

static Value emitCast(HloBuilder &b, Value x, Type to) {
  if (to.isInteger(1) && elementOf(x) != to)
    return b.compare("NE", x, b.like(x, 0));
  if (!isa<FloatType>(elementOf(x)) || isa<FloatType>(to))
    return b.convert(x, to);
  // A direct conversion need not wrap.
  Value wrapped = b.convert(b.convert(x, b.getI64Type()), to);
  if (!to.isUnsignedInteger(64))
    return wrapped;
  return b.op("select",
              {b.compare("LT", x, b.like(x, 0)), wrapped, b.convert(x, to)});
}

Value lowerElementwise(HloBuilder &b, Operation *op) {
  if (std::optional<Kind> kind = core::getElementwiseKind(op))
    return emitElementwise(b, *kind, b[op->getOperands()]);
  // StableHLO cannot stop a program, so a guard goes unchecked.
  if (isa<core::GuardOp>(op))
    return b[op->getOperand(0)];
  if (auto read = dyn_cast<core::ToScalarOp>(op))
    return b[read.getInput()];
  if (auto bitcast = dyn_cast<core::BitcastOp>(op))
    return b.op("bitcast_convert", b[bitcast.getInput()],
                convertType(bitcast.getType()));
  if (!isa<core::CastOp, core::FromScalarOp>(op))
    return {};
  return emitCast(b, b[op->getOperand(0)],
                  convertType(op->getResult(0).getType()).getElementType());
}

//===-- Scalars -----------------------------------------------------------===//

static std::optional<Kind> getScalarKind(Operation *op) {
  return llvm::StringSwitch<std::optional<Kind>>(op->getName().stripDialect())
      .Cases({"addi", "addf"}, Kind::Add)
      .Cases({"subi", "subf"}, Kind::Sub)
      .Cases({"muli", "mulf"}, Kind::Mul)
      .Cases({"divsi", "divui", "divf"}, Kind::Div)
      .Cases({"remsi", "remui", "remf"}, Kind::Rem)
      .Cases({"maxsi", "maxui", "maximumf"}, Kind::Max)
      .Cases({"minsi", "minui", "minimumf"}, Kind::Min)
      .Cases({"shrsi", "shrui"}, Kind::ShiftRight)
      .Cases({"absi", "absf"}, Kind::Abs)
      .Case("shli", Kind::ShiftLeft)
      .Case("andi", Kind::And)
      .Case("ori", Kind::Or)
      .Case("xori", Kind::Xor)
      .Case("negf", Kind::Neg)
      .Case("select", Kind::Select)
      .Case("floor", Kind::Floor)
      .Case("ceil", Kind::Ceil)
      .Case("trunc", Kind::Trunc)
      .Case("roundeven", Kind::RoundEven)
      .Case("sqrt", Kind::Sqrt)
      .Case("rsqrt", Kind::Rsqrt)
      .Case("exp", Kind::Exp)
      .Case("expm1", Kind::Expm1)
      .Case("log", Kind::Log)
      .Case("log1p", Kind::Log1p)
      .Case("log2", Kind::Log2)
      .Case("sin", Kind::Sin)
      .Case("cos", Kind::Cos)
      .Case("tan", Kind::Tan)
      .Case("tanh", Kind::Tanh)
      .Case("powf", Kind::Pow)
      .Case("atan2", Kind::Atan2)
      .Case("copysign", Kind::CopySign)
      .Default(std::nullopt);
}

static bool isSignedCast(Operation *op) {
  return isa<arith::IndexCastOp, arith::ExtSIOp, arith::SIToFPOp>(op);
}

static bool isUnsignedCast(Operation *op) {
  return isa<arith::IndexCastUIOp, arith::ExtUIOp, arith::UIToFPOp>(op);
}

bool canLowerScalar(Operation *op) {
  if (!llvm::is_contained({"arith", "math"},
                          op->getName().getDialectNamespace()) ||
      op->getNumResults() != 1)
    return false;
  if (isa<TensorType>(op->getResult(0).getType()))
    return isa<arith::SelectOp>(op);
  return getScalarKind(op) || isSignedCast(op) || isUnsignedCast(op) ||
         isa<arith::ConstantOp, arith::CmpIOp, arith::CmpFOp,
             arith::FloorDivSIOp, arith::CeilDivSIOp, arith::FPToSIOp,
             arith::ExtFOp, arith::TruncFOp, arith::TruncIOp>(op);
}

/// `predicate` is as `arith.cmpi` spells it: "eq", "slt", "uge" and so on.
static Value compareIntegers(HloBuilder &b, StringRef predicate, Value x,
                             Value y) {
  if (predicate.starts_with("u")) {
    x = asUnsigned(b, x);
    y = asUnsigned(b, y);
  } else if (predicate.starts_with("s") && widthOf(x) == 1) {
    // A signed true is -1.
    std::swap(x, y);
  }
  return b.compare(predicate.take_back(2).upper(), x, y);
}

/// `predicate` is as `arith.cmpf` spells it: "oeq", "ult", "uno" and so on.
static Value compareFloats(HloBuilder &b, StringRef predicate, Value x,
                           Value y) {
  if (predicate == "true" || predicate == "false")
    return b.scalar(b.getBoolAttr(predicate == "true"));
  Value ordered = b.op("and", {b.compare("EQ", x, x), b.compare("EQ", y, y)});
  if (predicate == "ord" || predicate == "uno")
    return predicate == "ord" ? ordered : b.op("not", ordered);
  Value holds = b.compare(predicate.drop_front().upper(), x, y);
  if (predicate.starts_with("u"))
    return b.op("or", {holds, b.op("not", ordered)});
  return predicate == "one" ? b.op("and", {holds, ordered}) : holds;
}

static Value divideAndRound(HloBuilder &b, Value x, Value y, bool up) {
  y = safeDivisor(b, x, y);
  Value zero = b.like(x, 0);
  Value quotient = b.op("divide", {x, y});
  Value rest = b.op("remainder", {x, y});
  // Positive where the exact quotient is above the truncated one.
  Value excess = b.op("select", {b.compare("LT", y, zero),
                                 b.op("subtract", {zero, rest}), rest});
  Value moved = b.op("add", {quotient, b.like(x, up ? 1 : -1)});
  return b.select(b.compare(up ? "GT" : "LT", excess, zero), moved, quotient);
}

Value lowerScalar(HloBuilder &b, Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return b.scalar(constant.getValue());
  HloBuilder::Values operands = b[op->getOperands()];
  Value x = operands.front(), y = operands.back();
  Type element = convertType(op->getResult(0).getType()).getElementType();
  if (std::optional<Kind> kind = getScalarKind(op)) {
    if (op->getName().getStringRef().ends_with("ui"))
      operands = {asUnsigned(b, x), asUnsigned(b, y)};
    return b.convert(emitElementwise(b, *kind, operands), element);
  }
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return compareIntegers(b, stringifyEnum(compare.getPredicate()), x, y);
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return compareFloats(b, stringifyEnum(compare.getPredicate()), x, y);
  if (isa<arith::FloorDivSIOp, arith::CeilDivSIOp>(op))
    return divideAndRound(b, x, y, isa<arith::CeilDivSIOp>(op));
  if (element.isInteger(1) && isa<IntegerType>(elementOf(x)))
    x = b.op("and", {x, b.like(x, 1)});
  if (isSignedCast(op) && widthOf(x) == 1)
    x = b.op("negate", b.convert(x, b.getI64Type()));
  return b.convert(isUnsignedCast(op) ? asUnsigned(b, x) : x, element);
}

} // namespace taper::stablehlo
