// The discrete Fourier transform, made of matmuls and elementwise ops.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// The values are the sign of the exponent.
enum class Direction : int8_t { Forward = -1, Inverse = 1 };

/// The first `count` bins of the transform along `axis`, unscaled. `x` is real
/// or complex, and is cut or padded with zeros to `length`. The caller ensures
/// that `count` is from 1 to `length`.
Tensor dft(const Tensor &x, int64_t axis, const Size &length, const Size &count,
           Direction direction);

} // namespace taper::ops
