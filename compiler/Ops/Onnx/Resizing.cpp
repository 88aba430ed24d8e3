// Resize and Upsample, one axis at a time.
#include "compiler/Ops/Aten/Interpolation.h"
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Onnx/Choices.h"

#include <bit>
#include <cmath>
#include <span>

namespace taper::ops::onnx {

namespace {

// These list their values in the order of the names in `getMethod`.
enum class Mode : uint8_t { Nearest, Linear, Cubic };
enum class Placing : uint8_t {
  HalfPixel,
  Symmetric,
  PyTorch,
  Corners,
  Asymmetric,
  Shifted,
  Crop,
};
/// `Legacy` rounds down, but up where an axis shrinks.
enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, Legacy };

/// The defaults are what Upsample and Resize did before opset 11.
struct Method {
  Mode mode;
  Placing placing = Placing::Asymmetric;
  Rounding rounding = Rounding::Legacy;
  double slope = kCubicSlope, filler = 0;
  bool excludesOutside = false, antialiases = false;
};

/// How one axis is resized.
struct Axis {
  int64_t axis;
  Size from, to;
  /// The scale is `over / under`. It places the samples, and may differ from
  /// `to / from`.
  Scalar over, under;
  /// The part of the input that is read, as fractions of it.
  Scalar start = 0.0, end = 1.0;

  Scalar isKept() const { return over == under && start == 0 && end == 1; }
  Scalar getScale() const { return over / under; }
  /// True if the scale is known to be `to / from`.
  bool isExact() const;
  Tensor getPositions(Placing placing, DType dtype) const;
};

} // namespace

bool Axis::isExact() const {
  if (over.isFloat())
    return over.isConstant() && from.isConstant() && to.isConstant() &&
           (over * from == to).isTrue();
  return (over.toInt() * from).equals(under.toInt() * to);
}

/// Where each result element lies in the input. The order of operations is
/// ONNX Runtime's, since their rounding decides between nearest neighbours.
Tensor Axis::getPositions(Placing placing, DType dtype) const {
  auto real = [&](const Scalar &number) { return Tensor(number).to(dtype); };
  Tensor i = iota(to).to(dtype), scale = real(over) / real(under);
  Tensor last = real(from - 1), gaps = real(max(to - 1, 1));
  switch (placing) {
  case Placing::HalfPixel:
    return (i + 0.5) / scale - 0.5;
  case Placing::Symmetric:
    return real(from) / 2 * (1 - real(to) / (scale * real(from))) +
           (i + 0.5) / scale - 0.5;
  case Placing::PyTorch:
    return select(to > 1, (i + 0.5) / scale - 0.5, 0);
  case Placing::Corners:
    return i * last / gaps;
  case Placing::Asymmetric:
    return i / scale;
  case Placing::Shifted:
    return (i + 0.5) / scale;
  case Placing::Crop:
    return select(to > 1,
                  real(start) * last +
                      i * (real(end) - real(start)) * last / gaps,
                  0.5 * (real(start) + real(end)) * last);
  }
  return i;
}

//===-- Along one axis ----------------------------------------------------===//

static Tensor findNearest(Rounding rounding, const Axis &along,
                          const Tensor &position) {
  Tensor below = floor(position);
  switch (rounding) {
  case Rounding::HalfDown:
    return select(position - below > 0.5, below + 1, below);
  case Rounding::HalfUp:
    return select(position - below >= 0.5, below + 1, below);
  case Rounding::Down:
    return below;
  case Rounding::Up:
    return ceil(position);
  case Rounding::Legacy:
    return select(along.over < along.under, ceil(position), below);
  }
  return below;
}

/// How often each element is repeated, or 0 if that is not all that happens.
static int64_t countRepeats(const Method &method, const Axis &along) {
  using enum Placing;
  bool roundsDown =
      method.rounding == Rounding::Down || method.rounding == Rounding::Legacy;
  bool isCentered = method.placing == HalfPixel ||
                    method.placing == Symmetric || method.placing == PyTorch;
  bool repeats = isCentered ? method.rounding == Rounding::HalfDown ||
                                  method.rounding == Rounding::HalfUp
                            : roundsDown && (method.placing == Asymmetric ||
                                             method.placing == Shifted);
  int64_t times = floorDiv(along.to, along.from).constant().value_or(0);
  return method.mode == Mode::Nearest && repeats && along.isExact() &&
                 along.to.equals(along.from * times)
             ? times
             : 0;
}

static Tensor isInside(const Tensor &index, const Axis &along) {
  return (index >= 0) & (index < along.from);
}

