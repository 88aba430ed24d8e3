// What finishes a function that definitions have built.
#pragma once

#include "mlir/IR/Builders.h"

namespace taper::ops {

/// Definitions build every result of their operator, used or not.
void eraseDeadOps(mlir::Block &block);

/// The attributes of a complex argument or result, once it is a real tensor.
/// The axis of its parts is innermost.
mlir::DictionaryAttr markComplex(mlir::DictionaryAttr attributes,
                                 mlir::Builder &builder);

} // namespace taper::ops
