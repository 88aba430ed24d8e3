// The device's random generators.
#pragma once

#include <ATen/core/Generator.h>

namespace taper::device {

at::Generator makeGenerator();

/// Python makes it, so that it has an object there too.
at::Generator &getDefaultGenerator();

/// The seed for one call of a program.
uint64_t drawSeed(const at::Generator &generator);

} // namespace taper::device
