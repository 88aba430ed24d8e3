// Runs the definitions on `torch.operator "onnx.X"`, as torch-mlir spells it.
#pragma once

#include "compiler/Ops/Onnx/Node.h"
#include "compiler/Ops/TorchControl.h"

namespace taper::ops::onnx {

/// On an operator of another domain than the default one, that domain.
inline constexpr llvm::StringLiteral kDomainAttr = "torch.onnx_meta.domain";

bool isOperator(mlir::Operation *op);

/// Null unless `op` is an ONNX operator that has a definition.
const Table::Entry *findDefinition(mlir::Operation *op);

/// Gives a value for each of the op's results, or None for an unused one. A
/// tensor takes the sizes that its result's type fixes.
Operands run(mlir::Operation *op, const Table::Entry &definition,
             const Operands &operands, LowerBlock lowerBlock);

} // namespace taper::ops::onnx
