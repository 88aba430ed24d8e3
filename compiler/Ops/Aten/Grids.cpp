// Sampling an image on a grid of points, and making such grids.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"
#include "compiler/Ops/Aten/Interpolation.h"

namespace taper::ops {

/// `y`, shaped to broadcast along channels that come last.
static Tensor overChannels(const Tensor &y) {
  return y.rank() ? unsqueeze(y, {y.rank()}) : y;
}

/// The sum over the taps of the axes that `indices` has not fixed yet.
static Tensor blendRest(const Tensor &x, const std::vector<Taps> &taps,
                        const Tensors &indices, const Tensor &isInside) {
  size_t done = indices.size() - 1;
  if (done == taps.size()) {
    Ints axes = x.allAxes();
    axes.erase(axes.begin() + 1);
    return select(overChannels(isInside), gather(x, indices, axes, 0), 0);
  }
  optional<Tensor> total;
  for (const Tap &tap : taps[done]) {
    Tensor fits = (tap.position >= 0) & (tap.position < x.size(done + 2));
    Tensors more = indices;
    more.push_back(select(fits, tap.position, 0).to(DType::Int64));
    Tensor term = blendRest(x, taps, more, done ? isInside & fits : fits) *
                  overChannels(tap.weight);
    total = total ? *total + term : term;
  }
  return *total;
}

Tensor blendTaps(const Tensor &x, const Tensor &batch,
                 const std::vector<Taps> &taps) {
  return blendRest(x, taps, {batch}, true);
}

/// Adds `grad`, whose channels come last, to where `blendRest` read.
static Tensor spreadRest(Tensor total, const Tensor &grad,
                         const std::vector<Taps> &taps,
                         const Tensors &indices) {
  size_t done = indices.size() - 1;
  if (done == taps.size()) {
    Ints axes = total.allAxes();
    axes.erase(axes.begin() + 1);
    return scatter(total, indices, axes, 0, grad, Combiner::Sum);
  }
  for (const Tap &tap : taps[done]) {
    Tensor fits = (tap.position >= 0) & (tap.position < total.size(done + 2));
    Tensors more = indices;
    more.push_back(select(fits, tap.position, 0).to(DType::Int64));
    total = spreadRest(
        total, select(overChannels(fits), grad * overChannels(tap.weight), 0),
        taps, more);
  }
  return total;
}

namespace {

/// One spatial axis of the image.
struct GridAxis {
  Size extent;
  Outside outside;
  bool alignsCorners;

  /// From [-1, 1] to pixels.
  Tensor toPixels(const Tensor &x) const {
    return alignsCorners ? (x + 1) * (Scalar(extent - 1) / 2)
                         : (x + 1) * (Scalar(extent) / 2) - 0.5;
  }

  /// The mirror image of `x` that is nearest the image, and its derivative.
  std::pair<Tensor, Tensor> reflect(const Tensor &x) const {
    if (outside != Outside::Reflection)
      return {x, 1};
    double edge = alignsCorners ? 0 : -0.5;
    Size period = 2 * (alignsCorners ? max(extent - 1, 1) : extent);
    Tensor distance = abs(x - edge);
    Tensor rest = distance - floor(distance / period) * period;
    return {minimum(rest, period - rest) + edge,
            select((x < edge) == (2 * rest < period), -1, 1)};
  }

  Tensor bringInside(Tensor x) const {
    if (outside == Outside::Zeros)
      return x;
    x = reflect(x).first;
    // This also takes NaN to the first pixel.
    return minimum(select(x > 0, x, 0), extent - 1);
  }

  Taps getTaps(Blend blend, const Tensor &coordinate) const {
    Tensor x = toPixels(coordinate);
    if (blend == Blend::Linear)
      return getLinearTaps(bringInside(x));
    if (blend == Blend::Nearest)
      return {{round(bringInside(x)), 1}};
    if (blend == Blend::Rounded)
      return {{bringInside(round(x)), 1}};
    Taps taps;
    Tensor base = floor(x);
    int64_t offset = -1;
    for (const Tensor &weight : getCubicWeights(x - base))
      taps.push_back({bringInside(base + offset++), weight});
    return taps;
  }

