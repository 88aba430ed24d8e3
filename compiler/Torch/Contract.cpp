// What the torch contract allows.
#include "compiler/Torch/Passes.h"
#include "compiler/Torch/Torch.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace taper::torch {

/// How a value of `type` breaks the contract, or nothing.
static StringRef findBreach(Type type, bool isMember = false) {
  if (auto list = dyn_cast<ListType>(type))
    return findBreach(list.getElementType(), true);
  if (auto optional = dyn_cast<OptionalType>(type))
    return findBreach(optional.getElementType(), true);
  if (auto tuple = dyn_cast<TupleType>(type)) {
    for (Type member : tuple.getMembers())
      if (StringRef breach = findBreach(member, isMember); !breach.empty())
        return breach;
    return {};
  }
  if (isa<MutableTensorType>(type))
    return "tensors are values";
  if (auto tensor = dyn_cast<ValueTensorType>(type))
    return isMember || (tensor.getRanked() && tensor.getDtype())
               ? ""
               : "a tensor has a known rank and dtype";
  return isa<IntType, FloatType, BoolType, StringType, NoneType, DeviceType>(
             type)
             ? ""
             : "no value has such a type";
}

static LogicalResult verifyOp(Operation *op) {
  if (!isa<ModuleOp>(op) &&
      !llvm::is_contained({"func", "torch"},
                          op->getName().getDialectNamespace()))
    return emitError(op->getLoc())
           << op->getName()
           << " breaks the torch contract, which has only func and torch ops";
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    llvm::append_range(values, region.getArguments());
  for (Value value : values)
    if (StringRef rule = findBreach(value.getType()); !rule.empty())
      return emitError(value.getLoc())
             << (isa<OpResult>(value) ? "a result" : "an argument") << " of "
             << op->getName() << " is a " << value.getType()
             << ", but in the torch contract " << rule;
  return success();
}

/// The verifier then checks the operands against the schema.
static void matchCustomOp(OperatorOp custom) {
  StringRef name = custom.getName();
  name.consume_front("torch.");
  if (!findSchema(name) || !custom.getBodies().empty())
    return;
  OpBuilder builder(custom);
  auto op = AtenOp::create(builder, custom.getLoc(), name,
                           custom.getResultTypes(), custom.getInputs());
  custom->replaceAllUsesWith(op);
  custom->erase();
}

namespace {

struct VerifyContract final : PassWrapper<VerifyContract, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VerifyContract)

  StringRef getName() const override { return "VerifyBackendContract"; }
  StringRef getArgument() const override {
    return "torch-verify-backend-contract";
  }
  StringRef getDescription() const override {
    return "Check that tensors are values of known rank and dtype";
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    WalkResult walk = getOperation()->walk<WalkOrder::PreOrder>(
        [](Operation *op) { return WalkResult(verifyOp(op)); });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};

struct MatchCustomOps final : PassWrapper<MatchCustomOps, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MatchCustomOps)

  StringRef getName() const override { return "MatchCustomOps"; }
  StringRef getArgument() const override { return "torch-match-custom-ops"; }
  StringRef getDescription() const override {
    return "Give each torch.operator that the schema table knows its own op";
  }

  void runOnOperation() override { getOperation()->walk(matchCustomOp); }
};

} // namespace

std::unique_ptr<Pass> createVerifyContractPass() {
  return std::make_unique<VerifyContract>();
}

std::unique_ptr<Pass> createMatchCustomOpsPass() {
  return std::make_unique<MatchCustomOps>();
}

} // namespace taper::torch
