#pragma once

#include "runtime/gpu/Gpu.h"

namespace taper::runtime {

/// Where a call's work and memory go: to a stream of a GPU, or else the host.
struct Queue {
  Expected<Buffer> allocate(uint64_t bytes) const {
    return gpu ? gpu->allocate(bytes, stream) : allocateBuffer(bytes);
  }
  /// Each of the two lies on the host or on this GPU.
  Status copy(const TensorView &from, const TensorView &to) const;
  Status copyBytes(const void *from, Gpu *fromGpu, void *to, Gpu *toGpu,
                   int64_t bytes) const;
  /// As those of `Driver`, which there must be.
  Status checkStream() const;
  Status submit() const;

  Gpu *gpu = nullptr;
  Stream stream = nullptr;
};

} // namespace taper::runtime
