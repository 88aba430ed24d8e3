// Chooses the order in which each tensor's axes lie in memory.
#pragma once

#include "compiler/Codegen/Common/SizeAnalysis.h"

#include "llvm/ADT/SmallVector.h"

namespace taper::codegen {

/// Axes, from outermost to innermost.
using Order = llvm::SmallVector<int64_t>;

Order rowMajor(size_t rank);
/// For a tensor of (batch, channels, spatial...).
Order channelsLast(size_t rank);

/// The entries of `byAxis` that `order` names, in that order.
Shape permute(const Shape &byAxis, const Order &order);
/// The inverse, for an order of all axes.
Shape unpermute(const Shape &inOrder, const Order &order);

/// The order in which a tensor with `strides` typically lies.
Order byFallingStride(const Shape &strides);

/// The strides, in elements, of a dense tensor.
Shape stridesOf(const Shape &shape, const Order &order);

/// A tensor follows the order of what it is made from, so that kernels read and
/// write along the same axis. Convolutions start a run of channels-last ones.
class Layout {
public:
  explicit Layout(const SizeAnalysis &sizes) : sizes(sizes) {}

  /// Overrides the choice for `tensor`; call it before `visit` reaches it.
  void fix(mlir::Value tensor, const Order &order);
  /// Takes in an op, after the ops that make its operands.
  void visit(mlir::Operation *op);

  Order orderOf(mlir::Value tensor) const;
  bool isFixed(mlir::Value tensor) const { return fixed.contains(tensor); }

private:
  /// Typical strides; 0 along an axis that repeats one element.
  using Strides = llvm::SmallVector<double>;

  Strides dense(mlir::Value tensor, const Order &order) const;
  bool isComplete(mlir::Value tensor) const;
  Strides infer(mlir::Operation *op) const;
  Strides inferReshape(mlir::Value input, mlir::Value result) const;

  const SizeAnalysis &sizes;
  llvm::DenseMap<mlir::Value, Strides> hints;
  llvm::DenseMap<mlir::Value, Order> fixed;
};

} // namespace taper::codegen
