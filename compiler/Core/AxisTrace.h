// Finds where a size arises.
#pragma once

#include "compiler/Core/Core.h"

namespace taper::core {

/// Follows an axis back to a static size or to the op that introduces it.
inline AxisRef traceAxis(AxisRef at) {
  while (getTensorType(at.tensor).isDynamicDim(at.axis)) {
    mlir::Operation *producer = at.tensor.getDefiningOp();
    std::optional<AxisRef> source =
        producer ? getSizeSource(producer, at.axis) : std::nullopt;
    if (!source)
      break;
    at = *source;
  }
  return at;
}

/// The `sizes` operand for a dynamic axis, if its producer has one.
inline mlir::Value getStatedSize(AxisRef at) {
  mlir::Operation *producer = at.tensor.getDefiningOp();
  std::optional<mlir::ValueRange> sizes =
      producer ? getSizeOperands(producer) : std::nullopt;
  mlir::RankedTensorType type = getTensorType(at.tensor);
  if (!sizes || !type.isDynamicDim(at.axis))
    return {};
  return (*sizes)[type.getDynamicDimIndex(at.axis)];
}

} // namespace taper::core
