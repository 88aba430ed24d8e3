// Convolutions and patches in a wider form than PyTorch's: the two ends of an
// axis may be padded differently.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// As `Sliding`, where any value may be symbolic.
struct Steps {
  Shape strides, dilations, low, high;

  /// Nothing if a value is symbolic.
  std::optional<Sliding> getFixed() const;
};

/// A transposed convolution has an `outputPadding`. The caller ensures that
/// `weight` has 1 to 3 spatial axes, with positive steps for each and no
/// negative padding.
Tensor convolveAny(const Tensor &input, const Tensor &weight,
                   const std::optional<Tensor> &bias, const Steps &steps,
                   const std::optional<Shape> &outputPadding,
                   const Size &groups);

/// Adds (batch, channels * taps, blocks) up to (batch, channels, image...).
Tensor sumPatches(const Tensor &patches, const Shape &image,
                  const Shape &window, const Sliding &sliding);

} // namespace taper::ops
