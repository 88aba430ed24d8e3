// Random numbers for definitions.
//
//   Tensor kept = drawUniform(x.shape(), DType::Float32) >= probability;
//
// Each element is a hash of its position under a key, so a draw is ordinary
// integer arithmetic that fuses and exports. Every draw is independent of every
// other, and of itself in another round of a loop.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// Two uint32 words that no other draw gets.
Tensor drawKey();

/// The exclusive or of the two words that Threefry-2x32-20 makes of the counter
/// (`first`, `second`). All are uint32, and the counter's words broadcast.
Tensor hash(const Tensor &key, const Tensor &first, const Tensor &second);

/// Any uint32 or uint64.
Tensor drawBits(const Shape &shape, DType dtype = DType::UInt32);

/// The bits in the significand of a float dtype.
int getDigits(DType dtype);

// These take a float dtype, and give the one that arithmetic on it runs in.

/// In [0, 1), and exact in `dtype`.
Tensor drawUniform(const Shape &shape, DType dtype);
/// In (0, 1), and finer near 0, for taking a logarithm.
Tensor drawOpenUniform(const Shape &shape, DType dtype);
Tensor drawNormal(const Shape &shape, DType dtype);

} // namespace taper::ops
