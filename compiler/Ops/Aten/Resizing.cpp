// Nearest, linear, cubic and Lanczos resizing, one spatial axis at a time.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"
#include "compiler/Ops/Aten/Interpolation.h"

#include <bit>
#include <numbers>

namespace taper::ops {

namespace {

enum class Mode : uint8_t { Nearest, NearestExact, Linear, Cubic, Lanczos };

using Factor = optional<Scalar>;

/// How one axis is resized.
struct Axis {
  int64_t axis;
  Size from, to;
  /// Where given it places the samples, in preference to `to / from`.
  Factor factor;
  bool alignsCorners;

  /// The distance between samples, in input elements.
  Tensor getStep(DType dtype) const {
    auto ratio = [&](const Size &a, const Size &b) {
      return Tensor(a).to(dtype) / Tensor(b).to(dtype);
    };
    if (alignsCorners)
      return ratio(from - 1, max(to - 1, 1));
    return factor ? select(*factor > 0, 1 / *factor, ratio(from, to))
                  : ratio(from, to);
  }

  /// Where each result element lies in the input.
  Tensor getCenters(DType dtype) const {
    Tensor i = iota(to).to(dtype);
    return alignsCorners ? i * getStep(dtype)
                         : (i + 0.5) * getStep(dtype) - 0.5;
  }
};

} // namespace

/// PyTorch finds the source in float32, and its rounding shows. Some of its
/// kernels ignore the factor if the size is kept or doubled.
static Tensor findNearest(const Axis &along, bool isExact,
                          const Scalar &hasShortcuts) {
  Tensor i = iota(along.to), position = i.to(DType::Float32);
  Tensor source =
      ((isExact ? position + 0.5 : position) * along.getStep(DType::Float32))
          .to(DType::Int64);
  if (isExact || hasShortcuts.isFalse() || !along.factor)
    return source;
  return select(
      hasShortcuts && along.to == along.from, i,
      select(hasShortcuts && along.to == along.from * 2, i >> 1, source));
}

static Tensor resizeNearest(const Tensor &x, const Axis &along, bool isExact,
                            const Shape &sizes) {
  int64_t times = floorDiv(along.to, along.from).constant().value_or(0);
  if (std::has_single_bit<uint64_t>(times) &&
      along.to.equals(along.from * times) &&
      along.factor.value_or(times).equals(times))
    return call("aten.repeat_interleave.self_int", x, times, along.axis);
  // The kernel with shortcuts is the one for small images.
  Scalar isSmallImage =
      sizes.size() == 2 ? sizes[0] + sizes[1] <= 128 : Scalar(false);
  return take(x, along.axis, findNearest(along, isExact, isSmallImage));
}

/// The first neighbour of each result, and the weights from there on.
static std::pair<Tensor, Tensors> getNeighbours(Mode mode, const Axis &along,
                                                DType dtype) {
  Tensor center = along.getCenters(dtype);
  if (mode == Mode::Linear)
    center = select(along.to == along.from, iota(along.to).to(dtype),
                    maximum(center, 0));
  Tensor base = minimum(floor(center), along.from - 1);
  Tensor t = minimum(center - base, 1);
  if (mode == Mode::Linear)
    return {base.to(DType::Int64), {1 - t, t}};
  return {(base - 1).to(DType::Int64), getCubicWeights(t)};
}

/// Adds up neighbours. Those outside repeat the edge.
static Tensor blend(Mode mode, const Tensor &x, const Axis &along) {
  if (mode == Mode::Linear && along.to.equals(along.from))
    return x;
  auto [first, weights] = getNeighbours(mode, along, x.dtype());
  optional<Tensor> total;
  for (size_t i = 0; i < weights.size(); ++i) {
    Tensor term = take(x, along.axis, i ? first + i : first) *
                  alongAxis(weights[i], along.axis, x.rank());
    total = total ? *total + term : term;
  }
  return *total;
}

//===-- Antialiasing and bytes --------------------------------------------===//

/// `blend` as a filter, in which the edge has one weight for all its repeats.
static Filter getPlainFilter(Mode mode, const Axis &along, DType dtype) {
  auto [first, weights] = getNeighbours(mode, along, dtype);
  Tensor indices = unsqueeze(maximum(first, 0), {1}) + iota(weights.size());
  Tensor merged = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    Tensor index = unsqueeze(clamp(first + i, 0, along.from - 1), {1});
    merged = merged + select(index == indices, unsqueeze(weights[i], {1}), 0);
  }
  return {indices, merged};
}

