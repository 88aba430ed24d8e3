// An operator that is left for the consumer of an export to implement.
//
// It is a `func.call` to a private function without a body:
//
//   func.func private @mylib.scale(tensor<4xf32>) -> tensor<4xf32> attributes {
//     taper.operator = "mylib.scale",
//     taper.arguments = [{operand = 0 : i64}, 2.5 : f64, "mean", unit]}
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/SymbolTable.h"

#include <optional>

namespace taper::core {

/// On the declaration, a string: the operator's name, with its overload.
inline constexpr llvm::StringLiteral kOperatorAttr = "taper.operator";
/// On the declaration, an array with the operator's arguments in its schema's
/// order. A constant stands for itself, a list is an array and None is `unit`.
/// A tensor or a run-time number is `{operand = N}`, the call's operand N.
inline constexpr llvm::StringLiteral kArgumentsAttr = "taper.arguments";
/// On the declaration, a unit: two equal calls may differ, or have effects.
inline constexpr llvm::StringLiteral kImpureAttr = "taper.impure";

struct OperatorCall {
  mlir::StringAttr name;
  mlir::ArrayAttr arguments;
};

/// Nothing unless `op` calls the declaration of an operator. An op that has
/// been taken out of its function needs `scope`, an op in the module.
inline std::optional<OperatorCall>
getOperatorCall(mlir::Operation *op, mlir::Operation *scope = nullptr) {
  if (op->getName().getStringRef() != "func.call")
    return std::nullopt;
  mlir::Operation *callee = mlir::SymbolTable::lookupNearestSymbolFrom(
      scope ? scope : op, op->getAttrOfType<mlir::SymbolRefAttr>("callee"));
  if (!callee || !callee->getRegion(0).empty())
    return std::nullopt;
  OperatorCall call{callee->getAttrOfType<mlir::StringAttr>(kOperatorAttr),
                    callee->getAttrOfType<mlir::ArrayAttr>(kArgumentsAttr)};
  return call.name && call.arguments ? std::optional(call) : std::nullopt;
}

} // namespace taper::core
