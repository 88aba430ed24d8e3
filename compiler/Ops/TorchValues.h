// What the passes need to read the torch dialect.
#pragma once

#include "compiler/Ops/Emitter.h"
#include "compiler/Torch/Torch.h"

namespace taper::ops {

/// The operand for a constant that is not a tensor.
std::optional<Operand> readConstant(mlir::Value value);

/// A constant tensor. `element` is its dtype, which the data may spell
/// signless.
Tensor readElements(mlir::ElementsAttr value, mlir::Type element);
Tensor readLiteral(torch::LiteralOp op);

/// The builtin type for a tensor, an int, a float or a bool. Fails as
/// unsupported for any other type, and for an unknown rank or dtype. A complex
/// tensor is a real one with a last axis of 2.
mlir::Type getCoreType(mlir::Type type);

/// The operand for a value of `getCoreType(declared)`.
Operand wrapValue(mlir::Value value, mlir::Type declared);

/// Whether this is the torch type of a complex tensor.
bool isComplexTensor(mlir::Type type);

/// Requires `operand` to have the torch type `declared`, and gives it the
/// sizes that the type fixes.
Operand conform(const Operand &operand, mlir::Type declared);

/// "aten.add.Tensor" for both that operator and "aten.add_.Tensor".
std::string getFunctionalName(const torch::Schema &schema);

/// "mylib.scale", if `op` is an operator from a library other than PyTorch's.
std::optional<llvm::StringRef> getCustomName(mlir::Operation *op);

/// Whether `names` has the overload or its base name.
bool isNamed(llvm::StringRef overload, llvm::ArrayRef<std::string> names);
/// An operator's name also stands for its in-place form.
bool isNamed(const torch::Schema &schema, llvm::ArrayRef<std::string> names);

/// Reports an error if a name stands neither for one of PyTorch's operators nor
/// for a custom one below `root`.
mlir::LogicalResult checkNames(llvm::ArrayRef<std::string> names,
                               mlir::Operation *root);

/// Warns of the names that match no operator below `root`.
void warnOfAbsentNames(llvm::ArrayRef<std::string> names,
                       mlir::Operation *root);

} // namespace taper::ops
