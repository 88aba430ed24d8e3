// Narrow tensors where the torch dialect has them. Only ONNX's functions may:
// PyTorch's operators have no definitions for these dtypes.
#pragma once

#include "compiler/Ops/Narrow.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"

namespace taper::ops {

/// The dtype of a torch tensor type, if it is narrow.
std::optional<DType> findNarrowDType(mlir::Type type);

/// The torch type of a narrow tensor's codes. Any other type gives itself.
mlir::Type getCodesType(mlir::Type type);

/// A constant of any dtype. Narrow data has one element in each byte.
Tensor readAnyElements(mlir::ElementsAttr value);

} // namespace taper::ops
