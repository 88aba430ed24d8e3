// TOSA has only `reciprocal` and `rsqrt`, and 41 * (1 / 41) is less than 1. So
// quotients and roots get a correction, where their last bit can be seen.
#include "compiler/Export/Tosa/Analyses.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace taper::lowering {

//===-- Where -------------------------------------------------------------===//

DenseSet<Operation *> findNormalizingOps(Block &body) {
  DenseSet<Operation *> found;
  body.walk([&](core::CompositeOp composite) {
    Region &inside = composite.getBody();
    if (!inside.getOps<core::ReduceOp>().empty() ||
        !inside.getOps<core::MatmulOp>().empty())
      inside.walk([&](Operation *op) { found.insert(op); });
  });
  return found;
}

static bool givesFloat(Operation *op) {
  return op->getNumResults() == 1 &&
         getElementTypeOrSelf(op->getResult(0)).isFloat();
}

/// Whether the last bit of an operand shows, whatever uses the result.
static bool showsLastBit(Operation *op) {
  bool testsForNan =
      isa<core::EqOp, core::NeOp>(op) && op->getOperand(0) == op->getOperand(1);
  if (testsForNan || isa<core::DimOp>(op))
    return false;
  return !givesFloat(op) ||
         !isa_and_present<core::CoreDialect>(op->getDialect()) ||
         isa<core::FloorOp, core::CeilOp, core::TruncOp, core::RoundEvenOp,
             core::RemOp, core::AsinOp, core::AcosOp>(op);
}

static bool blursLastBit(Operation *op) {
  return isa<core::MatmulOp, core::ConvolutionOp, core::ExpOp, core::TanhOp,
             core::ErfOp, core::SinOp, core::CosOp>(op);
}

void markExactOps(Block &body, const DenseSet<Operation *> &normalizing) {
  body.getParentOp()->walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](Operation *op) {
        auto sees = [&](Operation *user) {
          return (!normalizing.contains(op) || normalizing.contains(user)) &&
                 (showsLastBit(user) || user->hasAttr(kExactAttr));
        };
        if (givesFloat(op) && !blursLastBit(op) &&
            llvm::any_of(op->getUsers(), sees))
          op->setAttr(kExactAttr, UnitAttr::get(op->getContext()));
      });
}

//===-- How ---------------------------------------------------------------===//

using Halves = std::array<Value, 2>;

/// Veltkamp's split of an f32 in two, such that products of halves are exact.
static Halves split(TosaBuilder &b, Value x) {
  if (std::optional<double> number = getNumber(x)) {
    int exponent = 0;
    double fraction = std::frexp(*number, &exponent);
    double high = std::ldexp(std::round(fraction * 0x1p12), exponent - 12);
    return {b.like(x, high), b.like(x, *number - high)};
  }
  Value spread = b.map("mul", {x, b.like(x, 0x1p12 + 1)});
  Value high = b.map("sub", {spread, b.map("sub", {spread, x})});
  return {high, b.map("sub", {x, high})};
}

/// One step of Newton's method for `guess * factor == x`, on the exact
/// residual. Zeros, infinities and what overflows keep the guess.
static Value refine(TosaBuilder &b, Value guess, Value factor, Value x,
                    Value slope) {
  Halves left = split(b, guess), right = split(b, factor);
  for (Value first : left)
    for (Value second : right)
      if (getNumber(second) != 0)
        x = b.map("sub", {x, b.map("mul", {first, second})});
  Value step = b.map("mul", {x, slope});
  Value most = b.map("mul", {b.map("abs", guess), b.like(guess, 0x1p-20)});
  return b.map("select", {b.map("greater", {most, b.map("abs", step)}),
                          b.map("add", {guess, step}), guess});
}

Value divideFloats(TosaBuilder &b, Value x, Value y, bool isExact) {
  if (getNumber(x) == 1)
    return b.map("reciprocal", y);
  // MLIR would fold a product with this zero, even that of a NaN.
  if (getNumber(x) == 0) {
    Value isBelow = b.map("greater", {b.like(y, 0), y});
    Value zero = b.map("select", {isBelow, b.like(x, -*getNumber(x)), x});
    return b.map("select", {b.map("greater", {b.map("abs", y), b.like(y, 0)}),
                            zero, b.like(x, NAN)});
  }
  constexpr double kFar = 0x1p60;
  double size = std::abs(getNumber(y).value_or(0));
  bool isNear = 1 / kFar < size && size < kFar;
  if (isExact && !isNear) {
    // Keeps the reciprocal in range.
    Value divisor = b.map("abs", y);
    Value isSmall = b.map("greater", {b.like(y, 1 / kFar), divisor});
    Value isLarge = b.map("greater", {divisor, b.like(y, kFar)});
    Value scale = b.map("select", {isLarge, b.like(y, 1 / kFar), b.like(y, 1)});
    scale = b.map("select", {isSmall, b.like(y, kFar), scale});
    x = b.map("mul", {x, scale});
    y = b.map("mul", {y, scale});
  }
  Value inverse =
      isNear ? b.like(y, 1 / *getNumber(y)) : b.map("reciprocal", y);
  Value quotient = b.map("mul", {x, inverse});
  bool isPowerOfTwo = isNear && size == std::exp2(std::ilogb(size));
  return isExact && !isPowerOfTwo ? refine(b, quotient, y, x, inverse)
                                  : quotient;
}

Value takeRoot(TosaBuilder &b, Value x, bool isExact) {
  Value inverse = b.map("rsqrt", x), root = b.map("reciprocal", inverse);
  if (!isExact)
    return root;
  return refine(b, root, root, x, b.map("mul", {inverse, b.like(x, 0.5)}));
}

} // namespace taper::lowering