static int64_t getRadius(Mode mode) {
  return mode == Mode::Linear ? 1 : mode == Mode::Cubic ? 2 : 3;
}

/// Pillow's kernels, at distances below their radius.
static Tensor evaluateKernel(Mode mode, const Tensor &d) {
  if (mode == Mode::Linear)
    return 1 - d;
  if (mode == Mode::Cubic)
    return select(d < 1, cubicNear(d, -0.5), cubicFar(d, -0.5));
  Tensor angle = d * std::numbers::pi;
  return select(d < 1e-8, 1, 3 * sin(angle) * sin(angle / 3) / (angle * angle));
}

/// When shrinking, the kernel stretches to cover the whole input.
static Filter getStretchedFilter(Mode mode, const Axis &along, DType dtype) {
  int64_t radius = getRadius(mode);
  Size longestStep =
      ceilDiv(along.from, max(along.to - along.alignsCorners, 1));
  if (along.factor)
    longestStep =
        max(longestStep,
            select(*along.factor > 0, 1 / *along.factor, Scalar(1.0)).ceil());
  Tensor step = along.getStep(dtype), stretch = maximum(step, 1);
  Tensor center = unsqueeze((iota(along.to).to(dtype) + 0.5) * step, {1});
  auto getEdge = [&](const Tensor &x) {
    return clamp(x + 0.5, 0, along.from).to(DType::Int64);
  };
  Tensor indices = getEdge(center - radius * stretch) +
                   iota(min(2 * radius * longestStep + 1, along.from));
  Tensor distance = abs((indices - center + 0.5) * (1 / stretch));
  Tensor weights = select((indices < getEdge(center + radius * stretch)) &
                              (distance < radius),
                          evaluateKernel(mode, distance), 0);
  Tensor total = sum(weights, {1}, kKeepAxes);
  return {indices, weights / select(total == 0, 1, total)};
}

Tensor applyFilter(const Tensor &x, int64_t axis, const Filter &filter) {
  Tensor weights = filter.getWeightsFor(x, axis);
  // Spare taps must not spread a NaN.
  return sum(select(weights == 0, 0, take(x, axis, filter.indices) * weights),
             {axis + 1});
}

/// PyTorch scales the weights to fill an int16, and rounds after each axis.
static Tensor filterBytes(const Tensor &x, int64_t axis, const Filter &filter) {
  constexpr int64_t kMostBits = 22;
  Tensor scaled = amax(filter.weights, {0, 1}) * (2 << iota(kMostBits)) + 0.5;
  Tensor bits = sum((scaled < 1 << 15).to(DType::Int64), {0});
  Tensor weights = filter.weights * (1 << bits);
  weights = (weights + copySign(0.5, weights)).to(DType::Int32);
  Tensor total = applyFilter(x, axis, {filter.indices, weights});
  return clamp((total + (1 << (bits - 1))) >> bits, 0, 255).to(DType::UInt8);
}

static Tensor resizeByFilter(Mode mode, const Tensor &x, Axis along,
                             bool antialiases) {
  if (along.to.equals(along.from))
    return x;
  // An axis that keeps its size is left alone.
  if (along.factor)
    along.factor = select(along.to == along.from, Scalar(1.0), *along.factor);
  DType dtype = x.isFloat() ? x.dtype() : DType::Float64;
  Filter filter = antialiases ? getStretchedFilter(mode, along, dtype)
                              : getPlainFilter(mode, along, dtype);
  return x.isFloat() ? applyFilter(x, along.axis, filter)
                     : filterBytes(x, along.axis, filter);
}

//===-- Operators ---------------------------------------------------------===//

static void requireSpatial(const Tensor &x, size_t spatial, size_t given) {
  require(x.rank() == spatial + 2 && given == spatial,
          "expected an input of {0} dims and {1} sizes or factors, but got the "
          "shape {2} and {3}",
          spatial + 2, spatial, x.shape(), given);
}

