// From the MLIR of GPU kernels to what a driver takes.
#pragma once

#include "compiler/Codegen/Gpu/BackEnd.h"
#include "compiler/Codegen/Host/Generate.h"

namespace taper::codegen {

/// Consumes the kernels. `interfaces` names each of them.
mlir::FailureOr<GpuModule>
emitGpuModule(Kernels &kernels, std::vector<KernelInterface> interfaces,
              const BackEnd &backEnd, mlir::Location loc);

} // namespace taper::codegen
