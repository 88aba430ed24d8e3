// Brings a core function down to the ops that have a TOSA counterpart.
#pragma once

#include "mlir/IR/Block.h"
#include "mlir/IR/BuiltinAttributeInterfaces.h"

#include <string>
#include <vector>

namespace taper::lowering {

/// What the options allow, as far as the lowering depends on it.
struct Target {
  bool narrowF64;
  bool hasInt64;
  bool hasControlFlow;
  bool hasDynamicSizes;

  /// The TOSA type for a core element in a signature or a constant.
  mlir::Type getStored(mlir::Type element) const;
  /// The TOSA type in which a core element is computed: few ops take an integer
  /// of less than 32 bits.
  mlir::Type getHeld(mlir::Type element) const;
  /// The stored type of a core value. A scalar becomes a 0-d tensor.
  mlir::RankedTensorType getBoundary(mlir::Type type) const;
  /// Whether a core type loses bits.
  bool narrows(mlir::Type type) const;
  /// Why a constant has no stored form, or nothing.
  std::string check(mlir::ElementsAttr value) const;
  /// A constant that passes `check`, in its stored type.
  mlir::ElementsAttr convert(mlir::ElementsAttr value) const;
};

/// Removes checks, evaluates what needs 64 bits only on the way to a constant,
/// and expands the ops that TOSA lacks. Gives the lines of `findNarrowings`.
std::vector<std::string> prepareForTosa(mlir::Block &body,
                                        const Target &target);

/// Whether a core op is lowered as it is, and needs no expansion.
bool hasCounterpart(mlir::Operation *op);

void eraseDeadOps(mlir::Block &body);

/// The ops that only compute `sizes` operands, for which TOSA has no use.
llvm::DenseSet<mlir::Operation *> findSizeOps(mlir::Block &body);

/// A line for each thing in a prepared body that cannot be lowered.
std::vector<std::string> findObstacles(mlir::Block &body, const Target &target);

/// How messages name a function's argument.
std::string getArgumentName(mlir::BlockArgument argument);

/// The value of a constant op, with a scalar as a 0-d tensor, or null.
mlir::ElementsAttr getConstant(mlir::Operation *op);

/// Gives a function a stand-in for each argument and result without elements.
void replaceEmptyBoundaries(mlir::Block &body);

/// A splat as a 0-d tensor. Any other constant stays.
mlir::ElementsAttr shrinkSplat(mlir::ElementsAttr value);

} // namespace taper::lowering
