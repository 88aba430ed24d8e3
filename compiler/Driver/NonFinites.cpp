#include "compiler/Driver/NonFinites.h"

#include "compiler/Torch/Torch.h"

#include "mlir/IR/TypeUtilities.h"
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

/// Null if `op` has other than one result, or its dtype is unknown.
static Type getResultElement(Operation *op) {
  if (op->getNumResults() != 1)
    return {};
  Type type = op->getResult(0).getType();
  auto tensor = dyn_cast<torch::BaseTensorType>(type);
  return tensor ? tensor.getDtype() : getElementTypeOrSelf(type);
}

/// Also a broadcast or a reshape, of any dialect, that only comparisons read.
static bool isComparison(Operation *op) {
  Type element = getResultElement(op);
  StringRef name = op->getName().getStringRef();
  if (name.contains("broadcast") || name.contains("reshape"))
    return llvm::all_of(op->getUsers(), isComparison);
  return element && element.isInteger(1);
}

/// Gives what `change` makes of `op` to its users other than comparisons.
static void changeForUsers(Operation *op,
                           function_ref<void(Operation *)> change) {
  bool mayRepeat = !isa<torch::AtenOp>(op) || isMemoryEffectFree(op);
  if (llvm::none_of(op->getUsers(), isComparison) || !mayRepeat)
    return change(op);
  if (llvm::all_of(op->getUsers(), isComparison))
    return;
  Operation *copy = OpBuilder(op).clone(*op);
  change(copy);
  op->replaceUsesWithIf(copy->getResults(), [](OpOperand &use) {
    return !isComparison(use.getOwner());
  });
}

/// The infinite numbers that stand for elements, unlike the order of a norm.
static SmallVector<unsigned> findInfiniteArguments(torch::AtenOp op) {
  SmallVector<unsigned> positions;
  for (auto [position, argument] : llvm::enumerate(op.getSchema().arguments))
    if (auto number =
            op->getOperand(position).getDefiningOp<torch::ConstantFloatOp>();
        number && number.getValue().isInfinity() &&
        llvm::is_contained({"s", "self", "other", "value", "fill_value", "min",
                            "max", "min_val", "max_val"},
                           argument.name))
      positions.push_back(position);
  return positions;
}

/// A Python float has no dtype, so the operator that takes it tells the bound.
static void replaceArguments(torch::AtenOp op) {
  auto dtype = dyn_cast_or_null<FloatType>(getResultElement(op));
  SmallVector<unsigned> positions = findInfiniteArguments(op);
  if (!dtype || positions.empty())
    return;
  changeForUsers(op, [&](Operation *changed) {
    OpBuilder builder(changed);
    for (unsigned position : positions) {
      auto number =
          changed->getOperand(position).getDefiningOp<torch::ConstantFloatOp>();
      APFloat largest = APFloat::getLargest(dtype.getFloatSemantics(),
                                            number.getValue().isNegative());
      changed->setOperand(
          position, torch::ConstantFloatOp::create(builder, number.getLoc(),
                                                   largest.convertToDouble()));
      if (number->use_empty())
        number.erase();
    }
  });
}

void replaceInfinities(Operation *root) {
  root->walk([](Operation *op) {
    if (auto aten = dyn_cast<torch::AtenOp>(op))
      return replaceArguments(aten);
    if (isa<torch::ConstantFloatOp, torch::ConstantNumberOp>(op))
      return;
    NamedAttrList finite;
    for (NamedAttribute attribute : op->getAttrDictionary())
      finite.append(attribute.getName(), makeFinite(attribute.getValue()));
    if (finite.getDictionary(op->getContext()) != op->getAttrDictionary())
      changeForUsers(op,
                     [&](Operation *changed) { changed->setAttrs(finite); });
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
