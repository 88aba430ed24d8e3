// Brings a core function into the form that scheduling expects.
#pragma once

#include "mlir/IR/Operation.h"

namespace taper::codegen {

/// Inlines composites, gives the padding of convolutions and windows an op of
/// its own, merges equal ops and drops dead ones. It folds nothing, so no new
/// weight appears. Fails, with a diagnostic, on an op that no kernel covers.
mlir::LogicalResult normalise(mlir::Operation *function);

} // namespace taper::codegen
