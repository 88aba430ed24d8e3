// Lowers the branches and loops whose course is known only at run time.
#pragma once

#include "compiler/Ops/TorchValues.h"

namespace taper::ops {

/// Lowers a block for these arguments, and gives its terminator's operands.
using LowerBlock =
    llvm::function_ref<Operands(mlir::Block &, const Operands &)>;

/// The results of a `prim.If` or a `prim.Loop`.
Operands lowerControlFlow(mlir::Operation *op, const Operands &operands,
                          LowerBlock lowerBlock);

} // namespace taper::ops
