#include "runtime/Worker.h"

#include <chrono>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace taper::runtime {

using namespace std::chrono_literals;

/// Spins until `isDone`, and returns false if that takes too long. This bridges
/// the gaps between launches and between calls in a loop, where waking a thread
/// would cost tens of microseconds each time.
template <typename Predicate>
static bool spinUntil(Predicate isDone) {
  if (isDone())
    return true;
  auto start = std::chrono::steady_clock::now();
  for (;;) {
    for (int i = 0; i < 64; ++i) {
      if (isDone())
        return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 1ms)
      return false;
    // The thread that we wait for may need this processor.
    if (waited > 20us)
      sched_yield();
  }
}

void Worker::serve(int thread) {
  auto isOffered = [&] {
    return state.load(std::memory_order_relaxed) == Offered;
  };
  for (;;) {
    if (!spinUntil(isOffered) && change(Idle, Asleep))
      sleepWhile(Asleep);
    if (!change(Offered, Running))
      continue;
    if (!job)
      return;
    job(context, thread);
    if (state.exchange(Idle) == Awaited)
      wake();
  }
}

void Worker::offer(Job *newJob, void *newContext) {
  job = newJob;
  context = newContext;
  if (state.exchange(Offered) == Asleep)
    wake();
}

void Worker::finish() {
  if (change(Offered, Idle))
    return;
  auto isDone = [&] {
    return state.load(std::memory_order_acquire) != Running;
  };
  if (!spinUntil(isDone) && change(Running, Awaited))
    sleepWhile(Awaited);
}

void Worker::sleepWhile(State value) {
  while (state == value)
    syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void Worker::wake() {
  // Both the worker and the caller may be waiting.
  syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 2);
}

void shareJob(std::span<Worker> workers, Job *job, void *context) {
  for (Worker &worker : workers)
    worker.offer(job, context);
  job(context, 0);
  for (Worker &worker : workers)
    worker.finish();
}

} // namespace taper::runtime
