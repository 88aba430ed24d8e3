#include "compiler/Ops/Emitter.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace taper::ops {

/// Applies `Op` to the run-time values of `operands`.
template <typename Op, typename... Scalars>
static Scalar emit(const Scalars &...operands) {
  Emitter &emitter = Emitter::get();
  return emitter.wrapScalar(
      emitter.createOnHost<Op>(emitter.getValue(operands)...));
}

std::optional<double> Scalar::constant() const {
  if (!isConstant())
    return std::nullopt;
  return specialize<double>();
}

void Scalar::requireConstant() const {
  if (isConstant())
    return;
  Emitter &emitter = Emitter::get();
  emitter.deciding.add(emitter.getValue(*this));
  unsupported("a run-time value for an argument that must be a constant");
}

//===-- Conversions -------------------------------------------------------===//

Scalar Scalar::toBool() const { return isBool() ? *this : *this != 0; }

Size Scalar::toInt() const {
  if (isBool())
    return select(*this, Size(1), Size(0));
  if (!isFloat())
    return integer;
  constexpr double limit = 0x1p63;
  require(*this >= -limit && *this < limit, "{0} does not fit an integer",
          *this);
  if (isConstant())
    return static_cast<int64_t>(real);
  Emitter &emitter = Emitter::get();
  Value rounded = emitter.createOnHost<arith::FPToSIOp>(
      emitter.getBuilder().getI64Type(), emitter.getValue(*this));
  return emitter.wrapScalar(rounded).integer;
}

Scalar Scalar::toFloat() const {
  if (isFloat())
    return *this;
  if (isConstant())
    return specialize<double>();
  Emitter &emitter = Emitter::get();
  Value wide = emitter.createOnHost<arith::IndexCastOp>(
      emitter.getBuilder().getI64Type(), emitter.getIndex(toInt()));
  return emitter.wrapScalar(emitter.createOnHost<arith::SIToFPOp>(
      emitter.getBuilder().getF64Type(), wide));
}

Size Scalar::floor() const {
  if (!isFloat())
    return toInt();
  return (isConstant() ? std::floor(real) : emit<math::FloorOp>(*this)).toInt();
}

Size Scalar::ceil() const { return -(-*this).floor(); }

Scalar Scalar::sqrt() const {
  return isConstant() ? std::sqrt(*constant()) : emit<math::SqrtOp>(toFloat());
}

//===-- Arithmetic --------------------------------------------------------===//

static bool areIntegers(const Scalar &lhs, const Scalar &rhs) {
  return !lhs.isFloat() && !rhs.isFloat();
}

template <typename Op, typename Fold>
static Scalar computeFloat(const Scalar &lhs, const Scalar &rhs, Fold fold) {
  if (lhs.isConstant() && rhs.isConstant())
    return fold(*lhs.constant(), *rhs.constant());
  return emit<Op>(lhs.toFloat(), rhs.toFloat());
}

/// Numbers wrap as the elements of a tensor do, though sizes saturate.
template <typename Operator>
static Size computeInteger(const Scalar &lhs, const Scalar &rhs,
                           Operator compute) {
  Size left = lhs.toInt(), right = rhs.toInt();
  if (!left.isConstant() || !right.isConstant())
    return compute(left, right);
  return int64_t(
      compute(uint64_t(left.constantTerm()), uint64_t(right.constantTerm())));
}

Scalar operator+(const Scalar &lhs, const Scalar &rhs) {
  if (areIntegers(lhs, rhs))
    return computeInteger(lhs, rhs, std::plus());
  return computeFloat<arith::AddFOp>(lhs, rhs, std::plus());
}

Scalar operator-(const Scalar &lhs, const Scalar &rhs) {
  if (areIntegers(lhs, rhs))
    return computeInteger(lhs, rhs, std::minus());
  return computeFloat<arith::SubFOp>(lhs, rhs, std::minus());
}

Scalar operator*(const Scalar &lhs, const Scalar &rhs) {
  if (areIntegers(lhs, rhs))
    return computeInteger(lhs, rhs, std::multiplies());
  return computeFloat<arith::MulFOp>(lhs, rhs, std::multiplies());
}

Scalar operator/(const Scalar &lhs, const Scalar &rhs) {
  return computeFloat<arith::DivFOp>(lhs, rhs, std::divides());
}

Scalar operator-(const Scalar &value) { return value * -1; }

//===-- Comparisons -------------------------------------------------------===//

Scalar operator==(const Size &lhs, const Size &rhs) {
  if (lhs.equals(rhs))
    return true;
  if (lhs.isBelow(rhs) || rhs.isBelow(lhs))
    return false;
  bool isOrdered =
      rhs.isConstant() || (!lhs.isConstant() && lhs.compare(rhs) < 0);
  return Emitter::get().compare(arith::CmpIPredicate::eq, isOrdered ? lhs : rhs,
                                isOrdered ? rhs : lhs);
}

