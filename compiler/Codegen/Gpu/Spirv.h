// Writes kernels in LLVM's IR as SPIR-V for OpenCL.
//
// LLVM 22's own back end keeps the labels of one module in a global, and gives
// them to blocks of the next, so a process can use it only
// once. Unoptimised kernels need few instructions, which this translates.
#pragma once

#include "compiler/Codegen/Codegen.h"

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace taper::codegen {

/// The functions that a kernel may call, beside LLVM's intrinsics. The first
/// two take an axis. The last is followed by a name in OpenCL C, a dot and
/// anything.
inline constexpr llvm::StringLiteral kSpirvGroup = "spirv.group",
                                     kSpirvThread = "spirv.thread",
                                     kSpirvBarrier = "spirv.barrier",
                                     kSpirvLibrary = "opencl.";

/// Bools must have no arithmetic and no order, and memory one element type.
llvm::Expected<std::string> writeSpirv(llvm::Module &module,
                                       llvm::ArrayRef<KernelInterface> kernels);

} // namespace taper::codegen
