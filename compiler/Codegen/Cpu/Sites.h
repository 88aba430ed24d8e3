// What a profile says of each launch.
#pragma once

#include "compiler/Codegen/Cpu/Kernel.h"

namespace taper::codegen {

/// Fills in the site and the costs of the launches that `step` has added, which
/// are those from `first` on.
void describeLaunches(Plan &plan, const Step &step, size_t first);

} // namespace taper::codegen
