#include "runtime/Memory.h"

#include "runtime/gpu/Gpu.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <sys/mman.h>
#include <unistd.h>

namespace taper::runtime {

static constexpr uint64_t kHugePage = 2 << 20;
/// More than any address space holds, and small enough to round up safely.
static constexpr uint64_t kMostBytes = uint64_t(1) << 60;

static Error outOfMemory(uint64_t bytes) {
  return {"out of memory: cannot allocate " + std::to_string(bytes) + " bytes"};
}

Pages::~Pages() {
  if (start)
    munmap(start, length);
}

Expected<Pages> Pages::allocate(uint64_t bytes) {
  if (bytes > kMostBytes)
    return outOfMemory(bytes);
  bool huge = bytes >= kHugePage / 2;
  size_t length =
      alignUp(std::max<uint64_t>(bytes, 1), huge ? kHugePage : getpagesize());
  // Only an aligned range can become a huge page, so map more and trim it.
  size_t slack = huge ? kHugePage : 0;
  void *mapping = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return outOfMemory(bytes);

  Pages pages;
  pages.start = static_cast<char *>(mapping);
  pages.length = length;
  if (huge) {
    auto address = reinterpret_cast<uintptr_t>(mapping);
    size_t head = alignUp(address, kHugePage) - address;
    pages.start += head;
    if (head)
      munmap(mapping, head);
    munmap(pages.start + length, slack - head);
    madvise(pages.start, length, MADV_HUGEPAGE);
  }
  return pages;
}

Expected<Pages> Pages::map(int descriptor, uint64_t bytes) {
  void *mapping = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (mapping == MAP_FAILED)
    return Error{std::string("it cannot be mapped: ") + std::strerror(errno)};
  Pages pages;
  pages.start = static_cast<char *>(mapping);
  pages.length = bytes;
  return pages;
}

Status Pages::reserve(uint64_t bytes) {
  if (start && bytes <= length)
    return {};
  *this = Pages();
  Expected<Pages> larger = allocate(bytes);
  if (larger.failed())
    return larger.error();
  *this = std::move(*larger);
  return {};
}

namespace {

/// Lies just before a buffer's data.
struct BufferHeader {
  /// One of these two is set.
  void *allocation;
  Pages *pages;
  int64_t bytes;
  MemoryUsage *usage;
};

/// The pages of freed buffers. A training step frees hundreds, and asks for the
/// same sizes again.
class Recycler {
public:
  /// The smallest that fits without much waste, or else null.
  std::unique_ptr<Pages> take(uint64_t bytes) {
    std::unique_ptr<Pages> pages;
    ifFree([&] {
      auto best = idle.end();
      for (auto each = idle.begin(); each != idle.end(); ++each)
        if (uint64_t size = (*each)->size();
            bytes <= size && size <= 2 * bytes &&
            (best == idle.end() || size <= (*best)->size()))
          best = each;
      if (best == idle.end())
        return;
      pages = std::move(*best);
      idleBytes -= pages->size();
      idle.erase(best);
    });
    return pages;
  }

  void noteUse(const Pages &pages) { usedBytes += pages.size(); }

  /// The oldest go once more are idle than twice the most that were lately in
  /// use.
  void put(std::unique_ptr<Pages> pages) {
    constexpr uint64_t mostBytes = uint64_t(2) << 30;
    constexpr size_t mostBuffers = 2048;
    uint64_t used = usedBytes.fetch_sub(pages->size());
    if (pages->size() > mostBytes / 4)
      return;
    ifFree([&] {
      if (++puts % (2 * mostBuffers) == 0)
        earlierPeak = std::exchange(peakBytes, 0);
      peakBytes = std::max(peakBytes, used);
      idleBytes += pages->size();
      idle.push_back(std::move(pages));
      while (idleBytes >
                 std::min(2 * std::max(peakBytes, earlierPeak), mostBytes) ||
             idle.size() > mostBuffers) {
        idleBytes -= idle.front()->size();
        idle.pop_front();
      }
    });
  }

