#include "compiler/Driver/NonFinites.h"

#include "compiler/Core/Core.h"
#include "compiler/Torch/Torch.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace taper::driver {

static APFloat makeFinite(const APFloat &x) {
  return x.isInfinity() ? APFloat::getLargest(x.getSemantics(), x.isNegative())
                        : x;
}

/// Weights are resources, and stay as they are.
static Attribute makeFinite(Attribute value) {
  if (auto number = dyn_cast<FloatAttr>(value))
    return FloatAttr::get(number.getType(), makeFinite(number.getValue()));
  if (auto dense = dyn_cast<DenseFPElementsAttr>(value))
    return dense.mapValues(dense.getElementType(), [](const APFloat &x) {
      return makeFinite(x).bitcastToAPInt();
    });
  return value;
}

/// Whether an infinity that fills `value` is negative, if there is one.
static std::optional<bool> getInfinitySign(Value value) {
  Operation *producer = value.getDefiningOp();
  auto aten = dyn_cast_or_null<torch::AtenOp>(producer);
  if (isa_and_present<core::BroadcastOp, core::ReshapeOp, core::RefineOp>(
          producer) ||
      (aten && aten.getSchema().name == "aten.scalar_tensor"))
    return getInfinitySign(producer->getOperand(0));
  Attribute constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return std::nullopt;
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    constant = splat.getSplatValue<Attribute>();
  auto number = dyn_cast<FloatAttr>(constant);
  if (!number || !number.getValue().isInfinity())
    return std::nullopt;
  return number.getValue().isNegative();
}

/// Limits what is compared with an infinity to the value that will replace it.
static void saturateComparison(Operation *op) {
  for (unsigned side : {0, 1})
    if (std::optional<bool> isNegative =
            getInfinitySign(op->getOperand(side))) {
      OpBuilder builder(op);
      op->setOperand(1 - side, core::createElementwise(
                                   builder, op->getLoc(),
                                   *isNegative ? core::Elementwise::Max
                                               : core::Elementwise::Min,
                                   op->getOperands()));
      return;
    }
}

/// Null unless `value` is a torch tensor of floats.
static FloatType getFloatDtype(Value value) {
  auto tensor = dyn_cast<torch::BaseTensorType>(value.getType());
  return dyn_cast_or_null<FloatType>(tensor ? tensor.getDtype() : Type());
}

static Value createLargest(Operation *before, FloatType dtype,
                           bool isNegative) {
  OpBuilder builder(before);
  return torch::ConstantFloatOp::create(
      builder, before->getLoc(),
      APFloat::getLargest(dtype.getFloatSemantics(), isNegative)
          .convertToDouble());
}

static bool isComparison(torch::AtenOp op) {
  return llvm::is_contained(
      {"aten.eq", "aten.ne", "aten.lt", "aten.le", "aten.gt", "aten.ge"},
      op.getSchema().baseName);
}

static void saturateTorchComparison(torch::AtenOp op) {
  for (unsigned side : {0, 1}) {
    Value x = op->getOperand(1 - side);
    FloatType dtype = getFloatDtype(x);
    if (!dtype || !getInfinitySign(op->getOperand(side)))
      continue;
    Value low = createLargest(op, dtype, true),
          high = createLargest(op, dtype, false);
    OpBuilder builder(op);
    op->setOperand(1 - side,
                   torch::AtenOp::create(builder, op.getLoc(), "aten.clamp",
                                         x.getType(), {x, low, high})
                       ->getResult(0));
    return;
  }
}

/// A Python float has no dtype, so the operator that takes it tells the bound.
/// Only numbers that stand for elements change, and not the order of a norm.
static void replaceArguments(torch::AtenOp op) {
  if (op->getNumResults() != 1)
    return;
  FloatType dtype =
      getFloatDtype(isComparison(op) ? op->getOperand(0) : op->getResult(0));
  for (auto [position, argument] : llvm::enumerate(op.getSchema().arguments)) {
    auto number =
        op->getOperand(position).getDefiningOp<torch::ConstantFloatOp>();
    if (!dtype || !number || !number.getValue().isInfinity() ||
        !llvm::is_contained({"s", "self", "other", "value", "fill_value", "min",
                             "max", "min_val", "max_val"},
                            argument.name))
      continue;
    op->setOperand(position,
                   createLargest(op, dtype, number.getValue().isNegative()));
    if (number->use_empty())
      number.erase();
  }
}

void replaceInfinities(Operation *root) {
  root->walk([](Operation *op) {
    if (isa<core::EqOp, core::NeOp, core::LtOp, core::LeOp>(op))
      saturateComparison(op);
    else if (auto aten = dyn_cast<torch::AtenOp>(op);
             aten && isComparison(aten))
      saturateTorchComparison(aten);
  });
  root->walk([](Operation *op) {
    if (auto aten = dyn_cast<torch::AtenOp>(op))
      return replaceArguments(aten);
    if (isa<torch::ConstantFloatOp, torch::ConstantNumberOp>(op))
      return;
    for (NamedAttribute attribute : op->getAttrDictionary())
      if (Attribute finite = makeFinite(attribute.getValue());
          finite != attribute.getValue())
        op->setAttr(attribute.getName(), finite);
  });
}

namespace {

struct ReplaceInfinities final
    : PassWrapper<ReplaceInfinities, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReplaceInfinities)

  StringRef getName() const override { return "ReplaceInfinities"; }
  StringRef getArgument() const override { return "torch-replace-infinities"; }
  StringRef getDescription() const override {
    return "Replace infinite constants by the largest finite ones";
  }
  void runOnOperation() override { replaceInfinities(getOperation()); }
};

} // namespace

std::unique_ptr<Pass> createReplaceInfinitiesPass() {
  return std::make_unique<ReplaceInfinities>();
}

} // namespace taper::driver
