// The export from core to Linalg on tensors.
#pragma once

#include "mlir/Pass/Pass.h"

namespace taper::lowering {

/// `convert-core-to-linalg`, on a module.
std::unique_ptr<mlir::Pass> createConvertCoreToLinalgPass();

/// `torch-verify-linalg-on-tensors-backend-contract`, on a module.
std::unique_ptr<mlir::Pass> createVerifyLinalgContractPass();

void registerLinalgExportPasses();

} // namespace taper::lowering
