// Turns an operator into a call to a declared function, as Core/Calls.h has it.
#pragma once

#include "compiler/Ops/Operand.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace taper::ops {

/// The declarations of one module: one for each operator, type and arguments.
class Declarations {
public:
  explicit Declarations(mlir::ModuleOp module) : symbols(module) {}

  /// Emits the call that stands for `op`, whose types give the results'.
  Operands call(mlir::Operation *op, llvm::StringRef name,
                const Operands &operands);

private:
  mlir::StringAttr declare(llvm::StringRef name, mlir::FunctionType type,
                           mlir::ArrayAttr arguments, mlir::Operation *op);

  mlir::SymbolTable symbols;
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, mlir::StringAttr>
      declared;
};

/// Null unless `operand` is made of constants other than None.
mlir::Attribute toAttribute(const Operand &operand, mlir::Builder &builder);

/// The value of a tensor or a number, as a function takes or returns it.
mlir::Value getBoundaryValue(const Operand &operand);

} // namespace taper::ops
