// Activations that other families build on.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops::onnx {

/// Unlike ATen's, a result near 0 keeps its relative accuracy, as ONNX's tests
/// demand. The caller ensures floats, and an axis that is not negative.
Tensor logSoftmax(const Tensor &input, int64_t axis);

} // namespace taper::ops::onnx
