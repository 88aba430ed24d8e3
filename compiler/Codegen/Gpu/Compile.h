// The first half of `compileForGpu`.
#pragma once

#include "compiler/Codegen/Gpu/BackEnd.h"
#include "compiler/Codegen/Host/Generate.h"

namespace taper::codegen {

/// `generate`, with the GPU's templates and within the target's limits.
mlir::FailureOr<Generated> generateForGpu(mlir::ModuleOp module,
                                          const GpuTarget &target,
                                          const BackEnd &backEnd);

} // namespace taper::codegen
