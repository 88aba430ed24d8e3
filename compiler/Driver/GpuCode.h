// Between the runtime's descriptions of GPUs and kernels, and the compiler's.
#pragma once

#include "compiler/Codegen/Codegen.h"
#include "runtime/gpu/Gpu.h"

namespace taper::driver {

/// Says where CUDA's maths library is, for all later compilations.
void setLibdevice(std::string path);

codegen::GpuTarget describeGpu(const runtime::Gpu &gpu);
/// As `codegen::GpuTarget::find`, with the maths library.
std::optional<codegen::GpuTarget> findGpuTarget(llvm::StringRef name);

/// All of `target` that the code depends on, for a cache's key.
std::string spell(const codegen::GpuTarget &target);

/// The kernels as a program holds them, with a copier.
mlir::FailureOr<runtime::GpuCode> packGpuCode(codegen::GpuModule module,
                                              const codegen::GpuTarget &target,
                                              mlir::MLIRContext &context);

} // namespace taper::driver
