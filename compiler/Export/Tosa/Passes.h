// The export from core to TOSA.
#pragma once

#include "mlir/Pass/Pass.h"

#include <string>
#include <vector>

namespace taper::lowering {

/// On an exported function's argument or result, a type: the one it had in
/// core, if the export narrowed it, or made a tensor of a scalar.
inline constexpr llvm::StringLiteral kSourceTypeAttr = "taper.source_type";

/// On an exported module, a string: the options of `tosa-attach-target` that
/// give its target. MLIR 22 cannot read back a `tosa.target_env` that has an
/// empty list, so only a target with extensions has that attribute too.
inline constexpr llvm::StringLiteral kTosaTargetAttr = "taper.tosa_target";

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
