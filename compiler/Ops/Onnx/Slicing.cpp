// Operators that take, join or pad regular parts of tensors.
#include "compiler/Ops/Onnx/Axes.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace taper::ops::onnx {

/// No axis is as long, and sums of such numbers do not wrap around.
static constexpr int64_t kFar = int64_t{1} << 40;

/// The axes that `count` amounts are for. By default they are the first ones.
static Ints getAxesFor(const Tensor &x, optional<Ints> dims, size_t count) {
  if (!dims) {
    dims.emplace(count);
    std::iota(dims->begin(), dims->end(), 0);
  }
  require(dims->size() == count, "the axes {0} must be {1} in number", *dims,
          count);
  return toAxes(*dims, x.rank());
}

//===-- Slice -------------------------------------------------------------===//

/// Exporters spell "to the end" as the extreme of either index type.
static bool isEndless(const Size &bound) {
  int64_t value = bound.constant().value_or(0);
  return value >= kFar || value <= -kFar || value == INT32_MAX ||
         value == INT32_MIN || value == -INT32_MAX;
}

/// The position that a start or an end names. It may lie outside the axis.
static Size locate(Size bound, const Size &extent) {
  if (isEndless(bound))
    return bound.isNonNegative() ? extent : -1;
  if (!isMadeOfSizes(bound))
    bound = min(max(bound, -extent - 1), extent);
  if ((bound >= 0).isTrue())
    return bound;
  if (bound.equals(-extent))
    return 0;
  // `-n` counts from the end unless n is 0. Unlike a choice at run time, this
  // form lets broadcasting see that `x[-n:]` has n elements.
  if (bound.isAtMost(0))
    return bound + extent * min(-bound, 1);
  return select(bound < 0, bound + extent, bound);
}

/// Each bound is clamped only on the side that can change the count, so that
/// `x[1:]` and `x[:-1]` get the same size.
static Tensor sliceAxis(const Tensor &x, int64_t axis, const Size &start,
                        const Size &end, Size step) {
  require(step != 0, "the step along axis {0} must not be 0", axis);
  step = min(max(step, -kFar), kFar);
  Size extent = x.size(axis);
  Size from = locate(start, extent), to = locate(end, extent);
  Size first = atLeastZero(from), last = min(first, extent - 1);
  // ONNX Runtime takes an endless slice to whichever end it runs towards.
  Size stop = max(to, -1);
  if (end.isConstant() || !isMadeOfSizes(end))
    stop = select(end == INT64_MAX || end == INT32_MAX, Size(-1), stop);
  Size span = select(step > 0, min(to, extent) - first, last - stop);
  Size count = ceilDiv(atLeastZero(span), max(step, -step));
  if (!step.isConstant())
    return take(x, axis, iota(count) * step + select(step > 0, first, last));
  int64_t stride = step.constantTerm();
  if (stride > 0)
    return slice(x, axis, min(first, extent), count, stride);
  return slice(reverse(x, {axis}), axis, extent - 1 - last, count, -stride);
}

static Tensor sliceAxes(const Node &node) {
  Tensor x = node[0];
  optional<Shape> starts = findSizes(node, "starts", 1);
  optional<Shape> ends = findSizes(node, "ends", 2);
  require(starts && ends, "the starts or the ends are missing");
  optional<Tensor> given = node.find(4);
  Shape steps = given ? getSizes(*given) : Shape(starts->size(), 1);
  require(ends->size() == starts->size() && steps.size() == starts->size(),
          "the starts {0}, ends {1} and steps {2} must be equally many",
          *starts, *ends, steps);
  Ints axes = getAxesFor(x, findAxes(node, 3), steps.size());
  for (size_t i = 0; i < axes.size(); ++i)
    x = sliceAxis(x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  return x;
}

//===-- Splitting and joining ---------------------------------------------===//

static Operands split(const Node &node) {
  Tensor x = node[0];
  int64_t axis = toAxis(node.get<int64_t>("axis", 0), x.rank());
  auto count = static_cast<int64_t>(node.numOutputs());
  optional<int64_t> asked = node.find<int64_t>("num_outputs");
  require(count > 0 && asked.value_or(count) == count,
          "num_outputs is {0}, but the node has {1} outputs",
          asked.value_or(count), count);
  Shape lengths = findSizes(node, "split", 1).value_or(Shape());
  Size extent = x.size(axis);
  if (lengths.empty() && asked) {
    lengths.assign(count, ceilDiv(extent, count));
    lengths.back() = extent - lengths.front() * (count - 1);
  } else if (lengths.empty()) {
    require(mod(extent, count) == 0,
            "a size of {0} does not split into {1} equal parts", extent, count);
    lengths.assign(count, floorDiv(extent, count));
  }
  require(std::ssize(lengths) == count,
          "the sizes {0} must be as many as the {1} outputs", lengths, count);
  return callWith("aten.split_with_sizes", {x, lengths, axis})[0].getList();
}

static Tensor join(const Node &node) {
  int64_t dim = node.opset() < 4 ? node.get<int64_t>("axis", 1)
                                 : node.get<int64_t>("axis");
  int64_t axis = toAxis(dim, node[0].rank());
  return concat(node.inputs(), axis);
}

//===-- Padding -----------------------------------------------------------===//

/// Negative amounts remove elements.
static Tensor padWith(const Tensor &x, const Shape &low, const Shape &high,
                      const Scalar &value) {
  Shape amounts, shape = x.shape();
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    amounts.insert(amounts.end(), {low[axis], high[axis]});
    shape[axis] += low[axis] + high[axis];
  }
  // An amount of unknown sign would leave both of its cases in the size.
  return refine(call("aten.constant_pad_nd", x, amounts, value), shape);
}

