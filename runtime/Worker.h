// The hand-over of jobs to one other thread.
#pragma once

#include "runtime/Memory.h"

#include <span>

namespace taper::runtime {

using Job = void(void *context, int thread);

class alignas(kCacheLine) Worker {
public:
  /// Runs on the working thread, and does jobs as `thread` until dismissed.
  void serve(int thread);

  void offer(Job *newJob, void *newContext);
  /// Withdraws the offer, or waits for the job if it has been taken up.
  void finish();
  void dismiss() { offer(nullptr, nullptr); }

private:
  enum State : uint32_t { Idle, Asleep, Offered, Running, Awaited };

  bool change(State from, State to) {
    return state.compare_exchange_strong(from, to);
  }
  void sleepWhile(State value);
  void wake();

  std::atomic<State> state = Idle;
  Job *job = nullptr;
  void *context = nullptr;
};

/// Runs `job` here as thread 0, and meanwhile offers it to `workers`. A worker
/// that is slow to wake, or has lost its processor, is not waited for.
void shareJob(std::span<Worker> workers, Job *job, void *context);

} // namespace taper::runtime
