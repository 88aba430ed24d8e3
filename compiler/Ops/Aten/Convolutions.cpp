// Convolutions, transposed convolutions, and the patches that they read.
#include "compiler/Ops/Aten/Convolutions.h"
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Windows.h"

#include <algorithm>

namespace taper::ops {

static bool areConstant(const Shape &sizes) {
  return std::ranges::all_of(sizes, &Size::isConstant);
}

static Ints specialize(const Shape &sizes) {
  Ints values;
  for (const Size &size : sizes)
    values.push_back(Scalar(size).specialize<int64_t>());
  return values;
}

optional<Sliding> Steps::getFixed() const {
  if (!areConstant(strides) || !areConstant(dilations) || !areConstant(low) ||
      !areConstant(high))
    return std::nullopt;
  return Sliding{specialize(strides), specialize(dilations), specialize(low),
                 specialize(high)};
}

/// Pads each spatial axis with zeros; a negative amount crops.
static Tensor padSpatial(const Tensor &x, const Shape &low, const Shape &high) {
  Shape amounts;
  for (size_t i = low.size(); i-- > 0;)
    amounts.insert(amounts.end(), {low[i], high[i]});
  return call("aten.constant_pad_nd", x, amounts);
}

/// Puts `stride - 1` zeros after each element along `axis`.
static Tensor spread(const Tensor &x, int64_t axis, const Size &stride) {
  if (stride.equals(1))
    return x;
  Shape low(x.rank() + 1, 0), high = low;
  high[axis + 1] = stride - 1;
  return flatten(pad(unsqueeze(x, {axis + 1}), low, high), axis, axis + 2);
}

/// Turns (in, out / groups, window...) into (out, in / groups, window...).
static Tensor swapChannels(const Tensor &filter, const Size &groups) {
  Tensor grouped =
      unflatten(filter, 0, {groups, floorDiv(filter.size(0), groups)});
  return flatten(swapAxes(grouped, 1, 2), 0, 2);
}

/// The windows of `x`, as (batch, channels, window..., positions...).
static Tensor gatherWindows(const Tensor &x, Shape shape,
                            const Shape &positions, const Shape &strides,
                            const Shape &dilations) {
  shape.insert(shape.end(), positions.begin(), positions.end());
  Tensors indices;
  Ints axes;
  for (size_t i = 0; i < positions.size(); ++i) {
    indices.push_back(iota(shape, i) * dilations[i] +
                      iota(shape, i + positions.size()) * strides[i]);
    axes.push_back(i + 2);
  }
  return gather(x, indices, axes, 2);
}

/// Core's convolution has constant steps and groups. Without those, this
/// multiplies the filter with the windows.
static Tensor convolveBySteps(Tensor x, const Tensor &filter,
                              const Steps &steps, const Size &groups) {
  optional<Sliding> fixed = steps.getFixed();
  if (!fixed || !groups.isConstant()) {
    x = padSpatial(x, steps.low, steps.high);
    Shape none(steps.low.size(), 0);
    fixed = Steps{steps.strides, steps.dilations, none, none}.getFixed();
  }
  if (fixed && groups.isConstant())
    return convolve(x, filter, *fixed, groups.constantTerm());

  Shape window(filter.shape().begin() + 2, filter.shape().end()), positions;
  for (size_t i = 0; i < window.size(); ++i) {
    Size room = x.size(i + 2) - (window[i] - 1) * steps.dilations[i] - 1;
    require(room >= 0,
            "a window of {0} with the dilation {1} does not fit the padded "
            "input {2}",
            window, steps.dilations, x.shape());
    positions.push_back(floorDiv(room, steps.strides[i]) + 1);
  }
  Size depth = filter.size(1) * product(window);
  Tensor windows = reshape(
      gatherWindows(x, window, positions, steps.strides, steps.dilations),
      {x.size(0), groups, depth, product(positions)});
  Tensor rows =
      reshape(filter, {groups, floorDiv(filter.size(0), groups), depth});
  positions.insert(positions.begin(), {x.size(0), filter.size(0)});
  return reshape(matmul(rows, windows), positions);
}

static int64_t getWindow(const Tensor &filter, size_t i) {
  return Scalar(filter.size(i + 2)).specialize<int64_t>();
}

/// A convolution that reads every window which overlaps the input, but for the
/// first and last `skipped`, which are fewer than the window spans.
static Tensor convolveFully(const Tensor &x, const Tensor &filter,
                            const Ints &dilations, int64_t groups,
                            const Ints &skipped = {}) {
  Ints spatial, border;
  for (size_t i = 0; i < dilations.size(); ++i) {
    spatial.push_back(i + 2);
    border.push_back((getWindow(filter, i) - 1) * dilations[i] -
                     (skipped.empty() ? 0 : skipped[i]));
  }
  return convolve(x, reverse(filter, spatial),
                  {Ints(border.size(), 1), dilations, border, border}, groups);
}

/// Whether `convolveFully` would mostly multiply the zeros around a small
/// input, to give a result of `sizes`.
static bool isMostlyBorder(const Tensor &x, const Tensor &filter,
                           const Shape &sizes) {
  constexpr int64_t mostTaps = 32;
  Ints spatial = x.allAxes();
  spatial.erase(spatial.begin(), spatial.begin() + 2);
  return countAlong(filter, spatial).isAtMost(mostTaps) && areConstant(sizes) &&
         (2 * countAlong(x, spatial)).isAtMost(product(sizes));
}

/// As `convolveFully`: multiplies each element with every tap, and adds up the
/// products where they overlap.
static Tensor overlapAndAdd(const Tensor &x, const Tensor &filter,
                            const Ints &dilations, int64_t groups) {
  size_t count = dilations.size();
  Tensor taps = swapAxes(flatten(filter, 2, filter.rank()), 1, 2);
  Shape pointwise = {taps.size(0) * taps.size(1), taps.size(2)};
  pointwise.resize(filter.rank(), 1);
  Ints ones(count, 1), none(count, 0);
  Tensor products = unflatten(
      convolve(x, reshape(taps, pointwise), {ones, ones, none, none}, groups),
      1, {taps.size(0), taps.size(1)});
  optional<Tensor> total;
  for (int64_t tap = 0; tap < taps.size(1).constantTerm(); ++tap) {
    Shape low(x.rank(), 0), high = low;
    int64_t rest = tap;
    for (size_t i = count; i-- > 0;) {
      int64_t window = getWindow(filter, i);
      low[i + 2] = rest % window * dilations[i];
      high[i + 2] = (window - 1) * dilations[i] - low[i + 2];
      rest /= window;
    }
    Tensor term = pad(squeeze(slice(products, 2, tap, 1), {2}), low, high);
    total = total ? *total + term : term;
  }
  return *total;
}

/// Result positions that are equal modulo the stride use the same taps. Each
/// such phase is an ordinary convolution, and no zeros are multiplied.
static Tensor convolveByPhase(const Tensor &x, Tensor filter,
                              const Ints &strides, int64_t groups) {
  auto count = static_cast<int64_t>(strides.size());
  Shape phases = {filter.size(0)};
  for (int64_t i = 0; i < count; ++i) {
    // (out, phases..., in, taps...), with `i` phases so far.
    int64_t axis = 2 * i + 2;
    Shape split = {floorDiv(filter.size(axis), strides[i]), strides[i]};
    filter = moveAxis(unflatten(filter, axis, split), axis + 1, i + 1);
    phases.emplace_back(strides[i]);
  }
  Tensor y = unflatten(
      convolveFully(x, flatten(filter, 0, count + 1), Ints(count, 1), groups),
      1, phases);
  Ints order = {0, 1};
  Shape shape = {y.size(0), y.size(1)};
  for (int64_t i = 0; i < count; ++i) {
    order.insert(order.end(), {2 + count + i, 2 + i});
    shape.push_back(y.size(2 + count + i) * strides[i]);
  }
  return reshape(permute(y, order), shape);
}

/// As `convolveByPhase`, for the spatial axes from `i` on, where the phases
/// differ in their number of taps and so take a convolution each.
static Tensor convolveEachPhase(const Tensor &x, const Tensor &filter,
                                const Ints &strides, int64_t groups,
                                size_t i = 0) {
  if (i == strides.size())
    return convolveFully(x, filter, Ints(i, 1), groups);
  int64_t axis = i + 2, stride = strides[i], window = getWindow(filter, i);
  Size most = ceilDiv(window, stride);
  Shape low(x.rank() + 1, 0), high = low;
  Tensors phases;
  for (int64_t phase = 0; phase < std::min(stride, window); ++phase) {
    Size taps = ceilDiv(window - phase, stride);
    Tensor y = convolveEachPhase(x, slice(filter, axis, phase, taps, stride),
                                 strides, groups, i + 1);
    high[axis] = most - taps;
    phases.push_back(pad(unsqueeze(y, {axis + 1}), low, high));
  }
  high = low;
  high[axis + 1] = stride - phases.size();
  return flatten(pad(concat(phases, axis + 1), low, high), axis, axis + 2);
}

/// Gives a result whose spatial axes have `sizes`.
static Tensor convolveFixedTransposed(Tensor x, const Tensor &weight,
                                      const Sliding &sliding, const Ints &extra,
                                      int64_t groups, const Shape &sizes) {
  Size phases = 1;
  bool hasEvenPhases = true, isDilated = false;
  for (size_t i = 0; i < extra.size(); ++i) {
    int64_t stride = sliding.strides[i], dilation = sliding.dilations[i];
    Size window = weight.size(i + 2);
    hasEvenPhases &= dilation == 1 && mod(window, stride).equals(0);
    isDilated |= dilation > 1;
    phases *= min(window, stride);
  }
  Tensor filter = swapChannels(weight, groups);
  Ints skipped(extra.size(), 0);
  bool isStrided = sliding.strides != Ints(extra.size(), 1);
  constexpr int64_t mostKernels = 16;
  if (isStrided && hasEvenPhases) {
    x = convolveByPhase(x, filter, sliding.strides, groups);
  } else if (isStrided && !isDilated && phases.isAtMost(mostKernels)) {
    x = convolveEachPhase(x, filter, sliding.strides, groups);
  } else if (!isStrided && isMostlyBorder(x, filter, sizes)) {
    x = overlapAndAdd(x, filter, sliding.dilations, groups);
  } else {
    for (size_t i = 0; i < extra.size(); ++i) {
      x = spread(x, i + 2, sliding.strides[i]);
      skipped[i] = std::clamp<int64_t>(
          std::min(sliding.low[i], sliding.high[i] - extra[i]), 0,
          (getWindow(filter, i) - 1) * sliding.dilations[i]);
    }
    x = convolveFully(x, filter, sliding.dilations, groups, skipped);
  }
  Shape low, high;
  for (size_t i = 0; i < extra.size(); ++i) {
    low.emplace_back(skipped[i] - sliding.low[i]);
    high.push_back(sizes[i] - low.back() - x.size(i + 2));
  }
  return padSpatial(x, low, high);
}

static Tensor convolveTransposed(Tensor x, const Tensor &weight,
                                 const Steps &steps, const Shape &extra,
                                 const Size &groups) {
  Shape window(weight.shape().begin() + 2, weight.shape().end()), sizes;
  for (size_t i = 0; i < extra.size(); ++i) {
    Size stride = steps.strides[i], dilation = steps.dilations[i];
    sizes.push_back((x.size(i + 2) - 1) * stride + (window[i] - 1) * dilation +
                    1 - steps.low[i] - steps.high[i] + extra[i]);
    require(x.size(i + 2) > 0 && (sizes.back().equals(0) || sizes.back() > 0),
            "the padding {0} leaves nothing of an input of shape {1}",
            steps.low, x.shape());
  }
  if (std::ranges::any_of(sizes, [](auto &size) { return size.equals(0); })) {
    sizes.insert(sizes.begin(), {x.size(0), weight.size(1) * groups});
    return full(sizes, 0, x.dtype());
  }
  optional<Sliding> fixed = steps.getFixed();
  if (fixed && areConstant(window) && areConstant(extra) && groups.isConstant())
    return convolveFixedTransposed(x, weight, *fixed, specialize(extra),
                                   groups.constantTerm(), sizes);

  // Cropping the input first could leave nothing of it, so crop the result.
  Steps dense = {Shape(extra.size(), 1), steps.dilations, {}, {}};
  Ints spatial;
  for (size_t i = 0; i < extra.size(); ++i) {
    spatial.push_back(i + 2);
    x = spread(x, i + 2, steps.strides[i]);
    dense.low.push_back((window[i] - 1) * steps.dilations[i]);
    dense.high.push_back(dense.low.back() + extra[i]);
  }
  x = convolveBySteps(x, reverse(swapChannels(weight, groups), spatial), dense,
                      groups);
  for (size_t i = 0; i < extra.size(); ++i)
    x = slice(x, i + 2, steps.low[i], sizes[i]);
  return x;
}

Tensor convolveAny(const Tensor &input, const Tensor &weight,
                   const optional<Tensor> &bias, const Steps &steps,
                   const optional<Shape> &outputPadding, const Size &groups) {
  Tensor x = withBatch(input, weight.rank() - 2);
  require(x.dtype() == weight.dtype() && (!bias || bias->dtype() == x.dtype()),
          "the weight and the bias must have the input's dtype, {0}",
          x.dtype());
  require(groups > 0 && mod(weight.size(0), groups) == 0,
          "`groups` must be positive and divide {0}, but is {1}",
          weight.size(0), groups);
  for (int64_t axis = 2; axis < weight.rank(); ++axis)
    require(weight.size(axis) > 0, "the weight {0} has an empty window",
            weight.shape());
  Shape shape = x.shape();
  shape[1] = outputPadding ? weight.size(0) : weight.size(1) * groups;
  require(x.size(1) == shape[1],
          "a weight of shape {0} in {1} groups takes {2} channels, but the "
          "input {3} has {4}",
          weight.shape(), groups, shape[1], input.shape(), x.size(1));
  x = widen(refine(x, shape));

  Tensor y = outputPadding ? convolveTransposed(x, widen(weight), steps,
                                                *outputPadding, groups)
                           : convolveBySteps(x, widen(weight), steps, groups);
  if (bias) {
    require(sameShape(bias->shape(), {y.size(1)}),
            "the bias must have the shape [{0}], but has {1}", y.size(1),
            bias->shape());
    y = y + alongAxis(widen(*bias), 1, y.rank());
  }
  return withBatchOf(input, y.to(input.dtype()));
}

static Steps getSteps(const Tensor &weight, const Shape &stride,
                      const Shape &padding, const Shape &dilation) {
  require(weight.rank() >= 3 && weight.rank() <= 5,
          "the weight must have 3 to 5 dims, but has the shape {0}",
          weight.shape());
  size_t count = weight.rank() - 2;
  Shape border = perAxis(padding, count, 0, "padding");
  return {perAxis(stride, count, 1, "stride"),
          perAxis(dilation, count, 1, "dilation"), border, border};
}

static Tensor convolution(Tensor x, Tensor weight, optional<Tensor> bias,
                          Shape stride, Shape padding, Shape dilation,
                          bool transposed, Shape outputPadding, Size groups) {
  Steps steps = getSteps(weight, stride, padding, dilation);
  optional<Shape> extra;
  if (transposed)
    extra = perAxis(outputPadding, weight.rank() - 2, 0, "output_padding");
  for (size_t i = 0; extra && i < extra->size(); ++i)
    require((*extra)[i] < steps.strides[i] || (*extra)[i] < steps.dilations[i],
            "the output padding {0} must be less than the stride or the "
            "dilation",
            *extra);
  return convolveAny(x, weight, bias, steps, extra, groups);
}

static void requireWindowRank(const Tensor &weight, int64_t spatial) {
  require(weight.rank() == spatial + 2,
          "the weight must have {0} dims, but has the shape {1}", spatial + 2,
          weight.shape());
}

template <int Spatial>
static Tensor conv(Tensor x, Tensor weight, optional<Tensor> bias, Shape stride,
                   Shape padding, Shape dilation, Size groups) {
  requireWindowRank(weight, Spatial);
  return convolution(x, weight, bias, stride, padding, dilation, false, {},
                     groups);
}

template <int Spatial>
static Tensor convWithNamedPadding(Tensor x, Tensor weight,
                                   optional<Tensor> bias, Shape stride,
                                   std::string padding, Shape dilation,
                                   Size groups) {
  requireWindowRank(weight, Spatial);
  require(padding == "valid" || padding == "same",
          "the padding must be 'valid' or 'same', not '{0}'", padding);
  Steps steps = getSteps(weight, stride, {0}, dilation);
  for (int i = 0; i < Spatial && padding == "same"; ++i) {
    require(steps.strides[i] == 1,
            "padding='same' needs a stride of 1, not {0}", stride);
    Size total = (weight.size(i + 2) - 1) * steps.dilations[i];
    steps.low[i] = floorDiv(total, 2);
    steps.high[i] = total - floorDiv(total, 2);
  }
  return convolveAny(x, weight, bias, steps, std::nullopt, groups);
}

template <int Spatial>
static Tensor convTranspose(Tensor x, Tensor weight, optional<Tensor> bias,
                            Shape stride, Shape padding, Shape outputPadding,
                            Size groups, Shape dilation) {
  requireWindowRank(weight, Spatial);
  return convolution(x, weight, bias, stride, padding, dilation, true,
                     outputPadding, groups);
}

/// The input is (time, batch, channels), and the weight (taps, in, out).
static Tensor convTbc(Tensor x, Tensor weight, Tensor bias, int64_t padding) {
  require(x.rank() == 3 && weight.rank() == 3,
          "the input and the weight must have 3 dims, but are {0} and {1}",
          x.shape(), weight.shape());
  return moveAxis(conv<1>(moveAxis(x, 0, 2), swapAxes(weight, 0, 2), bias, {1},
                          {padding}, {1}, 1),
                  2, 0);
}

//===-- Patches -----------------------------------------------------------===//

namespace {

/// The windows over an image of some height and width.
struct Patches {
  Patches(const Shape &image, const Ints &kernel, const Ints &dilation,
          const Ints &padding, const Ints &stride)
      : window(perAxis(kernel, 2, 1, "kernel_size")) {
    Ints border = perAxis(padding, 2, 0, "padding");
    sliding = {perAxis(stride, 2, 1, "stride"),
               perAxis(dilation, 2, 1, "dilation"), border, border};
    for (size_t i : {0, 1})
      counts.push_back(sliding.countWindows(i, image[i], window[i]));
  }

