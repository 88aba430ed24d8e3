// Lets a signal stop long work.
#pragma once

#include "mlir/IR/Location.h"

namespace taper::core {

/// Makes the work in `context` fail soon, until this is called with null. A
/// signal handler may call it.
void interrupt(const mlir::MLIRContext *context);

/// Reports an error at `loc` if its context was interrupted.
mlir::LogicalResult checkInterrupt(mlir::Location loc);

} // namespace taper::core
