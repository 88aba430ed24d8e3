// Fits a Linalg function to the ABI of runtime/Abi.h.
#pragma once

#include "compiler/Codegen/Codegen.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace taper::codegen {

/// Before bufferisation: makes the function read its arguments and weights
/// from the runtime's memory, and write its results there.
void bindTensors(mlir::func::FuncOp function,
                 llvm::ArrayRef<mlir::ElementsAttr> weights);

/// Once loops are branches and memrefs are pointers: makes each `cf.assert`
/// fail the call, and adds the ABI's entry points. Fills `artifact.messages`,
/// and reads `artifact.constantBytes`.
mlir::LogicalResult addEntryPoints(mlir::func::FuncOp function,
                                   Artifact &artifact);

} // namespace taper::codegen
