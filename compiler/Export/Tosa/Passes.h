// The export from core to TOSA.
#pragma once

#include "mlir/Pass/Pass.h"

#include <string>
#include <vector>

namespace taper::lowering {

/// The target, spelt as for `tosa-attach-target`.
struct TosaOptions {
  std::string version = "1.0";
  std::vector<std::string> profiles = {"pro_int", "pro_fp"};
  std::vector<std::string> extensions;
  std::string level = "8k";
  /// Computes f64 in f32, which is refused otherwise.
  bool narrowF64 = false;
};

/// `convert-core-to-tosa`, on a module. It attaches the target.
std::unique_ptr<mlir::Pass>
createConvertCoreToTosaPass(const TosaOptions &options = {});

/// `torch-verify-tosa-backend-contract`, on a module. It validates strictly
/// for the module's target, or the default one.
std::unique_ptr<mlir::Pass> createVerifyTosaContractPass();

/// Also registers upstream's `tosa-attach-target` and `tosa-validate`.
void registerTosaExportPasses();

void registerTosaDialect(mlir::DialectRegistry &registry);

} // namespace taper::lowering
