// What both passes need to read the torch dialect.
#pragma once

#include "compiler/Ops/Emitter.h"
#include "compiler/Torch/Torch.h"

namespace taper::ops {

/// The operand for a constant that is not a tensor.
std::optional<Operand> readConstant(mlir::Value value);

/// The builtin type for a tensor, an int, a float or a bool. Fails as
/// unsupported for any other type, and for an unknown rank or dtype.
mlir::Type getCoreType(mlir::Type type);

/// The operand for a value of such a builtin type.
Operand wrapValue(mlir::Value value);

/// Requires `operand` to have the torch type `declared`, and gives it the
/// sizes that the type fixes.
Operand conform(const Operand &operand, mlir::Type declared);

/// Whether `names` has the overload or its base name.
bool isNamed(const torch::Schema &schema, llvm::ArrayRef<std::string> names);

/// Reports an error if a name stands for no operator.
mlir::LogicalResult checkNames(llvm::ArrayRef<std::string> names,
                               mlir::Location loc);

} // namespace taper::ops
