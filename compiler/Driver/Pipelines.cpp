#include "compiler/Driver/Pipelines.h"

#include "compiler/Export/Linalg/Passes.h"
#include "compiler/Ops/Passes.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace taper::driver {
namespace {

using Names = std::vector<std::string>;

void addCleanUp(OpPassManager &passes) {
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createCSEPass());
}

void addDecomposition(OpPassManager &passes, const Names &keep) {
  passes.addPass(createCanonicalizerPass());
  passes.addPass(ops::createDecomposeComplexOpsPass(keep));
  addCleanUp(passes);
}

void addTorchToCore(OpPassManager &passes, const Names &keep) {
  // An operator that nothing uses need not be supported. CSE waits, because it
  // would spoil the count of those that are missing.
  passes.addPass(createCanonicalizerPass());
  passes.addPass(ops::createConvertTorchToCorePass(keep));
  addCleanUp(passes);
}

void addCoreToLinalg(OpPassManager &passes) {
  passes.addPass(lowering::createConvertCoreToLinalgPass());
  passes.addPass(createCSEPass());
  passes.addPass(lowering::createVerifyLinalgContractPass());
}

void addTorchToLinalg(OpPassManager &passes) {
  addTorchToCore(passes, {});
  addCoreToLinalg(passes);
}

Stage getStageOf(Type type) {
  if (type.getDialect().getNamespace() == "torch")
    return Stage::Torch;
  auto tensor = dyn_cast<TensorType>(type);
  if (tensor && tensor.getElementType().isInteger() &&
      !tensor.getElementType().isSignlessInteger())
    return Stage::Core;
  return Stage::Linalg;
}

} // namespace

Stage getStage(ModuleOp module) {
  Stage stage = Stage::Linalg;
  module.walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    if (dialect == "torch" || dialect == "core")
      stage = std::min(stage, dialect == "torch" ? Stage::Torch : Stage::Core);
    if (auto function = dyn_cast<FunctionOpInterface>(op))
      for (Type type : function.getArgumentTypes())
        stage = std::min(stage, getStageOf(type));
  });
  return stage;
}

LogicalResult lowerTo(ModuleOp module, Stage stage, const Names &keep) {
  PassManager passes(module.getContext());
  Stage from = getStage(module);
  if (stage == Stage::Torch)
    addDecomposition(passes, keep);
  else if (from == Stage::Torch)
    addTorchToCore(passes, keep);
  if (stage == Stage::Linalg && from != Stage::Linalg)
    addCoreToLinalg(passes);
  return passes.run(module);
}

void registerPipelines() {
  PassPipelineRegistration<>(
      "torch-to-core-pipeline", "Lowers the torch dialect to simplified core",
      [](OpPassManager &passes) { addTorchToCore(passes, {}); });
  // torch-mlir's names for its pass and its pipeline.
  for (StringRef name : {"convert-torch-to-linalg",
                         "torch-backend-to-linalg-on-tensors-backend-pipeline"})
    PassPipelineRegistration<>(name,
                               "Lowers the torch dialect to Linalg on tensors",
                               addTorchToLinalg);
}

} // namespace taper::driver
