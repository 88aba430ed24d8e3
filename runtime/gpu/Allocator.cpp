// A GPU's caching allocator. Asking the driver each time would wait for the
// device.
#include "runtime/gpu/Gpu.h"

#include <bit>

namespace taper::runtime {

/// Eight capacities for each doubling waste little, and are often reused.
static uint64_t chooseCapacity(uint64_t bytes) {
  constexpr uint64_t least = 512;
  return alignUp(std::max(bytes, least),
                 std::max(std::bit_floor(bytes) / 8, least));
}

Expected<Buffer> Gpu::allocate(uint64_t bytes, Stream stream) {
  if (Expected<Driver *> usable = getDriver(); usable.failed())
    return usable.error();
  auto refuse = [&](const std::string &reason) {
    return Error{"out of memory on " + getTarget() + " (" + getInfo().name +
                 "): cannot allocate " + std::to_string(bytes) +
                 " bytes beside the " + std::to_string(usage.bytes.current) +
                 " in use; " + reason};
  };
  if (bytes > getInfo().memoryBytes)
    return refuse("it has " + std::to_string(getInfo().memoryBytes));

  Block block{chooseCapacity(bytes), bytes, stream};
  void *data = nullptr;
  std::unique_lock lock(memoryMutex);
  if (auto found = idle.find({stream, block.capacity});
      found != idle.end() && !found->second.empty()) {
    data = found->second.back();
    found->second.pop_back();
    idleBytes -= block.capacity;
  } else {
    // Sizes that keep changing must not fill the device with idle blocks.
    constexpr uint64_t alwaysKept = 256 << 20;
    bool isBloated = idleBytes > std::max(2 * mostUsedBytes, alwaysKept);
    lock.unlock();
    if (isBloated)
      releaseCache();
    Expected<void *> fresh = driver->allocate(block.capacity);
    if (fresh.failed()) {
      releaseCache();
      block.capacity = alignUp(std::max<uint64_t>(bytes, 1), kCacheLine);
      fresh = driver->allocate(block.capacity);
    }
    if (fresh.failed()) {
      const std::string &reason = fresh.error().message;
      return reason.starts_with(kOutOfMemory)
                 ? refuse(reason.substr(reason.find(": ") + 2))
                 : fresh.error();
    }
    data = *fresh;
    lock.lock();
  }
  used[data] = block;
  usedBytes += block.capacity;
  mostUsedBytes = std::max(mostUsedBytes, usedBytes);
  usage.add(int64_t(bytes), idleBytes);
  return Buffer(data, {this});
}

void Gpu::free(void *data) {
  if (hasLostDrivers())
    return;
  std::scoped_lock lock(memoryMutex);
  Block block = used.extract(data).mapped();
  idle[{block.stream, block.capacity}].push_back(data);
  idleBytes += block.capacity;
  usedBytes -= block.capacity;
  usage.remove(int64_t(block.bytes));
}

void Gpu::releaseCache() {
  if (hasLostDrivers())
    return;
  decltype(idle) blocks;
  {
    std::scoped_lock lock(memoryMutex);
    blocks.swap(idle);
    idleBytes = 0;
    mostUsedBytes = usedBytes;
  }
  // A device that has failed runs nothing more, and the next call will say so.
  if (!blocks.empty())
    (void)driver->synchronize();
  for (const auto &[kind, addresses] : blocks)
    for (void *data : addresses)
      driver->free(data);
}

} // namespace taper::runtime
