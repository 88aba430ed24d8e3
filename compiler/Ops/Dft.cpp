// Every transform here acts on the rows of a matrix. A row may be shorter than
// the transform, and then ends in zeros.
#include "compiler/Ops/Dft.h"

#include "compiler/Ops/Control.h"
#include "compiler/Ops/Pairs.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace taper::ops {

/// Up to these lengths, one matmul beats the method that would come next.
constexpr int64_t kLongestComposite = 64, kLongestPrime = 128,
                  kLongestUnknown = 256;
/// The factor that the padded length of a row of unknown length has.
constexpr int64_t kKnownFactor = 1024;
/// More roots than this are computed on each call.
constexpr int64_t kLargestTable = 1 << 21;

namespace {

class Transform {
public:
  Transform(Direction direction, DType part)
      : direction(direction), part(part) {}

  Tensor apply(const Tensor &x, const Size &length, const Size &count) const;

private:
  Tensor computeRoots(const Size &order) const;
  template <typename Exponent>
  Tensor getRoots(const Shape &shape, const Size &order,
                  Exponent exponent) const;

  Tensor multiply(const Tensor &x, const Size &length, const Size &count) const;
  Tensor split(const Tensor &x, int64_t first, const Size &second) const;
  Tensor chirp(const Tensor &x, const Size &length, const Size &count) const;

  Direction direction;
  DType part;
};

} // namespace

//===-- Roots of unity ----------------------------------------------------===//
// Whole quarter turns are taken out in integers. The angle that is left is
// small, so a root is accurate whatever its order, and exact on the axes.

static std::pair<double, double> getRoot(int64_t power, int64_t order) {
  int64_t turns = (4 * power + order / 2) / order;
  double angle = std::numbers::pi / 2 * (4 * power - turns * order) / order;
  std::pair root(std::cos(angle), std::sin(angle));
  while (turns-- > 0)
    root = {-root.second, root.first};
  return root;
}

Tensor Transform::computeRoots(const Size &order) const {
  Tensor power = iota(order);
  Tensor turns = quotient(4 * power + floorDiv(order, 2), order);
  Tensor angle =
      (4 * power - turns * order).to(part) / order * (std::numbers::pi / 2);
  Tensor c = cos(angle), s = sin(angle);
  Tensor root = select((turns & 1) == 0, makeComplex(c, s), makeComplex(-s, c));
  root = select((turns & 2) == 0, root, -root);
  return direction == Direction::Forward ? conj(root) : root;
}

/// The matrix of the first root of `order` to the power `exponent(row,
/// column)`.
template <typename Exponent>
Tensor Transform::getRoots(const Shape &shape, const Size &order,
                           Exponent exponent) const {
  std::optional<int64_t> rows = shape[0].constant(),
                         columns = shape[1].constant(), n = order.constant();
  if (!rows || !columns || !n || *rows * *columns > kLargestTable)
    return take(computeRoots(order), 0,
                fmod(exponent(iota(shape, 0), iota(shape, 1)), order));
  std::vector<double> reals, imags;
  for (int64_t row = 0; row < *rows; ++row)
    for (int64_t column = 0; column < *columns; ++column) {
      auto [re, im] = getRoot(exponent(row, column) % *n, *n);
      reals.push_back(re);
      imags.push_back(im * static_cast<int>(direction));
    }
  return makeComplex(constantOf(reals, shape, part),
                     constantOf(imags, shape, part));
}

//===-- Methods -----------------------------------------------------------===//

/// The definition, as a product with a matrix.
Tensor Transform::multiply(const Tensor &x, const Size &length,
                           const Size &count) const {
  return pairs::multiplyBy(
      matmul, x, getRoots({x.size(1), count}, length, std::multiplies()));
}

/// Cooley and Tukey's step. Read as a matrix of `first` by `second`, a row is
/// transformed down its columns, turned by roots and transformed across.
Tensor Transform::split(const Tensor &x, int64_t first,
                        const Size &second) const {
  Size rows = x.size(0), length = second * first;
  auto transpose = [&](const Tensor &y, const Size &height, const Size &width) {
    return flatten(swapAxes(reshape(y, {rows, height, width}), 1, 2), 0, 2);
  };
  Tensor y = pad(x, {0, 0}, {0, length - x.size(1)});
  y = apply(transpose(y, first, second), first, first);
  y = reshape(y, {rows, second, first}) *
      getRoots({second, first}, length, std::multiplies());
  y = transpose(y, second, first);
  y = second.isConstant() ? apply(y, second, second)
                          : multiply(y, second, second);
  return reshape(transpose(y, first, second), {rows, length});
}

/// Bluestein's method. Since 2jk = j² + k² - (k - j)², a transform is a
/// convolution with a chirp, which transforms of any longer length compute.
Tensor Transform::chirp(const Tensor &x, const Size &length,
                        const Size &count) const {
  int64_t first = kKnownFactor;
  Size second = ceilDiv(2 * length, first);
  if (std::optional<int64_t> known = length.constant()) {
    first = kLongestComposite / 2;
    second = std::bit_ceil<uint64_t>(2 * *known) / first;
  }
  Size half = second * (first / 2);
  Tensor wave = getRoots({1, half + 1}, 2 * length,
                         [](const auto &, const auto &k) { return k * k; });
  Tensor kernel = conj(concat(
      {slice(wave, 1, 0, half), reverse(slice(wave, 1, 1, half), {1})}, 1));
  Tensor spectrum = split(x * slice(wave, 1, 0, x.size(1)), first, second) *
                    (split(kernel, first, second) / (2 * half));
  // Between conjugates, a transform runs the other way.
  Tensor convolved = conj(split(conj(spectrum), first, second));
  return slice(convolved, 1, 0, count) * slice(wave, 1, 0, count);
}

Tensor Transform::apply(const Tensor &x, const Size &length,
                        const Size &count) const {
  if (length.equals(1) && x.size(1).equals(1))
    return x.to(getComplexType(part));
  if (length.isAtMost(kLongestComposite))
    return multiply(x, length, count);
  std::optional<int64_t> known = length.constant();
  if (!known)
    return branch(
               length <= kLongestUnknown,
               [&] { return Operands{multiply(x, length, count)}; },
               [&] { return Operands{chirp(x, length, count)}; })
        .front()
        .getTensor();
  auto factor = static_cast<int64_t>(std::sqrt(*known));
  while (*known % factor != 0)
    --factor;
  if (factor > 1)
    return slice(split(x, factor, *known / factor), 1, 0, count);
  return *known <= kLongestPrime ? multiply(x, length, count)
                                 : chirp(x, length, count);
}

Tensor dft(const Tensor &x, int64_t axis, const Size &length, const Size &count,
           Direction direction) {
  int64_t last = x.rank() - 1;
  Tensor lines =
      moveAxis(slice(x, axis, 0, min(x.size(axis), length)), axis, last);
  Shape shape = lines.shape();
  shape.back() = count;
  Transform transform(direction, getRealType(x.dtype()));
  Tensor bins = transform.apply(flatten(lines, 0, last), length, count);
  return moveAxis(reshape(bins, shape), last, axis);
}

} // namespace taper::ops