  Ints window;
  Sliding sliding;
  Shape counts;
};

} // namespace

static Tensor im2col(Tensor input, Ints kernel, Ints dilation, Ints padding,
                     Ints stride) {
  Tensor x = withBatch(input, 2);
  Patches patches({x.size(2), x.size(3)}, kernel, dilation, padding, stride);
  const Sliding &sliding = patches.sliding;
  Shape border = {0, 0, sliding.low[0], sliding.low[1]};
  auto toShape = [](const Ints &pair) { return Shape{pair[0], pair[1]}; };
  Tensor y = gatherWindows(pad(x, border, border), toShape(patches.window),
                           patches.counts, toShape(sliding.strides),
                           toShape(sliding.dilations));
  return withBatchOf(input, flatten(flatten(y, 4, 6), 1, 4));
}

// Each pixel sums the taps that land on it, so nothing is scattered.
Tensor sumPatches(const Tensor &patches, const Shape &image,
                  const Shape &window, const Sliding &sliding) {
  Shape counts;
  for (size_t i = 0; i < image.size(); ++i)
    counts.push_back(sliding.countWindows(i, image[i], window[i]));
  Size area = product(window);
  require(mod(patches.size(1), area) == 0 && patches.size(2) == product(counts),
          "the input {0} must end in a multiple of {1} taps and in {2} blocks",
          patches.shape(), area, product(counts));
  Shape shape = {patches.size(0), floorDiv(patches.size(1), area)};
  shape.insert(shape.end(), window.begin(), window.end());
  shape.insert(shape.end(), counts.begin(), counts.end());
  Tensor x = reshape(widen(patches), shape);
  for (int64_t i = std::ssize(image) - 1; i >= 0; --i) {
    int64_t step = sliding.strides[i], gap = sliding.dilations[i];
    // (pixel, candidate). Without dilation, only one tap in `step` can land.
    Tensor pixel = unsqueeze(iota(image[i]), {1}) + sliding.low[i];
    Tensor tap =
        gap > 1 ? iota(window[i])
                : fmod(pixel, step) + iota(ceilDiv(window[i], step)) * step;
    Tensor start = pixel - tap * gap, block = quotient(start, step);
    Tensor lands = (tap < window[i]) & (start >= 0) & (block * step == start) &
                   (block < counts[i]);
    // The last axis goes first, and leaves (batch, channels, taps...,
    // blocks..., pixels...).
    int64_t axis = 2 + 2 * i;
    Tensor terms = gather(x, {tap, block}, {2 + i, 3 + 2 * i}, axis);
    while (axis + lands.rank() < terms.rank())
      lands = unsqueeze(lands, {lands.rank()});
    x = sum(select(lands, terms, Tensor(0).to(x.dtype())), {axis + 1});
  }
  return x.to(patches.dtype());
}

static Tensor col2im(Tensor input, Shape image, Ints kernel, Ints dilation,
                     Ints padding, Ints stride) {
  require(image.size() == 2, "the output size must have 2 values, but is {0}",
          image);
  Tensor x = withBatch(input, 1);
  Patches patches(image, kernel, dilation, padding, stride);
  return withBatchOf(unsqueeze(input, {0}),
                     sumPatches(x, image,
                                {patches.window[0], patches.window[1]},
                                patches.sliding));
}

void addConvolutions(OpTable &ops) {
  using T = Tensor;
  ops.define("aten._convolution",
             [](T x, T w, optional<T> b, Shape stride, Shape padding,
                Shape dilation, bool transposed, Shape extra, Size groups,
                Unused, Unused, Unused) {
               return convolution(x, w, b, stride, padding, dilation,
                                  transposed, extra, groups);
             });
  ops.define("aten._convolution.deprecated",
             [](T x, T w, optional<T> b, Shape stride, Shape padding,
                Shape dilation, bool transposed, Shape extra, Size groups,
                Unused, Unused) {
               return convolution(x, w, b, stride, padding, dilation,
                                  transposed, extra, groups);
             });
  ops.define("aten.convolution_overrideable", convolution);
  ops.define("aten.convolution", convolution);
  ops.define("aten.conv1d", conv<1>);
  ops.define("aten.conv2d", conv<2>);
  ops.define("aten.conv3d", conv<3>);
  ops.define("aten.conv1d.padding", convWithNamedPadding<1>);
  ops.define("aten.conv2d.padding", convWithNamedPadding<2>);
  ops.define("aten.conv3d.padding", convWithNamedPadding<3>);
  ops.define("aten.conv_transpose1d", convTranspose<1>);
  ops.define("aten.conv_transpose2d.input", convTranspose<2>);
  ops.define("aten.conv_transpose3d.input", convTranspose<3>);
  ops.define("aten.conv_tbc", convTbc);
  ops.define("aten.im2col", im2col);
  ops.define("aten.col2im", col2im);
}

} // namespace taper::ops
