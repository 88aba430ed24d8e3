#include "python/native/Interrupts.h"

#include "compiler/Core/Interrupt.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <unistd.h>

namespace nb = nanobind;

namespace taper::python {

static std::atomic<const mlir::MLIRContext *> watched = nullptr;
static struct sigaction pythons;

static void onInterrupt(int number) {
  core::interrupt(watched);
  pythons.sa_handler(number);
}

/// A handler of the user's may mean for the work to go on.
static bool raisesKeyboardInterrupt() {
  nb::object signal = nb::module_::import_("_signal");
  return gettid() == getpid() && signal.attr("getsignal")(SIGINT).is(
                                     signal.attr("default_int_handler"));
}

InterruptScope::InterruptScope(const mlir::MLIRContext &context) {
  if (watched || !raisesKeyboardInterrupt() ||
      sigaction(SIGINT, nullptr, &pythons) != 0 ||
      (pythons.sa_flags & SA_SIGINFO) || pythons.sa_handler == SIG_DFL ||
      pythons.sa_handler == SIG_IGN)
    return;
  watched = &context;
  struct sigaction own = pythons;
  own.sa_handler = onInterrupt;
  sigaction(SIGINT, &own, nullptr);
  isWatching = true;
}

InterruptScope::~InterruptScope() {
  if (!isWatching)
    return;
  sigaction(SIGINT, &pythons, nullptr);
  watched = nullptr;
  core::interrupt(nullptr);
}

} // namespace taper::python
