// Turns a file as people have it into one that MLIR's parser reads.
#pragma once

#include "llvm/Support/MemoryBuffer.h"

namespace taper::driver {

/// Drops a byte-order mark, decodes UTF-16 that has one, and respells the
/// `func` and `builtin.func` of old files. Bytecode passes unchanged.
std::unique_ptr<llvm::MemoryBuffer>
prepareSource(std::unique_ptr<llvm::MemoryBuffer> file);

} // namespace taper::driver
