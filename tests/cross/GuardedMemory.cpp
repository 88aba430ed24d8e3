// Takes the place of the allocators in runtime/Memory.cpp. Each block touches a
// page that cannot be read: at its start if GUARD is "start", else at its end.
// Blocks are filled with NaNs and never reused. They are not aligned, which
// only the kernels' speed relies on.

#include "runtime/Memory.h"

#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace taper::runtime {

static char *allocateGuarded(uint64_t bytes) {
  // A stride may take a stray access well past the next page.
  constexpr uint64_t kGuardBytes = 16 << 20;
  static const bool guardsStart = [] {
    const char *side = std::getenv("GUARD");
    return side && std::string_view(side) == "start";
  }();
  uint64_t open = alignUp(bytes, getpagesize());
  void *mapping = mmap(nullptr, open + 2 * kGuardBytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED)
    std::abort();
  char *first = static_cast<char *>(mapping) + kGuardBytes;
  if (mprotect(first, open, PROT_READ | PROT_WRITE) != 0)
    std::abort();
  std::memset(first, 0xFF, open);
  return guardsStart ? first : first + open - bytes;
}

Expected<Pages> Pages::allocate(uint64_t bytes) {
  // Code must start on a page. Constants that do are still guarded at one end.
  Pages pages;
  pages.length = alignUp(bytes, getpagesize());
  pages.start = allocateGuarded(pages.length);
  std::memset(pages.start, 0, pages.length);
  return pages;
}

// NOLINTNEXTLINE(modernize-use-equals-default): the header declares it.
Pages::~Pages() {}

/// A program that is compiled for this asks once for each of its buffers.
Status Pages::reserve(uint64_t bytes) {
  start = allocateGuarded(bytes);
  length = bytes;
  return {};
}

Expected<Buffer> allocateBuffer(uint64_t bytes) {
  return Buffer(allocateGuarded(bytes));
}

void BufferDeleter::operator()(void *) const {}

} // namespace taper::runtime
