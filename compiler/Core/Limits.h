// Bounds on a program, far above real use. docs/limits.md states them.
#pragma once

#include <cstdint>

namespace taper::core {

inline constexpr int64_t kMostRank = 128;
/// A count of bytes then fits an int64, whatever the element type.
inline constexpr int64_t kMostElements = INT64_MAX / 8;
/// Operators, once functions are inlined and loops are unrolled.
inline constexpr int64_t kMostNodes = 500'000;
/// Branches, loops and calls inside one another.
inline constexpr int64_t kMostNesting = 64;
/// Brackets inside one another, in MLIR text.
inline constexpr int64_t kMostBrackets = 256;

} // namespace taper::core