static Tensor padWithTensor(const Tensor &x, const Shape &low,
                            const Shape &high, const Tensor &value) {
  require(value.dtype() == x.dtype() && value.numel() == 1,
          "the value must be one element of {0}, but is {1} of shape {2}",
          x.dtype(), value.dtype(), value.shape());
  if (optional<std::vector<Scalar>> known = findElements(value))
    return padWith(x, low, high, known->front());
  return select(padWith(full(x.shape(), true, DType::Bool), low, high, false),
                padWith(x, low, high, 0), reshape(value, {}));
}

/// Pads one axis by any amounts, reflecting or wrapping as often as it takes.
static Tensor padRepeatedly(const Tensor &x, int64_t axis, const Size &low,
                            const Size &high, PadMode mode) {
  Size extent = x.size(axis);
  Size period = max(mode == PadMode::Reflect ? 2 * extent - 2 : extent, 1);
  Tensor phase = fmod(iota(extent + low + high) + mod(-low, period), period);
  return take(x, axis,
              mode == PadMode::Reflect ? minimum(phase, period - phase)
                                       : phase);
}

/// Pads with the tensor's own elements, of those that cropping leaves.
static Tensor padFromInside(Tensor x, Shape low, Shape high, PadMode mode) {
  Shape cutLow, cutHigh, shape = x.shape();
  for (int64_t axis : x.allAxes()) {
    shape[axis] += low[axis] + high[axis];
    cutLow.push_back(min(low[axis], 0));
    cutHigh.push_back(min(high[axis], 0));
  }
  x = padWith(x, cutLow, cutHigh, 0);
  for (int64_t axis : x.allAxes()) {
    Size &before = low[axis] = max(low[axis], 0);
    Size &after = high[axis] = max(high[axis], 0);
    Size extent = x.size(axis), width = max(before, after);
    if (width.equals(0))
      continue;
    require(extent > 0 || width == 0, "cannot pad the empty axis {0}", axis);
    Size room = mode == PadMode::Reflect ? extent - 1 : extent;
    if (mode == PadMode::Replicate || width.isAtMost(room))
      continue;
    // Networks reflect a fixed border of an image of any size. ONNX Runtime
    // refuses an image that is too small as well.
    if (mode == PadMode::Reflect && width.isConstant() && !room.isConstant())
      require(width <= room,
              "cannot reflect {0} elements along axis {1} of size {2}; padding "
              "must be smaller than an axis whose size is not fixed",
              width, axis, extent);
    else
      x = padRepeatedly(x, axis, std::exchange(before, 0),
                        std::exchange(after, 0), mode);
  }
  return refine(pad(x, low, high, mode), shape);
}

static Tensor padAxes(const Node &node) {
  Tensor x = node[0];
  optional<Shape> amounts =
      findSizes(node, node.opset() < 2 ? "paddings" : "pads", 1);
  require(amounts.has_value(), "the pads are missing");
  Ints axes = toAxes(findAxes(node, 3).value_or(x.allAxes()), x.rank());
  require(amounts->size() == 2 * axes.size(),
          "the pads {0} must have 2 amounts for each of {1} axes", *amounts,
          axes.size());
  for (const Size &amount : *amounts)
    if (amount.isConstant() || !isMadeOfSizes(amount))
      require(amount > -kFar && amount < kFar, "the pads {0} are too large",
              *amounts);
  Shape low(x.rank(), 0), high = low;
  for (size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = (*amounts)[i];
    high[axes[i]] = (*amounts)[axes.size() + i];
  }

  double number = node.get<double>("value", 0);
  optional<Tensor> value = node.find(2);
  std::string mode = node.get<std::string>("mode", "constant");
  if (mode == "constant")
    return value && !value->numel().equals(0)
               ? padWithTensor(x, low, high, *value)
               : padWith(x, low, high, number);
  require(mode == "reflect" || mode == "edge" || mode == "wrap",
          "the mode must be constant, reflect, edge or wrap, not '{0}'", mode);
  return padFromInside(x, low, high,
                       mode == "reflect" ? PadMode::Reflect
                       : mode == "edge"  ? PadMode::Replicate
                                         : PadMode::Circular);
}

static Tensor centerCropPad(const Node &node) {
  Tensor x = node[0];
  Shape sizes = getSizes(node[1]);
  Ints axes = getAxesFor(x, node.get<Ints>("axes", x.allAxes()), sizes.size());
  Shape low(x.rank(), 0), high = low;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(sizes[i] >= 0, "the shape {0} has a negative size", sizes);
    // An odd element is added, or removed, at the end.
    Size change = sizes[i] - x.size(axes[i]);
    low[axes[i]] = floorDiv(max(change, 0), 2) - floorDiv(max(-change, 0), 2);
    high[axes[i]] = change - low[axes[i]];
  }
  return padWith(x, low, high, 0);
}

void addSlicing(Table &ops) {
  ops.define("Slice", sliceAxes);
  ops.define("Split", split);
  ops.define("Concat", join);
  ops.define("Pad", padAxes);
  ops.define("CenterCropPad", centerCropPad);
}

} // namespace taper::ops::onnx
