// How many processors this process may use.
#pragma once

#include <string>

namespace taper::runtime {

/// The size of this thread's affinity mask.
int countAllowedProcessors();

/// The processors' worth of time that the process's control groups allow,
/// rounded up, or INT_MAX. `root` stands for the root of the file system.
int getCpuQuota(const std::string &root = "");

} // namespace taper::runtime
