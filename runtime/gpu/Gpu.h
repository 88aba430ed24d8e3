// A GPU: its driver, with an allocator and copies between any layouts.
#pragma once

#include "runtime/Memory.h"
#include "runtime/Strided.h"
#include "runtime/gpu/Driver.h"

#include <map>
#include <mutex>
#include <unordered_map>

namespace taper::runtime {

/// It lasts as long as the process, and any thread may call it.
class Gpu {
public:
  /// `target` is "opencl" or "cuda", perhaps with a number, as in "cuda:1".
  static Expected<Gpu *> open(std::string_view target);
  /// The devices of every driver that is installed. It opens none.
  static std::vector<const Gpu *> list();

  Gpu(std::string api, int number, std::unique_ptr<Driver> driver);

  /// As "cuda:1".
  std::string getTarget() const { return api + ":" + std::to_string(number); }
  const GpuInfo &getInfo() const { return driver->info; }
  /// Fails in a forked process, which drivers do not survive.
  Expected<Driver *> getDriver();
  Status synchronize();

  /// Memory that is freed serves later work on the same stream, which cannot
  /// overtake the work that used it.
  Expected<Buffer> allocate(uint64_t bytes, Stream stream);
  /// For `BufferDeleter`.
  void free(void *data);
  void releaseCache();
  uint64_t getCachedBytes() const { return idleBytes; }
  MemoryUsage usage;

  /// Checks that the device can run `code`. If that holds no binary of this
  /// driver's, it gets one.
  Expected<std::unique_ptr<LoadedModule>> load(GpuCode &code);
  /// Makes as many launches as the driver needs. It sets `arguments[0]`.
  Status launch(LoadedModule &module, Stream stream, size_t kernel,
                std::span<int64_t> arguments, int64_t groups);

  /// As `runtime::copy`, where one or both lie on this device. If one there is
  /// not dense, some program must have been loaded.
  Status copy(const TensorView &from, const TensorView &to, Stream stream);

  const std::string api;
  const int number;

private:
  struct Block {
    uint64_t capacity, bytes;
    Stream stream;
  };

  Expected<std::unique_ptr<LoadedModule>> loadModule(GpuModuleCode &code);
  Expected<LoadedModule *> getCopier();
  Status copyWithin(const TensorView &from, const TensorView &to,
                    Stream stream);
  Status transfer(const TensorView &from, const TensorView &to, Stream stream);

  std::unique_ptr<Driver> driver;
  std::once_flag opening;
  Status opened;

  std::mutex memoryMutex;
  std::unordered_map<void *, Block> used;
  /// By stream and capacity.
  std::map<std::pair<Stream, uint64_t>, std::vector<void *>> idle;
  std::atomic<uint64_t> idleBytes = 0;
  /// Of `used`, since the cache was last released.
  uint64_t usedBytes = 0, mostUsedBytes = 0;

  std::mutex copierMutex;
  GpuModuleCode copierCode;
  std::unique_ptr<LoadedModule> copier;
};

/// True in a process that was forked after it had opened a driver.
bool hasLostDrivers();

} // namespace taper::runtime
