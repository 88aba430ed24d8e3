// Ctrl-C during work that Python cannot interrupt.
#pragma once

#include "mlir/IR/MLIRContext.h"

#include <csignal>

namespace taper::python {

/// While it lives, a SIGINT that Python would raise as KeyboardInterrupt on
/// this thread also stops the work in `context`. Python still gets the signal.
/// Make and destroy it with the GIL held.
class InterruptScope {
public:
  explicit InterruptScope(const mlir::MLIRContext &context);
  ~InterruptScope();
  InterruptScope(const InterruptScope &) = delete;
  InterruptScope &operator=(const InterruptScope &) = delete;

private:
  bool isWatching = false;
};

} // namespace taper::python
