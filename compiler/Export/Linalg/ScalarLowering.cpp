#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace taper::lowering {

using core::Elementwise;

Type toSignless(Type type) {
  if (auto shaped = dyn_cast<ShapedType>(type))
    return shaped.clone(toSignless(shaped.getElementType()));
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(type.getContext(), integer.getWidth());
  return type;
}

/// The type of `value`, with other elements.
static Type withElement(Value value, Type element) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.clone(element) : element;
}

static Value constantLike(ImplicitLocOpBuilder &b, Value like,
                          TypedAttr scalar) {
  if (auto vector = dyn_cast<VectorType>(like.getType()))
    scalar = DenseElementsAttr::get(vector, Attribute(scalar));
  return arith::ConstantOp::create(b, scalar);
}

static Type getElementType(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getElementType() : value.getType();
}

static Value integerLike(ImplicitLocOpBuilder &b, Value like, int64_t value) {
  Type type = getElementType(like);
  APInt bits = APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return constantLike(b, like, b.getIntegerAttr(type, bits));
}

static Value realLike(ImplicitLocOpBuilder &b, Value like, double value) {
  return constantLike(b, like, b.getFloatAttr(getElementType(like), value));
}

static Value widenHalf(ImplicitLocOpBuilder &b, Value x) {
  if (getElementType(x).getIntOrFloatBitWidth() >= 32)
    return x;
  return arith::ExtFOp::create(b, withElement(x, b.getF32Type()), x);
}

/// C libraries have no half-precision functions, so those run in f32.
template <typename Op>
static Value emitMath(ImplicitLocOpBuilder &b, ValueRange operands) {
  SmallVector<Value, 2> wide;
  for (Value operand : operands)
    wide.push_back(widenHalf(b, operand));
  OperationState state(b.getLoc(), Op::getOperationName(), wide,
                       wide.front().getType());
  Value result = b.OpBuilder::create(state)->getResult(0);
  Type type = operands.front().getType();
  return result.getType() == type ? result
                                  : arith::TruncFOp::create(b, type, result);
}

static Value emitFloat(ImplicitLocOpBuilder &b, Elementwise kind,
                       ValueRange operands) {
  using Predicate = arith::CmpFPredicate;
  Value x = operands.front(), y = operands.back();
  switch (kind) {
    // clang-format off
  case Elementwise::Abs: return emitMath<math::AbsFOp>(b, operands);
  case Elementwise::Floor: return emitMath<math::FloorOp>(b, operands);
  case Elementwise::Ceil: return emitMath<math::CeilOp>(b, operands);
  case Elementwise::Trunc: return emitMath<math::TruncOp>(b, operands);
  case Elementwise::RoundEven: return emitMath<math::RoundEvenOp>(b, operands);
  case Elementwise::Sqrt: return emitMath<math::SqrtOp>(b, operands);
  case Elementwise::Rsqrt: return emitMath<math::RsqrtOp>(b, operands);
  case Elementwise::Exp: return emitMath<math::ExpOp>(b, operands);
  case Elementwise::Expm1: return emitMath<math::ExpM1Op>(b, operands);
  case Elementwise::Log: return emitMath<math::LogOp>(b, operands);
  case Elementwise::Log1p: return emitMath<math::Log1pOp>(b, operands);
  case Elementwise::Log2: return emitMath<math::Log2Op>(b, operands);
  case Elementwise::Sin: return emitMath<math::SinOp>(b, operands);
  case Elementwise::Cos: return emitMath<math::CosOp>(b, operands);
  case Elementwise::Tan: return emitMath<math::TanOp>(b, operands);
  case Elementwise::Asin: return emitMath<math::AsinOp>(b, operands);
  case Elementwise::Acos: return emitMath<math::AcosOp>(b, operands);
  case Elementwise::Atan: return emitMath<math::AtanOp>(b, operands);
  case Elementwise::Sinh: return emitMath<math::SinhOp>(b, operands);
  case Elementwise::Cosh: return emitMath<math::CoshOp>(b, operands);
  case Elementwise::Tanh: return emitMath<math::TanhOp>(b, operands);
  case Elementwise::Erf: return emitMath<math::ErfOp>(b, operands);
  case Elementwise::Erfc: return emitMath<math::ErfcOp>(b, operands);
  case Elementwise::Pow: return emitMath<math::PowFOp>(b, operands);
  case Elementwise::Atan2: return emitMath<math::Atan2Op>(b, operands);
  case Elementwise::CopySign: return emitMath<math::CopySignOp>(b, operands);
  case Elementwise::Rem: return emitMath<arith::RemFOp>(b, operands);
  case Elementwise::Max: return emitMath<arith::MaximumFOp>(b, operands);
  case Elementwise::Min: return emitMath<arith::MinimumFOp>(b, operands);
  case Elementwise::Neg: return arith::NegFOp::create(b, x);
  case Elementwise::Add: return arith::AddFOp::create(b, x, y);
  case Elementwise::Sub: return arith::SubFOp::create(b, x, y);
  case Elementwise::Mul: return arith::MulFOp::create(b, x, y);
  case Elementwise::Div: return arith::DivFOp::create(b, x, y);
  case Elementwise::Eq: return arith::CmpFOp::create(b, Predicate::OEQ, x, y);
  case Elementwise::Ne: return arith::CmpFOp::create(b, Predicate::UNE, x, y);
  case Elementwise::Lt: return arith::CmpFOp::create(b, Predicate::OLT, x, y);
  case Elementwise::Le: return arith::CmpFOp::create(b, Predicate::OLE, x, y);
  default: llvm_unreachable("not an op on floats");
    // clang-format on
  }
}

