// The attributes that place the windows of convolutions and pools.
#pragma once

#include "compiler/Ops/Aten/Convolutions.h"
#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

/// How many axes `x` has after batch and channels. Fails unless core's windows
/// can slide over them.
size_t countSpatialAxes(const Tensor &x);

/// A list of `count` values of at least `least`, which is also their default.
Ints getPerAxis(const Node &node, std::string_view name, size_t count,
                int64_t least);

/// `strides`, `dilations` and `pads`.
Sliding getSliding(const Node &node, size_t spatial);

/// `getSliding`, with `auto_pad` applied to the spatial axes of `x`. Only the
/// padding may be symbolic.
Steps getSteps(const Node &node, const Tensor &x, const Shape &window);

/// A result of sliding over `x`. Where `auto_pad` sets its sizes, they become
/// the short expressions that ONNX gives for them.
Tensor withSameSizes(const Node &node, const Tensor &x, const Tensor &result);

/// Conv on these tensors, by the attributes of `node`. They have one dtype,
/// which may be an integer one, and the padding is zeros.
Tensor convolveAs(const Node &node, const Tensor &x, const Tensor &weight,
                  const optional<Tensor> &bias = std::nullopt);

/// AveragePool on `x`, by the attributes of `node`.
Tensor averageAs(const Node &node, const Tensor &x);

} // namespace taper::ops::onnx
