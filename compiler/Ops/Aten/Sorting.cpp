// Sorting, order statistics and searches in sorted sequences.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Indices.h"
#include "compiler/Ops/Aten/Ties.h"

namespace taper::ops {

using ValuesAndIndices = tuple<Tensor, Tensor>;

static void requireNumbers(const Tensor &x) {
  require(!x.isBool(), "the input must hold numbers, but is bool");
}

/// A 0-d tensor is one line of one element.
static Size getLength(const Tensor &x, int64_t axis) {
  return x.rank() == 0 ? Size(1) : x.size(axis);
}

//===-- Sorting -----------------------------------------------------------===//

static Tensor order(Tensor x, int64_t dim, bool descending) {
  return argsort(x, x.axis(dim), descending);
}

static ValuesAndIndices sort(Tensor x, int64_t dim, bool descending) {
  Tensor indices = order(x, dim, descending);
  return {pickAlong(x, x.axis(dim), indices), indices};
}

/// Whether ties are common enough to pay for PyTorch's choice among them.
static bool tiesOften(const Tensor &x) {
  return x.dtype() != DType::Float32 && x.dtype() != DType::Float64;
}

// The result is sorted whether or not that is asked for. For a small share of
// a line PyTorch uses a heap, and here the first of equal elements win.
static ValuesAndIndices topk(Tensor x, Size k, int64_t dim, bool largest,
                             Unused sorted) {
  requireNumbers(x);
  int64_t axis = x.axis(dim);
  require(k >= 0 && k <= getLength(x, axis),
          "k is {0}, but must be from 0 to {1}, the size of dim {2}", k,
          getLength(x, axis), axis);
  auto getFirst = [&](const Tensor &all) {
    return x.rank() == 0 ? all : slice(all, axis, 0, k);
  };
  Tensor stable = getFirst(argsort(x, axis, largest));
  bool replays = tiesOften(x) && !(k * 64).isAtMost(getLength(x, axis));
  return {pickAlong(x, axis, stable),
          replays ? getFirst(orderAsNthElement(x, axis, largest, k - 1))
                  : stable};
}

//===-- Order statistics --------------------------------------------------===//

/// One element of each line of `x`, whose order is `all`. `choose` gives the
/// place in that order, in a shape that broadcasts to the lines'.
template <typename Choose>
static ValuesAndIndices chooseInOrder(const Tensor &x, int64_t axis,
                                      const Tensor &all, bool keepdim,
                                      Choose choose) {
  if (x.rank() == 0)
    return {x, all};
  require(x.size(axis) > 0, "dim {0} of the shape {1} is empty", axis,
          x.shape());
  Shape shape = x.shape();
  shape[axis] = 1;
  Tensor indices = pickAlong(all, axis, broadcastTo(choose(), shape));
  Tensor values = pickAlong(x, axis, indices);
  if (keepdim)
    return {values, indices};
  return {squeeze(values, {axis}), squeeze(indices, {axis})};
}

static ValuesAndIndices kthvalue(Tensor x, Size k, int64_t dim, bool keepdim) {
  requireNumbers(x);
  int64_t axis = x.axis(dim);
  Size length = getLength(x, axis);
  require(k >= 1 && k <= length,
          "k is {0}, but must be from 1 to {1}, the size of dim {2}", k, length,
          axis);
  Tensor all =
      tiesOften(x) ? orderAsQuickselect(x, axis, k - 1) : argsort(x, axis);
  return chooseInOrder(x, axis, all, keepdim, [&] { return Tensor(k - 1); });
}

/// The lower of two middle elements. Unless NaN is skipped, the first NaN wins.
template <bool SkipsNan>
static ValuesAndIndices medianAlong(Tensor x, int64_t dim, bool keepdim) {
  requireNumbers(x);
  int64_t axis = x.axis(dim);
  return chooseInOrder(x, axis, argsort(x, axis), keepdim, [&] {
    if (!x.isFloat())
      return Tensor(floorDiv(x.size(axis) - 1, 2));
    Tensor numbers = sum((~isNan(x)).to(DType::Int64), {axis}, kKeepAxes);
    Tensor middle = quotient(numbers - 1, 2);
    return SkipsNan ? middle : select(numbers < x.size(axis), numbers, middle);
  });
}

/// What PyTorch makes of a NaN in `dtype` on x86.
static Scalar getMedianOfNothing(DType dtype) {
  if (isFloat(dtype))
    return std::numeric_limits<double>::quiet_NaN();
  return dtype == DType::Int64 ? INT64_MIN
                               : (dtype == DType::Int32 ? INT32_MIN : 0);
}

template <bool SkipsNan>
static Tensor median(Tensor self) {
  requireNumbers(self);
  Tensor x = toRow(self);
  if (!Size(0).isBelow(x.size(0)))
    x = pad(x, {0}, {max(1 - x.size(0), 0)}, PadMode::Constant,
            getMedianOfNothing(x.dtype()));
  return get<0>(medianAlong<SkipsNan>(x, 0, false));
}

// The least of the commonest values, and its last occurrence. Each NaN is a
// value of its own.
static ValuesAndIndices mode(Tensor x, int64_t dim, bool keepdim) {
  int64_t axis = x.axis(dim);
  Tensor all = orderAsSort(x, axis);
  return chooseInOrder(x, axis, all, keepdim, [&] {
    Tensor sorted = pickAlong(x, axis, all), place = iota(x.shape(), axis);
    Tensor repeats = sorted == take(sorted, axis, iota(x.size(axis)) - 1);
    Tensor run = place - scan(Combiner::Max, select(repeats, 0, place), axis);
    Tensor isLongest = run == amax(run, {axis}, kKeepAxes);
    return amin(select(isLongest, place, x.size(axis)), {axis}, kKeepAxes);
  });
}

//===-- Searches ----------------------------------------------------------===//

/// Probes the elements that PyTorch does, so NaN and disorder have its results.
static Tensor bisect(const Tensor &sequence, const Tensor &x, bool right) {
  constexpr int kMostSteps = 31;
  int64_t axis = sequence.rank() - 1;
  Size length = sequence.size(axis);
  require(length < int64_t(1) << kMostSteps,
          "the sequence has {0} elements, but Taper searches fewer than 2^31",
          length);
  Tensor low = full(x.shape(), 0, DType::Int64), high = low + length;
  for (int step = 0; step < kMostSteps && !length.isBelow(int64_t(1) << step);
       ++step) {
    Tensor middle = low + ((high - low) >> 1);
    Tensor probe = axis == 0 ? take(sequence, 0, middle)
                             : pickAlong(sequence, axis, middle);
    Tensor stops = (right ? probe > x : probe >= x) | (low == high);
    low = select(stops, low, middle + 1);
    high = select(stops, middle, high);
  }
  return low;
}

static Tensor searchsorted(Tensor sequence, Tensor x, bool outInt32, bool right,
                           optional<std::string> side,
                           optional<Tensor> sorter) {
  if (side) {
    require(side == "left" || side == "right",
            "side must be 'left' or 'right', but is '{0}'",
            std::string_view(*side));
    require(!right || side == "right", "side is 'left', but right is True");
  }
  require(sequence.rank() > 0, "the sequence must have a dim, but is 0-d");
  int64_t axis = sequence.rank() - 1;
  if (axis > 0) {
    Shape shape = sequence.shape();
    shape[axis] = x.rank() > 0 ? x.size(-1) : Size(1);
    require(sameShape(shape, x.shape()),
            "the sequence {0} must be 1-d, or match the values {1} in all but "
            "the last dim",
            sequence.shape(), x.shape());
    x = refine(x, shape);
  }
  if (sorter) {
    require(sorter->dtype() == DType::Int64,
            "the sorter must be int64, but is {0}", sorter->dtype());
    require(sameShape(sorter->shape(), sequence.shape()),
            "the sorter {0} must have the shape of the sequence {1}",
            sorter->shape(), sequence.shape());
    Tensor at = refine(*sorter, sequence.shape());
    Size length = sequence.size(axis);
    sequence = pickAlong(
        sequence, axis,
        guard(at, (at >= 0) & (at < length),
              "the sorter's index {0} is out of range for size {1}", length));
  }
  DType dtype = resultType({sequence, x});
  require(dtype != DType::Bool, "the operands must be numbers, but are bool");
  return bisect(sequence.to(dtype), x.to(dtype), right || side == "right")
      .to(outInt32 ? DType::Int32 : DType::Int64);
}

static Tensor bucketize(Tensor x, Tensor boundaries, bool outInt32,
                        bool right) {
  require(boundaries.rank() == 1, "the boundaries must be 1-d, but are {0}",
          boundaries.shape());
  return searchsorted(boundaries, x, outInt32, right, {}, {});
}

void addSorting(OpTable &ops) {
  using T = Tensor;
  ops.define("aten.sort", sort);
  ops.define("aten.sort.stable", [](T x, Unused, int64_t dim, bool descending) {
    return sort(x, dim, descending);
  });
  ops.define("aten.argsort", order);
  ops.define("aten.argsort.stable",
             [](T x, Unused, int64_t dim, bool descending) {
               return order(x, dim, descending);
             });
  ops.define("aten.msort", [](T x) { return get<0>(sort(x, 0, false)); });
  ops.define("aten.topk", topk);

  ops.define("aten.kthvalue", kthvalue);
  ops.define("aten.median", median<false>);
  ops.define("aten.median.dim", medianAlong<false>);
  ops.define("aten.nanmedian", median<true>);
  ops.define("aten.nanmedian.dim", medianAlong<true>);
  ops.define("aten.mode", mode);

  ops.define("aten.searchsorted.Tensor", searchsorted);
  ops.define("aten.searchsorted.Scalar",
             [](T sequence, Scalar x, bool outInt32, bool right,
                optional<std::string> side, optional<T> sorter) {
               return searchsorted(sequence, x, outInt32, right, side, sorter);
             });
  ops.define("aten.bucketize.Tensor", bucketize);
  ops.define("aten.bucketize.Scalar",
             [](Scalar x, T boundaries, bool outInt32, bool right) {
               return bucketize(x, boundaries, outInt32, right);
             });
}

} // namespace taper::ops
