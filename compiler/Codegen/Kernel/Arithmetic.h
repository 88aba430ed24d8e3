// Elementwise ops as kernels compute them.
#pragma once

#include "compiler/Codegen/Kernel/CodeBuilder.h"
#include "compiler/Core/Elementwise.h"

namespace taper::codegen {

/// `element` is the core type of the last operand. Scalars and vectors may mix.
mlir::Value emitArithmetic(CodeBuilder &code, core::Elementwise kind,
                           mlir::Type element, Values operands);

/// `exp(x)` for an f32 that is not positive, in fewer steps. What would be
/// subnormal is 0, as in PyTorch's attention.
mlir::Value emitDecay(CodeBuilder &code, mlir::Value x);

/// `from` and `to` are core element types.
mlir::Value emitConversion(CodeBuilder &code, mlir::Value value,
                           mlir::Type from, mlir::Type to);

/// `value` is a scalar of a core element type.
mlir::Value emitConstant(CodeBuilder &code, mlir::Attribute value);

/// An i64 whose signed order is that of `core.argsort`.
mlir::Value emitSortKey(CodeBuilder &code, mlir::Value value,
                        mlir::Type element, bool isDescending);

/// The type that sums of `element` are kept in: f32 for the half types.
mlir::Type widened(mlir::Type element);

} // namespace taper::codegen
