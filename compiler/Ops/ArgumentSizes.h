// Gives a function's arguments the symbolic sizes that the importer declared.
#pragma once

#include "compiler/Ops/TorchValues.h"

namespace taper::ops {

using Bindings = llvm::DenseMap<mlir::Value, Operand>;

/// Solves the `torch.bind_symbolic_shape` ops of `body`'s arguments for their
/// symbols, and checks their bounds and equalities at run time. Updates the
/// arguments in `bindings`, and adds the symbols that it could solve for.
void bindArgumentSizes(mlir::Block &body, llvm::ArrayRef<std::string> names,
                       Bindings &bindings);

/// Asserts `holds`, which is the value of `condition`. A failure gives
/// `message`, and the arguments' sizes and numbers that the condition reads.
void assertOnArguments(const Scalar &holds, mlir::Value condition,
                       std::string_view message,
                       llvm::ArrayRef<std::string> names, Bindings &bindings);

} // namespace taper::ops
