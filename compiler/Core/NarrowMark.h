// Core has no float8, int4 or the like, so a function's signature marks what
// stands for one.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace taper::core {

/// On an argument or result in core or an export, a string: the source's dtype,
/// such as "float8_e4m3fn" or "int4". The tensor is one of unsigned bytes, with
/// an element's code in the low bits of each.
inline constexpr llvm::StringLiteral kNarrowAttr = "taper.narrow";

} // namespace taper::core
