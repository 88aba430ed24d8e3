// The kernels of one operator that this process has needed so far.
#pragma once

#include "compiler/Driver/Eager.h"

#include <optional>
#include <shared_mutex>
#include <unordered_map>

namespace taper::device {

/// It lives in another extension, and is set before the device is registered.
const driver::EagerCompiler *&getCompiler();

/// How many programs the device has compiled, or taken from the disk cache.
int64_t countKernels();

class Kernels {
public:
  /// Compiles it on first use. A kernel with a program is kept for good. One
  /// without may be left in `refusal` instead.
  const driver::EagerKernel &find(std::string_view name,
                                  std::span<const int64_t> words,
                                  std::optional<driver::EagerKernel> &refusal);

private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::shared_mutex mutex;
  std::unordered_map<std::string, driver::EagerKernel, Hash, std::equal_to<>>
      known;
  size_t refusals = 0;
};

} // namespace taper::device
