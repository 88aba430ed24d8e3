// Processors that code can be generated for on any host.
#pragma once

#include "compiler/Codegen/Codegen.h"

namespace taper::codegen {

/// The least processor that has "avx2", "avx512" or "neon".
std::optional<CpuTarget> findTarget(llvm::StringRef name);

} // namespace taper::codegen
