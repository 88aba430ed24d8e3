// Where the builder tells `convert-torch-onnx-to-torch` which ATen call gives
// the same result as the core ops that it is about to emit. Outside that pass
// these only run `build`.
#pragma once

#include "compiler/Ops/Operand.h"

namespace taper::ops {

Operands markCall(std::string_view name, const Operands &arguments,
                  const std::function<Operands()> &build);
Tensor markTensor(std::string_view name, const Operands &arguments,
                  const std::function<Tensor()> &build);

/// Core states a padded size, which no longer tells which amounts are constant.
Tensor markPadding(const Tensor &x, const Shape &low, const Shape &high,
                   PadMode mode, const Scalar &value,
                   const std::function<Tensor()> &build);

} // namespace taper::ops
