// Turns a file as people have it into one that MLIR's parser reads.
#pragma once

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace taper::driver {

/// Drops a byte-order mark, decodes UTF-16 that has one, and respells the
/// `func` and `builtin.func` of old files. Bytecode passes unchanged.
std::unique_ptr<llvm::MemoryBuffer>
prepareSource(std::unique_ptr<llvm::MemoryBuffer> file);

/// MLIR's parser recurses at each bracket, so too many would overrun the stack.
llvm::Error checkBrackets(const llvm::MemoryBuffer &file);

} // namespace taper::driver