/// Adds up two or four neighbours. Those outside repeat the edge.
static Tensor blend(const Method &method, const Tensor &x, const Axis &along,
                    const Tensor &position) {
  Tensor base = floor(position), t = position - base;
  bool isCubic = method.mode == Mode::Cubic;
  Tensor first = base.to(DType::Int64) - (isCubic ? 1 : 0);
  Tensors weights =
      isCubic ? getCubicWeights(t, method.slope) : Tensors{1 - t, t};
  // Two neighbours at an edge give the same with or without this.
  if (method.excludesOutside && isCubic) {
    Tensor total = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      weights[i] = select(isInside(first + i, along), weights[i], 0);
      total = total + weights[i];
    }
    for (Tensor &weight : weights)
      weight = weight / total;
  }
  Scalar isKept = along.isKept();
  optional<Tensor> total;
  for (size_t i = 0; i < weights.size(); ++i) {
    Tensor weight = alongAxis(weights[i], along.axis, x.rank());
    Tensor term = take(x, along.axis, first + i) * weight;
    // A NaN must not spread along an axis that turns out to be kept.
    if (!isKept.isFalse())
      term = select(isKept & (weight == 0), 0, term);
    total = total ? *total + term : term;
  }
  return *total;
}

/// When shrinking, the kernel stretches to cover the whole input.
static Tensor antialias(const Method &method, const Tensor &x,
                        const Axis &along, const Tensor &position) {
  bool isCubic = method.mode == Mode::Cubic;
  int64_t radius = isCubic ? 2 : 1;
  Scalar stretch = select(along.over < along.under && along.to > 0,
                          along.under / along.over, Scalar(1.0));
  Size reach = max((stretch * radius).ceil(), 1);
  Tensor center = unsqueeze(position, {1});
  Tensor indices =
      floor(center).to(DType::Int64) + (iota(2 * reach) + (1 - reach));
  Tensor d = abs(indices - center) / stretch;
  Tensor weights = isCubic ? select(d < 1, cubicNear(d, method.slope),
                                    cubicFar(d, method.slope))
                           : 1 - d;
  Tensor counts = d < radius;
  if (method.excludesOutside)
    counts = counts & isInside(indices, along);
  weights = select(counts, weights, 0);
  return applyFilter(x, along.axis,
                     {indices, weights / sum(weights, {1}, kKeepAxes)});
}

static Tensor resizeAxis(const Method &method, const Tensor &x,
                         const Axis &along) {
  if (int64_t times = countRepeats(method, along))
    return call("aten.repeat_interleave.self_int", x, times, along.axis);
  bool blends = method.mode != Mode::Nearest;
  Tensor position =
      along.getPositions(method.placing, blends ? x.dtype() : DType::Float32);
  if (Scalar isKept = along.isKept(); !isKept.isFalse())
    position = select(isKept, iota(along.to).to(position.dtype()), position);
  Tensor y = !blends ? take(x, along.axis,
                            findNearest(method.rounding, along, position))
             : method.antialiases ? antialias(method, x, along, position)
                                  : blend(method, x, along, position);
  if (method.placing != Placing::Crop)
    return y;
  Tensor isOutside = (position < 0) | (position > along.from - 1);
  return select(alongAxis(isOutside, along.axis, x.rank()),
                Tensor(method.filler).to(x.dtype()), y);
}

//===-- Along all axes ----------------------------------------------------===//

/// The operator of PyTorch that is known to mean the same, if there is one.
static optional<std::string> findCounterpart(const Method &method,
                                             const std::vector<Axis> &axes) {
  using enum Placing;
  size_t rank = axes.size();
  if (rank < 3 || rank > 5 || !axes[0].isKept().isTrue() ||
      !axes[1].isKept().isTrue())
    return std::nullopt;
  for (const Axis &along : std::span(axes).subspan(2)) {
    bool isPlacedAlike =
        method.placing == HalfPixel || method.placing == Corners ||
        (method.placing == PyTorch && Size(1).isBelow(along.to));
    // PyTorch leaves an axis alone if its size is kept, whatever the scale.
    bool isScaledAlike = along.isExact() || (along.to != along.from).isTrue();
    bool isAlike =
        method.mode == Mode::Nearest
            ? std::has_single_bit<uint64_t>(countRepeats(method, along))
            : isPlacedAlike && isScaledAlike;
    if (!isAlike || along.to.equals(0))
      return std::nullopt;
  }
  std::string dims = std::to_string(rank - 2) + "d";
  if (method.mode == Mode::Nearest)
    return "aten.upsample_nearest" + dims;
  if (method.antialiases)
    return std::nullopt;
  if (method.mode == Mode::Linear)
    return std::string("aten.upsample_") +
           (rank == 3   ? ""
            : rank == 4 ? "bi"
                        : "tri") +
           "linear" + dims;
  if (rank == 4 && method.slope == kCubicSlope && !method.excludesOutside)
    return "aten.upsample_bicubic2d";
  return std::nullopt;
}

