// The compositions of passes that take a module from one stage to the next.
#pragma once

#include "compiler/Export/StableHlo/Passes.h"
#include "compiler/Export/Tosa/Passes.h"
#include "compiler/Ops/Passes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

#include <string>
#include <vector>

namespace taper::driver {

/// Folds, simplifies and merges equal ops.
void addCleanUp(mlir::OpPassManager &passes);

/// Both add passes on a module. `keep` names operators to leave whole.
void addDecomposition(mlir::OpPassManager &passes,
                      const std::vector<std::string> &keep);
void addTorchToCore(mlir::OpPassManager &passes,
                    const std::vector<std::string> &keep,
                    ops::Calls calls = ops::Calls::Named);

/// In the order that a program passes through them.
enum class Stage : uint8_t { Torch, Core, Linalg, Tosa, StableHlo };

bool holdsDialect(mlir::ModuleOp module, llvm::StringRef dialect);

/// Judged by its ops and types. One that could be core or Linalg is core.
Stage getStage(mlir::ModuleOp module);

/// Lowers a verified module that is not past `stage`. For `Stage::Torch` that
/// means decomposing it. `keep` names ATen operators to leave whole.
mlir::LogicalResult lowerTo(mlir::ModuleOp module, Stage stage,
                            const std::vector<std::string> &keep = {},
                            const lowering::TosaOptions &tosa = {});

/// As `lowerTo`, for `Stage::StableHlo`.
mlir::LogicalResult lowerToStableHlo(mlir::ModuleOp module,
                                     const std::vector<std::string> &keep,
                                     const stablehlo::ExportOptions &options);

void registerPipelines();

} // namespace taper::driver