  uint64_t countIdleBytes() const { return idleBytes; }

  void clear() {
    ifFree([&] {
      idle.clear();
      idleBytes = peakBytes = earlierPeak = 0;
    });
  }

private:
  /// It never waits, since a fork may have copied the lock while it was held.
  template <typename Body>
  void ifFree(Body body) {
    if (isBusy.test_and_set(std::memory_order_acquire))
      return;
    body();
    isBusy.clear(std::memory_order_release);
  }

  std::atomic_flag isBusy;
  std::atomic<uint64_t> usedBytes = 0, idleBytes = 0;
  std::deque<std::unique_ptr<Pages>> idle;
  uint64_t peakBytes = 0, earlierPeak = 0, puts = 0;
};

} // namespace

/// Below this, malloc reuses its memory.
static constexpr uint64_t kLeastRecycled = 128 << 10;

/// Buffers may come and go in the constructors and destructors of globals.
static Recycler &getRecycler() {
  static Recycler &recycler = *new Recycler;
  return recycler;
}

Expected<Buffer> allocateBuffer(uint64_t bytes) {
  if (bytes > kMostBytes)
    return outOfMemory(bytes);
  BufferHeader header = {.bytes = int64_t(bytes)};
  char *data;
  if (bytes < kLeastRecycled) {
    // glibc's aligned_alloc bypasses its per-thread cache.
    header.allocation = std::malloc(bytes + sizeof header + kCacheLine);
    if (!header.allocation)
      return outOfMemory(bytes);
    auto address = reinterpret_cast<uintptr_t>(header.allocation);
    data = static_cast<char *>(header.allocation) +
           (alignUp(address + sizeof header, kCacheLine) - address);
  } else {
    uint64_t needed = bytes + kCacheLine;
    std::unique_ptr<Pages> pages = getRecycler().take(needed);
    if (!pages) {
      Expected<Pages> fresh = Pages::allocate(needed);
      if (fresh.failed())
        return outOfMemory(bytes);
      pages = std::make_unique<Pages>(std::move(*fresh));
    }
    getRecycler().noteUse(*pages);
    data = pages->data() + kCacheLine;
    header.pages = pages.release();
  }
  reinterpret_cast<BufferHeader *>(data)[-1] = header;
  return Buffer(data);
}

void BufferDeleter::operator()(void *data) const {
  if (gpu)
    return gpu->free(data);
  BufferHeader header = static_cast<BufferHeader *>(data)[-1];
  if (header.usage)
    header.usage->remove(header.bytes);
  std::free(header.allocation);
  if (header.pages)
    getRecycler().put(std::unique_ptr<Pages>(header.pages));
}

void releaseIdleBuffers() { getRecycler().clear(); }

uint64_t countIdleBytes() { return getRecycler().countIdleBytes(); }

static void raiseTo(std::atomic<int64_t> &peak, int64_t value) {
  for (int64_t old = peak;
       old < value && !peak.compare_exchange_weak(old, value);)
    ;
}

void Tally::add(int64_t amount) {
  added += amount;
  raiseTo(peak, current += amount);
}

void MemoryUsage::add(const Buffer &buffer) {
  BufferHeader &header = static_cast<BufferHeader *>(buffer.get())[-1];
  header.usage = this;
  add(header.bytes, countIdleBytes());
}

void MemoryUsage::add(int64_t bufferBytes, uint64_t idle) {
  buffers.add(1);
  bytes.add(bufferBytes);
  raiseTo(peakReserved, bytes.current + int64_t(idle));
}

void MemoryUsage::remove(int64_t bufferBytes) {
  --buffers.current;
  bytes.current -= bufferBytes;
}

void MemoryUsage::resetPeaks() {
  for (Tally *tally : {&buffers, &bytes})
    tally->peak = tally->current.load();
  peakReserved = 0;
}

void MemoryUsage::resetTotals() {
  for (Tally *tally : {&buffers, &bytes}) {
    tally->added = 0;
    tally->start = tally->current.load();
  }
}

} // namespace taper::runtime
