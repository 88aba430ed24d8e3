#include "runtime/ThreadPool.h"

#include "runtime/Threads.h"

#include <algorithm>
#include <csignal>
#include <pthread.h>

namespace taper::runtime {

// Workers start when first needed and last as long as the process.
static constinit Worker workers[kMostThreads - 1];
static int started = 0;
static std::atomic<bool> isBusy = false;

/// A child process has none of its parent's workers.
[[gnu::constructor]] static void forgetWorkersAfterFork() {
  pthread_atfork(nullptr, nullptr, [] {
    started = 0;
    isBusy = false;
  });
}

static void *serve(void *pointer) {
  pthread_setname_np(pthread_self(), "taper");
  auto *worker = static_cast<Worker *>(pointer);
  worker->serve(int(worker - workers) + 1);
  return nullptr;
}

static bool start(Worker &worker) {
  // A fork may have caught it in any state.
  std::construct_at(&worker);
  // The application's threads handle its signals. Faults stay unblocked, so
  // that crash handlers see them.
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF})
    sigdelset(&blocked, signal);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t handle;
  int error = pthread_create(&handle, nullptr, serve, &worker);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return error == 0 && pthread_detach(handle) == 0;
}

void shareWithPool(int helpers, Job *job, void *context) {
  if (isBusy.exchange(true, std::memory_order_acquire))
    return job(context, 0);
  while (started < helpers && start(workers[started]))
    ++started;
  shareJob({workers, size_t(std::min(helpers, started))}, job, context);
  isBusy.store(false, std::memory_order_release);
}

} // namespace taper::runtime
