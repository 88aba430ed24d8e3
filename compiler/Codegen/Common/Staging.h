// Finds the work that depends on weights alone, and so runs once, at load.
#pragma once

#include "mlir/IR/Block.h"
#include "llvm/ADT/DenseMap.h"

namespace taper::codegen {

enum class Stage : uint8_t { Prepare, Main };

/// Whether `op` is a constant whose values are passed in rather than compiled.
bool isWeight(mlir::Operation *op);

class Staging {
public:
  /// Takes in an op, after the ops that make its operands. A tensor that was
  /// never visited belongs to the main stage.
  void visit(mlir::Operation *op);

  Stage stageOf(mlir::Value tensor) const {
    return sourceElements.contains(tensor) ? Stage::Prepare : Stage::Main;
  }
  bool readsWeights(mlir::Value tensor) const {
    return sourceElements.lookup(tensor) > 0;
  }
  /// Whether `tensor` is known at load, and no larger than the weights it comes
  /// from. Storing a larger one, a broadcast say, would only slow its readers.
  bool isWorthKeeping(mlir::Value tensor) const;

private:
  /// For each tensor known at load, how many elements of weights it draws on.
  llvm::DenseMap<mlir::Value, double> sourceElements;
};

} // namespace taper::codegen
