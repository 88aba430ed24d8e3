// Reductions, windows, depthwise convolutions and products with a vector, all
// seen as combinations of many terms.
#pragma once

#include "compiler/Codegen/Common/Indexing.h"
#include "compiler/Codegen/Common/Layout.h"
#include "compiler/Core/Core.h"

namespace taper::codegen {

/// result[i] = the combination over k of the product of the factors at (i, k).
class Reduction {
public:
  Reduction(mlir::Operation *op, const SizeAnalysis &sizes);

  using Factors = llvm::SmallVector<std::pair<mlir::Value, Index>, 2>;
  Factors factorsAt(const Index &result, const Index &k) const;

  /// The axes of `k`, in the order in which the input lies.
  Order orderDepth(const Layout &layout) const;

  /// Whether `k` runs over a small window, which neighbouring results may
  /// share.
  bool slides() const;
  bool isProduct() const {
    return mlir::isa<core::MatmulOp, core::ConvolutionOp>(op);
  }

  mlir::Operation *op;
  core::Combiner combiner = core::Combiner::Sum;
  Shape shape;
  /// The extents of `k`.
  Shape depth;

private:
  llvm::ArrayRef<int64_t> strides, dilations;
  Size featuresPerGroup = 1;
};

} // namespace taper::codegen