Scalar operator<(const Size &lhs, const Size &rhs) {
  if (lhs.isBelow(rhs))
    return true;
  if (rhs.isAtMost(lhs))
    return false;
  return Emitter::get().compare(arith::CmpIPredicate::slt, lhs, rhs);
}

Scalar operator<=(const Size &lhs, const Size &rhs) {
  if (lhs.isAtMost(rhs))
    return true;
  if (rhs.isBelow(lhs))
    return false;
  return Emitter::get().compare(arith::CmpIPredicate::sle, lhs, rhs);
}

Scalar operator!=(const Size &lhs, const Size &rhs) { return !(lhs == rhs); }
Scalar operator>(const Size &lhs, const Size &rhs) { return rhs < lhs; }
Scalar operator>=(const Size &lhs, const Size &rhs) { return rhs <= lhs; }

template <typename Fold>
static Scalar compareFloats(arith::CmpFPredicate predicate, const Scalar &lhs,
                            const Scalar &rhs, Fold fold) {
  if (lhs.isConstant() && rhs.isConstant())
    return fold(*lhs.constant(), *rhs.constant());
  Emitter &emitter = Emitter::get();
  return emitter.wrapScalar(emitter.createOnHost<arith::CmpFOp>(
      predicate, emitter.getValue(lhs.toFloat()),
      emitter.getValue(rhs.toFloat())));
}

Scalar operator==(const Scalar &lhs, const Scalar &rhs) {
  if (areIntegers(lhs, rhs))
    return lhs.toInt() == rhs.toInt();
  return compareFloats(arith::CmpFPredicate::OEQ, lhs, rhs, std::equal_to());
}

Scalar operator<(const Scalar &lhs, const Scalar &rhs) {
  if (areIntegers(lhs, rhs))
    return lhs.toInt() < rhs.toInt();
  return compareFloats(arith::CmpFPredicate::OLT, lhs, rhs, std::less());
}

Scalar operator<=(const Scalar &lhs, const Scalar &rhs) {
  if (areIntegers(lhs, rhs))
    return lhs.toInt() <= rhs.toInt();
  return compareFloats(arith::CmpFPredicate::OLE, lhs, rhs, std::less_equal());
}

Scalar operator!=(const Scalar &lhs, const Scalar &rhs) {
  return !(lhs == rhs);
}
Scalar operator>(const Scalar &lhs, const Scalar &rhs) { return rhs < lhs; }
Scalar operator>=(const Scalar &lhs, const Scalar &rhs) { return rhs <= lhs; }

Scalar sameShape(const Shape &lhs, const Shape &rhs) {
  Scalar same = lhs.size() == rhs.size();
  for (auto [left, right] : llvm::zip(lhs, rhs))
    same = same && left == right;
  return same;
}

//===-- Logic -------------------------------------------------------------===//

Scalar operator&&(const Scalar &lhs, const Scalar &rhs) {
  if (lhs.isTrue() || rhs.isFalse())
    return rhs.toBool();
  if (rhs.isTrue() || lhs.isFalse())
    return lhs.toBool();
  return emit<arith::AndIOp>(lhs.toBool(), rhs.toBool());
}

Scalar operator||(const Scalar &lhs, const Scalar &rhs) {
  if (lhs.isFalse() || rhs.isTrue())
    return rhs.toBool();
  if (rhs.isFalse() || lhs.isTrue())
    return lhs.toBool();
  return emit<arith::OrIOp>(lhs.toBool(), rhs.toBool());
}

Scalar operator!(const Scalar &value) {
  if (value.isConstant())
    return value.isFalse();
  return emit<arith::XOrIOp>(value.toBool(), Scalar(true));
}

Size select(const Scalar &condition, const Size &onTrue, const Size &onFalse) {
  if (condition.isConstant() || onTrue.equals(onFalse))
    return condition.isTrue() ? onTrue : onFalse;
  Emitter &emitter = Emitter::get();
  Value chosen = emitter.createOnHost<arith::SelectOp>(
      emitter.getValue(condition.toBool()), emitter.getIndex(onTrue),
      emitter.getIndex(onFalse));
  return emitter.wrapSize(chosen, min(onTrue, onFalse), max(onTrue, onFalse));
}

Scalar select(const Scalar &condition, const Scalar &onTrue,
              const Scalar &onFalse) {
  if (onTrue.isBool() && onFalse.isBool())
    return (condition && onTrue) || (!condition && onFalse);
  if (areIntegers(onTrue, onFalse))
    return select(condition, onTrue.toInt(), onFalse.toInt());
  if (condition.isConstant())
    return (condition.isTrue() ? onTrue : onFalse).toFloat();
  return emit<arith::SelectOp>(condition.toBool(), onTrue.toFloat(),
                               onFalse.toFloat());
}

} // namespace taper::ops
