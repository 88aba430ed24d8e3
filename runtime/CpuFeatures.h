// Whether this processor can run a program's code.
#pragma once

#include "runtime/Status.h"

#include <string_view>
#include <vector>

namespace taper::runtime {

/// Names are LLVM's.
struct CpuRequirements {
  std::string architecture;
  std::vector<std::string> features;
};

/// False for features such as "rdseed", whose instructions LLVM emits only for
/// intrinsics that Taper never uses.
bool affectsGeneratedCode(std::string_view feature);

/// Fails with a message that lists what this processor lacks.
Status checkCpu(const CpuRequirements &requirements);

} // namespace taper::runtime
