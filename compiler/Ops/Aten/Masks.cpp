// Operators that find, take or replace the elements that a mask picks.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Indices.h"
#include "compiler/Ops/Control.h"

namespace taper::ops {

Tensor findTrue(const Tensor &mask, const Size &count) {
  Tensor flags = toRow(mask);
  if (flags.size(0).equals(0) || count.equals(0))
    return full({count}, -1, DType::Int64);
  // One more slot takes what is false, and by clamping what is too many.
  Tensor slots = select(flags, numberTrue(flags), count);
  return slice(scatter(full({count + 1}, -1, DType::Int64), {slots}, {0}, 0,
                       iota(flags.size(0))),
               0, 0, count);
}

Tensor findTrue(const Tensor &mask) {
  return findTrue(mask, itemSize(countTrue(mask), 0, mask.numel()));
}

Tensors unravel(Tensor positions, const Shape &shape) {
  Tensors coordinates(shape.size(), positions);
  for (size_t axis = shape.size(); axis-- > 1;) {
    coordinates[axis] = fmod(positions, shape[axis]);
    coordinates[0] = positions = quotient(positions, shape[axis]);
  }
  return coordinates;
}

/// A row of coordinates for each position.
static Tensor tabulate(const Tensor &positions, const Shape &shape) {
  if (shape.empty())
    return full({positions.size(0), 0}, 0, DType::Int64);
  return call("aten.stack", unravel(positions, shape), 1);
}

static Tensor nonzero(Tensor x) {
  return tabulate(findTrue(x.to(DType::Bool)), x.shape());
}

static Tensor nonzeroStatic(Tensor x, Size count, Size filler) {
  require(count >= 0, "the size must not be negative, but is {0}", count);
  Tensor positions = findTrue(x.to(DType::Bool), count);
  return select(unsqueeze(positions, {1}) < 0, filler,
                tabulate(positions, x.shape()));
}

static Tensors nonzeroByAxis(Tensor x) {
  return unravel(findTrue(x.to(DType::Bool)),
                 x.rank() == 0 ? Shape{1} : x.shape());
}

static void requireMask(const Tensor &mask) {
  require(mask.isBool(), "the mask must be bool, but is {0}", mask.dtype());
}

static Tensor maskedSelect(Tensor x, Tensor mask) {
  requireMask(mask);
  Shape shape = broadcastShapes(x.shape(), mask.shape());
  return take(toRow(broadcastTo(x, shape)), 0,
              findTrue(broadcastTo(mask, shape)));
}

static Tensor maskedScatter(Tensor x, Tensor mask, Tensor source) {
  requireMask(mask);
  require(source.dtype() == x.dtype(), "the source must be {0}, but is {1}",
          x.dtype(), source.dtype());
  mask = broadcastTo(mask, broadcastShapes(x.shape(), mask.shape()));
  Tensor count = countTrue(mask);
  count = guard(count, count <= source.numel(),
                "the mask picks {0} elements, but the source has only {1}",
                source.numel());
  return select(mask, take(toRow(source), 0, minimum(numberTrue(mask), count)),
                x);
}

//===-- Indices that count only under a mask ------------------------------===//

using MaybeTensors = std::vector<optional<Tensor>>;

/// Brings into range the indices that the mask leaves out.
static MaybeTensors clampIndices(const Tensor &x, MaybeTensors indices) {
  for (size_t axis = 0; axis < indices.size(); ++axis)
    if (optional<Tensor> &index = indices[axis]) {
      require(isInteger(index->dtype()), "indices must be integers, not {0}",
              index->dtype());
      index = clamp(*index, -x.size(axis), x.size(axis) - 1);
    }
  return indices;
}

static Tensor maskedIndex(Tensor x, Tensor mask, MaybeTensors indices,
                          Scalar filler) {
  requireMask(mask);
  // An empty axis has no index to clamp to.
  for (int64_t axis : x.allAxes())
    if (axis < indices.size() && indices[axis] && x.size(axis).equals(0)) {
      Shape shape = x.shape();
      shape[axis] = 1;
      x = full(shape, filler, x.dtype());
    }
  return select(mask, call("aten.index.Tensor", x, clampIndices(x, indices)),
                convert(filler, x.dtype()));
}

static Tensor maskedIndexAdd(Tensor x, Tensor mask, MaybeTensors indices,
                             Tensor values) {
  requireMask(mask);
  if (x.numel().equals(0))
    return x;
  return call("aten.index_put", x, clampIndices(x, indices),
              select(mask, values, false), true);
}

void addMasks(OpTable &ops) {
  for (auto name : {"aten.nonzero", "aten.argwhere"})
    ops.define(name, nonzero);
  for (auto name : {"aten.nonzero_numpy", "aten.where"})
    ops.define(name, nonzeroByAxis);
  ops.define("aten.nonzero_static", nonzeroStatic);
  ops.define("aten.masked_select", maskedSelect);
  ops.define("aten.masked_scatter", maskedScatter);
  ops.define("aten._unsafe_masked_index", maskedIndex);
  ops.define("aten._unsafe_masked_index_put_accumulate", maskedIndexAdd);
}

} // namespace taper::ops
