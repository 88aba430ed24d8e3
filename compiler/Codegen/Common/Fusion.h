// Decides which tensors are stored. The rest are computed where they are read.
#pragma once

#include "compiler/Codegen/Common/Layout.h"
#include "compiler/Codegen/Common/Staging.h"

#include "llvm/ADT/DenseSet.h"

namespace taper::codegen {

/// An op with a kernel of its own, and the ops that the kernel applies to each
/// element before it stores it. Only the last op's result is used elsewhere.
struct Chain {
  mlir::Operation *anchor = nullptr;
  llvm::SmallVector<mlir::Operation *> epilogue;
};

struct Fusion {
  llvm::DenseSet<mlir::Value> stored;
  /// By the stored tensor that they end in.
  llvm::DenseMap<mlir::Value, Chain> chains;
};

/// Whether any element of `op`'s result can be computed on its own, cheaply.
bool isFusible(mlir::Operation *op);

/// `required` are tensors that have to be stored. `layout` has only the
/// orders that are fixed beforehand. A `divisor` above 1 makes smaller kernels.
Fusion fuse(mlir::Block &body, llvm::DenseSet<mlir::Value> required,
            const SizeAnalysis &sizes, const Staging &staging,
            const Layout &layout, unsigned divisor);

} // namespace taper::codegen
