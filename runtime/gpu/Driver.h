// All that the runtime asks of one kind of GPU. docs/adding-a-target.md walks
// through it.
#pragma once

#include "runtime/Status.h"
#include "runtime/gpu/GpuCode.h"

#include <memory>
#include <span>

namespace taper::runtime {

/// One of CUDA's, in whose order work runs. Null is the default, and OpenCL's
/// only one.
using Stream = void *;

struct GpuInfo {
  /// The product's name.
  std::string name;
  /// Equal for devices that can load each other's binaries.
  std::string identity;
  /// These are as in `codegen::GpuTarget`.
  int64_t capability = 0;
  int64_t groupThreads = 0, groupBytes = 0, argumentBytes = 0, units = 0;
  bool hasFloat16 = true, hasFloat64 = true, isProcessor = false;
  /// The most workgroups in a launch.
  int64_t mostGroups = 0;
  uint64_t memoryBytes = 0;
};

/// Kernels that are ready to launch. No work of theirs is left when it dies.
class LoadedModule {
public:
  virtual ~LoadedModule() = default;
  /// `arguments` start with the number of the first workgroup.
  virtual Status launch(Stream stream, size_t kernel,
                        std::span<int64_t> arguments, int64_t groups) = 0;
};

/// One device. Any thread may call it. Its addresses can be added to, but the
/// host cannot read them.
class Driver {
public:
  virtual ~Driver() = default;

  /// Comes once before all that follows, since it may cost time and memory.
  virtual Status open() = 0;
  /// Aligned to a cache line or more. If it lacks room, the error starts with
  /// `kOutOfMemory`.
  virtual Expected<void *> allocate(uint64_t bytes) = 0;
  /// No work that uses it is left.
  virtual void free(void *data) = 0;
  virtual Expected<uint64_t> getFreeBytes() = 0;

  /// These two return once they are done with the host's memory.
  virtual Status upload(Stream stream, void *to, const void *from,
                        uint64_t bytes) = 0;
  virtual Status download(Stream stream, void *to, const void *from,
                          uint64_t bytes) = 0;
  /// These two do not wait.
  virtual Status copy(Stream stream, void *to, const void *from,
                      uint64_t bytes) = 0;
  virtual Status setWord(Stream stream, void *to, uint32_t word) = 0;
  /// Refuses a stream that would not simply run its work.
  virtual Status checkStream(Stream stream) { return {}; }
  /// Makes sure that the work so far will start without a further call.
  virtual Status submit(Stream stream) = 0;
  /// Waits for the work of all streams.
  virtual Status synchronize() = 0;

  /// Builds `code.source` into a binary.
  virtual Expected<std::string> build(const GpuModuleCode &code) = 0;
  /// Loads `code.binary`.
  virtual Expected<std::unique_ptr<LoadedModule>>
  load(const GpuModuleCode &code) = 0;

  GpuInfo info;
};

using Drivers = std::vector<std::unique_ptr<Driver>>;

/// At least one each, or else why there is none.
Expected<Drivers> findOpenClDevices();
Expected<Drivers> findCudaDevices();

} // namespace taper::runtime
