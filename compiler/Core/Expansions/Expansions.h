// Core ops written in simpler core ops, for targets that lack them.
#pragma once

#include "mlir/IR/Operation.h"

namespace taper::core {

// Each takes an op whose sizes are all static, builds its value ahead of it,
// and gives null if it has no expansion. The new ops may have expansions too.

/// Rounding, the rarer functions, `copy_sign` and `rem`, to the accuracy of
/// f32, over arithmetic, `floor`, `ceil`, `sqrt`, `exp`, `log`, `pow`, `sin`,
/// `cos` and `erf`.
mlir::Value expandFunction(mlir::Operation *op);

/// `scan`, `scatter`, padding other than constant, and any `reduce`,
/// `window_reduce`, `matmul` or `convolution`, over movement, elementwise ops
/// and reductions by sum, max and min.
mlir::Value expandStructure(mlir::Operation *op);

/// A 1-d `convolution` or `window_reduce` as a 2-d one.
mlir::Value expandToPlane(mlir::Operation *op);

/// A grouped `convolution` as one for each group.
mlir::Value expandGroups(mlir::Operation *op);

/// An op that has an operand without elements, but a result with some.
mlir::Value expandEmptyOperands(mlir::Operation *op);

} // namespace taper::core
