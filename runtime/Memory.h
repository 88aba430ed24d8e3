// Memory for code, constants, arenas and results.
#pragma once

#include "runtime/Status.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace taper::runtime {

class Gpu;

inline constexpr size_t kCacheLine = 64;

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// Memory that is mapped from the kernel.
class Pages {
public:
  Pages() = default;
  Pages(Pages &&other) noexcept { *this = std::move(other); }
  Pages &operator=(Pages &&other) noexcept {
    std::swap(start, other.start);
    std::swap(length, other.length);
    return *this;
  }
  ~Pages();

  /// Zeroed pages, and huge ones if they are worth it.
  static Expected<Pages> allocate(uint64_t bytes);
  /// The start of an open file, to be read only.
  static Expected<Pages> map(int descriptor, uint64_t bytes);
  /// Ensures room for `bytes`. Growing loses the contents.
  Status reserve(uint64_t bytes);

  char *data() const { return start; }
  size_t size() const { return length; }

private:
  char *start = nullptr;
  size_t length = 0;
};

/// A tensor's memory: aligned to a cache line, not initialised and never null.
struct BufferDeleter {
  void operator()(void *data) const;

  /// Whose memory it is, or null for the host's.
  Gpu *gpu = nullptr;
};
using Buffer = std::unique_ptr<void, BufferDeleter>;

/// Large buffers are recycled, since faulting in fresh pages can take longer
/// than the kernel that fills them.
Expected<Buffer> allocateBuffer(uint64_t bytes);
void releaseIdleBuffers();
uint64_t countIdleBytes();

/// A quantity that threads add to and take from.
struct Tally {
  void add(int64_t amount);

  std::atomic<int64_t> current = 0, peak = 0;
  /// What has been added since `current` was `start`.
  std::atomic<int64_t> added = 0, start = 0;
};

/// Counts buffers until they are freed, and must outlive them.
struct MemoryUsage {
  /// A buffer of the host's, which leaves the count by itself.
  void add(const Buffer &buffer);
  /// `idle` is how many bytes are cached beside it.
  void add(int64_t bufferBytes, uint64_t idle);
  void remove(int64_t bufferBytes);
  void resetPeaks();
  void resetTotals();

  Tally buffers, bytes;
  /// Of `bytes` and the idle ones together.
  std::atomic<int64_t> peakReserved = 0;
};

/// Keeps up to `N` idle objects for any thread to take. It has no lock that a
/// fork could copy while held, and no destructor that could run during a call.
template <typename T, size_t N>
class Shelf {
public:
  /// Null if there is none.
  std::unique_ptr<T> take() {
    for (std::atomic<T *> &slot : slots)
      if (slot.load(std::memory_order_relaxed))
        if (T *item = slot.exchange(nullptr))
          return std::unique_ptr<T>(item);
    return nullptr;
  }

  /// A full shelf drops its objects in turn.
  void put(std::unique_ptr<T> item) {
    T *pointer = item.release();
    for (std::atomic<T *> &slot : slots)
      if (T *empty = nullptr; slot.compare_exchange_strong(empty, pointer))
        return;
    delete slots[evictions++ % N].exchange(pointer);
  }

  void clear() {
    for (std::atomic<T *> &slot : slots)
      delete slot.exchange(nullptr);
  }

private:
  std::atomic<T *> slots[N] = {};
  std::atomic<size_t> evictions = 0;
};

} // namespace taper::runtime
