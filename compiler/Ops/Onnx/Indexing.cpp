// Operators that read or write by index tensors, or that find indices.
#include "compiler/Ops/Aten/IndexChecks.h"
#include "compiler/Ops/Aten/Indices.h"
#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

namespace taper::ops::onnx {

static int64_t getAxis(const Node &node, int64_t otherwise) {
  return toAxis(node.get<int64_t>("axis", otherwise), node[0].rank());
}

static Ints getFirstAxes(const Tensor &x, size_t count) {
  Ints axes = x.allAxes();
  axes.resize(count);
  return axes;
}

/// A checked index for each axis of `x` from `first` on that the last axis of
/// `tuples` has one for.
static Tensors splitTuples(const Tensor &tuples, const Tensor &x,
                           int64_t first) {
  require(first >= 0 && first < tuples.rank(),
          "the indices {0} must have more than {1} axes", tuples.shape(),
          first);
  int64_t last = tuples.rank() - 1;
  auto length = Scalar(tuples.size(last)).specialize<int64_t>();
  require(length >= 1 && length <= x.rank() - first,
          "an index has {0} coordinates, but must have from 1 to {1} for the "
          "shape {2}",
          length, x.rank() - first, x.shape());
  Tensors indices;
  for (int64_t i = 0; i < length; ++i)
    indices.push_back(
        wrapped(squeeze(slice(tuples, last, i, 1), {last}), x, first + i));
  return indices;
}

//===-- Reading -----------------------------------------------------------===//

static Tensor gatherSlices(const Node &node) {
  Tensor x = node[0], index = toIndices(node[1]);
  int64_t axis = getAxis(node, 0);
  if (index.rank() == 0)
    if (optional<std::vector<Scalar>> known = findElements(index))
      return call("aten.select.int", x, axis, known->front());
  return take(x, axis, wrapped(index, x, axis));
}

static Tensor gatherElements(const Node &node) {
  Tensor x = node[0], index = node[1];
  int64_t axis = getAxis(node, 0);
  require(index.rank() == x.rank(),
          "the indices {0} must have the rank of the data {1}", index.shape(),
          x.shape());
  return gather(x, getCoordinates(x, axis, wrapped(index, x, axis)),
                x.allAxes(), 0);
}

static Tensor gatherND(const Node &node) {
  Tensor x = node[0];
  int64_t batch = node.get<int64_t>("batch_dims", 0);
  Tensors indices = splitTuples(node[1], x, batch);
  Shape shape = indices.front().shape();
  for (int64_t axis = 0; axis < batch; ++axis) {
    require(shape[axis] == x.size(axis),
            "the indices {0} and the data {1} must agree on {2} batch axes",
            node[1].shape(), x.shape(), batch);
    indices.insert(indices.begin() + axis, iota(shape, axis));
  }
  return gather(x, indices, getFirstAxes(x, indices.size()), 0);
}

static Tensor reverseSequence(const Node &node) {
  Tensor x = node[0], lengths = toIndices(node[1]);
  int64_t batch = node.get<int64_t>("batch_axis", 1);
  int64_t time = node.get<int64_t>("time_axis", 0);
  require((batch == 0 && time == 1) || (batch == 1 && time == 0),
          "the batch and time axes must be 0 and 1, but are {0} and {1}", batch,
          time);
  require(x.rank() >= 2 && sameShape(lengths.shape(), {x.size(batch)}),
          "the lengths {0} must have one for each batch of the input {1}",
          lengths.shape(), x.shape());
  lengths = refine(lengths, {x.size(batch)});
  lengths = guard(lengths, (lengths >= 0) & (lengths <= x.size(time)),
                  "the length {0} must be from 0 to {1}", x.size(time));
  Tensor end = alongAxis(lengths, batch, 2);
  Tensor step = iota({x.size(0), x.size(1)}, time);
  Tensor from = select(step < end, end - 1 - step, step);
  return gather(x, alongLines(from, time), {0, 1}, 0);
}

//===-- Writing -----------------------------------------------------------===//

/// `updates`, which must be of the data's dtype and have `shape`.
static Tensor conformUpdates(const Tensor &updates, const Tensor &x,
                             const Shape &shape) {
  require(updates.dtype() == x.dtype() && sameShape(updates.shape(), shape),
          "the updates must be {0} of shape {1}, but are {2} of shape {3}",
          x.dtype(), shape, updates.dtype(), updates.shape());
  return refine(updates, shape);
}

/// The mean of each element and its updates. Each term is divided first, so
/// that no sum overflows. Integers round down.
static Tensor scatterMeans(const Tensor &x, const Tensors &indices,
                           const Ints &axes, const Tensor &updates) {
  requireNumbers(x);
  DType wide = x.isFloat()             ? DType::Float64
               : isUnsigned(x.dtype()) ? DType::UInt64
                                       : DType::Int64;
  auto addUp = [&](const Tensor &own, const Tensor &others) {
    return scatter(own, indices, axes, 0, others, Combiner::Sum);
  };
  Tensor counts = addUp(full(x.shape(), 1, wide), full({}, 1, wide));
  Tensor shares = gather(counts, indices, axes, 0);
  Tensor own = x.to(wide), others = updates.to(wide);
  if (x.isFloat())
    return addUp(own / counts, others / shares).to(x.dtype());
  Tensor whole = addUp(quotient(own, counts), quotient(others, shares));
  Tensor rest = addUp(fmod(own, counts), fmod(others, shares));
  return (whole + call("aten.floor_divide", rest, counts)).to(x.dtype());
}

/// Writes the node's updates to the first axes of its data.
static Tensor scatterUpdates(const Node &node, const Tensors &indices) {
  Tensor x = node[0];
  Shape shape;
  for (const Tensor &index : indices)
    shape = broadcastShapes(shape, index.shape());
  shape.insert(shape.end(), x.shape().begin() + std::ssize(indices),
               x.shape().end());
  Tensor updates = conformUpdates(node[2], x, shape);
  Ints axes = getFirstAxes(x, indices.size());
  std::string name = node.get<std::string>("reduction", "none");
  if (name == "mean")
    return scatterMeans(x, indices, axes, updates);
  optional<Combiner> combiner;
  if (name == "add")
    combiner = Combiner::Sum;
  else if (name == "mul")
    combiner = Combiner::Product;
  else if (name == "max" || name == "min")
    combiner = name == "max" ? Combiner::Max : Combiner::Min;
  else
    require(name == "none",
            "the reduction must be none, add, mul, max, min or mean, not '{0}'",
            name);
  return scatter(x, indices, axes, 0, updates, combiner);
}

static Tensor scatterElements(const Node &node) {
  Tensor x = node[0];
  int64_t axis = getAxis(node, 0);
  return scatterUpdates(node,
                        getCoordinates(x, axis, wrapped(node[1], x, axis)));
}

static Tensor scatterND(const Node &node) {
  return scatterUpdates(node, splitTuples(node[1], node[0], 0));
}

static Tensor tensorScatter(const Node &node) {
  Tensor cache = node[0], update = node[1];
  int64_t axis = getAxis(node, -2);
  require(axis > 0, "the sequence axis must not be the batch axis");
  std::string mode = node.get<std::string>("mode", "linear");
  require(mode == "linear" || mode == "circular",
          "the mode must be linear or circular, not '{0}'", mode);
  Shape shape = cache.shape();
  if (update.rank() == cache.rank())
    shape[axis] = update.size(axis);
  update = conformUpdates(update, cache, shape);
  Size batch = cache.size(0), room = cache.size(axis), length = shape[axis];
  require(length <= room, "an update of {0} does not fit a cache of {1}",
          length, room);

  Tensor at = iota({batch, length}, 1);
  if (optional<Tensor> given = node.find(2)) {
    require(sameShape(given->shape(), {batch}),
            "the write indices {0} must have one for each of {1} batches",
            given->shape(), batch);
    Tensor first = refine(toIndices(*given), {batch});
    first = mode == "circular"
                ? fmod(first, room) + room
                : guard(first, (first >= 0) & (first <= room - length),
                        "cannot write {1} elements from {0} on into a cache "
                        "of {2}",
                        length, room);
    at = unsqueeze(first, {1}) + at;
  }
  return scatter(
      cache, {iota({batch, length}, 0), mode == "linear" ? at : fmod(at, room)},
      {0, axis}, 0, moveAxis(update, axis, 1));
}

//===-- Finding -----------------------------------------------------------===//

/// The data and the axis. Without an axis, the data is flattened.
static std::pair<Tensor, int64_t> getLines(const Node &node) {
  if (node.find<int64_t>("axis"))
    return {node[0], getAxis(node, 0)};
  return {toRow(node[0]), 0};
}

static Tensor compress(const Node &node) {
  auto [x, axis] = getLines(node);
  Tensor keeps = node[1];
  require(keeps.isBool() && keeps.rank() == 1,
          "the condition must be a vector of bools, but is {0} of shape {1}",
          keeps.dtype(), keeps.shape());
  return call("aten.index_select", x, axis, findTrue(keeps));
}

static Tensors unique(const Node &node) {
  auto [x, axis] = getLines(node);
  Operands found = callWith("aten.unique_dim", {x, axis});
  Tensor inverse = found[1].getTensor(), counts = found[2].getTensor();
  Tensor firsts = scatter(full(counts.shape(), x.size(axis), DType::Int64),
                          {inverse}, {0}, 0, iota(x.size(axis)), Combiner::Min);
  if (!node.get<bool>("sorted", true)) {
    Tensor order = argsort(firsts, 0);
    firsts = take(firsts, 0, order);
    counts = take(counts, 0, order);
    inverse =
        take(scatter(order, {order}, {0}, 0, iota(order.size(0))), 0, inverse);
  }
  return {take(x, axis, firsts), firsts, inverse, counts};
}

// Of equal elements the first wins, which `aten.topk` does not promise.
static Tensors topK(const Node &node) {
  Tensor x = node[0];
  int64_t axis = getAxis(node, -1);
  Size k =
      node.opset() < 10 ? node.get<int64_t>("k") : getElement(node[1]).toInt();
  require(k >= 0 && k <= x.size(axis),
          "k is {0}, but must be from 0 to {1}, the size of axis {2}", k,
          x.size(axis), axis);
  node.ignore({"sorted"});
  Tensor order = argsort(x, axis, node.get<bool>("largest", true));
  Tensor indices = slice(order, axis, 0, k);
  return {pickAlong(x, axis, indices), indices};
}

void addIndexing(Table &ops) {
  ops.define("Gather", gatherSlices);
  ops.define("GatherElements", gatherElements);
  ops.define("GatherND", gatherND);
  ops.define("ReverseSequence", reverseSequence);
  ops.define("Scatter", scatterElements);
  ops.define("ScatterElements", scatterElements);
  ops.define("ScatterND", scatterND);
  ops.define("TensorScatter", tensorScatter);
  ops.define("Compress", compress);
  ops.define("NonZero", [](const Node &node) {
    return swapAxes(call("aten.nonzero", node[0]), 0, 1);
  });
  ops.define("Unique", unique);
  ops.define("TopK", topK);
}

} // namespace taper::ops::onnx
