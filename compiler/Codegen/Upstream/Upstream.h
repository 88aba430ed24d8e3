// Runs a Linalg module through upstream's lowerings, as plain loops on one
// thread. It is slow, and exists to check the export's numbers on code that is
// not Taper's.
#pragma once

#include "compiler/Codegen/Codegen.h"

namespace taper::codegen {

/// Whether a module is past the core dialect.
bool isLinalgModule(mlir::ModuleOp module);

bool isTosaModule(mlir::ModuleOp module);

/// Makes a Linalg module of a TOSA one by upstream's passes. It takes and
/// returns the types that the program had before the export narrowed them.
mlir::LogicalResult lowerTosaToLinalg(mlir::ModuleOp module);

/// As `collectWeights`, for a Linalg module.
std::vector<mlir::ElementsAttr> collectLinalgWeights(mlir::ModuleOp module);

/// As `compileForCpu`, for a Linalg module. Beyond the ABI's imports, the code
/// calls `malloc` and `free`.
mlir::FailureOr<Artifact> compileThroughUpstream(mlir::ModuleOp module,
                                                 const CpuTarget &target);

} // namespace taper::codegen
