// Infers tensor types by running each operator's definition on scratch values.
#include "compiler/Core/Core.h"
#include "compiler/Ops/OpTable.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Ops/TorchValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace taper::ops {

static Operand readScratch(Value value, Block &scratch) {
  if (std::optional<Operand> constant = readConstant(value))
    return *constant;
  if (auto derefine = value.getDefiningOp<torch::DerefineOp>())
    return readScratch(derefine.getInput(), scratch);
  if (std::optional<ValueRange> list = torch::getMembers(value)) {
    Operands members;
    for (Value member : *list)
      members.push_back(readScratch(member, scratch));
    return members;
  }
  return wrapValue(
      scratch.addArgument(getCoreType(value.getType()), value.getLoc()),
      value.getType());
}

/// Lets `use` see `value`, which has a subtype of what it sees now, if its op
/// allows that.
static bool forward(OpOperand &use, Value value) {
  if (!isa<torch::AtenOp, torch::ListConstructOp, torch::TupleConstructOp,
           torch::DerefineOp>(use.getOwner()))
    return false;
  use.set(value);
  return true;
}

/// The operand of the casts that only drop what its type says.
static Value getMostRefined(Value value) {
  while (auto cast = value.getDefiningOp<torch::StaticInfoCastOp>()) {
    if (!torch::isSubtype(cast.getInput().getType(), value.getType()))
      break;
    value = cast.getInput();
  }
  return value;
}

static bool refine(Value value, const Operand &inferred) {
  Type old = value.getType();
  if (inferred.isList()) {
    bool changed = false;
    for (Operation *user : value.getUsers())
      if (isa<torch::ListUnpackOp>(user))
        for (auto [result, member] :
             llvm::zip(user->getResults(), inferred.getList()))
          changed |= refine(result, member);
    return changed;
  }
  if (!inferred.isTensor() || !isa<torch::ValueTensorType>(old))
    return false;
  Tensor tensor = conform(inferred, old).getTensor();
  RankedTensorType core =
      Emitter::get().getType(tensor.dtype(), tensor.shape());
  Type type =
      torch::ValueTensorType::get(core.getShape(), core.getElementType());
  if (type == old || !torch::isSubtype(type, old))
    return false;
  value.setType(type);
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Value cast = torch::castTo(builder, value, old);
  value.replaceAllUsesExcept(cast, cast.getDefiningOp());
  return true;
}

static bool isFullyKnown(Type type) {
  auto tensor = dyn_cast<torch::ValueTensorType>(type);
  if (!tensor)
    return !isa<torch::ListType>(type);
  return tensor.getRanked() && tensor.getDtype() &&
         ShapedType::isStaticShape(tensor.getSizes());
}

/// Whether a type has changed.
static FailureOr<bool> refineOp(Operation *op) {
  bool changed = false;
  for (OpOperand &use : op->getOpOperands())
    if (Value refined = getMostRefined(use.get()); refined != use.get())
      changed |= forward(use, refined);
  auto aten = dyn_cast<torch::AtenOp>(op);
  const Definition *definition =
      aten ? OpTable::get().find(aten.getSchema().name) : nullptr;
  if (!definition || llvm::all_of(op->getResultTypes(), isFullyKnown))
    return changed;
  Block scratch;
  Emitter emitter(scratch, op->getLoc(), {});
  try {
    Operands operands;
    for (Value operand : op->getOperands())
      operands.push_back(readScratch(operand, scratch));
    for (Operation *user : op->getUsers())
      if (isa<torch::ListUnpackOp>(user))
        emitter.unpackedLength = user->getNumResults();
    Operands results = definition->run(operands);
    for (auto [value, result] : llvm::zip(op->getResults(), results))
      changed |= refine(value, result);
  } catch (const Rejection &rejection) {
    if (!rejection.isUnsupported)
      return emitError(op->getLoc())
             << aten.getSchema().name << ": " << rejection.what();
  }
  return changed;
}

/// Returns a tuple's members, and each result under its most refined type.
static void refineResults(func::FuncOp function) {
  auto exit = dyn_cast<func::ReturnOp>(function.front().getTerminator());
  if (!exit || !function.getBody().hasOneBlock() ||
      !function.symbolKnownUseEmpty(function->getParentOp()))
    return;
  ValueRange results = exit.getOperands();
  if (results.size() == 1)
    if (auto tuple = results[0].getDefiningOp<torch::TupleConstructOp>()) {
      results = tuple.getElements();
      function.removeResAttrsAttr();
    }
  exit->setOperands(llvm::map_to_vector(results, getMostRefined));
  function.setFunctionType(FunctionType::get(function.getContext(),
                                             function.getArgumentTypes(),
                                             exit.getOperandTypes()));
}

namespace {

struct RefineTypes final : PassWrapper<RefineTypes, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefineTypes)

  explicit RefineTypes(int rounds) { maxIterations = rounds; }
  RefineTypes(const RefineTypes &other) : PassWrapper(other) {}

  StringRef getName() const override { return "RefineTypes"; }
  StringRef getArgument() const override { return "torch-refine-types"; }
  StringRef getDescription() const override {
    return "Infer sizes and dtypes from the operators' definitions";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    Emitter::registerDialects(registry);
  }

  void runOnOperation() override {
    // A size that folds may tell the types of later operators.
    OpPassManager folding(ModuleOp::getOperationName());
    folding.addPass(createCanonicalizerPass());
    bool changed = true;
    for (int round = 0; changed && round < maxIterations; ++round) {
      changed = false;
      WalkResult walk = getOperation()->walk([&](Operation *op) {
        FailureOr<bool> outcome = refineOp(op);
        changed |= outcome.value_or(false);
        return WalkResult(LogicalResult(outcome));
      });
      if (walk.wasInterrupted() || failed(runPipeline(folding, getOperation())))
        return signalPassFailure();
    }
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal())
        refineResults(function);
  }

  Option<int> maxIterations{
      *this, "max-iterations",
      llvm::cl::desc("The most rounds of inference and folding")};
};

} // namespace

std::unique_ptr<Pass> createRefineTypesPass(int maxIterations) {
  return std::make_unique<RefineTypes>(maxIterations);
}

} // namespace taper::ops