static Tensor resizeAxes(const Method &method, Tensor x,
                         const std::vector<Axis> &axes) {
  if (optional<std::string> name = findCounterpart(method, axes)) {
    Shape sizes;
    Operands factors;
    for (const Axis &along : std::span(axes).subspan(2)) {
      sizes.push_back(along.to);
      factors.push_back(along.isExact() ? Operand() : along.getScale());
    }
    Operands arguments = {x, sizes};
    if (method.mode != Mode::Nearest)
      arguments.emplace_back(method.placing == Placing::Corners);
    arguments.insert(arguments.end(), factors.begin(), factors.end());
    return callWith(*name, arguments).front().getTensor();
  }
  for (size_t i = axes.size(); i-- > 0;)
    if (!axes[i].isKept().isTrue())
      x = resizeAxis(method, x, axes[i]);
  return x;
}

static Tensor resizeBy(const Method &method, const Tensor &x,
                       const std::vector<Axis> &axes) {
  for (const Axis &along : axes)
    require(along.to >= 0 && (along.from > 0 || along.to == 0),
            "cannot resize axis {0} from {1} elements to {2}", along.axis,
            along.from, along.to);
  if (method.mode == Mode::Nearest)
    return resizeAxes(method, x, axes);
  if (x.isFloat())
    return resizeAxes(method, widen(x), axes).to(x.dtype());
  int bits = getBitWidth(x.dtype());
  if (x.isBool() || x.isComplex() || bits > 32)
    unsupported("interpolating {0}", x.dtype());
  double count = std::ldexp(1, bits),
         low = isUnsigned(x.dtype()) ? 0 : -count / 2;
  Tensor y = resizeAxes(method,
                        x.to(bits > 8 ? DType::Float64 : DType::Float32), axes);
  return clamp(round(y), low, low + count - 1).to(x.dtype());
}

//===-- Sizes and scales --------------------------------------------------===//

/// `floor(size * scale)`. The product is rounded to float32 first, as in ONNX
/// Runtime, so that 0.7 of 10 is 7.
static Size scaleSize(const Size &size, const Scalar &scale) {
  constexpr int64_t kParts = 256;
  if (optional<double> known = scale.constant()) {
    if (size.isConstant())
      return Scalar(static_cast<float>(size.constantTerm()) *
                    static_cast<float>(*known))
          .floor();
    // Short binary fractions keep the size an exact expression.
    if (double parts = *known * kParts; parts == std::floor(parts))
      return floorDiv(size * Scalar(parts).toInt(), kParts);
  }
  Tensor scaled =
      Tensor(size).to(DType::Float32) * Tensor(scale).to(DType::Float32);
  return itemSize(maximum(scaled.to(DType::Int64), 0), 0, std::nullopt);
}

static std::vector<Axis> keepAxes(const Tensor &x) {
  std::vector<Axis> axes;
  for (int64_t axis : x.allAxes())
    axes.push_back({axis, x.size(axis), x.size(axis), 1, 1});
  return axes;
}

static std::vector<Axis> byScales(const Tensor &x, const Ints &chosen,
                                  const std::vector<Scalar> &scales) {
  require(scales.size() == chosen.size(), "expected {0} scales, but got {1}",
          chosen.size(), scales.size());
  std::vector<Axis> axes = keepAxes(x);
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Scalar &scale = scales[i];
    require(scale > 0 && scale <= INT32_MAX,
            "a scale must be above 0 and at most {0}, but is {1}", INT32_MAX,
            scale);
    Axis &along = axes[chosen[i]];
    bool isWhole = scale.isConstant() && (scale == scale.floor()).isTrue();
    along.over = isWhole ? scale.toInt() : scale;
    along.to =
        isWhole ? along.from * scale.toInt() : scaleSize(along.from, scale);
  }
  // PyTorch and ONNX Runtime copy a tensor whose shape the scales do not
  // change.
  Scalar isSame = true;
  for (const Axis &along : axes)
    isSame =
        isSame && along.over >= 1 && along.over < 2 && along.to == along.from;
  for (Axis &along : axes)
    if (along.over.isFloat())
      along.over = select(isSame, Scalar(1.0), along.over);
  return axes;
}