static Tensor resize(Mode mode, const Tensor &input, const Shape &sizes,
                     const std::vector<Factor> &factors, bool alignsCorners,
                     bool antialiases) {
  requireSpatial(input, factors.size(), sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    require(input.size(i + 2) > 0 && sizes[i] > 0,
            "cannot resize {0} to {1}; spatial sizes must be positive",
            input.shape(), sizes);
  bool blends = mode != Mode::Nearest && mode != Mode::NearestExact;
  bool blendsBytes = blends && input.dtype() == DType::UInt8;
  require(!blends || input.isFloat() || (blendsBytes && sizes.size() == 2),
          "the input must hold floats, or be an image of uint8, but is {0}",
          input.dtype());
  bool filters = antialiases || blendsBytes;
  Tensor x = blends ? widen(input) : input;
  auto resizeAxes = [&] {
    Tensor y = x;
    for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
      Axis along = {axis, x.size(axis), sizes[axis - 2], factors[axis - 2],
                    alignsCorners};
      y = filters  ? resizeByFilter(mode, y, along, antialiases)
          : blends ? blend(mode, y, along)
                   : resizeNearest(y, along, mode == Mode::NearestExact, sizes);
    }
    return y;
  };
  if (filters)
    return resizeAxes().to(input.dtype());
  static constexpr const char *names[] = {"nearest", "nearest_exact", "linear",
                                          "cubic"};
  return composite("resize", {x},
                   {{"mode", names[static_cast<int>(mode)]},
                    {"align_corners", alignsCorners},
                    {"has_factors", factors.front().has_value()}},
                   resizeAxes)
      .to(input.dtype());
}

static Tensor filterBackward(const Tensor &grad, const Axis &along,
                             const Filter &filter) {
  Tensor weights = filter.getWeightsFor(grad, along.axis);
  Tensor terms =
      select(weights == 0, 0, unsqueeze(grad, {along.axis + 1}) * weights);
  return takeBackward(terms, along.axis, filter.indices, along.from);
}

/// `shape` is that of the input.
static Tensor resizeBackward(Mode mode, const Tensor &gradOutput,
                             const Shape &sizes, const Shape &shape,
                             const std::vector<Factor> &factors,
                             bool alignsCorners, bool antialiases) {
  requireSpatial(full(shape, 0, gradOutput.dtype()), factors.size(),
                 sizes.size());
  Shape resized = {shape[0], shape[1]};
  resized.insert(resized.end(), sizes.begin(), sizes.end());
  Tensor grad = expectShape(gradOutput, resized);
  for (int64_t axis = 2; axis < grad.rank(); ++axis) {
    Axis along = {axis, shape[axis], resized[axis], factors[axis - 2],
                  alignsCorners};
    require(along.from > 0 && along.to > 0,
            "cannot resize {0} to {1}; spatial sizes must be positive", shape,
            sizes);
    if (antialiases)
      grad = filterBackward(grad, along,
                            getStretchedFilter(mode, along, grad.dtype()));
    else if (mode == Mode::Linear || mode == Mode::Cubic)
      grad = filterBackward(grad, along,
                            getPlainFilter(mode, along, grad.dtype()));
    else
      grad = takeBackward(grad, axis,
                          findNearest(along, mode == Mode::NearestExact, true),
                          along.from);
  }
  return grad.to(gradOutput.dtype());
}

static Shape scaleSizes(const Tensor &x, const std::vector<Scalar> &factors) {
  Shape scaled;
  for (const Scalar &factor : factors) {
    Size size = x.size(scaled.size() + 2);
    // A whole factor keeps the size an exact expression.
    scaled.push_back(factor.isConstant() && (factor == factor.floor()).isTrue()
                         ? size * factor.toInt()
                         : (factor * size).floor());
  }
  return scaled;
}

template <Mode How, bool Antialiases, int Spatial>
static Tensor resizeByEither(Tensor x, optional<Shape> sizes,
                             bool alignsCorners,
                             optional<std::vector<Scalar>> factors) {
  require(sizes.has_value() != factors.has_value(),
          "exactly one of the output size and the factors must be given");
  if (sizes)
    return resize(How, x, *sizes, std::vector<Factor>(Spatial), alignsCorners,
                  Antialiases);
  requireSpatial(x, Spatial, factors->size());
  return resize(How, x, scaleSizes(x, *factors),
                {factors->begin(), factors->end()}, alignsCorners, Antialiases);
}

