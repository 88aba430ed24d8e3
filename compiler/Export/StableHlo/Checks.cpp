// What the export takes, and what it promises.
#include "compiler/Export/Report.h"
#include "compiler/Export/StableHlo/HloBuilder.h"
#include "compiler/Export/StableHlo/Stages.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::stablehlo {

static bool hasOnlyTypes(Operation *op, function_ref<bool(Type)> isAllowed) {
  if (auto function = dyn_cast<func::FuncOp>(op))
    return llvm::all_of(function.getArgumentTypes(), isAllowed) &&
           llvm::all_of(function.getResultTypes(), isAllowed);
  return llvm::all_of(op->getOperandTypes(), isAllowed) &&
         llvm::all_of(op->getResultTypes(), isAllowed);
}

bool isConvertible(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return !tensor.getEncoding() && isConvertible(tensor.getElementType());
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignlessInteger(1) ||
           llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
      type);
}

/// Why `op` cannot be lowered, or nothing.
static StringRef findObstacle(Operation *op) {
  if (!hasOnlyTypes(op, isConvertible))
    return "has a type that StableHLO lacks";
  for (Region &region : op->getRegions())
    if (!region.empty() && !region.hasOneBlock())
      return "has branches; use scf for control flow";
  if (auto loop = dyn_cast<scf::WhileOp>(op);
      loop && !llvm::equal(loop.getOperandTypes(), loop.getResultTypes()))
    return "has results of other types than its operands";
  if (auto constant = dyn_cast<core::ConstantOp>(op);
      constant &&
      !isa<DenseElementsAttr, DenseResourceElementsAttr>(constant.getValue()))
    return "is neither dense nor a dense_resource";
  if (isa<ModuleOp, func::FuncOp>(op))
    return isa<ModuleOp>(op) && op->getParentOp() ? "is nested" : "";
  if (!op->getParentOfType<func::FuncOp>())
    return "is outside a function";
  if (isa_and_present<core::CoreDialect>(op->getDialect()) || isHlo(op) ||
      canLowerScalar(op) ||
      isa<func::ReturnOp, func::CallOp, scf::IfOp, scf::ForOp, scf::WhileOp,
          scf::YieldOp, scf::ConditionOp>(op))
    return {};
  return "has no lowering";
}

/// How `op` breaks the contract, or nothing.
static StringRef findBreach(Operation *op) {
  if (!isHlo(op) &&
      !isa<ModuleOp, func::FuncOp, func::ReturnOp, func::CallOp>(op))
    return "is not an op that the export may hold";
  if (!hasOnlyTypes(op, [](Type type) {
        return isConvertible(type) && convertType(type) == type;
      }))
    return "has a type other than a ranked tensor of floats, or of signless or "
           "unsigned integers";
  return {};
}

LogicalResult checkLowerable(ModuleOp module) {
  return lowering::reportFaults(module, "unsupported in the StableHLO export",
                                findObstacle);
}

/// The operands that give the dynamic sizes of `op`'s result.
static ValueRange getSizeOperands(Operation *op) {
  return llvm::TypeSwitch<Operation *, ValueRange>(op)
      .Case<core::IotaOp, core::ReshapeOp, core::BroadcastOp, core::SliceOp,
            core::PadOp>([](auto sized) { return sized.getSizes(); })
      .Default(ValueRange());
}

LogicalResult checkSizesAreKnown(ModuleOp module) {
  DenseSet<Value> derived;
  auto isData = [&](Value value) {
    Operation *producer = value.getDefiningOp();
    return derived.contains(value) ||
           (isa<TensorType>(value.getType()) &&
            (!producer || producer->getNumRegions()));
  };
  module.walk([&](Operation *op) {
    // XLA's refinement evaluates none of these, even on constants.
    bool isOpaque = isa<core::ReduceOp, core::ScanOp, core::ArgsortOp,
                        core::GatherOp, core::ScatterOp, core::MatmulOp,
                        core::ConvolutionOp, core::WindowReduceOp>(op);
    if (isOpaque ||
        (!isa<core::DimOp>(op) && llvm::any_of(op->getOperands(), isData)))
      derived.insert_range(op->getResults());
  });
  return lowering::reportFaults(
      module,
      "unsupported in the StableHLO export without the option "
      "data_dependent_sizes, since XLA cannot compile it",
      [&](Operation *op) {
        return llvm::any_of(getSizeOperands(op), isData)
                   ? "has a size that depends on data"
                   : "";
      });
}

LogicalResult checkContract(ModuleOp module) {
  return lowering::reportFaults(
      module, "the module breaks the StableHLO contract", findBreach);
}

} // namespace taper::stablehlo
