// The runtime's own threads.
#pragma once

#include "runtime/Worker.h"

namespace taper::runtime {

/// Shares `job` with `helpers` of the pool's workers, or with none if the pool
/// is busy with another caller's job.
void shareWithPool(int helpers, Job *job, void *context);

} // namespace taper::runtime
