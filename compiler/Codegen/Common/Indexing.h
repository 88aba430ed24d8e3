// Which element of its operand an op reads for an element of its result.
#pragma once

#include "compiler/Codegen/Common/SizeAnalysis.h"

namespace taper::codegen {

/// The position of one element: an expression for each axis.
using Index = std::vector<Size>;

bool equals(const Index &lhs, const Index &rhs);

/// A new symbol for each axis, which ranges over it.
Index anyIndex(const Shape &shape);

/// An element of one matrix of a batch.
Index join(Index batch, const Size &row, const Size &column);

/// The row-major position of `index`.
Size linearise(llvm::ArrayRef<Size> index, llvm::ArrayRef<Size> shape);
/// The inverse. Linearising its result cancels every division.
Index delinearise(const Size &position, llvm::ArrayRef<Size> shape);

/// Runs of axes, of a reshape's input and result, that hold the same elements.
struct ReshapeGroup {
  size_t inputBegin, inputEnd, resultBegin, resultEnd;
};
std::vector<ReshapeGroup> groupReshape(const Shape &input, const Shape &result);

bool makesTensor(mlir::Operation *op);
/// Whether `op` computes each element from the same element of its operands.
bool isPointwise(mlir::Operation *op);
/// Whether `op` only picks elements of its first operand, by their index.
bool isView(mlir::Operation *op);
/// Whether `op` is a view that picks every element exactly once.
bool isRearrangement(mlir::Operation *op, const SizeAnalysis &sizes);

/// The scatters, last first, that make `result` of `original`, if they can
/// write into its memory: nothing else reads what they overwrite. Otherwise
/// none.
llvm::SmallVector<mlir::Operation *> findOverwrites(mlir::Value result,
                                                    mlir::Value original);

/// The element of its input that `view` shows at `index`.
Index toInput(mlir::Operation *view, const Index &index,
              const SizeAnalysis &sizes);
/// Where `rearrangement` shows the element of its input at `index`.
Index toResult(mlir::Operation *rearrangement, const Index &index,
               const SizeAnalysis &sizes);

/// For a gather or a scatter: the element of the index tensors that goes with
/// the gathered or updating element at `index`.
Index toIndices(mlir::Operation *op, const Index &index);
/// And the element of the input, given what the index tensors hold there.
Index toIndexed(mlir::Operation *op, const Index &index, const Index &lookedUp);

} // namespace taper::codegen
