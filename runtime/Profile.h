// Records the kernels that calls launch, and how long each takes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace taper::runtime {

/// A place in a program that launches a kernel.
struct LaunchSite {
  /// What the kernel does: "matmul 128x3072 over 768".
  std::string kernel;
  /// The user's operator, module and "file.py:41:12". Each may be empty.
  std::string operatorName, modulePath, position;
};

struct LaunchRecord {
  LaunchSite site;
  int64_t operations = 0, bytes = 0;
  /// Nanoseconds of a steady clock.
  int64_t start = 0, end = 0;
};

using Profile = std::vector<LaunchRecord>;

/// Where the calls of this thread record their launches, or null.
Profile *&getThreadProfile();

int64_t readClock();

} // namespace taper::runtime