static Value equals(ImplicitLocOpBuilder &b, Value x, int64_t constant) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x,
                               integerLike(b, x, constant));
}

/// 1 in place of a divisor that would trap. For the least integer over -1 that
/// also gives the wrapped quotient and the right remainder.
static Value getSafeDivisor(ImplicitLocOpBuilder &b, Value x, Value y,
                            bool isSigned) {
  Value traps = equals(b, y, 0);
  if (isSigned) {
    int64_t least = llvm::minIntN(getElementType(x).getIntOrFloatBitWidth());
    Value overflows =
        arith::AndIOp::create(b, equals(b, x, least), equals(b, y, -1));
    traps = arith::OrIOp::create(b, traps, overflows);
  }
  return arith::SelectOp::create(b, traps, integerLike(b, y, 1), y);
}

template <typename Op>
static Value emitShift(ImplicitLocOpBuilder &b, Value x, Value count) {
  Value last = integerLike(b, x, getElementType(x).getIntOrFloatBitWidth() - 1);
  Value shifted = Op::create(b, x, arith::MinUIOp::create(b, count, last));
  if (std::is_same_v<Op, arith::ShRSIOp>)
    return shifted;
  Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ule, count, last);
  return arith::SelectOp::create(b, fits, shifted, integerLike(b, x, 0));
}

template <typename SignedOp, typename UnsignedOp>
static Value emitBySign(ImplicitLocOpBuilder &b, bool isSigned, Value x,
                        Value y) {
  if (isSigned)
    return SignedOp::create(b, x, y);
  return UnsignedOp::create(b, x, y);
}

static Value emitInteger(ImplicitLocOpBuilder &b, Elementwise kind,
                         bool isSigned, ValueRange operands) {
  using Predicate = arith::CmpIPredicate;
  Value x = operands.front(), y = operands.back();
  switch (kind) {
  case Elementwise::Abs:
    return isSigned ? math::AbsIOp::create(b, x) : x;
  case Elementwise::Neg:
    return arith::SubIOp::create(b, integerLike(b, x, 0), x);
  case Elementwise::Not:
    return arith::XOrIOp::create(b, x, integerLike(b, x, -1));
  case Elementwise::Add:
    return arith::AddIOp::create(b, x, y);
  case Elementwise::Sub:
    return arith::SubIOp::create(b, x, y);
  case Elementwise::Mul:
    return arith::MulIOp::create(b, x, y);
  case Elementwise::Div:
    return emitBySign<arith::DivSIOp, arith::DivUIOp>(
        b, isSigned, x, getSafeDivisor(b, x, y, isSigned));
  case Elementwise::Rem:
    return emitBySign<arith::RemSIOp, arith::RemUIOp>(
        b, isSigned, x, getSafeDivisor(b, x, y, isSigned));
  case Elementwise::Max:
    return emitBySign<arith::MaxSIOp, arith::MaxUIOp>(b, isSigned, x, y);
  case Elementwise::Min:
    return emitBySign<arith::MinSIOp, arith::MinUIOp>(b, isSigned, x, y);
  case Elementwise::And:
    return arith::AndIOp::create(b, x, y);
  case Elementwise::Or:
    return arith::OrIOp::create(b, x, y);
  case Elementwise::Xor:
    return arith::XOrIOp::create(b, x, y);
  case Elementwise::ShiftLeft:
    return emitShift<arith::ShLIOp>(b, x, y);
  case Elementwise::ShiftRight:
    return isSigned ? emitShift<arith::ShRSIOp>(b, x, y)
                    : emitShift<arith::ShRUIOp>(b, x, y);
  case Elementwise::Eq:
    return arith::CmpIOp::create(b, Predicate::eq, x, y);
  case Elementwise::Ne:
    return arith::CmpIOp::create(b, Predicate::ne, x, y);
  case Elementwise::Lt:
    return arith::CmpIOp::create(b, isSigned ? Predicate::slt : Predicate::ult,
                                 x, y);
  case Elementwise::Le:
    return arith::CmpIOp::create(b, isSigned ? Predicate::sle : Predicate::ule,
                                 x, y);
  default:
    llvm_unreachable("not an op on integers");
  }
}

