// How the exports list all that is wrong with a module in one error.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace taper::lowering {

/// Fails with `lines` under `heading`, if there are any.
mlir::LogicalResult report(mlir::ModuleOp module, llvm::StringRef heading,
                           llvm::ArrayRef<std::string> lines);

/// Reports each op that `findFault` objects to, once for each line of the
/// user's. A fault reads on from the op's name, and is empty if there is none.
mlir::LogicalResult
reportFaults(mlir::ModuleOp module, llvm::StringRef heading,
             llvm::function_ref<llvm::StringRef(mlir::Operation *)> findFault);

} // namespace taper::lowering
