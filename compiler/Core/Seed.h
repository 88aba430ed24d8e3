// How a function that draws random numbers gets its seed.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace taper::core {

/// On a function's argument of two 32-bit integers, a unit: it holds the seed,
/// which the caller chooses afresh for each call.
inline constexpr llvm::StringLiteral kRandomAttr = "taper.random";

} // namespace taper::core
