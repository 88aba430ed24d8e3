#include "compiler/Core/Expansions/Expansions.h"
#include "compiler/Core/Expansions/Term.h"

using namespace mlir;

namespace taper::core {

using enum Elementwise;

static Type getSigned(Term x, unsigned width) {
  return IntegerType::get(x.value.getContext(), width, IntegerType::Signed);
}

static Term toSigned(Term x) { return x.to(getSigned(x, 32)); }

static Term toFloat(Term x) {
  return x.to(Float32Type::get(x.value.getContext()));
}

/// Turns the unsigned order into the signed one, and back.
static Term flip(Term x) { return x.apply(Xor, x.like(INT32_MIN)); }

/// Half the dividend has a signed quotient, and doubling that misses at most 1.
static Term divideUnsigned(Term x, Term y) {
  y = where(equal(y, 0), y.like(1), y);
  Term half = (toSigned(x >> 1) / toSigned(y)).to(x.element());
  Term quotient = where(toSigned(y) < 0, x.like(0), half << 1);
  return quotient + (y <= x - quotient * y).to(x.element());
}

static std::optional<Term> castUnsigned(Term x, Type to) {
  if (x.element().isUnsignedInteger(32) && isa<FloatType>(to))
    return (toFloat(toSigned(x >> 16)) * 0x1p16 + toFloat(toSigned(x & 0xffff)))
        .to(to);
  if (isa<FloatType>(x.element()) && to.isUnsignedInteger(32)) {
    x = x.widened();
    return toSigned(where(x < 0x1p31, x, x - 0x1p32)).to(to);
  }
  return std::nullopt;
}

static std::optional<Term> expandUnsigned(Operation *op, Term x) {
  RankedTensorType type = getTensorType(op->getResult(0));
  if (isa<CastOp>(op))
    return castUnsigned(x, type.getElementType());
  if (!x.element().isUnsignedInteger(32))
    return std::nullopt;
  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && (reduce.getCombiner() == Combiner::Max ||
                 reduce.getCombiner() == Combiner::Min))
    return flip(x.create<ReduceOp>(type.clone(getSigned(x, 32)),
                                   reduce.getCombiner(),
                                   flip(toSigned(x)).value, reduce.getAxes()))
        .to(x.element());
  std::optional<Elementwise> kind = getElementwiseKind(op);
  Term y{op, op->getOperands().back()};
  if (kind == Abs)
    return x;
  if (kind == Div)
    return divideUnsigned(x, y);
  if (kind == Lt || kind == Le)
    return flip(toSigned(x)).apply(*kind, flip(toSigned(y)));
  if (kind == Max || kind == Min)
    return kind == Max ? where(x < y, y, x) : where(x < y, x, y);
  return std::nullopt;
}

Value expandIntegers(Operation *op) {
  if (op->getNumOperands() == 0 ||
      !isa<RankedTensorType>(op->getOperand(0).getType()))
    return {};
  Term x = Term::operand(op, 0);
  if (auto bits = dyn_cast<BitcastOp>(op)) {
    Type to = bits.getType().getElementType();
    return to == x.element() || (to.isInteger() && x.element().isInteger())
               ? x.to(to).value
               : Value();
  }
  std::optional<Term> result = expandUnsigned(op, x);
  return result ? result->value : Value();
}

/// Adds two exact halves, so it rounds once. A longer number first drops 16
/// bits, and keeps in its last whether any was set.
static Term roundWide(Term x) {
  Term isShort = (-0x1p47 <= x) & (x < 0x1p47);
  Term dropped = (~equal(x & 0xffff, 0)).to(x.element());
  x = where(isShort, x, (x >> 16) | dropped);
  Term sum =
      toFloat(toSigned(x >> 24)) * 0x1p24 + toFloat(toSigned(x & 0xffffff));
  return where(isShort, sum, sum * 0x1p16);
}

static Term truncateWide(Term x) {
  Type wide = getSigned(x, 64);
  std::optional<Term> total;
  for (double unit : {0x1p44, 0x1p22, 1.0}) {
    Term digits = toSigned(x * (1 / unit));
    x = x - digits.to(x.element()) * unit;
    Term part = digits.to(wide) * unit;
    total = total ? *total + part : part;
  }
  return *total;
}

Value expandWideCast(Operation *op) {
  auto conversion = dyn_cast<CastOp>(op);
  if (!conversion)
    return {};
  Term x = Term::operand(op, 0);
  Type from = x.element(), to = conversion.getType().getElementType();
  if (from.isSignedInteger(64) && to.isInteger(1))
    return (~equal(x, 0)).value;
  if (from.isSignedInteger(64) && isa<FloatType>(to))
    return roundWide(x).to(to).value;
  if (to.isSignedInteger(64) && isa<FloatType>(from))
    return truncateWide(x.widened()).value;
  if (to.isSignedInteger(64) && from.isUnsignedInteger(32))
    return (toSigned(x).to(to) & 0xffffffff).value;
  return {};
}

} // namespace taper::core
