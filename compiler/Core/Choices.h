// The composite "any_of", whose operands are all right answers.
#pragma once

#include "compiler/Core/Core.h"

#include "mlir/IR/Iterators.h"

namespace taper::core {

/// Replaces each "any_of" below `root` by its first and plainest operand, and
/// erases what only the others needed.
inline void chooseFirst(mlir::Operation *root) {
  bool isChanged = false;
  root->walk([&](CompositeOp op) {
    if (op.getName() != "any_of" || op.getNumResults() != 1 ||
        op.getInputs().empty() || op.getOperand(0).getType() != op.getType(0))
      return;
    op.getResult(0).replaceAllUsesWith(op.getOperand(0));
    isChanged = true;
  });
  if (isChanged)
    root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
        [](mlir::Operation *op) {
          if (mlir::isOpTriviallyDead(op))
            op->erase();
        });
}

} // namespace taper::core
