// Max and average pools, with fixed, adaptive or fractional windows.
#include "compiler/Ops/Aten/Pooling.h"
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"
#include "compiler/Ops/Aten/Windows.h"

namespace taper::ops {

namespace {

/// The elements `start + i * step` below `end`, for each position along one
/// axis of a result. No window has more than `length`.
struct Spans {
  Tensor start, end;
  Size length;
  int64_t step = 1;

  /// (positions, length).
  Tensor getIndices() const {
    return unsqueeze(start, {1}) + iota(length) * step;
  }
  Tensor contains(const Tensor &indices) const {
    return (indices >= 0) & (indices < unsqueeze(end, {1}));
  }
};

} // namespace

static void requireElements(const Tensor &x) {
  for (int64_t axis = 2; axis < x.rank(); ++axis)
    require(x.size(axis) > 0, "cannot pool over an empty axis of {0}",
            x.shape());
}

static Pool makePool(const Tensor &x, const Ints &kernel, const Ints &stride,
                     const Ints &padding, const Ints &dilation, bool ceilMode) {
  size_t spatial = x.rank() - 2;
  auto toShape = [](const Ints &values) {
    return Shape(values.begin(), values.end());
  };
  Ints window = perAxis(kernel, spatial, 1, "kernel_size");
  Ints border = perAxis(padding, spatial, 0, "padding");
  Steps steps = {
      toShape(stride.empty() ? window : perAxis(stride, spatial, 1, "stride")),
      toShape(perAxis(dilation, spatial, 1, "dilation")), toShape(border),
      toShape(border)};
  for (size_t i = 0; i < spatial; ++i)
    require(border[i] <= window[i] / 2,
            "the padding {0} must be at most half of the window {1}", border,
            window);
  return {x, window, steps, ceilMode};
}

Pool::Pool(Tensor input, Ints kernel, const Steps &steps, bool ceilMode)
    : x(std::move(input)), window(std::move(kernel)), low(steps.low),
      high(steps.high) {
  requireElements(x);
  for (size_t i = 0; i < window.size(); ++i) {
    int64_t step = steps.strides[i].constantTerm();
    int64_t after = high[i].constant().value_or(0);
    sliding.strides.push_back(step);
    sliding.dilations.push_back(steps.dilations[i].constantTerm());
    sliding.low.push_back(low[i].constant().value_or(0));
    sliding.high.push_back(ceilMode ? after + step - 1 : after);
    Size start = x.size(i + 2) + low[i];
    Size extent = start - sliding.low[i] + high[i] - after;
    Size count = sliding.countWindows(i, extent, window[i]);
    // The last window may overhang the padding, but must not start in it.
    if (ceilMode)
      count = min(count, ceilDiv(start, step));
    Size needed = (count - 1) * step + (window[i] - 1) * sliding.dilations[i] +
                  1 - extent - sliding.low[i];
    if (needed.isConstant())
      sliding.high[i] = std::max(*needed.constant(), after);
    counts.push_back(count);
  }
}

static Scalar getLeast(DType dtype) {
  if (isFloat(dtype))
    return -kInfinity;
  return isUnsigned(dtype) ? 0 : INT64_MIN >> (64 - getBitWidth(dtype));
}

Tensor Pool::reduce(Combiner combiner, const Tensor &values) const {
  // Core's windows have constant padding.
  auto getSymbolic = [](const Shape &padding) {
    Shape amounts = {0, 0};
    for (const Size &amount : padding)
      amounts.push_back(amount.isConstant() ? 0 : amount);
    return amounts;
  };
  Tensor padded =
      pad(values, getSymbolic(low), getSymbolic(high), PadMode::Constant,
          combiner == Combiner::Max ? getLeast(values.dtype()) : 0);
  Tensor y = windowReduce(combiner, padded, window, sliding);
  for (size_t i = 0; i < counts.size(); ++i)
    y = slice(y, i + 2, 0, counts[i]);
  return y;
}

static Spans getSpans(const Pool &pool, size_t i) {
  Tensor start = iota(pool.counts[i]) * pool.sliding.strides[i] - pool.low[i];
  int64_t length = pool.window[i], step = pool.sliding.dilations[i];
  return {start, minimum(start + ((length - 1) * step + 1), pool.x.size(i + 2)),
          length, step};
}

/// The position in `flat`, below `area`, of each maximum over `inner`. PyTorch
/// picks the first of equal maxima, but the last NaN.
static Tensor locateMaxima(const Tensor &windows, const Ints &inner,
                           const Tensor &maxima, const Tensor &isInside,
                           const Tensor &flat, const Size &area) {
  Tensor isMaximum = isInside & (windows == unsqueeze(maxima, inner));
  Tensor first = amin(select(isMaximum, flat, area), inner);
  if (!windows.isFloat())
    return first;
  return select(isNan(maxima),
                amax(select(isInside & isNan(windows), flat, -1), inner),
                first);
}

/// Where in its (batch, channel) plane each window of `x` has its maximum.
static Tensor findMaxima(const Tensor &x, const std::vector<Spans> &spans,
                         const Tensor &maxima) {
  auto spatial = static_cast<int64_t>(spans.size());
  Tensors indices;
  Ints axes, inner;
  Tensor isInside = true, flat = 0;
  Size area = 1;
  for (int64_t i = 0; i < spatial; ++i) {
    // From (positions, length) to (all positions..., all lengths...).
    Ints others;
    for (int64_t axis = 0; axis < 2 * spatial; ++axis)
      if (axis % spatial != i)
        others.push_back(axis);
    Tensor along = spans[i].getIndices();
    indices.push_back(unsqueeze(along, others));
    isInside = isInside & unsqueeze(spans[i].contains(along), others);
    flat = flat * x.size(i + 2) + indices.back();
    area = area * x.size(i + 2);
    axes.push_back(i + 2);
    inner.push_back(i + 2 + spatial);
  }
  return locateMaxima(gather(x, indices, axes, 2), inner, maxima, isInside,
                      flat, area);
}

//===-- Fixed windows -----------------------------------------------------===//

Tensor Pool::locate(const Tensor &maxima) const {
  std::vector<Spans> spans;
  spans.reserve(window.size());
  for (size_t i = 0; i < window.size(); ++i)
    spans.push_back(getSpans(*this, i));
  return findMaxima(x, spans, maxima);
}

template <int Spatial>
static tuple<Tensor, Tensor> maxPoolWithIndices(Tensor input, Ints kernel,
                                                Ints stride, Ints padding,
                                                Ints dilation, bool ceilMode) {
  Pool pool = makePool(withBatch(input, Spatial), kernel, stride, padding,
                       dilation, ceilMode);
  Tensor maxima = pool.reduce(Combiner::Max, pool.x);
  return {withBatchOf(input, maxima), withBatchOf(input, pool.locate(maxima))};
}

template <int Spatial>
static Tensor maxPool(Tensor input, Ints kernel, Ints stride, Ints padding,
                      Ints dilation, bool ceilMode) {
  Pool pool = makePool(withBatch(input, Spatial), kernel, stride, padding,
                       dilation, ceilMode);
  return withBatchOf(input, pool.reduce(Combiner::Max, pool.x));
}

bool Pool::overhangs(size_t i) const {
  return sliding.high[i] != high[i].constant().value_or(0);
}

Tensor Pool::countAveraged(bool countsPadding) const {
  Tensor count = 1;
  for (size_t i = 0; i < window.size(); ++i) {
    if (!overhangs(i) && (countsPadding || (low[i] + high[i]).equals(0))) {
      count = count * window[i];
      continue;
    }
    Size first = countsPadding ? -low[i] : 0;
    Size end = x.size(i + 2) + (countsPadding ? high[i] : 0);
    Spans spans = getSpans(*this, i);
    Tensor along = spans.start;
    if (spans.step == 1) {
      along = minimum(along + window[i], end) - maximum(along, first);
    } else {
      Tensor indices = spans.getIndices();
      along = sum(((indices >= first) & (indices < end)).to(DType::Int64), {1});
    }
    count = count * alongAxis(along, i, window.size());
  }
  return count;
}

template <int Spatial>
static Tensor avgPool(Tensor input, Ints kernel, Ints stride, Ints padding,
                      bool ceilMode, bool countsPadding,
                      optional<int64_t> divisor) {
  require(divisor != 0, "`divisor_override` must not be 0");
  Pool pool = makePool(withBatch(input, Spatial), kernel, stride, padding, {1},
                       ceilMode);
  Tensor total = pool.reduce(Combiner::Sum, widen(pool.x));
  Tensor count = divisor ? *divisor : pool.countAveraged(countsPadding);
  Tensor average = total.isFloat() ? total / count : quotient(total, count);
  return withBatchOf(input, average.to(input.dtype()));
}

static Tensor avgPool1d(Tensor input, Ints kernel, Ints stride, Ints padding,
                        bool ceilMode, bool countsPadding) {
  return avgPool<1>(input, kernel, stride, padding, ceilMode, countsPadding,
                    std::nullopt);
}

//===-- Adaptive windows --------------------------------------------------===//

static Spans getAdaptiveSpans(const Size &extent, const Size &count) {
  Tensor position = iota(count);
  return {quotient(position * extent, count),
          quotient((position + 1) * extent + (count - 1), count),
          min(ceilDiv(extent, count) + 1, extent)};
}

/// Reduces each span along `axis`. `neutral` leaves `combiner` unmoved.
static Tensor reduceSpans(Combiner combiner, const Tensor &x, int64_t axis,
                          const Spans &spans, const Scalar &neutral) {
  Tensor indices = spans.getIndices(), isInside = spans.contains(indices);
  for (int64_t later = axis + 1; later < x.rank(); ++later)
    isInside = unsqueeze(isInside, {isInside.rank()});
  Tensor windows = select(isInside, take(x, axis, indices), neutral);
  return spans.length.equals(1) ? squeeze(windows, {axis + 1})
                                : reduce(combiner, windows, {axis + 1});
}

static Tensor reduceAdaptively(Combiner combiner, Tensor x, const Shape &counts,
                               const Scalar &neutral) {
  require(counts.size() == x.rank() - 2,
          "the output size must have {0} values, but is {1}", x.rank() - 2,
          counts);
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  requireElements(x);
  Ints axes, window;
  for (size_t i = 0; i < counts.size(); ++i) {
    axes.push_back(i + 2);
    Size length = floorDiv(x.size(i + 2), counts[i]);
    if (length.isConstant() && (length * counts[i]).equals(x.size(i + 2)))
      window.push_back(*length.constant());
  }
  if (product(counts).equals(1))
    return reduce(combiner, x, axes, kKeepAxes);
  if (window == Ints(axes.size(), 1))
    return x;
  if (window.size() == axes.size()) {
    Ints none(axes.size(), 0);
    return windowReduce(combiner, x, window,
                        {window, Ints(axes.size(), 1), none, none});
  }
  for (int64_t axis : axes)
    x = reduceSpans(combiner, x, axis,
                    getAdaptiveSpans(x.size(axis), counts[axis - 2]), neutral);
  return x;
}

static void requireCounts(const Shape &counts) {
  for (const Size &count : counts)
    require(count >= 0, "the output size {0} must not be negative", counts);
}

/// How many elements each adaptive window has.
static Tensor countAdaptively(const Tensor &x, const Shape &counts) {
  Size even = 1;
  Tensor uneven = 1;
  for (size_t i = 0; i < counts.size(); ++i) {
    Size extent = x.size(i + 2);
    if (mod(extent, counts[i]).equals(0)) {
      even *= floorDiv(extent, counts[i]);
      continue;
    }
    Spans spans = getAdaptiveSpans(extent, counts[i]);
    uneven = uneven * alongAxis(spans.end - spans.start, i, counts.size());
  }
  return uneven.isNumber() ? even : uneven * even;
}

template <int Spatial>
static Tensor adaptiveAvgPool(Tensor input, Shape counts) {
  requireCounts(counts);
  Tensor x = widen(withBatch(input, Spatial));
  Tensor total = reduceAdaptively(Combiner::Sum, x, counts, 0);
  return withBatchOf(input,
                     (total / countAdaptively(x, counts)).to(input.dtype()));
}

template <int Spatial>
static tuple<Tensor, Tensor> adaptiveMaxPool(Tensor input, Shape counts) {
  requireCounts(counts);
  Tensor x = withBatch(input, Spatial);
  Tensor maxima = reduceAdaptively(Combiner::Max, x, counts, -kInfinity);
  std::vector<Spans> spans;
  spans.reserve(Spatial);
  for (int i = 0; i < Spatial; ++i)
    spans.push_back(getAdaptiveSpans(x.size(i + 2), counts[i]));
  return {withBatchOf(input, maxima),
          withBatchOf(input, findMaxima(x, spans, maxima))};
}

//===-- Gradients of averages ---------------------------------------------===//
// The windows that hold an element are a span of the result.

template <int Spatial>
static Tensor avgPoolBackward(Tensor gradOutput, Tensor input, Ints kernel,
                              Ints stride, Ints padding, bool ceilMode,
                              bool countsPadding, optional<int64_t> divisor) {
  require(divisor != 0, "`divisor_override` must not be 0");
  Pool pool = makePool(withBatch(input, Spatial), kernel, stride, padding, {1},
                       ceilMode);
  Shape shape = {pool.x.size(0), pool.x.size(1)};
  shape.insert(shape.end(), pool.counts.begin(), pool.counts.end());
  Tensor grad = expectShape(withBatch(gradOutput, Spatial), shape) /
                (divisor ? *divisor : pool.countAveraged(countsPadding));
  for (int i = 0; i < Spatial; ++i) {
    int64_t window = pool.window[i], step = pool.sliding.strides[i];
    Tensor next = iota(pool.x.size(i + 2)) + (pool.sliding.low[i] + step);
    Spans holders = {quotient(maximum(next - window, 0), step),
                     minimum(quotient(next, step), pool.counts[i]),
                     ceilDiv(window, step)};
    grad = reduceSpans(Combiner::Sum, grad, i + 2, holders, 0);
  }
  return withBatchOf(input, grad.to(input.dtype()));
}

template <int Spatial>
static Tensor adaptiveAvgPoolBackward(Tensor gradOutput, Tensor input) {
  Tensor x = withBatch(input, Spatial), grad = withBatch(gradOutput, Spatial);
  Shape shape = grad.shape(), counts(shape.begin() + 2, shape.end());
  shape[0] = x.size(0);
  shape[1] = x.size(1);
  grad = expectShape(grad, shape) / countAdaptively(x, counts);
  for (int i = 0; i < Spatial; ++i)
    if (!counts[i].equals(1) && !counts[i].equals(x.size(i + 2)))
      grad = reduceSpans(Combiner::Sum, grad, i + 2,
                         getAdaptiveSpans(counts[i], x.size(i + 2)), 0);
  return withBatchOf(input, broadcastTo(grad.to(input.dtype()), x.shape()));
}

//===-- Fractional windows and unpooling ----------------------------------===//

/// `samples` has a number in [0, 1) for each plane and spatial axis.
template <int Spatial>
static tuple<Tensor, Tensor> fractionalMaxPool(Tensor input, Ints kernel,
                                               Shape counts, Tensor samples) {
  Tensor x = withBatch(input, Spatial);
  Ints window = perAxis(kernel, Spatial, 1, "kernel_size");
  require(counts.size() == Spatial,
          "the output size must have {0} values, but is {1}", Spatial, counts);
  requireCounts(counts);
  require(x.isFloat() && samples.dtype() == x.dtype() && samples.rank() == 3,
          "the input and the samples, of 3 dims, must have one float dtype, "
          "but are {0} and {1} of shape {2}",
          x.dtype(), samples.dtype(), samples.shape());
  require(samples.size(0) >= x.size(0) && samples.size(1) == x.size(1) &&
              samples.size(2) == Spatial,
          "the samples must have the shape [{0}, {1}, {2}], but have {3}",
          x.size(0), x.size(1), Spatial, samples.shape());
  // (batch, channels, positions..., window...).
  Shape shape = {x.size(0), x.size(1)};
  shape.insert(shape.end(), counts.begin(), counts.end());
  shape.insert(shape.end(), window.begin(), window.end());
  Tensors indices = {iota(shape, 0), iota(shape, 1)};
  Ints inner;
  Tensor flat = 0;
  Size area = 1;
  for (int i = 0; i < Spatial; ++i) {
    Size room = x.size(i + 2) - window[i];
    require(counts[i] <= room + 1,
            "{0} windows of size {1} do not fit the input {2}", counts, window,
            input.shape());
    // Images list the width first. The starts round as the input's dtype does.
    Tensor sample =
        gather(samples, {indices[0], indices[1], Spatial == 2 ? 1 - i : i},
               {0, 1, 2}, 0);
    Tensor step = Tensor(room).to(x.dtype()) /
                  Tensor(max(counts[i] - 1, 1)).to(x.dtype());
    Tensor number = iota(shape, i + 2);
    Tensor start = ((number + sample) * step).to(DType::Int64) -
                   (sample * step).to(DType::Int64);
    inner.push_back(i + 2 + Spatial);
    indices.push_back(select(number == counts[i] - 1, room, start) +
                      iota(shape, inner.back()));
    flat = flat * x.size(i + 2) + indices.back();
    area *= x.size(i + 2);
  }
  Tensor windows = gather(x, indices, x.allAxes(), 0);
  Tensor maxima = amax(windows, inner);
  return {withBatchOf(input, maxima),
          withBatchOf(input,
                      locateMaxima(windows, inner, maxima, true, flat, area))};
}

template <int Spatial>
static Tensor maxUnpool(Tensor input, Tensor indices, Shape sizes) {
  require(indices.dtype() == DType::Int64 &&
              sameShape(indices.shape(), input.shape()),
          "the indices must be int64 of shape {0}, but are {1} of shape {2}",
          input.shape(), indices.dtype(), indices.shape());
  require(sizes.size() == Spatial,
          "the output size must have {0} values, but is {1}", Spatial, sizes);
  requireCounts(sizes);
  Tensor x = flatten(withBatch(input, Spatial), 2, 2 + Spatial);
  Size area = product(sizes);
  Tensor places = reshape(indices, x.shape());
  places = guard(places, (places >= 0) & (places < area),
                 "index {0} is out of range for an output of size {1}", sizes);
  Tensor y = scatter(full({x.size(0), x.size(1), area}, 0, x.dtype()),
                     {iota(x.shape(), 0), iota(x.shape(), 1), places},
                     {0, 1, 2}, 0, x);
  return withBatchOf(input, unflatten(y, 2, sizes));
}

template <int Spatial>
static void addPools(OpTable &ops) {
  std::string pool = "_pool" + std::to_string(Spatial) + "d";
  ops.define("aten.max" + pool, maxPool<Spatial>);
  ops.define("aten.max" + pool + "_with_indices", maxPoolWithIndices<Spatial>);
  ops.define("aten.adaptive_max" + pool, adaptiveMaxPool<Spatial>);
  ops.define("aten.adaptive_avg" + pool, adaptiveAvgPool<Spatial>);
  if constexpr (Spatial == 1) {
    ops.define("aten.avg" + pool, avgPool1d);
  } else {
    ops.define("aten.avg" + pool, avgPool<Spatial>);
    ops.define("aten.fractional_max" + pool, fractionalMaxPool<Spatial>);
    ops.define("aten._adaptive_avg" + pool, adaptiveAvgPool<Spatial>);
    ops.define("aten.avg" + pool + "_backward", avgPoolBackward<Spatial>);
    ops.define("aten._adaptive_avg" + pool + "_backward",
               adaptiveAvgPoolBackward<Spatial>);
  }
}

void addPooling(OpTable &ops) {
  addPools<1>(ops);
  addPools<2>(ops);
  addPools<3>(ops);
  ops.define("aten.max_unpool2d", maxUnpool<2>);
  ops.define("aten.max_unpool3d",
             [](Tensor x, Tensor indices, Shape sizes, Ints stride, Unused) {
               perAxis(stride, 3, 1, "stride");
               return maxUnpool<3>(x, indices, sizes);
             });
}

} // namespace taper::ops
