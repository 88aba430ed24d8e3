#include "runtime/ThreadPool.h"

#include "runtime/Memory.h"
#include "runtime/Threads.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <linux/futex.h>
#include <pthread.h>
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

namespace {

class alignas(kCacheLine) Worker {
public:
  bool start(int number) {
    thread = number;
    state = Idle;
    // The application's threads handle its signals. Faults stay unblocked, so
    // that crash handlers see them.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF})
      sigdelset(&blocked, signal);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t handle;
    int error = pthread_create(&handle, nullptr, serve, this);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return error == 0 && pthread_detach(handle) == 0;
  }

  void offer(PoolJob *newJob, void *newContext) {
    job = newJob;
    context = newContext;
    if (state.exchange(Offered) == Asleep)
      wake();
  }

  /// Withdraws the offer, or waits for the job if the worker has taken it.
  void finish() {
    if (change(Offered, Idle))
      return;
    auto isDone = [&] {
      State now = state.load(std::memory_order_acquire);
      return now == Idle || now == Asleep;
    };
    if (!spinUntil(isDone) && change(Running, Awaited))
      sleepWhile(Awaited);
  }

private:
  enum State : uint32_t { Idle, Asleep, Offered, Running, Awaited };

  static void *serve(void *pointer) {
    pthread_setname_np(pthread_self(), "taper");
    Worker &self = *static_cast<Worker *>(pointer);
    auto isOffered = [&] {
      return self.state.load(std::memory_order_relaxed) == Offered;
    };
    for (;;) {
      if (!spinUntil(isOffered) && self.change(Idle, Asleep))
        self.sleepWhile(Asleep);
      if (!self.change(Offered, Running))
        continue;
      self.job(self.context, self.thread);
      if (self.state.exchange(Idle) == Awaited)
        self.wake();
    }
  }

  bool change(State from, State to) {
    return state.compare_exchange_strong(from, to);
  }
  void sleepWhile(State value) {
    while (state == value)
      syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, value, nullptr);
  }
  void wake() {
    // Both the worker and the caller may be waiting.
    syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 2);
  }

  std::atomic<State> state = Idle;
  PoolJob *job = nullptr;
  void *context = nullptr;
  int thread = 0;
};

/// Workers start when first needed and last as long as the process.
struct Pool {
  std::atomic<bool> isBusy = false;
  int started = 0;
  Worker workers[kMostThreads - 1];
};

} // namespace

static constinit Pool pool;

/// A child process has none of its parent's workers.
[[gnu::constructor]] static void forgetWorkersAfterFork() {
  pthread_atfork(nullptr, nullptr, [] {
    pool.started = 0;
    pool.isBusy = false;
  });
}

void offerToPool(int threads, PoolJob *job, void *context) {
  if (pool.isBusy.exchange(true, std::memory_order_acquire))
    return job(context, 0);

  while (pool.started < threads - 1 &&
         pool.workers[pool.started].start(pool.started + 1))
    ++pool.started;
  int helpers = std::min(threads - 1, pool.started);
  for (int i = 0; i < helpers; ++i)
    pool.workers[i].offer(job, context);
  job(context, 0);
  for (int i = 0; i < helpers; ++i)
    pool.workers[i].finish();
  pool.isBusy.store(false, std::memory_order_release);
}

} // namespace taper::runtime
