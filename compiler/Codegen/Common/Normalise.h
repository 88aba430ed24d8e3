// Brings a core function into the form that scheduling expects.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace taper::codegen {

/// Inlines composites, gives the padding of convolutions and windows an op of
/// its own, makes every loop an `scf.while`, merges equal ops and drops dead
/// ones. It folds nothing, so no new weight appears. Returns the module's
/// function, or null after a diagnostic.
mlir::Operation *normalise(mlir::ModuleOp module);

} // namespace taper::codegen
