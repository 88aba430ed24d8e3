#include "compiler/Core/Interrupt.h"

#include "mlir/IR/Diagnostics.h"

#include <atomic>

namespace taper::core {

static std::atomic<const mlir::MLIRContext *> interrupted = nullptr;

void interrupt(const mlir::MLIRContext *context) { interrupted = context; }

mlir::LogicalResult checkInterrupt(mlir::Location loc) {
  if (interrupted.load(std::memory_order_relaxed) != loc.getContext())
    return mlir::success();
  return mlir::emitError(loc, "interrupted");
}

} // namespace taper::core
