// Maximum, average and Lp pools, over windows or whole images.
#include "compiler/Ops/Aten/Pooling.h"
#include "compiler/Ops/Aten/Indices.h"
#include "compiler/Ops/Onnx/OperandChecks.h"
#include "compiler/Ops/Onnx/Windows.h"

namespace taper::ops::onnx {

static Ints getKernel(const Node &node, size_t spatial) {
  require(!node.get<Ints>("kernel_shape").empty(), "'kernel_shape' is empty");
  return getPerAxis(node, "kernel_shape", spatial, 1);
}

static Pool getPool(const Node &node, const Tensor &x) {
  Ints window = getKernel(node, countSpatialAxes(x));
  return {x, window, getSteps(node, x, {window.begin(), window.end()}),
          node.get<bool>("ceil_mode", false)};
}

static Tensor getFloats(const Node &node) {
  Tensor x = node[0];
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  return widen(x);
}

/// Positions in the whole input, from those in a plane. Column-major order
/// reverses only the spatial axes.
static Tensor toFlatIndices(const Tensor &x, Tensor places,
                            bool isColumnMajor) {
  Shape image(x.shape().begin() + 2, x.shape().end());
  if (isColumnMajor) {
    Tensors coordinates = unravel(places, image);
    places = coordinates.back();
    for (size_t i = image.size() - 1; i-- > 0;)
      places = places * image[i] + coordinates[i];
  }
  Tensor plane = iota(places.shape(), 0) * x.size(1) + iota(places.shape(), 1);
  return plane * product(image) + places;
}

static Tensors maxPool(const Node &node) {
  Pool pool = getPool(node, node[0]);
  bool isColumnMajor = node.get<bool>("storage_order", false);
  Tensor maxima = pool.reduce(Combiner::Max, pool.x);
  Tensors results = {maxima};
  if (node.isUsed(1))
    results.push_back(
        toFlatIndices(pool.x, pool.locate(maxima), isColumnMajor));
  for (Tensor &result : results)
    result = withSameSizes(node, pool.x, result);
  return results;
}

Tensor averageAs(const Node &node, const Tensor &x) {
  Pool pool = getPool(node, x);
  bool countsPadding = node.get<bool>("count_include_pad", false);
  // ONNX's tests count a dilated window's overhang, and ONNX Runtime does not.
  for (size_t i = 0; countsPadding && i < pool.window.size(); ++i)
    if (pool.sliding.dilations[i] > 1 && pool.overhangs(i))
      unsupported("dilations, ceil_mode and count_include_pad together");
  Tensor average = pool.reduce(Combiner::Sum, widen(requireFloats(x))) /
                   pool.countAveraged(countsPadding);
  return withSameSizes(node, pool.x, average.to(pool.x.dtype()));
}

/// The norm of order `p` of the elements that `add` brings together.
static Tensor findNorms(const Node &node,
                        const std::function<Tensor(const Tensor &)> &add) {
  double order = node.opset() < 2
                     ? node.get<double>("p", 2)
                     : static_cast<double>(node.get<int64_t>("p", 2));
  require(order > 0, "'p' must be positive, but is {0}", order);
  Tensor total =
      add(call("aten.pow.Tensor_Scalar", abs(getFloats(node)), order));
  return call("aten.pow.Tensor_Scalar", total, 1 / order).to(node[0].dtype());
}

static Tensor lpPool(const Node &node) {
  Pool pool = getPool(node, node[0]);
  return withSameSizes(node, pool.x, findNorms(node, [&](const Tensor &powers) {
                         return pool.reduce(Combiner::Sum, powers);
                       }));
}

static Ints getSpatialAxes(const Tensor &x) {
  require(x.rank() >= 2,
          "the input must have a batch and channels, but has the shape {0}",
          x.shape());
  Ints axes = x.allAxes();
  return {axes.begin() + 2, axes.end()};
}

/// The indices count through the whole result, as those of MaxPool do.
static Tensor maxUnpool(const Node &node) {
  Tensor x = node[0], indices = node[1];
  Ints window = getKernel(node, getSpatialAxes(x).size());
  Sliding sliding = getSliding(node, window.size());
  require(indices.dtype() == DType::Int64 &&
              sameShape(indices.shape(), x.shape()),
          "the indices must be int64 of shape {0}, but are {1} of shape {2}",
          x.shape(), indices.dtype(), indices.shape());
  Shape shape = x.shape();
  for (size_t i = 0; i < window.size(); ++i)
    shape[i + 2] = (shape[i + 2] - 1) * sliding.strides[i] + window[i] -
                   sliding.low[i] - sliding.high[i];
  if (optional<Tensor> stated = node.find(2))
    shape = getSizes(*stated);
  require(shape.size() == x.rank(),
          "the output shape must have {0} values, but is {1}", x.rank(), shape);
  for (const Size &size : shape)
    require(size >= 0, "the output shape {0} has a negative size", shape);
  Size count = product(shape);
  Tensor places = toRow(refine(indices, x.shape()));
  places = guard(places, (places >= 0) & (places < count),
                 "index {0} is out of range for an output of shape {1}", shape);
  return reshape(
      scatter(full({count}, 0, x.dtype()), {places}, {0}, 0, toRow(x)), shape);
}

void addPooling(Table &ops) {
  ops.define("MaxPool", maxPool);
  ops.define("AveragePool",
             [](const Node &node) { return averageAs(node, node[0]); });
  ops.define("LpPool", lpPool);
  ops.define("MaxUnpool", maxUnpool);
  ops.define("GlobalMaxPool", [](const Node &node) {
    return amax(node[0], getSpatialAxes(node[0]), kKeepAxes);
  });
  ops.define("GlobalAveragePool", [](const Node &node) {
    Tensor x = getFloats(node);
    return mean(x, getSpatialAxes(x), kKeepAxes).to(node[0].dtype());
  });
  ops.define("GlobalLpPool", [](const Node &node) {
    return findNorms(node, [](const Tensor &powers) {
      return sum(powers, getSpatialAxes(powers), kKeepAxes);
    });
  });
}

} // namespace taper::ops::onnx
