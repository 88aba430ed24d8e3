#include "runtime/Threads.h"

#include "runtime/OpenMp.h"
#include "runtime/Processors.h"
#include "runtime/ThreadPool.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace taper::runtime {

int getDefaultThreads() {
  static const int quota = std::min(getCpuQuota(), kMostThreads);
  if (const OpenMp *openMp = OpenMp::findLoaded())
    return std::min({quota, openMp->processors, openMp->getMaxThreads()});

  static const int threads = [] {
    const char *setting = std::getenv("OMP_NUM_THREADS");
    long asked = setting ? std::strtol(setting, nullptr, 10) : 0;
    int most = std::min(quota, countAllowedProcessors());
    return asked > 0 && asked < most ? int(asked) : most;
  }();
  return threads;
}

namespace {

/// Chunks [begin, end) of a launch.
struct alignas(8) Range {
  uint32_t begin, end;
};

/// The chunks that a thread has yet to start.
struct alignas(kCacheLine) Share {
  /// Removes a fraction from one end, rounding up. Empty if nothing is left.
  Range take(bool fromFront, uint32_t divisor) {
    std::atomic_ref<Range> shared(left);
    Range old = shared.load(std::memory_order_relaxed);
    while (old.begin != old.end) {
      uint32_t count = (old.end - old.begin + divisor - 1) / divisor;
      uint32_t cut = fromFront ? old.begin + count : old.end - count;
      Range front = {old.begin, cut}, back = {cut, old.end};
      if (shared.compare_exchange_weak(old, fromFront ? back : front,
                                       std::memory_order_relaxed))
        return fromFront ? front : back;
    }
    return old;
  }

  void refill(Range range) {
    std::atomic_ref<Range>(left).store(range, std::memory_order_relaxed);
  }

  Range left;
};

struct Launch {
  /// Returns once every chunk has been started, so any one thread can finish
  /// the launch if the others never arrive.
  void work(int thread) {
    do {
      // Shrinking steps keep the calls few, yet leave something to steal.
      for (Range range = shares[thread].take(true, 3); range.begin != range.end;
           range = shares[thread].take(true, 3))
        body(context, thread, range.begin * chunkItems,
             range.end == chunks ? count : range.end * chunkItems);
    } while (steal(thread));
  }

  bool steal(int thread) {
    for (int step = 1; step < threads; ++step) {
      Range range = shares[(thread + step) % threads].take(false, 2);
      if (range.begin != range.end) {
        shares[thread].refill(range);
        return true;
      }
    }
    return false;
  }

  RangeBody *body;
  void *context;
  int64_t count, chunkItems, chunks;
  int threads;
  Share shares[kMostThreads];
};

} // namespace

static int64_t divideUp(int64_t dividend, int64_t divisor) {
  return (dividend - 1) / divisor + 1;
}

Team::Team(int threads)
    : threads(threads > 0 ? std::min(threads, kMostThreads)
                          : getDefaultThreads()) {}

void Team::borrowOpenMp(const std::function<void()> &body) {
  const OpenMp *openMp = threads > 1 ? OpenMp::findLoaded() : nullptr;
  if (!openMp || openMp->getMaxThreads() < 2)
    return body();

  // One region spans all launches, since each region ends in a barrier.
  std::vector<Worker> workers(threads - 1);
  auto region = [&] {
    if (int thread = openMp->getThreadNumber())
      return workers[thread - 1].serve(thread);
    borrowed = workers;
    body();
    borrowed = {};
    for (Worker &worker : workers)
      worker.dismiss();
  };
  openMp->parallel(
      [](void *pointer) { (*static_cast<decltype(region) *>(pointer))(); },
      &region, threads, /*flags=*/0);
}

void Team::parallelFor(int64_t count, int64_t grain, RangeBody *body,
                       void *context) {
  if (count <= 0)
    return;
  grain = std::max<int64_t>(grain, 1);
  if (threads < 2 || count / grain < 2)
    return body(context, 0, 0, count);

  // Finer chunks than these would not balance the threads any better.
  constexpr int64_t kMostChunksPerThread = 128;
  Launch launch;
  launch.body = body;
  launch.context = context;
  launch.count = count;
  launch.threads = int(std::min<int64_t>(threads, count / grain));
  launch.chunkItems = grain * divideUp(divideUp(count, grain),
                                       launch.threads * kMostChunksPerThread);
  launch.chunks = divideUp(count, launch.chunkItems);
  for (int i = 0; i < launch.threads; ++i)
    launch.shares[i].left = {
        uint32_t(launch.chunks * i / launch.threads),
        uint32_t(launch.chunks * (i + 1) / launch.threads)};

  shared = true;
  Job *job = [](void *pointer, int thread) {
    static_cast<Launch *>(pointer)->work(thread);
  };
  auto share = [&] {
    if (borrowed.empty())
      shareWithPool(launch.threads - 1, job, &launch);
    else
      shareJob(borrowed.first(launch.threads - 1), job, &launch);
  };
  if (borrowed.empty())
    borrowOpenMp(std::ref(share));
  else
    share();
}

} // namespace taper::runtime
