#include "compiler/Core/Size.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace taper {
namespace {

TEST(Size, EqualPolynomialsAreEqual) {
  Size a = Size::symbol(), b = Size::symbol();
  EXPECT_TRUE(((a + b) * (a - b)).equals(a * a - b * b));
  EXPECT_FALSE((a + b).equals(a + a));
}

TEST(Size, BoundsDecideExtremes) {
  Size n = Size::symbol(1, 512);
  EXPECT_TRUE(min(n, 512).equals(n));
  EXPECT_TRUE(max(n, 0).equals(n));
  EXPECT_FALSE(min(n, 511).equals(n));
}

TEST(Size, AnIndexSplitsBackIntoItsParts) {
  Size columns = Size::symbol(), row = Size::symbol();
  Size column = Size::symbol(0, columns - 1);
  EXPECT_TRUE(floorDiv(row * columns + column, columns).equals(row));
  EXPECT_TRUE(mod(row * columns + column, columns).equals(column));
}

TEST(Size, LanesStayTogetherUnderAMultipleOfTheirWidth) {
  Size block = Size::symbol(), lane = Size::symbol(0, 7);
  EXPECT_FALSE(floorDiv(block * 8 + lane, 32).dependsOn(lane));
  EXPECT_TRUE(floorDiv(block * 8 + lane, 12).dependsOn(lane));
}

/// A random expression, and its value by plain arithmetic.
struct Sample {
  Size size;
  int64_t value;
};

class Sampler {
public:
  explicit Sampler(unsigned seed) : random(seed) {
    int64_t extent = pick(1, 9);
    Size bound = Size::symbol(1, 9);
    symbols = {Sample{bound, extent},
               {Size::symbol(0, bound - 1), pick(0, extent - 1)},
               {Size::symbol(0, 7), pick(0, 7)},
               {Size::symbol(), pick(0, 40)},
               {Size::symbol(std::nullopt, std::nullopt), pick(-20, 20)}};
  }

  Sample sample(int depth) {
    if (depth == 0) {
      int64_t constant = pick(-4, 16);
      return pick(0, 2) ? symbols[pick(0, 4)] : Sample{constant, constant};
    }
    Sample a = sample(depth - 1), b = sample(pick(0, depth - 1));
    int64_t operation = pick(0, 7);
    if (operation >= 5 && b.value <= 0)
      b = {8, 8};
    int64_t rest = operation >= 5 ? (a.value % b.value + b.value) % b.value : 0;
    switch (operation) {
    case 0:
      return {a.size + b.size, a.value + b.value};
    case 1:
      return {a.size - b.size, a.value - b.value};
    case 2:
      return {a.size * b.size, a.value * b.value};
    case 3:
      return {min(a.size, b.size), std::min(a.value, b.value)};
    case 4:
      return {max(a.size, b.size), std::max(a.value, b.value)};
    case 5:
      return {mod(a.size, b.size), rest};
    case 6:
      return {ceilDiv(a.size, b.size), (a.value - rest) / b.value + (rest > 0)};
    default:
      return {floorDiv(a.size, b.size), (a.value - rest) / b.value};
    }
  }

  int64_t evaluate(const Size &size) const {
    return size
        .substitute([&](const Size &symbol) {
          return Size(std::ranges::find_if(symbols, [&](const Sample &known) {
                        return known.size.equals(symbol);
                      })->value);
        })
        .constantTerm();
  }

private:
  int64_t pick(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }

  std::mt19937 random;
  std::array<Sample, 5> symbols;
};

TEST(Size, StaysHugeWhenItOverflows) {
  Size huge = int64_t{1} << 62;
  EXPECT_EQ((huge * 4).constant(), INT64_MAX);
  EXPECT_EQ((huge + huge).constant(), INT64_MAX);
  for (const Size &size : {Size(INT64_MIN), Size(INT64_MAX)})
    EXPECT_EQ((size + -size).constant(), 0);
}

TEST(Size, SimplifyingKeepsTheValueAndProofsHold) {
  for (unsigned seed = 0; seed < 50000; ++seed) {
    Sampler sampler(seed);
    auto [size, value] = sampler.sample(3);
    ASSERT_EQ(sampler.evaluate(size), value) << seed << ": " << size.str();
    ASSERT_TRUE(value >= 0 || !size.isNonNegative())
        << seed << ": " << size.str();
    ASSERT_TRUE(value <= 0 || !size.isAtMost(0)) << seed << ": " << size.str();
  }
}

} // namespace
} // namespace taper
