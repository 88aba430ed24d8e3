// Lets temporary buffers share memory when their lives do not overlap.
#pragma once

#include "compiler/Codegen/Common/Schedule.h"

namespace taper::codegen {

/// Buffers that take turns at one part of the arena, which is as large as the
/// largest of them. That holds whatever the dynamic sizes turn out to be.
using Slot = std::vector<size_t>;

/// `uses` lists, for each launch in order, the buffers in the arena that it
/// reads or writes.
std::vector<Slot> planMemory(llvm::ArrayRef<Buffer> buffers,
                             llvm::ArrayRef<std::vector<size_t>> uses);

} // namespace taper::codegen
