#include "runtime/Strided.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <set>

namespace taper::runtime {
namespace {

/// A view of arbitrary strides around the middle of `memory`.
struct RandomView {
  RandomView(std::mt19937 &random, DType dtype, std::vector<int64_t> shape,
             std::vector<char> &memory)
      : sizes(std::move(shape)), strides(sizes.size()) {
    int64_t unit = random() % 4 ? getElementBytes(dtype) : 1;
    for (int64_t &stride : strides)
      stride = unit * (int64_t(random() % 25) - 8);
    view = {dtype, sizes, strides.data(),
            &memory[memory.size() / 2 + random() % 16]};
  }

  /// The address of each element, in row-major order.
  std::vector<char *> listElements() const {
    std::vector<char *> elements = {static_cast<char *>(view.data)};
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      std::vector<char *> inner;
      for (char *start : elements)
        for (int64_t i = 0; i < sizes[axis]; ++i)
          inner.push_back(start + i * strides[axis]);
      elements = inner;
    }
    return elements;
  }

  std::multiset<char *> listBytes() const {
    std::multiset<char *> bytes;
    for (char *element : listElements())
      for (int64_t i = 0; i < getElementBytes(view.dtype); ++i)
        bytes.insert(element + i);
    return bytes;
  }

  std::vector<int64_t> sizes, strides;
  TensorView view;
};

std::vector<int64_t> drawSizes(std::mt19937 &random, int most) {
  std::vector<int64_t> sizes(random() % 4);
  for (int64_t &size : sizes)
    size = random() % (random() % 4 ? 5 : most);
  return sizes;
}

TEST(Strided, CopiesAnyLayoutToAnyOrderAndBack) {
  std::mt19937 random(1);
  std::vector<char> memory(1 << 16);
  std::ranges::generate(memory, std::ref(random));
  for (int round = 0; round < 2000; ++round) {
    auto dtype = DType(random() % kNumDTypes);
    int64_t bytes = getElementBytes(dtype);
    RandomView from(random, dtype, drawSizes(random, 70), memory);
    std::vector<int64_t> order(from.sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    std::vector<char> dense(*getDenseBytes(dtype, from.sizes));
    RandomView to(random, dtype, from.sizes, memory);
    to.strides = getDenseStrides(to.sizes, order, bytes);
    to.view = {dtype, to.sizes, to.strides.data(), dense.data()};

    copy(from.view, to.view);
    if (dense.empty())
      continue;
    ASSERT_TRUE(to.view.hasLayout(order));
    std::vector<char *> expected = from.listElements(), got = to.listElements();
    for (size_t i = 0; i < got.size(); ++i)
      ASSERT_EQ(std::memcmp(got[i], expected[i], bytes), 0) << round;

    std::vector<char> before = memory;
    for (char *element : expected)
      std::memset(element, 0, bytes);
    copy(to.view, from.view);
    ASSERT_TRUE(memory == before) << round;
  }
}

TEST(Strided, FindsExactlyTheOverlaps) {
  std::mt19937 random(2);
  std::vector<char> memory(1 << 14);
  for (int round = 0; round < 3000; ++round) {
    RandomView a(random, DType::Int16, drawSizes(random, 6), memory);
    RandomView b(random, DType::Int32, drawSizes(random, 6), memory);
    std::multiset<char *> first = a.listBytes(), second = b.listBytes();
    ASSERT_EQ(overlapsItself(a.view),
              std::ranges::adjacent_find(first) != first.end());
    ASSERT_EQ(overlap(a.view, b.view), std::ranges::any_of(first, [&](char *p) {
                return second.contains(p);
              }));
  }
}

} // namespace
} // namespace taper::runtime