/// TorchScript's form of `F.interpolate`.
static Tensor interpolate(Tensor x, optional<Shape> sizes,
                          optional<std::vector<Scalar>> factors,
                          std::string mode, optional<bool> alignsCorners,
                          optional<bool> recomputes, bool antialiases) {
  require(x.rank() >= 3 && x.rank() <= 5,
          "the input must have 3 to 5 dims, but has the shape {0}", x.shape());
  require(sizes.has_value() != factors.has_value(),
          "exactly one of the output size and the factors must be given");
  if (factors && (recomputes == true || mode == "area")) {
    sizes = scaleSizes(x, *factors);
    factors.reset();
  }
  std::string dims = std::to_string(x.rank() - 2) + "d";
  if (mode == "area")
    return call("aten.adaptive_avg_pool" + dims, x, *sizes);
  if (mode == "nearest")
    return call("aten.upsample_nearest" + dims + ".vec", x, sizes, factors);
  if (mode == "nearest-exact")
    return call("aten._upsample_nearest_exact" + dims + ".vec", x, sizes,
                factors);
  std::string name = antialiases ? "aten._upsample_" + mode + dims + "_aa.vec"
                                 : "aten.upsample_" + mode + dims + ".vec";
  if (!OpTable::get().find(name))
    unsupported("the mode '{0}' on {1} dims", mode, x.rank());
  return call(name, x, sizes, alignsCorners.value_or(false), factors);
}

/// `Factors` has a Factor for each spatial axis.
template <Mode How, bool Antialiases, typename... Factors>
static void addResize(OpTable &ops, const std::string &name) {
  constexpr auto byEither =
      resizeByEither<How, Antialiases, sizeof...(Factors)>;
  if constexpr (How != Mode::Nearest && How != Mode::NearestExact) {
    ops.define(name + ".vec", byEither);
    ops.define(name, [](Tensor x, Shape sizes, bool aligns, Factors... each) {
      return resize(How, x, sizes, {each...}, aligns, Antialiases);
    });
    ops.define(name + "_backward", [](Tensor grad, Shape sizes, Shape shape,
                                      bool aligns, Factors... each) {
      return resizeBackward(How, grad, sizes, shape, {each...}, aligns,
                            Antialiases);
    });
  } else {
    ops.define(name + ".vec", [](Tensor x, optional<Shape> sizes,
                                 optional<std::vector<Scalar>> factors) {
      return byEither(x, sizes, false, factors);
    });
    ops.define(name, [](Tensor x, Shape sizes, Factors... each) {
      return resize(How, x, sizes, {each...}, false, false);
    });
    ops.define(name + "_backward", [](Tensor grad, Shape sizes, Shape shape,
                                      Factors... each) {
      return resizeBackward(How, grad, sizes, shape, {each...}, false, false);
    });
  }
}

void addResizing(OpTable &ops) {
  using enum Mode;
  using F = Factor;
  addResize<Nearest, false, F>(ops, "aten.upsample_nearest1d");
  addResize<Nearest, false, F, F>(ops, "aten.upsample_nearest2d");
  addResize<Nearest, false, F, F, F>(ops, "aten.upsample_nearest3d");
  addResize<NearestExact, false, F>(ops, "aten._upsample_nearest_exact1d");
  addResize<NearestExact, false, F, F>(ops, "aten._upsample_nearest_exact2d");
  addResize<NearestExact, false, F, F, F>(ops,
                                          "aten._upsample_nearest_exact3d");
  addResize<Linear, false, F>(ops, "aten.upsample_linear1d");
  addResize<Linear, false, F, F>(ops, "aten.upsample_bilinear2d");
  addResize<Linear, false, F, F, F>(ops, "aten.upsample_trilinear3d");
  addResize<Cubic, false, F, F>(ops, "aten.upsample_bicubic2d");
  addResize<Linear, true, F, F>(ops, "aten._upsample_bilinear2d_aa");
  addResize<Cubic, true, F, F>(ops, "aten._upsample_bicubic2d_aa");
  addResize<Lanczos, true, F, F>(ops, "aten._upsample_lanczos2d_aa");
  ops.define("aten.__interpolate.size_list_scale_list", interpolate);
}

} // namespace taper::ops
