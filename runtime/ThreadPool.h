// The runtime's own worker threads.
#pragma once

namespace taper::runtime {

using PoolJob = void(void *context, int thread);

/// Runs `job` here as thread 0, and meanwhile offers it to workers 1 to
/// `threads - 1`. Waits only for those that took it up, which is none if the
/// pool is busy with another caller's job.
void offerToPool(int threads, PoolJob *job, void *context);

} // namespace taper::runtime
