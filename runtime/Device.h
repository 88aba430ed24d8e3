// What an eager back end needs of the hardware that programs run on.
#pragma once

#include "runtime/Program.h"

namespace taper::runtime {

/// The arguments of `Program::run`. A 0-d input may be in the host's memory.
struct Invocation {
  std::span<const TensorView> inputs;
  std::span<const Place> places;
  std::optional<uint64_t> seed;
};

/// Any thread may call it. Work ends in the order in which a thread gave it.
class Device {
public:
  virtual ~Device() = default;

  /// Whose memory its tensors are in, or null for the host's.
  virtual Gpu *getGpu() = 0;

  virtual Expected<Buffer> allocate(uint64_t bytes) = 0;
  /// Gives freed memory back to the system.
  virtual void releaseCache() = 0;
  /// Of what `allocate` and `run` gave.
  virtual MemoryUsage &getUsage() = 0;
  virtual uint64_t getCachedBytes() = 0;
  virtual std::pair<uint64_t, uint64_t> getFreeAndTotalBytes() = 0;

  /// As `runtime::copy`. One of the two may be in the host's memory.
  virtual Status copy(const TensorView &from, const TensorView &to) = 0;

  virtual Expected<std::vector<Result>> run(const Program &program,
                                            const Invocation &invocation) = 0;
  /// Runs independent invocations, in one launch if it can. Their results all
  /// have places. Their tensors are dense vectors of one length, or 0-d. If the
  /// program `isElementwise`, it may be run on pieces of the vectors.
  virtual Status runTogether(const Program &program,
                             std::span<const Invocation> invocations,
                             bool isElementwise) = 0;

  /// Waits for all work.
  virtual Status synchronize() = 0;
};

/// It has finished its work whenever a call returns.
Device &getCpuDevice();

/// Where PyTorch's device "taper" keeps its tensors. Null until that exists.
Device *&getEagerDevice();

/// Its work goes to the default stream.
std::unique_ptr<Device> createGpuDevice(Gpu &gpu);

} // namespace taper::runtime
