// The threads that run kernels.
#pragma once

#include <cstdint>

namespace taper::runtime {

inline constexpr int kMostThreads = 256;

/// The processors that this process may use, or fewer if OpenMP's setting says
/// so: `OMP_NUM_THREADS`, and later `torch.set_num_threads`.
int getDefaultThreads();

/// Does items [begin, end). Calls that run at once get different values of
/// `thread`, which is below the number of threads asked for.
using RangeBody = void(void *context, int thread, int64_t begin, int64_t end);

/// Does items [0, count) on up to `threads` threads, this one among them, and
/// waits for them. Each range starts at a multiple of `grain`. A thread works
/// through an equal share in order, and then takes from the end of another's.
void parallelFor(int threads, int64_t count, int64_t grain, RangeBody *body,
                 void *context);

} // namespace taper::runtime
