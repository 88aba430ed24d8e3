// The export from core to Linalg on tensors.
#pragma once

#include "mlir/Pass/Pass.h"

namespace taper::lowering {

/// On an exported function's argument or result, a unit: its signless integers
/// were unsigned.
inline constexpr llvm::StringLiteral kUnsignedAttr = "taper.unsigned";

/// `convert-core-to-linalg`, on a module.
std::unique_ptr<mlir::Pass> createConvertCoreToLinalgPass();

/// `torch-verify-linalg-on-tensors-backend-contract`, on a module.
std::unique_ptr<mlir::Pass> createVerifyLinalgContractPass();

void registerLinalgExportPasses();

} // namespace taper::lowering
