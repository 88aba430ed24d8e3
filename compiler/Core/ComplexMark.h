// Core has no complex type, so a function's signature marks what stands for
// one.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace taper::core {

/// On an argument or result in core or an export, a unit: the source's tensor
/// is complex, and the last axis holds its real and imaginary parts.
inline constexpr llvm::StringLiteral kComplexAttr = "taper.complex";

} // namespace taper::core
