// ONNX's narrow element types, and which operators may meet them.
#pragma once

#include "compiler/Ops/Narrow.h"
#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

/// As `getDType`, but the dtype may be narrow.
DType getAnyDType(int64_t code);

/// What the definition of an operator gets for a narrow tensor.
enum class NarrowRule : uint8_t {
  /// Nothing: the node is unsupported.
  Refuse,
  /// The tensor as it is.
  Pass,
  /// Its values.
  Decode,
  /// Its codes, which it only moves. The results are codes of the same dtype.
  Move,
};

/// `name` has no domain.
NarrowRule getNarrowRule(std::string_view name);

} // namespace taper::ops::onnx
