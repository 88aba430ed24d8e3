// Lowers a function that holds ONNX operators to core, as for compiling it, and
// writes that body back in the torch dialect. So no operator is defined twice.
#include "compiler/Ops/Raise/OnnxToTorch.h"
#include "compiler/Ops/FunctionLowering.h"
#include "compiler/Ops/Functions.h"
#include "compiler/Ops/Modifiers.h"
#include "compiler/Ops/Onnx/Operators.h"
#include "compiler/Ops/Raise/Raiser.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace taper::ops {

namespace {

class TorchLowering final : FunctionLowering {
public:
  TorchLowering(func::FuncOp function, MissingOperators &missing)
      : FunctionLowering(function, missing) {}

  /// Fails after reporting an error, but not for missing operators.
  LogicalResult run();

private:
  Operands runDefinition(torch::AtenOp op, const Definition &definition,
                         const Operands &operands) override;
  bool becomesCall(Operation *op) const override;
  Operands lowerToCall(Operation *op) override;
  void lowerReturn(Operation *op) override;

  std::unique_ptr<Block> createEntry();
  LogicalResult declareResults(Operation *end);

  CallMarks marks;
};

} // namespace

/// The function's own ATen operators stay, whether or not torch-mlir has them.
Operands TorchLowering::runDefinition(torch::AtenOp op,
                                      const Definition &definition,
                                      const Operands &operands) {
  if (hasModifiers(op))
    return definition.run(operands);
  return marks.mark(*definition.schema, operands,
                    [&] { return definition.run(operands); });
}

/// An operator that has no definition is left to later passes.
bool TorchLowering::becomesCall(Operation *op) const {
  if (auto aten = dyn_cast<torch::AtenOp>(op))
    return !OpTable::get().find(aten.getSchema().name);
  return isa<func::CallOp>(op) ||
         (isa<torch::OperatorOp>(op) && !onnx::isOperator(op) &&
          op->getNumRegions() == 0);
}

Operands TorchLowering::lowerToCall(Operation *op) {
  if (llvm::any_of(op->getOperandTypes(),
                   llvm::IsaPred<torch::MutableTensorType>) ||
      llvm::any_of(op->getResultTypes(),
                   llvm::IsaPred<torch::MutableTensorType>))
    unsupported("mutable tensors beside ONNX operators");
  SmallVector<Type> types;
  for (Type type : op->getResultTypes())
    if (!isa<torch::NoneType>(type))
      types.push_back(getCoreType(type));
  ValueRange values = marks.keep(op, readAll(op->getOperands()), types);
  Operands results;
  size_t next = 0;
  for (Type type : op->getResultTypes())
    results.push_back(isa<torch::NoneType>(type)
                          ? Operand()
                          : wrapValue(values[next++], type));
  return results;
}

void TorchLowering::lowerReturn(Operation *op) {
  marks.keep(op, readAll(op->getOperands()), {});
}

/// A block with the function's arguments, and the sizes declared for them.
std::unique_ptr<Block> TorchLowering::createEntry() {
  auto entry = std::make_unique<Block>();
  IRMapping copies;
  for (BlockArgument old : function.getArguments())
    copies.map(old, entry->addArgument(old.getType(), old.getLoc()));
  OpBuilder builder(function.getContext());
  builder.setInsertionPointToEnd(entry.get());
  for (Operation &op : function.front())
    if (isa<torch::SymbolicIntOp, torch::BindSymbolicShapeOp>(op) &&
        llvm::all_of(op.getOperands(),
                     [&](Value operand) { return copies.contains(operand); }))
      builder.clone(op, copies);
  return entry;
}

/// Importers leave the types of results open, or write an unknown rank as 0.
/// Unless the function is called, those take the types that were computed.
LogicalResult TorchLowering::declareResults(Operation *end) {
  bool isCalled =
      !SymbolTable::symbolKnownUseEmpty(function, function->getParentOp());
  OpBuilder builder(end);
  for (auto [result, declared] :
       llvm::zip_equal(end->getOpOperands(), function.getResultTypes())) {
    auto tensor = dyn_cast<torch::ValueTensorType>(declared);
    if (!isCalled && tensor && (!tensor.getRanked() || !tensor.getDtype()))
      continue;
    if (Value value = Raiser::convert(builder, result.get(), declared))
      result.set(value);
    else if (isCalled)
      return emitError(end->getLoc())
             << "result " << result.getOperandNumber() << " is a "
             << result.get().getType() << ", but is declared as " << declared;
  }
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           end->getOperandTypes()));
  return success();
}

LogicalResult TorchLowering::run() {
  if (llvm::any_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()),
                   llvm::IsaPred<torch::MutableTensorType>))
    return emitError(function.getLoc())
           << "unsupported: mutable tensors in the signature of a function "
              "with ONNX operators";
  if (failed(lowerEntry()))
    return failure();
  // These check the declared sizes, which `createEntry` declares again.
  for (auto check : llvm::make_early_inc_range(body->getOps<core::AssertOp>()))
    check.erase();
  if (failed(lowerBlock(function.front())))
    return failure();
  if (!missing.empty()) {
    emitter.deciding.mark(function);
    return success();
  }

  OwningOpRef<ModuleOp> core = ModuleOp::create(function.getLoc());
  core->getBodyRegion().getBlocks().clear();
  core->getBodyRegion().push_back(body.release());
  marks.connect(*core);
  std::unique_ptr<Block> entry = createEntry();
  if (failed(Raiser(marks, function.getLoc()).run(*core->getBody(), *entry)) ||
      failed(declareResults(&entry->back())))
    return failure();
  eraseDeadOps(*entry);
  function.eraseBody();
  function.getBody().push_back(entry.release());
  return success();
}

static bool holdsOnnx(Operation *root) {
  auto stop = [](Operation *op) {
    return onnx::isOperator(op) ? WalkResult::interrupt()
                                : WalkResult::advance();
  };
  return root->walk(stop).wasInterrupted();
}

namespace {

struct ConvertOnnxToTorch final
    : PassWrapper<ConvertOnnxToTorch, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertOnnxToTorch)

  StringRef getName() const override { return "ConvertTorchOnnxToTorch"; }
  StringRef getArgument() const override {
    return "convert-torch-onnx-to-torch";
  }
  StringRef getDescription() const override {
    return "Replace ONNX operators by ATen ones";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    Emitter::registerDialects(registry);
  }

  void runOnOperation() override {
    MissingOperators missing;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (holdsOnnx(function) && failed(TorchLowering(function, missing).run()))
        return signalPassFailure();
    if (!missing.empty()) {
      emitError(UnknownLoc::get(&getContext()), missing.describe());
      signalPassFailure();
    }
  }
};

} // namespace

std::unique_ptr<Pass> createConvertOnnxToTorchPass() {
  return std::make_unique<ConvertOnnxToTorch>();
}

} // namespace taper::ops
