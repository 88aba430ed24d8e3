// The steps of ONNX's affine quantisation.
//
// A tie decides an integer, so each step has ONNX Runtime's order and
// precision. Unlike PyTorch's, it divides by the scale.
#pragma once

#include "compiler/Ops/Onnx/Types.h"

namespace taper::ops::onnx {

/// A parameter for the whole tensor, as a 0-d tensor.
Tensor lone(const Tensor &parameter);

/// A parameter that is lone, or a vector along `dim` of `x`, shaped to
/// broadcast to `x`.
Tensor perAxis(const Tensor &parameter, const Tensor &x, int64_t dim);

/// Gives each of `extent` places along `axis` the parameter of its block.
Tensor repeatBlocks(const Tensor &parameter, int64_t axis, int64_t block,
                    const Size &extent);

/// A scale's values in float32.
Tensor readScale(const Tensor &scale);

/// The values of the quantised tensor `x`, as int32, or as float32 if it holds
/// floats. `zero` is required to have its dtype, and is subtracted once `place`
/// has shaped it.
Tensor readSteps(const Tensor &x, const optional<Tensor> &zero,
                 const std::function<Tensor(const Tensor &)> &place = lone);

/// Rounds float32 steps, adds the zero point's values and saturates. NaN gives
/// the least integer.
Tensor storeSteps(const Tensor &steps, const Tensor &zero, DType dtype,
                  bool saturates = true);

/// `storeSteps` by a lone zero point, which also gives the dtype.
Tensor storeSteps(const Tensor &steps, const Tensor &zero);

/// The uint8 values, the scale and the zero point of DynamicQuantizeLinear.
Tensors quantizeDynamically(const Tensor &x);

/// The product of the operands' steps. A zero point that is a vector has one
/// element for each row of `a`, or for each column of `b`.
Tensor multiplySteps(const Tensor &a, const optional<Tensor> &aZero,
                     const Tensor &b, const optional<Tensor> &bZero);

/// The product of the operands' scales, shaped to broadcast to `multiplySteps`.
Tensor multiplyScales(const Tensor &a, const Tensor &aScale, const Tensor &b,
                      const Tensor &bScale);

/// Cuts the last axis, a stream of unsigned `from`-bit numbers with the lowest
/// bit first, into `count` numbers of `to` bits. Bits beyond its end are 0.
/// Gives int32, or int64 if either width is over 16. Neither may be over 63.
Tensor regroupBits(const Tensor &x, int from, int to, const Size &count);

} // namespace taper::ops::onnx
