// The threads that run kernels.
#pragma once

#include "runtime/Worker.h"

#include <functional>

namespace taper::runtime {

inline constexpr int kMostThreads = 256;

/// The processors that this process may use, or fewer if OpenMP's setting says
/// so: `OMP_NUM_THREADS`, and later `torch.set_num_threads`.
int getDefaultThreads();

/// Does items [begin, end). Calls that run at once get different values of
/// `thread`, which is below the size of the team.
using RangeBody = void(void *context, int thread, int64_t begin, int64_t end);

/// The threads of one call: the caller, and helpers from the runtime's pool.
class Team {
public:
  /// 0 asks for the default number.
  explicit Team(int threads);
  int size() const { return threads; }

  /// Runs `body` on this thread. If the process uses GNU OpenMP, its threads
  /// are the helpers meanwhile. They spin for milliseconds after each of
  /// PyTorch's operators, and the pool would have to compete with them.
  /// Outside it, each launch borrows them for itself.
  void borrowOpenMp(const std::function<void()> &body);

  /// Does items [0, count) and waits for them. Each range starts at a multiple
  /// of `grain`. A thread works through an equal share in order, and then takes
  /// from the end of another's.
  void parallelFor(int64_t count, int64_t grain, RangeBody *body,
                   void *context);
  /// True once any work has been large enough to share.
  bool hasShared() const { return shared; }

private:
  int threads;
  bool shared = false;
  std::span<Worker> borrowed;
};

} // namespace taper::runtime
