#include "compiler/Driver/Pipelines.h"

#include "compiler/Codegen/Upstream/Upstream.h"
#include "compiler/Driver/Limits.h"
#include "compiler/Export/Linalg/Passes.h"
#include "compiler/Export/StableHlo/Passes.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Ops/Raise/OnnxToTorch.h"
#include "compiler/Ops/Recognise.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace taper::driver {

using Names = std::vector<std::string>;

void addCleanUp(OpPassManager &passes) {
  // The first makes an `arith.select` of tensors, which core does not have. The
  // second gives a loop other results than operands, which TOSA's and
  // StableHLO's loops cannot have.
  Names disabled;
  for (StringRef pattern :
       {"ConvertTrivialIfToSelect", "RemoveDeadRegionBranchOpSuccessorInputs"})
    disabled.push_back("(anonymous namespace)::" + pattern.str());
  passes.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal),
      disabled));
  passes.addPass(createCSEPass());
}

void addDecomposition(OpPassManager &passes, const Names &keep) {
  passes.addPass(createCanonicalizerPass());
  passes.addPass(ops::createConvertOnnxToTorchPass());
  passes.addPass(ops::createDecomposeComplexOpsPass(keep));
  addCleanUp(passes);
}

namespace {

/// Upstream's inliner also drops unused functions and canonicalizes, so it runs
/// only if there is something to inline.
struct InlineCalls final : PassWrapper<InlineCalls, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(InlineCalls)

  StringRef getName() const override { return "InlineCalls"; }
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkLimits(module)))
      return signalPassFailure();
    WalkResult search = module.walk([&](func::CallOp call) {
      auto callee = module.lookupSymbol<func::FuncOp>(call.getCallee());
      return WalkResult(success(!callee || callee.isExternal()));
    });
    OpPassManager inlining(ModuleOp::getOperationName());
    inlining.addPass(createInlinerPass());
    if (search.wasInterrupted() && failed(runPipeline(inlining, module)))
      signalPassFailure();
  }
};

/// Other programs are spared the second clean-up.
struct RecogniseInOnnx final
    : PassWrapper<RecogniseInOnnx, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RecogniseInOnnx)

  StringRef getName() const override { return "RecogniseInOnnx"; }
  void runOnOperation() override {
    OpPassManager passes(func::FuncOp::getOperationName());
    passes.addPass(ops::createRecognisePatternsPass());
    addCleanUp(passes);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function->removeAttr(ops::kSpeltOutAttr) &&
          failed(runPipeline(passes, function)))
        return signalPassFailure();
  }
};

} // namespace

void addTorchToCore(OpPassManager &passes, const Names &keep,
                    ops::Calls calls) {
  passes.addPass(std::make_unique<InlineCalls>());
  // An operator that nothing uses need not be supported. CSE waits, because it
  // would spoil the count of those that are missing.
  passes.addPass(createCanonicalizerPass());
  // `keep` names ATen operators, so those must stand in the module.
  if (!keep.empty())
    passes.addPass(ops::createConvertOnnxToTorchPass());
  passes.addPass(ops::createConvertTorchToCorePass(keep, calls));
  addCleanUp(passes);
  passes.addPass(std::make_unique<RecogniseInOnnx>());
}

namespace {

void addCoreToLinalg(OpPassManager &passes) {
  passes.addPass(lowering::createConvertCoreToLinalgPass());
  passes.addPass(createCSEPass());
  passes.addPass(lowering::createVerifyLinalgContractPass());
}

} // namespace

bool holdsDialect(ModuleOp module, StringRef dialect) {
  WalkResult search = module.walk([&](Operation *op) {
    return op->getName().getDialectNamespace() == dialect
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return search.wasInterrupted();
}

Stage getStage(ModuleOp module) {
  auto isTorch = [](Type type) {
    return type.getDialect().getNamespace() == "torch";
  };
  WalkResult search = module.walk([&](Operation *op) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    bool found = function ? llvm::any_of(function.getArgumentTypes(), isTorch)
                          : op->getName().getDialectNamespace() == "torch";
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (search.wasInterrupted())
    return Stage::Torch;
  if (holdsDialect(module, "stablehlo") || holdsDialect(module, "chlo"))
    return Stage::StableHlo;
  if (codegen::isTosaModule(module))
    return Stage::Tosa;
  return codegen::isLinalgModule(module) ? Stage::Linalg : Stage::Core;
}

LogicalResult lowerTo(ModuleOp module, Stage stage, const Names &keep,
                      const lowering::TosaOptions &tosa) {
  if (stage == Stage::StableHlo)
    return lowerToStableHlo(module, keep, {});
  PassManager passes(module.getContext());
  Stage from = getStage(module);
  // The way from torch to core starts with the same check.
  if ((from != Stage::Torch || stage == Stage::Torch) &&
      failed(checkLimits(module)))
    return failure();
  if (stage == Stage::Torch)
    addDecomposition(passes, keep);
  else if (from == Stage::Torch)
    addTorchToCore(passes, keep,
                   stage == Stage::Core ? ops::Calls::Named : ops::Calls::All);
  if (stage == Stage::Linalg && from != Stage::Linalg)
    addCoreToLinalg(passes);
  if (stage == Stage::Tosa) {
    if (from != Stage::Tosa)
      passes.addPass(lowering::createConvertCoreToTosaPass(tosa));
    passes.addPass(lowering::createVerifyTosaContractPass());
  }
  return passes.run(module);
}

LogicalResult lowerToStableHlo(ModuleOp module, const Names &keep,
                               const stablehlo::ExportOptions &options) {
  PassManager passes(module.getContext());
  if (getStage(module) == Stage::Torch)
    addTorchToCore(passes, keep, ops::Calls::All);
  else if (failed(checkLimits(module)))
    return failure();
  passes.addPass(stablehlo::createConvertCoreToStableHloPass(options));
  passes.addPass(stablehlo::createVerifyStableHloContractPass());
  return passes.run(module);
}

void registerPipelines() {
  PassPipelineRegistration<>(
      "torch-to-core-pipeline", "Lowers the torch dialect to simplified core",
      [](OpPassManager &passes) { addTorchToCore(passes, {}); });
}

} // namespace taper::driver
