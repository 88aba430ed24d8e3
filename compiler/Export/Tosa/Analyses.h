// Where TOSA's rounding and its 32-bit integers can change a result.
#pragma once

#include "compiler/Export/Tosa/Prepare.h"

namespace taper::lowering {

/// On a core op, a unit: the last bit of its result can be seen.
inline constexpr llvm::StringLiteral kExactAttr = "taper.exact";

/// On an integer `add`, `sub` or `abs`, a unit: it may overflow.
inline constexpr llvm::StringLiteral kWrapsAttr = "taper.wraps";

/// The ops inside composites that reduce, such as softmax and the norms.
llvm::DenseSet<mlir::Operation *> findNormalizingOps(mlir::Block &body);

/// Sets `kExactAttr` on each float op whose value reaches a result, a
/// comparison or a rounding, other than by way of an op that rounds in its own
/// way on every target.
void markExactOps(mlir::Block &body,
                  const llvm::DenseSet<mlir::Operation *> &normalizing);

/// Bounds on the elements of each value, as core computes them from arguments
/// that fit in the target's types.
class Ranges {
public:
  struct Range {
    double low, high;
  };

  Ranges(mlir::Block &body, const Target &target);

  Range get(mlir::Value value) const;
  /// Whether the integer type in which the target computes holds every element.
  bool fits(mlir::Value value) const;

private:
  Range compute(mlir::Operation *op) const;

  const Target &target;
  llvm::DenseMap<mlir::Value, Range> known;
  /// What may not fit in its type in core.
  llvm::DenseSet<mlir::Value> wrapping;
};

/// Sets `kWrapsAttr`.
void markOverflows(mlir::Block &body, const Target &target);

/// A line for each place where 32 bits may give another number than 64.
std::vector<std::string> findNarrowings(mlir::Block &body,
                                        const Target &target);

} // namespace taper::lowering
