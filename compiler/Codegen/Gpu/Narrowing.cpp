#include "compiler/Codegen/Gpu/Narrowing.h"

#include "compiler/Codegen/Common/Indexing.h"
#include "compiler/Core/Core.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace taper::codegen {

static bool isZeroPad(Operation *op) {
  auto pad = dyn_cast<core::PadOp>(op);
  return pad && pad.getValue() &&
         matchPattern(pad.getValue(), m_PosZeroFloat());
}

/// The first op before `tensor` that does more than move elements.
static Operation *findSource(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while (op && (isView(op) || isZeroPad(op)))
    op = op->getOperand(0).getDefiningOp();
  return op;
}

/// Moves the elements of `source` as those of `findSource(tensor)` are moved.
static Value moveLike(Value tensor, Value source) {
  Operation *op = tensor.getDefiningOp();
  if (!isView(op) && !isZeroPad(op))
    return source;
  Value input = moveLike(op->getOperand(0), source);
  Type element = getElementTypeOrSelf(source);
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value zero;
  if (isZeroPad(op)) {
    auto type = RankedTensorType::get({}, element);
    zero = core::ConstantOp::create(b, type,
                                    cast<ElementsAttr>(b.getZeroAttr(type)));
  }
  Operation *copy = b.clone(*op);
  copy->setOperand(0, input);
  if (zero)
    cast<core::PadOp>(copy).getValueMutable().assign(zero);
  copy->getResult(0).setType(core::getTensorType(tensor).clone(element));
  return copy->getResult(0);
}

/// What `tensor` was widened from, or null.
static Value findHalves(Value tensor) {
  auto cast = dyn_cast_if_present<core::CastOp>(findSource(tensor));
  if (!cast || !getElementTypeOrSelf(tensor).isF32())
    return {};
  Type element = getElementTypeOrSelf(cast.getInput());
  return element.isF16() || element.isBF16() ? cast.getInput() : Value();
}

void multiplyHalves(ModuleOp module) {
  module.walk([](Operation *op) {
    if (!isa<core::MatmulOp, core::ConvolutionOp>(op))
      return;
    Value lhs = findHalves(op->getOperand(0));
    Value rhs = findHalves(op->getOperand(1));
    if (!lhs || !rhs || getElementTypeOrSelf(lhs) != getElementTypeOrSelf(rhs))
      return;
    op->setOperand(0, moveLike(op->getOperand(0), lhs));
    op->setOperand(1, moveLike(op->getOperand(1), rhs));
  });
}

void roundScalarsOnHost(ModuleOp module) {
  module.walk([](core::CastOp cast) {
    Value input = cast.getInput();
    auto scalar = dyn_cast_if_present<core::FromScalarOp>(findSource(input));
    if (!scalar || !scalar.getInput().getType().isF64())
      return;
    ImplicitLocOpBuilder b(scalar.getLoc(), scalar);
    auto of = [](Type element) { return RankedTensorType::get({}, element); };
    Type to = cast.getType().getElementType();
    bool isFloat = isa<FloatType>(to);
    Value value =
        lowering::emitCast(b, b.getLoc(), scalar.getInput(), b.getF64Type(),
                           isFloat ? b.getF32Type() : to);
    // It travels as an i64, since core has scalars of no narrower number.
    if (isFloat)
      value = arith::BitcastOp::create(b, b.getI32Type(), value);
    if (!value.getType().isInteger(64))
      value = arith::ExtUIOp::create(b, b.getI64Type(), value);
    value =
        core::FromScalarOp::create(b, of(b.getIntegerType(64, true)), value);
    if (isFloat)
      value = core::BitcastOp::create(
          b, of(b.getF32Type()),
          core::CastOp::create(b, of(b.getIntegerType(32, true)), value));
    cast.getInputMutable().assign(moveLike(input, value));
  });
}

} // namespace taper::codegen
