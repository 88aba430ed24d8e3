// Core ops written in simpler core ops, for targets that lack them.
#pragma once

#include "mlir/IR/Operation.h"

namespace taper::core {

// Each takes an op, builds its value ahead of it, and gives null if it has no
// expansion. The new ops may have expansions too.

/// Turns each `scf.if` whose results `canChoose` accepts into selects, and
/// unrolls each short `scf.for` with constant bounds. The checks must be gone.
void flattenControlFlow(mlir::Operation *root);

/// One of two values of a type that `canChoose` accepts, by a scalar condition.
mlir::Value expandChoice(mlir::Operation *anchor, mlir::Value condition,
                         mlir::Value x, mlir::Value y);
bool canChoose(mlir::Type type);

/// An `arith` or `math` op, as core ops on 0-d tensors.
mlir::Value expandScalar(mlir::Operation *op);

/// A `slice` that starts at a run-time offset, as a `gather`.
mlir::Value expandOffsets(mlir::Operation *op);

/// A `bitcast` between integers, and the ops that tell `ui32` from `si32`, but
/// for `shift_right` and a cast to 64 bits.
mlir::Value expandIntegers(mlir::Operation *op);

/// A cast from or to `si64` that needs more than 32 bits, over casts that do
/// not.
mlir::Value expandWideCast(mlir::Operation *op);

/// Rounding, the rarer functions, `copy_sign` and `rem`, to the accuracy of
/// f32, over arithmetic, `floor`, `ceil`, `sqrt`, `exp`, `log`, `pow`, `sin`,
/// `cos` and `erf`.
mlir::Value expandFunction(mlir::Operation *op);

/// On a `scatter`, a unit: it replaces rows of a matrix, and its indices are in
/// range and all differ.
inline constexpr llvm::StringLiteral kDistinctAttr = "taper.distinct";

// The rest need static sizes, but for a first axis that the op only repeats.

/// `scan`, `scatter`, padding other than constant, and any `reduce`,
/// `window_reduce`, `matmul` or `convolution`, over movement, elementwise ops
/// and reductions by sum, max and min.
mlir::Value expandStructure(mlir::Operation *op);

/// `argsort`, over movement, comparisons and reductions by sum and max.
mlir::Value expandSort(mlir::Operation *op);

/// A 1-d `convolution` or `window_reduce` as a 2-d one.
mlir::Value expandToPlane(mlir::Operation *op);

/// A grouped `convolution` as one for each group.
mlir::Value expandGroups(mlir::Operation *op);

/// An op that has an operand without elements, but a result with some.
mlir::Value expandEmptyOperands(mlir::Operation *op);

} // namespace taper::core
