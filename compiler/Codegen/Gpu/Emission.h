// From the MLIR of GPU kernels to what a driver takes.
#pragma once

#include "compiler/Codegen/Gpu/BackEnd.h"
#include "compiler/Codegen/Host/Generate.h"

#include "llvm/Target/TargetMachine.h"

namespace taper::codegen {

/// Consumes the kernels. `interfaces` names each of them.
mlir::FailureOr<GpuModule>
emitGpuModule(Kernels &kernels, std::vector<KernelInterface> interfaces,
              const BackEnd &backEnd, mlir::Location loc);

/// Runs `pipeline`, unless it is empty, and then LLVM's back end. The module
/// has been through `adopt`.
llvm::Expected<std::string> runBackEnd(llvm::Module &module,
                                       llvm::TargetMachine &machine,
                                       llvm::StringRef pipeline, bool asText);

/// A machine for LLVM's registered `triple`, which `module` is then for.
std::unique_ptr<llvm::TargetMachine>
adopt(llvm::Module &module, llvm::StringRef triple, llvm::StringRef processor,
      llvm::StringRef features, bool optimises);

} // namespace taper::codegen
