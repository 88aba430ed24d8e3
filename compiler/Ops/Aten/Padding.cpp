// Padding with a constant, by reflection, by replication or from the other end.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

static void checkWidth(PadMode mode, const Size &width, int64_t axis,
                       const Size &extent) {
  if (width.equals(0))
    return;
  if (mode == PadMode::Reflect)
    require(width < extent,
            "cannot reflect {0} elements along axis {1} of size {2}; padding "
            "must be smaller than the axis",
            width, axis, extent);
  if (mode == PadMode::Circular)
    require(width <= extent,
            "cannot wrap {0} elements around axis {1} of size {2}; padding "
            "must not exceed the axis",
            width, axis, extent);
  if (mode == PadMode::Replicate)
    require(extent > 0, "cannot replicate the edge of the empty axis {0}",
            axis);
}

/// Removes elements from each side whose amount is negative.
static Tensor crop(Tensor x, const Shape &low, const Shape &high) {
  for (int64_t axis : x.allAxes()) {
    Size start = max(-low[axis], 0), removed = start + max(-high[axis], 0);
    require(removed <= x.size(axis),
            "cannot remove {0} elements from axis {1} of size {2}", removed,
            axis, x.size(axis));
    x = slice(x, axis, start, x.size(axis) - removed);
  }
  return x;
}

static Tensor extend(const Tensor &x, Shape low, Shape high, PadMode mode,
                     const Scalar &value) {
  for (int64_t axis : x.allAxes())
    for (Size *width : {&low[axis], &high[axis]})
      checkWidth(mode, *width = max(*width, 0), axis, x.size(axis));
  return pad(x, low, high, mode, value);
}

/// `amounts` has a low and a high one for each axis, from the last backwards.
static Tensor padTrailingAxes(const Tensor &x, const Shape &amounts,
                              PadMode mode, const Scalar &value = 0) {
  require(amounts.size() % 2 == 0 && amounts.size() / 2 <= x.rank(),
          "the padding {0} must have 2 amounts for each of at most {1} dims",
          amounts, x.rank());
  Shape low(x.rank(), 0), high = low;
  for (size_t i = 0; i < amounts.size(); ++i)
    (i % 2 ? high : low)[x.rank() - 1 - i / 2] = amounts[i];
  // Cropped elements still show in a reflection, but do not wrap around.
  if (mode == PadMode::Circular)
    return extend(crop(x, low, high), low, high, mode, value);
  return crop(extend(x, low, high, mode, value), low, high);
}

template <PadMode Mode, int Spatial>
static Tensor padSpatial(Tensor x, Shape amounts) {
  require(amounts.size() == 2 * Spatial,
          "the padding must have {0} amounts, but is {1}", 2 * Spatial,
          amounts);
  require(x.rank() == Spatial + 1 || x.rank() == Spatial + 2,
          "the input must have {0} or {1} dims, but has the shape {2}",
          Spatial + 1, Spatial + 2, x.shape());
  return padTrailingAxes(x, amounts, Mode);
}

static Tensor padByName(Tensor x, Shape amounts, std::string mode,
                        optional<Scalar> value) {
  if (mode == "constant")
    return call("aten.constant_pad_nd", x, amounts, value.value_or(0));
  require(value.value_or(0) == 0, "the mode '{0}' takes no value", mode);
  if (mode == "circular")
    return padTrailingAxes(x, amounts, PadMode::Circular);
  require(mode == "reflect" || mode == "replicate",
          "the mode must be constant, reflect, replicate or circular, not "
          "'{0}'",
          mode);
  size_t spatial = amounts.size() / 2;
  require(spatial >= 1 && spatial <= 3,
          "the mode '{0}' pads 1 to 3 dims, but the padding is {1}", mode,
          amounts);
  std::string name = mode == "reflect" ? "aten.reflection" : "aten.replication";
  return call(name + "_pad" + std::to_string(spatial) + "d", x, amounts);
}

void addPadding(OpTable &ops) {
  using enum PadMode;
  ops.define("aten.pad", padByName);
  ops.define("aten.constant_pad_nd", [](Tensor x, Shape amounts, Scalar value) {
    for (const Size &amount : amounts)
      if (!amount.isAtMost(0))
        requireFits(value, x.dtype());
    return padTrailingAxes(x, amounts, Constant, value);
  });
  ops.define("aten.reflection_pad1d", padSpatial<Reflect, 1>);
  ops.define("aten.reflection_pad2d", padSpatial<Reflect, 2>);
  ops.define("aten.reflection_pad3d", padSpatial<Reflect, 3>);
  ops.define("aten.replication_pad1d", padSpatial<Replicate, 1>);
  ops.define("aten.replication_pad2d", padSpatial<Replicate, 2>);
  ops.define("aten.replication_pad3d", padSpatial<Replicate, 3>);
}

} // namespace taper::ops
