#pragma once

#include "compiler/Codegen/Host/Generate.h"

namespace taper::codegen {

/// `generate`, with the CPU's templates.
mlir::FailureOr<Generated> generateForCpu(mlir::ModuleOp module,
                                          const CpuTarget &target);

} // namespace taper::codegen