namespace {
enum class Aspect : uint8_t { Stretch, NotLarger, NotSmaller };
} // namespace

static std::vector<Axis> bySizes(const Tensor &x, const Ints &chosen,
                                 const Shape &sizes, Aspect aspect) {
  require(sizes.size() == chosen.size(), "expected {0} sizes, but got {1}",
          chosen.size(), sizes);
  std::vector<Axis> axes = keepAxes(x);
  // The least or the greatest ratio.
  Size over = 1, under = 1;
  for (size_t i = 0; i < chosen.size(); ++i) {
    Axis &along = axes[chosen[i]];
    along = {along.axis, along.from, sizes[i], sizes[i], along.from};
    if (aspect == Aspect::Stretch)
      continue;
    require(along.from > 0, "the input {0} has no aspect ratio", x.shape());
    Size own = sizes[i] * under, other = over * along.from;
    Scalar wins = i == 0                        ? Scalar(true)
                  : aspect == Aspect::NotLarger ? own < other
                                                : own > other;
    over = select(wins, sizes[i], over);
    under = select(wins, along.from, under);
  }
  if (aspect == Aspect::Stretch)
    return axes;
  for (int64_t axis : chosen) {
    Size from = x.size(axis);
    axes[axis] = {axis, from, floorDiv(2 * from * over + under, 2 * under),
                  over, under};
  }
  return axes;
}

//===-- Operators ---------------------------------------------------------===//

static Tensor upsample(const Node &node) {
  Tensor x = node[0];
  bool blends =
      choose<size_t>(node, "mode", {"nearest", "linear", "bilinear"}) > 0;
  std::vector<Scalar> scales;
  if (node.opset() >= 9) {
    scales = getElements(node[1]);
  } else {
    Reals stated = node.opset() >= 7
                       ? node.get<Reals>("scales")
                       : Reals{1, 1, node.get<double>("height_scale"),
                               node.get<double>("width_scale")};
    scales.assign(stated.begin(), stated.end());
  }
  return resizeBy({blends ? Mode::Linear : Mode::Nearest}, x,
                  byScales(x, x.allAxes(), scales));
}

static Method getMethod(const Node &node) {
  return {choose<Mode>(node, "mode", {"nearest", "linear", "cubic"}),
          choose<Placing>(node, "coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric",
                           "pytorch_half_pixel", "align_corners", "asymmetric",
                           "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          choose<Rounding>(
              node, "nearest_mode",
              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          node.get<double>("cubic_coeff_a", kCubicSlope),
          node.get<double>("extrapolation_value", 0),
          node.get<bool>("exclude_outside", false),
          node.get<bool>("antialias", false)};
}

static Tensor resize(const Node &node) {
  if (node.opset() < 11)
    return upsample(node);
  Tensor x = node[0];
  Method method = getMethod(node);
  auto aspect = choose<Aspect>(node, "keep_aspect_ratio_policy",
                               {"stretch", "not_larger", "not_smaller"});
  Ints chosen = node.get<Ints>("axes", x.allAxes());
  require(x.axes(chosen).size() == chosen.size(),
          "the axes {0} do not suit the input {1}", chosen, x.shape());
  for (int64_t &axis : chosen)
    axis = x.axis(axis);
  // An empty tensor stands for an input that is left out.
  auto find = [&](size_t input) {
    optional<Tensor> given = node.find(input);
    return given && Scalar(given->numel()).specialize<int64_t>() > 0
               ? given
               : std::nullopt;
  };
  optional<Tensor> scales = find(2), sizes = find(3);
  require(scales.has_value() != sizes.has_value(),
          "exactly one of the scales and the sizes must be given");
  std::vector<Axis> axes = sizes ? bySizes(x, chosen, getSizes(*sizes), aspect)
                                 : byScales(x, chosen, getElements(*scales));
  optional<Tensor> region = node.find(1);
  if (method.placing == Placing::Crop) {
    std::vector<Scalar> bounds =
        region ? getElements(*region) : std::vector<Scalar>();
    require(bounds.empty() || bounds.size() == 2 * chosen.size(),
            "the region must have {0} values, but has {1}", 2 * chosen.size(),
            bounds.size());
    for (size_t i = 0; i < bounds.size() / 2; ++i) {
      axes[chosen[i]].start = bounds[i];
      axes[chosen[i]].end = bounds[i + chosen.size()];
    }
  }
  return resizeBy(method, x, axes);
}

void addResizing(Table &ops) {
  ops.define("Resize", resize);
  ops.define("Upsample", upsample);
}

} // namespace taper::ops::onnx
