// Matrix products and convolutions, both seen as a batch of matrix products.
#pragma once

#include "compiler/Codegen/Common/Indexing.h"
#include "compiler/Codegen/Common/Staging.h"

#include "mlir/IR/Operation.h"

namespace taper::codegen {

/// Whether `op` is a convolution with one channel in each of several groups, or
/// with one feature, as the gradient of such a one's filter is. It has no
/// matrix product worth the name.
bool isDepthwise(mlir::Operation *op);

/// Whether `op` is a matmul of floats whose result has one column.
bool hasOneColumn(mlir::Operation *op);

/// Whether `op` is a matmul or a convolution that repays packing its right
/// operand. The others use each of its elements too seldom, and are reductions.
bool isContraction(mlir::Operation *op, const Staging &staging);

/// result[batch, row, column] = Σ lhs[batch, row, k] * rhs[batch, k, column].
/// A convolution's batch is its groups, its rows are the output's pixels, and
/// `k` runs over a group's channels and the window. It has no padding.
class Contraction {
public:
  Contraction(mlir::Operation *op, const SizeAnalysis &sizes);

  mlir::Value lhs() const { return op->getOperand(0); }
  mlir::Value rhs() const { return op->getOperand(1); }

  Index lhsIndex(const Index &batch, const Size &row, const Index &k) const;
  Index rhsIndex(const Index &batch, const Index &k, const Size &column) const;
  Index resultIndex(const Index &batch, const Size &row,
                    const Size &column) const;

  Shape batches;
  Size rows, columns;
  /// The extents of `k`.
  Shape depth;

private:
  mlir::Operation *op;
  /// A convolution's result without its features.
  Shape pixels;
};

} // namespace taper::codegen
