#include "runtime/Memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <vector>

using namespace taper::runtime;

namespace {

constexpr uint64_t kBytes = 256 << 10;

Buffer allocate(uint64_t bytes) { return std::move(*allocateBuffer(bytes)); }

/// Fresh pages are zero, so only a reused buffer starts with a mark.
bool isMarked(const Buffer &buffer) {
  return *static_cast<const char *>(buffer.get()) == 1;
}

std::vector<Buffer> allocateMany(size_t count) {
  std::vector<Buffer> buffers(count);
  for (Buffer &buffer : buffers)
    buffer = allocate(kBytes);
  return buffers;
}

void freeMarked(size_t count) {
  for (const Buffer &buffer : allocateMany(count))
    std::memset(buffer.get(), 1, kBytes);
}

TEST(Memory, ReusesAllBuffersOfAStep) {
  releaseIdleBuffers();
  freeMarked(100);
  EXPECT_EQ(std::ranges::count_if(allocateMany(101), isMarked), 100);
}

TEST(Memory, ReusesOnlyWhatFits) {
  releaseIdleBuffers();
  freeMarked(1);
  EXPECT_FALSE(isMarked(allocate(kBytes * 3 / 2)));
  EXPECT_TRUE(isMarked(allocate(kBytes * 3 / 4)));
}

TEST(Memory, KeepsNoMoreThanTwiceWhatWasInUse) {
  releaseIdleBuffers();
  freeMarked(1);
  for (uint64_t more = 1; more <= 3; ++more)
    allocate(kBytes + more * (16 << 10));
  EXPECT_FALSE(isMarked(allocate(kBytes)));
}

TEST(Memory, ForgetsABurst) {
  releaseIdleBuffers();
  freeMarked(100);
  for (int step = 0; step < 10'000; ++step)
    freeMarked(1);
  EXPECT_LE(std::ranges::count_if(allocateMany(100), isMarked), 2);
}

TEST(Memory, ReleasesIdleBuffers) {
  freeMarked(1);
  releaseIdleBuffers();
  EXPECT_FALSE(isMarked(allocate(kBytes)));
}

} // namespace
