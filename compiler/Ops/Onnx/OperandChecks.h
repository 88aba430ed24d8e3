// Checks of a node's operands where ATen would promote or be lenient.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops::onnx {

/// Gives `x`.
inline Tensor requireFloats(const Tensor &x) {
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  return x;
}

/// Gives `x`.
inline Tensor requireNumbers(const Tensor &x) {
  require(x.isFloat() || isInteger(x.dtype()),
          "the input must hold floats or integers, but is {0}", x.dtype());
  return x;
}

/// ONNX never promotes. Gives the dtype.
inline DType requireOneDType(const Tensors &operands) {
  require(!operands.empty(), "there must be at least one input");
  DType dtype = operands.front().dtype();
  for (const Tensor &operand : operands)
    require(operand.dtype() == dtype,
            "the operands must have one dtype, but are {0} and {1}", dtype,
            operand.dtype());
  return dtype;
}

} // namespace taper::ops::onnx
