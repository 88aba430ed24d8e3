// Lowers the elementwise ops, the sources and the checks.
#include "compiler/Core/Element.h"
#include "compiler/Core/Message.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Linalg/LinalgBuilder.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::lowering {

static Access readThrough(LinalgBuilder &b, core::BroadcastOp op) {
  SmallVector<AffineExpr> indices;
  for (auto [size, axis] :
       llvm::zip_equal(op.getInput().getType().getShape(), op.getAxes())) {
    bool stretches = size == 1 && op.getType().getDimSize(axis) != 1;
    indices.push_back(stretches ? b.getAffineConstantExpr(0)
                                : b.getAffineDimExpr(axis));
  }
  return {b.get(op.getInput()),
          AffineMap::get(op.getType().getRank(), 0, indices, b.getContext())};
}

/// Applies `body` to the elements of core tensors. A broadcast operand becomes
/// an indexing map and a splat a scalar, so that neither takes memory.
static Value mapElements(LinalgBuilder &b, Value result, ValueRange operands,
                         LinalgBuilder::Body body) {
  SmallVector<Access> inputs;
  Values scalars;
  for (Value operand : operands) {
    auto broadcast = operand.getDefiningOp<core::BroadcastOp>();
    Value source = broadcast ? broadcast.getInput() : operand;
    SplatElementsAttr splat;
    scalars.push_back(matchPattern(source, m_Constant(&splat))
                          ? b.scalarOf(source)
                          : Value());
    if (!scalars.back())
      inputs.push_back(broadcast ? readThrough(b, broadcast)
                                 : b.whole(b.get(operand)));
  }
  return b.map(inputs, b.sizesOf(result), getElementTypeOrSelf(result),
               [&](ValueRange elements) {
                 auto next = elements.begin();
                 for (Value &scalar : scalars)
                   if (!scalar)
                     scalar = *next++;
                 return body(scalars);
               });
}

/// `cf.assert` has a fixed text, so a value that is not constant shows as `?`.
static void emitAssert(LinalgBuilder &b, Value condition, StringRef message,
                       ArrayRef<Value> named) {
  std::string text = core::expandMessage(message, [&](size_t index) {
    Attribute value;
    if (!named[index] || !matchPattern(named[index], m_Constant(&value)) ||
        !isa<IntegerAttr, FloatAttr>(value))
      return std::string("?");
    return core::Element::of(value).str(named[index].getType());
  });
  cf::AssertOp::create(b, condition,
                       core::Origin::of(b.getLoc()).describe(text));
}

void lowerAssert(LinalgBuilder &b, core::AssertOp op) {
  emitAssert(b, b.get(op.getCondition()), op.getMessage(),
             Values(op.getValues()));
}

static Value lower(LinalgBuilder &b, core::GuardOp op) {
  Values named{Value()};
  llvm::append_range(named, op.getValues());
  return mapElements(b, op, {op.getInput(), op.getValid()}, [&](ValueRange x) {
    emitAssert(b, x[1], op.getMessage(), named);
    return x[0];
  });
}

static Value lower(LinalgBuilder &b, core::CastOp op) {
  return mapElements(b, op, op.getInput(), [&](ValueRange x) {
    return emitCast(b, b.getLoc(), x[0], getElementTypeOrSelf(op.getInput()),
                    op.getType().getElementType());
  });
}

static Value lower(LinalgBuilder &b, core::BitcastOp op) {
  Type element = toSignless(op.getType().getElementType());
  return mapElements(b, op, op.getInput(), [&](ValueRange x) {
    return b.createOrFold<arith::BitcastOp>(element, x[0]);
  });
}

static Value lower(LinalgBuilder &b, core::BroadcastOp op) {
  if (op.getInput().getType().getRank() == 0)
    return b.filled(b.sizesOf(op), b.scalarOf(op.getInput()));
  return b.map(readThrough(b, op), b.sizesOf(op), op.getType().getElementType(),
               [](ValueRange x) { return x[0]; });
}

static Value lower(LinalgBuilder &b, core::ConstantOp op) {
  auto type = cast<ShapedType>(toSignless(op.getType()));
  ElementsAttr value = op.getValue();
  if (auto weight = dyn_cast<DenseResourceElementsAttr>(value))
    return arith::ConstantOp::create(
        b, DenseResourceElementsAttr::get(type, weight.getRawHandle()));
  // A splat constant would be bufferised to a global of its full size.
  if (isa<SplatElementsAttr>(value) && type.getNumElements() > 1)
    return b.filled(b.sizesOf(op), b.scalarOf(op));
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (!dense)
    dense = DenseElementsAttr::get(
        op.getType(), llvm::to_vector(value.getValues<Attribute>()));
  return arith::ConstantOp::create(b, dense.bitcast(type.getElementType()));
}

static Value lower(LinalgBuilder &b, core::FromScalarOp op) {
  Value scalar = b.get(op.getInput());
  if (scalar.getType().isIndex())
    scalar = arith::IndexCastOp::create(b, b.getI64Type(), scalar);
  return tensor::FromElementsOp::create(b, toSignless(op.getType()), scalar);
}

static Value lower(LinalgBuilder &b, core::IotaOp op) {
  return b.map({}, b.sizesOf(op), b.getI64Type(), [&](ValueRange) {
    return arith::IndexCastOp::create(b, b.getI64Type(), b.position(1)[0]);
  });
}

Value lowerElementwise(LinalgBuilder &b, Operation *op) {
  if (std::optional<core::Elementwise> kind = core::getElementwiseKind(op)) {
    Type element = getElementTypeOrSelf(op->getOperands().back());
    return mapElements(
        b, op->getResult(0), op->getOperands(), [&](ValueRange x) {
          return emitElementwise(b, b.getLoc(), *kind, element, x);
        });
  }
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<core::GuardOp, core::CastOp, core::BitcastOp, core::BroadcastOp,
            core::ConstantOp, core::FromScalarOp, core::IotaOp>(
          [&](auto known) { return lower(b, known); })
      .Default(Value());
}

} // namespace taper::lowering
