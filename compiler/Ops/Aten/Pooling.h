// Pools in a wider form than PyTorch's: any padding at either end of an axis,
// and dilated averages.
#pragma once

#include "compiler/Ops/Aten/Convolutions.h"

namespace taper::ops {

/// Windows of one size over (batch, channels, spatial...).
struct Pool {
  /// The caller ensures 1 to 3 spatial axes, each with a positive window,
  /// stride and dilation. Only the padding may be symbolic.
  Pool(Tensor input, Ints kernel, const Steps &steps, bool ceilMode);

  /// Combines each window of `values`, which have the shape of `x`.
  Tensor reduce(Combiner combiner, const Tensor &values) const;
  /// Where in its (batch, channel) plane each window has its maximum.
  Tensor locate(const Tensor &maxima) const;
  /// How many elements each window averages. The overhang never counts.
  Tensor countAveraged(bool countsPadding) const;
  /// Whether a window may reach beyond the padding of spatial axis `i`.
  bool overhangs(size_t i) const;

  Tensor x;
  Ints window;
  Shape low, high;
  /// Has those amounts of padding that are constant. Under `ceil_mode`
  /// its high padding has room for the last window.
  Sliding sliding;
  Shape counts;
};

} // namespace taper::ops
