// Processors that code can be generated for on any host.
#pragma once

#include "compiler/Codegen/Codegen.h"

#include "llvm/Support/Error.h"

namespace taper::codegen {

/// The least processor that has "avx2", "avx512" or "neon".
std::optional<CpuTarget> findTarget(llvm::StringRef name);

/// What a user asks for by LLVM's names. Either may be empty, and `cpu` may be
/// "native".
llvm::Expected<CpuTarget> chooseTarget(llvm::StringRef triple,
                                       llvm::StringRef cpu);

/// This processor, with the tiles and layouts that `other` would get.
CpuTarget imitate(const CpuTarget &other);

} // namespace taper::codegen