  /// The taps, with the derivatives of their weights by the coordinate.
  Taps getSlopes(Blend blend, const Tensor &coordinate) const {
    Tensor x = toPixels(coordinate);
    Tensors slopes = {0};
    if (blend == Blend::Cubic)
      slopes = getCubicSlopes(x - floor(x));
    if (blend == Blend::Linear) {
      auto [inside, sign] = reflect(x);
      if (outside != Outside::Zeros)
        sign = select((inside > 0) & (inside < extent - 1), sign, 0);
      slopes = {-sign, sign};
    }
    Taps taps = getTaps(blend, coordinate);
    for (size_t i = 0; i < taps.size(); ++i)
      taps[i].weight =
          slopes[i].to(x.dtype()) * (Scalar(extent - alignsCorners) / 2);
    return taps;
  }
};

} // namespace

/// The elements at `index` of the last axis.
static Tensor component(const Tensor &x, int64_t index) {
  return squeeze(slice(x, x.rank() - 1, index, 1), {x.rank() - 1});
}

/// PyTorch samples only images and volumes, on a grid of their dtype.
static std::pair<Blend, Outside> getModes(const Tensor &input,
                                          const Tensor &grid, int64_t mode,
                                          int64_t padding) {
  int64_t spatial = input.rank() - 2;
  require((spatial == 2 || spatial == 3) && grid.rank() == input.rank(),
          "the input and the grid must both have 4 or 5 dims, but are {0} and "
          "{1}",
          input.shape(), grid.shape());
  require(input.isFloat() && grid.dtype() == input.dtype(),
          "the input and the grid must have one float dtype, but are {0} and "
          "{1}",
          input.dtype(), grid.dtype());
  require(
      mode >= 0 && mode <= (spatial == 2 ? 2 : 1) && padding >= 0 &&
          padding <= 2,
      "there is no interpolation mode {0} with padding mode {1} in {2} dims",
      mode, padding, spatial);
  return {static_cast<Blend>(mode), static_cast<Outside>(padding)};
}

/// The taps along each spatial axis, and the slopes along `differentiated`.
static std::vector<Taps> getGridTaps(const Tensor &input, const Tensor &grid,
                                     Blend blend, Outside outside,
                                     bool alignsCorners,
                                     int64_t differentiated = -1) {
  int64_t spatial = input.rank() - 2;
  require(spatial > 0 && grid.rank() == input.rank(),
          "the input and the grid must have one rank, of 3 or more, but are "
          "{0} and {1}",
          input.shape(), grid.shape());
  require(grid.size(0) == input.size(0) && grid.size(-1) == spatial,
          "for the input {0} the grid must have that batch size and end in "
          "{1}, but is {2}",
          input.shape(), spatial, grid.shape());
  std::vector<Taps> taps;
  for (int64_t i = 0; i < spatial; ++i) {
    GridAxis axis = {input.size(i + 2), outside, alignsCorners};
    require(axis.extent > 0, "cannot sample the empty image {0}",
            input.shape());
    Tensor coordinate = widen(component(grid, spatial - 1 - i));
    // For volumes, PyTorch takes a point that is not finite to be outside.
    if (spatial == 3 && axis.outside == Outside::Zeros)
      coordinate = select(abs(coordinate) < kInfinity, coordinate, -4);
    taps.push_back(i == differentiated ? axis.getSlopes(blend, coordinate)
                                       : axis.getTaps(blend, coordinate));
  }
  return taps;
}

static Tensor getBatch(const Tensor &grid) {
  return alongAxis(iota(grid.size(0)), 0, grid.rank() - 1);
}

Tensor sampleGrid(const Tensor &input, const Tensor &grid, Blend blend,
                  Outside outside, bool alignsCorners) {
  std::vector<Taps> taps =
      getGridTaps(input, grid, blend, outside, alignsCorners);
  return moveAxis(blendTaps(widen(input), getBatch(grid), taps),
                  input.rank() - 1, 1)
      .to(input.dtype());
}

static Tensor gridSample(Tensor input, Tensor grid, int64_t mode,
                         int64_t padding, bool alignsCorners) {
  auto [blend, outside] = getModes(input, grid, mode, padding);
  return sampleGrid(input, grid, blend, outside, alignsCorners);
}

static tuple<Tensor, Tensor>
gridSampleBackward(Tensor gradOutput, Tensor input, Tensor grid, int64_t mode,
                   int64_t padding, bool alignsCorners, Unused mask) {
  auto [blend, outside] = getModes(input, grid, mode, padding);
  std::vector<Taps> taps =
      getGridTaps(input, grid, blend, outside, alignsCorners);
  int64_t last = input.rank() - 1;
  Shape shape = grid.shape();
  shape.pop_back();
  shape.insert(shape.begin() + 1, input.size(1));
  Tensor grad = moveAxis(expectShape(gradOutput, shape), 1, last);
  Tensors components;
  for (int64_t i = last - 2; i >= 0; --i) {
    Tensor slope =
        blendTaps(widen(input), getBatch(grid),
                  getGridTaps(input, grid, blend, outside, alignsCorners, i));
    components.push_back(sum(slope * grad, {last}, kKeepAxes));
  }
  Tensor zeros = full(input.shape(), 0, grad.dtype());
  return {spreadRest(zeros, grad, taps, {getBatch(grid)}).to(input.dtype()),
          concat(components, last).to(grid.dtype())};
}

static Tensor affineGrid(Tensor theta, Shape size, bool alignsCorners) {
  int64_t spatial = static_cast<int64_t>(size.size()) - 2;
  require(spatial == 2 || spatial == 3,
          "the size must have 4 or 5 values, but is {0}", size);
  Shape expected = {size[0], spatial, spatial + 1};
  require(theta.isFloat() && sameShape(theta.shape(), expected),
          "theta must hold floats of shape {0}, but is {1} of shape {2}",
          expected, theta.dtype(), theta.shape());
  // (batch, spatial..., coordinate, column).
  Tensor matrix = unsqueeze(widen(refine(theta, expected)),
                            spatial == 2 ? Ints{1, 2} : Ints{1, 2, 3});
  Tensor grid = component(matrix, spatial);
  for (int64_t i = 0; i < spatial; ++i) {
    const Size &count = size[i + 2];
    Tensor line = (2 * iota(count) - (count - 1)).to(matrix.dtype()) /
                  (alignsCorners ? max(count - 1, 1) : count);
    grid = grid + alongAxis(line, i + 1, spatial + 2) *
                      component(matrix, spatial - 1 - i);
  }
  return grid.to(theta.dtype());
}

void addGrids(OpTable &ops) {
  for (auto name :
       {"aten.grid_sampler", "aten.grid_sampler_2d", "aten.grid_sampler_3d",
        "aten._grid_sampler_2d_cpu_fallback"})
    ops.define(name, gridSample);
  for (auto name :
       {"aten.grid_sampler_2d_backward", "aten.grid_sampler_3d_backward"})
    ops.define(name, gridSampleBackward);
  ops.define("aten.affine_grid_generator", affineGrid);
}

} // namespace taper::ops
