#include "compiler/Driver/Registration.h"

#include "compiler/Codegen/Passes.h"
#include "compiler/Core/Core.h"
#include "compiler/Driver/Conversions.h"
#include "compiler/Driver/Pipelines.h"
#include "compiler/Export/Linalg/Passes.h"
#include "compiler/Export/StableHlo/Passes.h"
#include "compiler/Export/Tosa/Passes.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Ops/Recognise.h"
#include "compiler/Torch/Casts.h"
#include "compiler/Torch/Torch.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"

#include <mutex>

using namespace mlir;

namespace taper::driver {

void registerDialects(DialectRegistry &registry) {
  func::registerInlinerExtension(registry);
  torch_c::registerDialect(registry);
  registry
      .insert<arith::ArithDialect, cf::ControlFlowDialect, core::CoreDialect,
              func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
              scf::SCFDialect, tensor::TensorDialect, torch::TorchDialect>();
  stablehlo::registerStableHloDialect(registry);
  lowering::registerTosaDialect(registry);
}

void registerUpstreamDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
}

static void registerEachPass() {
  registerAllPasses();
  codegen::registerCodegenPasses();
  registerPass([] { return ops::createConvertTorchToCorePass(); });
  registerPass([] { return ops::createDecomposeComplexOpsPass(); });
  registerPass(ops::createRecognisePatternsPass);
  lowering::registerLinalgExportPasses();
  stablehlo::registerStableHloExportPasses();
  lowering::registerTosaExportPasses();
  registerPipelines();
  registerConversions();
  registerContractPipelines();
}

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, registerEachPass);
}

} // namespace taper::driver
