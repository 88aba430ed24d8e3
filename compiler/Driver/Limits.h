// Refuses a module that is beyond compiler/Core/Limits.h.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace taper::driver {

/// It takes time in proportion to the module as it stands, even if inlining
/// would make that far larger.
mlir::LogicalResult checkLimits(mlir::ModuleOp module);

} // namespace taper::driver
