// What crosses from MLIR to the runtime: a function's signature and weights.
#pragma once

#include "runtime/Signature.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinOps.h"

namespace taper::driver {

/// On a function's argument, a unit: a call must refuse a tensor that is not
/// dense in the argument's `taper.order`, rather than copy it.
inline constexpr llvm::StringLiteral kNeedsOrderAttr = "taper.needs_order";

/// Describes the one public function of `module`, or reports why it cannot.
mlir::FailureOr<runtime::Signature> readSignature(mlir::ModuleOp module);

/// Reports each operator that is left to the consumer of an export, since Taper
/// cannot run it.
mlir::LogicalResult refuseOperatorCalls(mlir::ModuleOp module);

/// The elements of weights as generated code reads them. They mostly stay where
/// the attributes keep them.
class WeightData {
public:
  /// Reports at `loc` a weight whose values are missing.
  mlir::LogicalResult append(mlir::ElementsAttr weight, mlir::Location loc,
                             bool needsAlignment);
  std::span<const std::string_view> getBytes() const { return weights; }

private:
  std::vector<std::string_view> weights;
  std::vector<std::vector<char>> copies;
};

} // namespace taper::driver