Value emitElementwise(OpBuilder &builder, Location loc, Elementwise kind,
                      Type element, ValueRange operands) {
  ImplicitLocOpBuilder b(loc, builder);
  if (kind == Elementwise::Select)
    return arith::SelectOp::create(b, operands[0], operands[1], operands[2]);
  if (isa<FloatType>(element))
    return emitFloat(b, kind, operands);
  return emitInteger(b, kind, element.isSignedInteger(), operands);
}

static Value resizeInteger(ImplicitLocOpBuilder &b, Value x, bool isSigned,
                           Type to) {
  unsigned fromWidth = getElementType(x).getIntOrFloatBitWidth();
  Type type = withElement(x, toSignless(to));
  if (fromWidth == to.getIntOrFloatBitWidth())
    return x;
  if (fromWidth > to.getIntOrFloatBitWidth())
    return arith::TruncIOp::create(b, type, x);
  if (isSigned)
    return arith::ExtSIOp::create(b, type, x);
  return arith::ExtUIOp::create(b, type, x);
}

/// `fptosi` is poison out of range, so such values first become -2^63, which is
/// also what x86 makes of them.
static Value floatToInteger(ImplicitLocOpBuilder &b, Value x, Type to) {
  using Predicate = arith::CmpFPredicate;
  x = widenHalf(b, x);
  Value limit = realLike(b, x, 0x1p63);
  if (to.isUnsignedInteger(64)) {
    Value wrapped = arith::SubFOp::create(b, x, realLike(b, x, 0x1p64));
    Value isHigh = arith::CmpFOp::create(b, Predicate::OGE, x, limit);
    x = arith::SelectOp::create(b, isHigh, wrapped, x);
  }
  Value fits = arith::CmpFOp::create(b, Predicate::OLT,
                                     math::AbsFOp::create(b, x), limit);
  x = arith::SelectOp::create(b, fits, x, realLike(b, x, -0x1p63));
  Value wide = arith::FPToSIOp::create(b, withElement(x, b.getI64Type()), x);
  return resizeInteger(b, wide, /*isSigned=*/true, to);
}

Value emitCast(OpBuilder &builder, Location loc, Value input, Type from,
               Type to) {
  ImplicitLocOpBuilder b(loc, builder);
  if (from == to)
    return input;
  if (to.isInteger(1)) {
    Value zero = constantLike(b, input, b.getZeroAttr(toSignless(from)));
    return emitElementwise(b, loc, Elementwise::Ne, from, {input, zero});
  }
  if (!isa<FloatType>(to))
    return isa<FloatType>(from)
               ? floatToInteger(b, input, to)
               : resizeInteger(b, input, from.isSignedInteger(), to);

  Type type = withElement(input, to);
  if (from.isSignedInteger())
    return arith::SIToFPOp::create(b, type, input);
  if (!isa<FloatType>(from))
    return arith::UIToFPOp::create(b, type, input);
  if (from.getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, input);
  return arith::TruncFOp::create(b, type, widenHalf(b, input));
}

} // namespace taper::lowering
