// The torch_c dialect, and the passes that move a function's boundary across
// its casts.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <memory>

namespace mlir {
class Pass;
} // namespace mlir

namespace taper::torch_c {

void registerDialect(mlir::DialectRegistry &registry);

/// Gives a converted `func.func` the torch signature that it had, with casts
/// inside. One that no casts can describe, because it returned a list or wrote
/// to an argument, keeps its converted signature.
void restoreSignature(mlir::Operation *function, mlir::FunctionType original);

/// `torch-func-backend-type-conversion`, on a module.
std::unique_ptr<mlir::Pass> createConvertSignaturesPass();

/// `torch-finalizing-backend-type-conversion`, on any op.
std::unique_ptr<mlir::Pass> createFinalizeCastsPass();

} // namespace taper::torch_c
