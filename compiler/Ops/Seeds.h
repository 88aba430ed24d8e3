// Gives a function that draws random numbers the argument that seeds them.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace taper::ops {

/// Derives each key that `drawKey` left open in `function` from a new last
/// argument. Does nothing if there is none. An Emitter must be alive.
void bindSeed(mlir::func::FuncOp function);

} // namespace taper::ops
