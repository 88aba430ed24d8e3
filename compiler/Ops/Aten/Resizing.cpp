// Nearest, linear and cubic resizing, one spatial axis at a time.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"

#include <bit>

namespace taper::ops {

namespace {

enum class Mode : uint8_t { Nearest, NearestExact, Linear, Cubic };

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

/// Each result element blends neighbours, of which the first is at `base`.
/// Those outside repeat the edge.
struct Taps {
  Tensor base;
  Tensors weights;
};

} // namespace

/// PyTorch finds the source in float32, and its rounding shows. Some of its
/// kernels ignore the factor if the size is kept or doubled.
static Tensor findNearest(const Axis &along, bool isExact, bool hasShortcuts) {
  Tensor i = iota(along.to), position = i.to(DType::Float32);
  Tensor source =
      ((isExact ? position + 0.5 : position) * along.getStep(DType::Float32))
          .to(DType::Int64);
  if (isExact || !hasShortcuts || !along.factor)
    return source;
  return select(along.to == along.from, i,
                select(along.to == along.from * 2, i >> 1, source));
}

static Tensor resizeNearest(const Tensor &x, const Axis &along, bool isExact) {
  int64_t times = floorDiv(along.to, along.from).constant().value_or(0);
  if (std::has_single_bit<uint64_t>(times) &&
      along.to.equals(along.from * times) &&
      along.factor.value_or(times).equals(times))
    return call("aten.repeat_interleave.self_int", x, times, along.axis);
  return take(x, along.axis, findNearest(along, isExact, x.rank() == 4));
}

static Tensor blend(const Tensor &x, int64_t axis, const Taps &taps) {
  const auto &[base, weights] = taps;
  Tensor first = base.to(DType::Int64);
  optional<Tensor> total;
  for (size_t i = 0; i < weights.size(); ++i) {
    Tensor term = take(x, axis, i ? first + i : first) *
                  alongAxis(weights[i], axis, x.rank());
    total = total ? *total + term : term;
  }
  return *total;
}

static Taps getLinearTaps(const Axis &along, DType dtype) {
  Tensor center = select(along.to == along.from, iota(along.to).to(dtype),
                         maximum(along.getCenters(dtype), 0));
  Tensor base = minimum(floor(center), along.from - 1);
  Tensor t = minimum(center - base, 1);
  return {base, {1 - t, t}};
}

static Tensor resizeLinear(const Tensor &x, const Axis &along) {
  if (along.to.equals(along.from))
    return x;
  return blend(x, along.axis, getLinearTaps(along, x.dtype()));
}

// Keys' cubic convolution, with PyTorch's choice of its free parameter.
static Taps getCubicTaps(const Axis &along, DType dtype) {
  constexpr double a = -0.75;
  auto near = [](const Tensor &d) {
    return ((a + 2) * d - (a + 3)) * d * d + 1;
  };
  auto far = [](const Tensor &d) {
    return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
  };
  Tensor center = along.getCenters(dtype);
  Tensor base = minimum(floor(center), along.from - 1);
  Tensor t = minimum(center - base, 1);
  return {base - 1, {far(t + 1), near(t), near(1 - t), far(2 - t)}};
}

static Tensor resizeCubic(const Tensor &x, const Axis &along) {
  return blend(x, along.axis, getCubicTaps(along, x.dtype()));
}

static void requireSpatial(const Tensor &x, size_t spatial, size_t given) {
  require(x.rank() == spatial + 2 && given == spatial,
          "expected an input of {0} dims and {1} sizes or factors, but got the "
          "shape {2} and {3}",
          spatial + 2, spatial, x.shape(), given);
}

static Tensor resize(Mode mode, const Tensor &input, const Shape &sizes,
                     const std::vector<Factor> &factors, bool alignsCorners) {
  requireSpatial(input, factors.size(), sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    require(input.size(i + 2) > 0 && sizes[i] > 0,
            "cannot resize {0} to {1}; spatial sizes must be positive",
            input.shape(), sizes);
  bool blends = mode == Mode::Linear || mode == Mode::Cubic;
  if (blends && !input.isFloat())
    unsupported("elements of {0}", input.dtype());
  static constexpr const char *names[] = {"nearest", "nearest_exact", "linear",
                                          "cubic"};
  Tensor x = blends ? widen(input) : input;
  Tensor resized = composite(
      "resize", {x},
      {{"mode", names[static_cast<int>(mode)]},
       {"align_corners", alignsCorners},
       {"has_factors", factors.front().has_value()}},
      [&] {
        Tensor y = x;
        for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
          Axis along = {axis, x.size(axis), sizes[axis - 2], factors[axis - 2],
                        alignsCorners};
          y = mode == Mode::Linear ? resizeLinear(y, along)
              : mode == Mode::Cubic
                  ? resizeCubic(y, along)
                  : resizeNearest(y, along, mode == Mode::NearestExact);
        }
        return y;
      });
  return resized.to(input.dtype());
}

static Tensor blendBackward(const Tensor &grad, const Axis &along,
                            const Taps &taps) {
  Tensors terms;
  for (const Tensor &weight : taps.weights)
    terms.push_back(unsqueeze(grad * alongAxis(weight, along.axis, grad.rank()),
                              {along.axis}));
  Tensor sources =
      taps.base.to(DType::Int64) + unsqueeze(iota(terms.size()), {1});
  return takeBackward(concat(terms, along.axis), along.axis, sources,
                      along.from);
}

/// `shape` is that of the input.
static Tensor resizeBackward(Mode mode, const Tensor &gradOutput,
                             const Shape &sizes, const Shape &shape,
                             const std::vector<Factor> &factors,
                             bool alignsCorners) {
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
    if (mode == Mode::Linear)
      grad = blendBackward(grad, along, getLinearTaps(along, grad.dtype()));
    else if (mode == Mode::Cubic)
      grad = blendBackward(grad, along, getCubicTaps(along, grad.dtype()));
    else
      grad = takeBackward(grad, axis,
                          findNearest(along, mode == Mode::NearestExact, true),
                          along.from);
  }
  return grad.to(gradOutput.dtype());
}

