// What the core's elementwise ops compute, in `arith` and `math`.
//
// The Linalg export and the kernel generators share these. Values are signless
// scalars, or vectors of one shape. No emitted op traps or yields poison.
#pragma once

#include "compiler/Core/Elementwise.h"

#include "mlir/IR/Builders.h"

namespace taper::lowering {

/// `type` without its signedness.
mlir::Type toSignless(mlir::Type type);

/// `element` is the core element type of the last operand.
mlir::Value emitElementwise(mlir::OpBuilder &builder, mlir::Location loc,
                            core::Elementwise kind, mlir::Type element,
                            mlir::ValueRange operands);

/// `from` and `to` are core element types.
mlir::Value emitCast(mlir::OpBuilder &builder, mlir::Location loc,
                     mlir::Value input, mlir::Type from, mlir::Type to);

} // namespace taper::lowering
