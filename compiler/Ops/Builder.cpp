// The parts of Builder.h that are made of primitives: shapes, broadcasting and
// reductions.
#include "compiler/Core/Limits.h"
#include "compiler/Ops/Pairs.h"
#include "compiler/Ops/Primitives.h"
#include "compiler/Ops/Recipe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace taper::ops {

using primitive::isSameShape;

bool primitive::isSameShape(const Shape &lhs, const Shape &rhs) {
  return std::ranges::equal(lhs, rhs, &Size::equals);
}

static bool contains(const Ints &axes, int64_t axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

//===-- Sources -----------------------------------------------------------===//

static bool holdsAllOf(DType dtype, DType source) {
  if (dtype == source || dtype == DType::Bool || source == DType::Bool)
    return true;
  if (isFloat(source))
    return isFloat(dtype) && getLargest(dtype) >= getLargest(source);
  if (isFloat(dtype))
    return getLargest(dtype) >= std::ldexp(1, getBitWidth(source));
  return getBitWidth(dtype) == 64;
}

/// PyTorch's range check, of a Scalar or a Tensor.
/// Infinities and NaN fit any float, and a negative integer fits an unsigned
/// dtype if its magnitude does.
template <typename Value>
static Value fits(const Value &value, DType dtype) {
  auto within = [&](double low, double high) {
    if constexpr (std::same_as<Value, Scalar>)
      return value > low && value < high;
    else
      return (value.to(DType::Float64) > low) &
             (value.to(DType::Float64) < high);
  };
  auto below = [](double bound) { return std::nextafter(bound, -kInfinity); };
  if (isFloat(dtype)) {
    double largest = getLargest(dtype);
    // The two ranges are disjoint, so they agree only outside both.
    return within(largest, kInfinity) == within(-kInfinity, -largest);
  }
  double end = std::ldexp(1, getBitWidth(dtype) - !isUnsigned(dtype));
  if (!isUnsigned(dtype))
    return within(below(-end), end);
  return within(value.isFloat() ? below(0) : -end, end);
}

bool surelyFits(const Scalar &number, DType dtype) {
  dtype = getRealType(dtype);
  return holdsAllOf(dtype, Tensor(number).dtype()) ||
         (number.isConstant() && fits(number, dtype).isTrue());
}

void requireFits(const Scalar &number, DType dtype) {
  if (!surelyFits(number, dtype))
    require(fits(number, getRealType(dtype)), "the value {0} overflows {1}",
            number, dtype);
}

Tensor convert(const Tensor &value, DType dtype) {
  if (isComplex(dtype))
    return pairs::map(value, [&](const Tensor &part) {
      return convert(part, getRealType(dtype));
    });
  if (value.isComplex())
    unsupported("a complex value for a tensor of {0}", dtype);
  if (value.isNumber())
    requireFits(*value.getNode().number, dtype);
  else if (!holdsAllOf(dtype, value.dtype()))
    return guard(value, fits(value, dtype), "the value {0} overflows {1}",
                 dtype)
        .to(dtype);
  return value.to(dtype);
}

Tensor full(const Shape &shape, const Scalar &value, DType dtype) {
  // PyTorch lets a lone half-precision element overflow.
  if (getComputeType(dtype) == dtype || !product(shape).equals(1))
    requireFits(value, dtype);
  return broadcastTo(Tensor(value).to(dtype), shape);
}

Tensor iota(const Shape &shape, int64_t axis) {
  return alongAxis(iota(shape[axis]), axis, shape.size());
}

//===-- Shapes ------------------------------------------------------------===//

static void requireSizes(const Shape &shape) {
  for (const Size &size : shape)
    require(size >= 0, "the shape {0} has a negative size", shape);
}

Tensor reshape(const Tensor &x, const Shape &shape) {
  if (isSameShape(x.shape(), shape))
    return x;
  return record("aten.reshape", {x, shape}, [&] {
    requireSizes(shape);
    require(x.numel() == product(shape),
            "cannot reshape {0} to {1}; the number of elements must be kept",
            x.shape(), shape);
    return primitive::reshape(x, shape);
  });
}

Tensor flatten(const Tensor &x, int64_t begin, int64_t end) {
  Shape shape = x.shape();
  Size joined = product(Shape(shape.begin() + begin, shape.begin() + end));
  shape.insert(shape.erase(shape.begin() + begin, shape.begin() + end), joined);
  return reshape(x, shape);
}

Tensor unflatten(const Tensor &x, int64_t axis, const Shape &sizes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return reshape(x, shape);
}

// A broadcast, unlike a reshape, folds into the broadcast that often follows.
Tensor unsqueeze(const Tensor &x, const Ints &axes) {
  Tensor result = x;
  for (int64_t axis : axes)
    result = record("aten.unsqueeze", {result, axis}, [&] {
      Shape shape = result.shape();
      shape.insert(shape.begin() + axis, 1);
      Ints kept = result.allAxes();
      for (int64_t &old : kept)
        old += old >= axis;
      return primitive::broadcast(result, kept, shape);
    });
  return result;
}

Tensor squeeze(const Tensor &x, const Ints &axes) {
  Shape shape;
  for (int64_t axis : x.allAxes())
    if (!contains(axes, axis))
      shape.push_back(x.size(axis));
  return reshape(x, shape);
}

Tensor alongAxis(const Tensor &vector, int64_t axis, int64_t rank) {
  Ints others(rank);
  std::iota(others.begin(), others.end(), 0);
  others.erase(others.begin() + axis);
  return unsqueeze(vector, others);
}

Tensor permute(const Tensor &x, const Ints &order) {
  if (std::ranges::is_sorted(order))
    return x;
  return record("aten.permute", {x, order},
                [&] { return primitive::transpose(x, order); });
}

Tensor swapAxes(const Tensor &x, int64_t first, int64_t second) {
  if (first == second)
    return x;
  Ints order = x.allAxes();
  std::swap(order[first], order[second]);
  return permute(x, order);
}

Tensor moveAxis(const Tensor &x, int64_t from, int64_t to) {
  if (from == to)
    return x;
  Ints order = x.allAxes();
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

//===-- Broadcasting ------------------------------------------------------===//

/// Whether only the run can tell if `size` is 1 and stretches.
static bool mayStretch(const Size &size) {
  return !size.isConstant() && !primitive::hasStrictShapes() &&
         !Size(1).isBelow(size);
}

Shape broadcastShapes(const Shape &lhs, const Shape &rhs) {
  bool isLhsLonger = lhs.size() >= rhs.size();
  Shape result = isLhsLonger ? lhs : rhs;
  const Shape &shorter = isLhsLonger ? rhs : lhs;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Size &size = result[result.size() - shorter.size() + i];
    Size other = shorter[i];
    if (other.equals(1) || other.equals(size))
      continue;
    if (size.equals(1)) {
      size = other;
    } else if (mayStretch(size) && mayStretch(other)) {
      size = primitive::mergeSizes(size, other);
    } else {
      // Keep the size that says most, and the same one whatever the order.
      if (mayStretch(size) || other.isConstant() ||
          (!mayStretch(other) && !size.isConstant() && other.compare(size) < 0))
        std::swap(size, other);
      require(size == other || (mayStretch(other) ? other == 1 : false),
              "the shapes {0} and {1} do not broadcast; sizes must be equal, "
              "or one of them 1",
              lhs, rhs);
    }
  }
  return result;
}

/// Whether it holds a number that nothing bounds, as a tensor's own sizes are.
static bool comesFromData(const Size &size) {
  for (const Size::Term &term : size.terms())
    for (const Size::AtomRef &atom : term.factors)
      if (atom->kind == Size::Atom::Kind::Symbol
              ? !atom->lower
              : comesFromData(atom->lhs) || comesFromData(atom->rhs))
        return true;
  return false;
}

/// A broadcast takes no memory, so nothing else would keep a count of its
/// elements from wrapping.
static void requireCountable(const Shape &shape) {
  auto isOne = [](const Size &size) { return size.equals(1); };
  if (std::ranges::none_of(shape, comesFromData) ||
      std::ssize(shape) - std::ranges::count_if(shape, isOne) < 2)
    return;
  Scalar count = 1.0;
  for (const Size &size : shape)
    count = count * Scalar(max(size, 1));
  require(count <= double(core::kMostElements),
          "the shape {0} has too many elements; the limit is {1}", shape,
          core::kMostElements);
}

static Tensor stretch(const Tensor &x, const Shape &shape) {
  int64_t added = static_cast<int64_t>(shape.size()) - x.rank();
  require(added >= 0, "cannot broadcast {0} to {1}, which has fewer dims",
          x.shape(), shape);
  requireSizes(shape);
  requireCountable(shape);
  Tensor source = x;
  Ints axes;
  Shape sizes;
  for (int64_t axis : x.allAxes()) {
    Size from = x.size(axis), to = shape[added + axis];
    axes.push_back(added + axis);
    sizes.push_back(from.equals(1) ? from : to);
    if (from.equals(1) || from.equals(to))
      continue;
    if (!primitive::isMergedInto(from, to))
      require(from == to || (mayStretch(from) ? from == 1 : false),
              "cannot broadcast {0} to {1}; only a size of 1 stretches",
              x.shape(), shape);
    // Gathers clamp, so an axis of size 1 repeats and any other is copied.
    if (mayStretch(from))
      source = take(source, axis, iota(to));
  }
  source = refine(source, sizes);
  return isSameShape(sizes, shape) ? source
                                   : primitive::broadcast(source, axes, shape);
}

Tensor broadcastTo(const Tensor &x, const Shape &shape) {
  if (isSameShape(x.shape(), shape))
    return x;
  return record("aten.broadcast_to", {x, shape},
                [&] { return stretch(x, shape); });
}

//===-- Reductions --------------------------------------------------------===//

Tensor reduce(Combiner combiner, const Tensor &x, const Ints &axes,
              bool keepAxes) {
  if (axes.empty())
    return x;
  if (x.isBool() && combiner == Combiner::Sum)
    combiner = Combiner::Max;
  if (x.isBool() && combiner == Combiner::Product)
    combiner = Combiner::Min;
  Tensor reduced = primitive::reduce(combiner, x, axes);
  return keepAxes ? unsqueeze(reduced, axes) : reduced;
}

Tensor sum(const Tensor &x, const Ints &axes, bool keepAxes) {
  if (axes.empty())
    return x;
  return record("aten.sum.dim_IntList", {x, axes, keepAxes, x.dtype()},
                [&] { return reduce(Combiner::Sum, x, axes, keepAxes); });
}

Size countAlong(const Tensor &x, const Ints &axes) {
  Size count = 1;
  for (int64_t axis : axes)
    count *= x.size(axis);
  return count;
}

Tensor mean(const Tensor &x, const Ints &axes, bool keepAxes) {
  Tensor average = sum(x, axes) / countAlong(x, axes);
  return keepAxes ? unsqueeze(average, axes) : average;
}

Tensor amax(const Tensor &x, const Ints &axes, bool keepAxes) {
  return reduce(Combiner::Max, x, axes, keepAxes);
}

Tensor amin(const Tensor &x, const Ints &axes, bool keepAxes) {
  return reduce(Combiner::Min, x, axes, keepAxes);
}

Size Sliding::countWindows(size_t i, const Size &extent,
                           const Size &window) const {
  Size padded = extent + low[i] + high[i];
  Size span = (window - 1) * dilations[i] + 1;
  require(span <= padded,
          "the window spans {0} elements of spatial axis {1}, which has only "
          "{2} with its padding",
          span, i, padded);
  return floorDiv(padded - span, strides[i]) + 1;
}

} // namespace taper::ops