template <Mode How, int Spatial>
static Tensor resizeByEither(Tensor x, optional<Shape> sizes,
                             bool alignsCorners,
                             optional<std::vector<Scalar>> factors) {
  require(sizes.has_value() != factors.has_value(),
          "exactly one of the output size and the factors must be given");
  if (sizes)
    return resize(How, x, *sizes, std::vector<Factor>(Spatial), alignsCorners);
  requireSpatial(x, Spatial, factors->size());
  Shape scaled;
  for (const Scalar &factor : *factors) {
    Size size = x.size(scaled.size() + 2);
    // A whole factor keeps the size an exact expression.
    scaled.push_back(factor.isConstant() && (factor == factor.floor()).isTrue()
                         ? size * factor.toInt()
                         : (factor * size).floor());
  }
  return resize(How, x, scaled, {factors->begin(), factors->end()},
                alignsCorners);
}

/// `Factors` has a Factor for each spatial axis.
template <Mode How, typename... Factors>
static void addResize(OpTable &ops, const std::string &name) {
  constexpr auto byEither = resizeByEither<How, sizeof...(Factors)>;
  if constexpr (How == Mode::Linear || How == Mode::Cubic) {
    ops.define(name + ".vec", byEither);
    ops.define(name, [](Tensor x, Shape sizes, bool aligns, Factors... each) {
      return resize(How, x, sizes, {each...}, aligns);
    });
    ops.define(name + "_backward", [](Tensor grad, Shape sizes, Shape shape,
                                      bool aligns, Factors... each) {
      return resizeBackward(How, grad, sizes, shape, {each...}, aligns);
    });
  } else {
    ops.define(name + ".vec", [](Tensor x, optional<Shape> sizes,
                                 optional<std::vector<Scalar>> factors) {
      return byEither(x, sizes, false, factors);
    });
    ops.define(name, [](Tensor x, Shape sizes, Factors... each) {
      return resize(How, x, sizes, {each...}, false);
    });
    ops.define(name + "_backward", [](Tensor grad, Shape sizes, Shape shape,
                                      Factors... each) {
      return resizeBackward(How, grad, sizes, shape, {each...}, false);
    });
  }
}

void addResizing(OpTable &ops) {
  using enum Mode;
  using F = Factor;
  addResize<Nearest, F>(ops, "aten.upsample_nearest1d");
  addResize<Nearest, F, F>(ops, "aten.upsample_nearest2d");
  addResize<Nearest, F, F, F>(ops, "aten.upsample_nearest3d");
  addResize<NearestExact, F>(ops, "aten._upsample_nearest_exact1d");
  addResize<NearestExact, F, F>(ops, "aten._upsample_nearest_exact2d");
  addResize<NearestExact, F, F, F>(ops, "aten._upsample_nearest_exact3d");
  addResize<Linear, F>(ops, "aten.upsample_linear1d");
  addResize<Linear, F, F>(ops, "aten.upsample_bilinear2d");
  addResize<Linear, F, F, F>(ops, "aten.upsample_trilinear3d");
  addResize<Cubic, F, F>(ops, "aten.upsample_bicubic2d");
}

} // namespace taper::ops
