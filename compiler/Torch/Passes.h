// The passes that lead to the torch contract without the operators' meaning.
#pragma once

#include <memory>

namespace mlir {
class Pass;
} // namespace mlir

namespace taper::torch {

/// `torch-match-custom-ops`: turns each `torch.operator` that names an operator
/// of the schema table into that operator.
std::unique_ptr<mlir::Pass> createMatchCustomOpsPass();

/// `torch-reduce-op-variants`, on a module: replaces mutable tensors by values,
/// and in-place operators by those that return their result. An argument takes
/// the type of its `torch.type_bound`.
std::unique_ptr<mlir::Pass> createReduceOpVariantsPass();

/// `torch-verify-backend-contract`, on any op.
std::unique_ptr<mlir::Pass> createVerifyContractPass();

} // namespace taper::torch
