#include "compiler/Export/Tosa/Analyses.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/IR/Matchers.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace taper::lowering {

using core::Elementwise;
using enum core::Elementwise;

static Value isEqual(TosaBuilder &b, Value x, double number) {
  return b.map("equal", {x, b.like(x, number)});
}

static Value isLess(TosaBuilder &b, Value x, double number) {
  return b.map("greater", {b.like(x, number), x});
}

static Value lowerBool(TosaBuilder &b, Elementwise kind, Value x, Value y) {
  auto invert = [&](Value z) { return b.map("logical_not", z); };
  switch (kind) {
    // clang-format off
  case Not: return invert(x);
  case And: case Min: return b.map("logical_and", {x, y});
  case Or: case Max: return b.map("logical_or", {x, y});
  case Xor: case Ne: return b.map("logical_xor", {x, y});
  case Eq: return invert(b.map("logical_xor", {x, y}));
  case Lt: return b.map("logical_and", {invert(x), y});
  case Le: return b.map("logical_or", {invert(x), y});
  default: llvm_unreachable("not an op on bools");
    // clang-format on
  }
}

/// Of TOSA's integer arithmetic, only `mul` wraps.
static Value negate(TosaBuilder &b, Value x) {
  return getElement(x).isFloat() ? b.map("negate", x)
                                 : b.map("mul", {x, b.like(x, -1)});
}

/// TOSA leaves an overflow undefined. None can happen if the signs of a sum
/// differ or those of a difference agree, and flipping a sign bit twice changes
/// nothing modulo the width.
static Value addOrSubtract(TosaBuilder &b, Operation *op, Value x, Value y) {
  StringRef name = op->getName().stripDialect();
  if (!op->hasAttr(kWrapsAttr))
    return b.map(name, {x, y});
  Value sign = b.like(x, -std::exp2(getElement(x).getIntOrFloatBitWidth() - 1));
  Value risk =
      b.map("bitwise_xor", {x, name == "add" ? b.map("bitwise_not", y) : y});
  Value flip = b.map("bitwise_and", {risk, sign});
  return b.map("bitwise_xor",
               {b.map(name, {x, b.map("bitwise_xor", {y, flip})}), flip});
}

static Value takeMagnitude(TosaBuilder &b, Operation *op, Value x) {
  return op->hasAttr(kWrapsAttr) ? b.map("maximum", {x, negate(b, x)})
                                 : b.map("abs", x);
}

/// TOSA leaves a zero divisor, and the lowest integer over -1, undefined.
static Value divideIntegers(TosaBuilder &b, Value x, Value y) {
  Value negates = isEqual(b, y, -1);
  Value isSpecial = b.map("logical_or", {negates, isEqual(b, y, 0)});
  Value divisor = b.map("select", {isSpecial, b.like(y, 1), y});
  return b.map("select",
               {negates, negate(b, x), b.map("intdiv", {x, divisor})});
}

/// TOSA leaves counts outside [0, width) undefined.
static Value shift(TosaBuilder &b, Operation *op, Value x, Value y) {
  Value most = b.like(y, getElement(x).getIntOrFloatBitWidth() - 1);
  Value count = b.map("bitwise_and", {y, most});
  Value fits = b.map("equal", {count, y});
  bool isLeft = isa<core::ShiftLeftOp>(op);
  if (!isLeft && !getElement(op->getResult(0)).isUnsignedInteger())
    return b.map("arithmetic_right_shift",
                 {x, b.map("select", {fits, count, most})});
  StringRef name = isLeft ? "logical_left_shift" : "logical_right_shift";
  return b.map("select", {fits, b.map(name, {x, count}), b.like(x, 0)});
}

/// For a base that is not negative. TOSA's own is defined only for finite
/// operands and a base above 0; the other powers are 0, 1, infinite or NaN.
static Value raise(TosaBuilder &b, Value x, Value y) {
  Value isRegular = b.map("logical_and", {b.map("greater", {x, b.like(x, 0)}),
                                          isLess(b, x, INFINITY)});
  isRegular =
      b.map("logical_and", {isRegular, isLess(b, b.map("abs", y), INFINITY)});
  Value one = b.like(x, 1);
  Value regular = b.map("pow", {b.map("select", {isRegular, x, one}),
                                b.map("select", {isRegular, y, one})});
  Value limit = b.map("exp", b.map("mul", {y, b.map("log", x)}));
  Value isOne = b.map("logical_or", {isEqual(b, x, 1), isEqual(b, y, 0)});
  return b.map("select",
               {b.map("logical_or", {isRegular, isOne}), regular, limit});
}

