// Keeps values in the narrow types that they came in, where a GPU gains by it.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace taper::codegen {

/// A product of two widened halves takes the halves themselves, which tensor
/// cores need. Its result stays f32, so the op no longer verifies: only the
/// schedule and the GPU's templates may see it.
void multiplyHalves(mlir::ModuleOp module);

/// Lets the host round the f64 scalars that kernels only convert, so that a
/// device without f64 can take Python's floats.
void roundScalarsOnHost(mlir::ModuleOp module);

} // namespace taper::codegen
