// Moves elements between the lanes of vectors.
#pragma once

#include "compiler/Codegen/Kernel/CodeBuilder.h"

namespace taper::codegen {

/// Transposes a square of vectors.
void transpose(CodeBuilder &code, Values &rows);

/// Combines the lanes of a vector, by halves, into a scalar.
mlir::Value
combineLanes(CodeBuilder &code, mlir::Value vector,
             llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)> combine);

} // namespace taper::codegen