static Value power(TosaBuilder &b, Value x, Value y) {
  if (getNumber(x) > 0)
    return raise(b, x, y);
  auto isWhole = [&](Value z) {
    return b.map("equal", {b.map("floor", z), z});
  };
  auto butNot = [&](Value p, Value q) {
    return b.map("logical_and", {p, b.map("logical_not", q)});
  };
  Value size = raise(b, b.map("abs", x), y);
  Value whole = isWhole(y), isBelow = isLess(b, x, 0);
  Value isOdd = butNot(whole, isWhole(b.map("mul", {y, b.like(y, 0.5)})));
  Value hasSign =
      b.map("logical_or", {isBelow, isLess(b, b.map("reciprocal", x), 0)});
  Value result = b.map("select", {b.map("logical_and", {hasSign, isOdd}),
                                  b.map("negate", size), size});
  Value isComplex = butNot(butNot(isBelow, whole), isEqual(b, x, -INFINITY));
  return b.map("select", {isComplex, b.like(x, NAN), result});
}

/// MLIR folds a product with a constant zero to zero, even that of a NaN.
static Value product(TosaBuilder &b, Operation *op, Value x, Value y) {
  Value result = b.map("mul", {x, y});
  for (auto [factor, other] :
       llvm::zip_equal(op->getOperands(), std::array{y, x}))
    if (matchPattern(factor, m_AnyZeroFloat()))
      return b.map("select", {isLess(b, b.map("abs", other), INFINITY), result,
                              b.like(x, NAN)});
  return result;
}

static Value lowerNumber(TosaBuilder &b, Operation *op, Elementwise kind,
                         Value x, Value y) {
  bool isFloat = isa<FloatType>(getElement(x));
  bool isExact = op->hasAttr(kExactAttr);
  switch (kind) {
    // clang-format off
  case Abs: return takeMagnitude(b, op, x);
  case Neg: return negate(b, x);
  case Not: return b.map("bitwise_not", x);
  case Floor: return b.map("floor", x);
  case Ceil: return b.map("ceil", x);
  case Sqrt: return takeRoot(b, x, isExact);
  case Rsqrt: return b.map("rsqrt", x);
  case Exp: return b.map("exp", x);
  case Log: return b.map("log", x);
  case Sin: return b.map("sin", x);
  case Cos: return b.map("cos", x);
  case Tanh: return b.map("tanh", x);
  case Erf: return b.map("erf", x);
  case Add: case Sub: return addOrSubtract(b, op, x, y);
  case Mul: return product(b, op, x, y);
  case Div: return isFloat ? divideFloats(b, x, y, isExact) : divideIntegers(b, x, y);
  case Pow: return power(b, x, y);
  case Max: return b.map("maximum", {x, y});
  case Min: return b.map("minimum", {x, y});
  case And: return b.map("bitwise_and", {x, y});
  case Or: return b.map("bitwise_or", {x, y});
  case Xor: return b.map("bitwise_xor", {x, y});
  case ShiftLeft: case ShiftRight: return shift(b, op, x, y);
  case Eq: return b.map("equal", {x, y});
  case Ne: return b.map("logical_not", b.map("equal", {x, y}));
  case Lt: return b.map("greater", {y, x});
  case Le: return b.map("greater_equal", {y, x});
  default: llvm_unreachable("an op that TOSA lacks was not expanded");
    // clang-format on
  }
}

static Value lowerCast(TosaBuilder &b, Value x, Type to) {
  Type from = getElement(x), held = b.target.getHeld(to);
  if (from.isInteger(1) && isa<FloatType>(to)) {
    Ints ones(getShape(x).size(), 1);
    return b.map("select", {x, b.splat(1, held, ones), b.splat(0, held, ones)});
  }
  if (!isa<FloatType>(from))
    return b.wrap(b.castTo(x, held), to);
  x = b.widen(x);
  if (to.isInteger(1))
    return b.map("logical_not", isEqual(b, x, 0));
  // TOSA's cast rounds to nearest.
  if (to.isInteger())
    x = b.map("select", {isLess(b, x, 0), b.map("ceil", x), b.map("floor", x)});
  return b.wrap(b.castTo(x, held), to);
}

std::optional<View> lowerElementwise(TosaBuilder &b, Operation *op) {
  std::optional<Elementwise> kind = core::getElementwiseKind(op);
  if (!kind && !isa<core::CastOp>(op))
    return std::nullopt;
  Ints order = b.getCommonOrder(op->getOperands());
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(b.getCompact(operand, order));
  Value x = operands.front(), y = operands.back();
  Type element = getElement(op->getResult(0));
  if (!kind)
    return View{lowerCast(b, x, element), order};
  if (kind == Select)
    return View{b.map("select", operands), order};
  if (getElement(x).isInteger(1))
    return View{lowerBool(b, *kind, x, y), order};
  Value result = lowerNumber(b, op, *kind, b.widen(x), b.widen(y));
  return View{b.wrap(b.castTo(result, b.target.getHeld(element)), element),
              order};
}

} // namespace taper::lowering
