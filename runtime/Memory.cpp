#include "runtime/Memory.h"

#include <algorithm>
#include <cstdlib>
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
/// Lies just before a buffer's data. One of its pointers is set.
struct BufferHeader {
  void *allocation;
  Pages *pages;
};
} // namespace

/// Below this, malloc reuses its memory.
static constexpr uint64_t kLeastRecycled = 128 << 10;
static constexpr uint64_t kMostRecycled = 128 << 20;
static constinit Shelf<Pages, 8> idleBuffers;

Expected<Buffer> allocateBuffer(uint64_t bytes) {
  if (bytes > kMostBytes)
    return outOfMemory(bytes);
  BufferHeader header = {};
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
    std::unique_ptr<Pages> pages = idleBuffers.take([&](const Pages &idle) {
      return needed <= idle.size() && idle.size() <= 2 * needed;
    });
    if (!pages) {
      Expected<Pages> fresh = Pages::allocate(needed);
      if (fresh.failed())
        return outOfMemory(bytes);
      pages = std::make_unique<Pages>(std::move(*fresh));
    }
    data = pages->data() + kCacheLine;
    header.pages = pages.release();
  }
  reinterpret_cast<BufferHeader *>(data)[-1] = header;
  return Buffer(data);
}

void BufferDeleter::operator()(void *data) const {
  BufferHeader header = static_cast<BufferHeader *>(data)[-1];
  std::free(header.allocation);
  std::unique_ptr<Pages> pages(header.pages);
  if (pages && pages->size() <= kMostRecycled)
    idleBuffers.put(std::move(pages));
}

void releaseIdleBuffers() { idleBuffers.clear(); }

} // namespace taper::runtime
