// What a profile says of each launch.
#pragma once

#include "compiler/Codegen/Kernel/Kernel.h"

namespace taper::codegen {

/// Fills in the site and the costs of the launches that `step` has added, which
/// are those from `first` on. `method`, if there is one, names what they do.
void describeLaunches(Plan &plan, const Step &step, size_t first,
                      llvm::StringRef method);

} // namespace taper::codegen
