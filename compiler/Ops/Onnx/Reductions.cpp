// Sums, extremes and norms over axes, and their running forms. Unlike ATen's,
// they keep an integer's dtype, and take an extreme of no elements.
#include "compiler/Ops/Onnx/Axes.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

#include <algorithm>

namespace taper::ops::onnx {

/// Drops `axes`, of which there may be none. The result may have any dtype.
using Reducer = Tensor (*)(const Tensor &x, const Ints &axes);

// The attribute became an input in opset 13 for ReduceSum, and in 18 for the
// others.
static Ints getAxes(const Node &node, const Tensor &x) {
  Ints axes = findAxes(node, 1).value_or(Ints());
  bool mayBeEmpty = node.get<bool>("noop_with_empty_axes", false);
  if (axes.empty() && !mayBeEmpty)
    return x.allAxes();
  for (int64_t &axis : axes)
    axis = x.axis(axis);
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return x.axes(axes);
}

static Tensor reduceNode(const Node &node, const Tensor &x, Reducer reducer) {
  Ints axes = getAxes(node, x);
  Tensor result = reducer(x, axes).to(x.dtype());
  return node.get<bool>("keepdims", true) ? unsqueeze(result, axes) : result;
}

static Tensor toFloats(const Tensor &x) {
  return x.isFloat() ? widen(x) : x.to(DType::Float64);
}

static Tensor average(const Tensor &x, const Ints &axes) {
  if (x.isFloat())
    return mean(widen(x), axes);
  DType wide = isUnsigned(x.dtype()) ? DType::UInt64 : DType::Int64;
  return quotient(sum(x.to(wide), axes), countAlong(x, axes));
}

static Tensor sumSquares(const Tensor &x, const Ints &axes) {
  Tensor wide = widen(x);
  return sum(wide * wide, axes);
}

// ATen would take no axes for all of them.
static Tensor euclideanNorm(const Tensor &x, const Ints &axes) {
  return axes.empty() ? abs(x)
                      : call("aten.linalg_vector_norm", toFloats(x), 2, axes);
}

static Tensor logSumExp(const Tensor &x, const Ints &axes) {
  return axes.empty() ? x : call("aten.logsumexp", toFloats(x), axes);
}

static Tensor indexOfExtreme(const Node &node, std::string_view name) {
  Tensor x = requireNumbers(node[0]);
  int64_t axis = toAxis(node.get<int64_t>("axis", 0), x.rank());
  bool keepsAxis = node.get<bool>("keepdims", true);
  if (!node.get<bool>("select_last_index", false))
    return call(name, x, axis, keepsAxis);
  return Tensor(x.size(axis) - 1) -
         call(name, reverse(x, {axis}), axis, keepsAxis);
}

template <Combiner How>
static Tensor runningTotal(const Node &node) {
  Tensor input = requireNumbers(node[0]), x = widen(input);
  Ints dims = getInts(node[1]);
  require(dims.size() == 1, "there must be one axis, but they are {0}", dims);
  int64_t axis = toAxis(dims.front(), x.rank());
  bool isReversed = node.get<bool>("reverse", false);
  if (isReversed)
    x = reverse(x, {axis});
  if (node.get<bool>("exclusive", false)) {
    Shape low(x.rank(), 0), high = low;
    low[axis] = 1;
    int identity = How == Combiner::Product ? 1 : 0;
    x = slice(pad(x, low, high, PadMode::Constant, identity), axis, 0,
              x.size(axis));
  }
  x = scan(How, x, axis).to(input.dtype());
  return isReversed ? reverse(x, {axis}) : x;
}

void addReductions(Table &ops) {
  using N = const Node &;
  using T = const Tensor &;
  using Axes = const Ints &;
  auto reduction = [&](std::string_view name, Reducer reducer) {
    ops.define(name, [=](N node) {
      return reduceNode(node, requireNumbers(node[0]), reducer);
    });
  };
  reduction("ReduceSum", [](T x, Axes axes) { return sum(widen(x), axes); });
  reduction("ReduceProd", [](T x, Axes axes) {
    return reduce(Combiner::Product, widen(x), axes);
  });
  reduction("ReduceMean", average);
  reduction("ReduceSumSquare", sumSquares);
  reduction("ReduceL1",
            [](T x, Axes axes) { return sum(abs(widen(x)), axes); });
  reduction("ReduceL2", euclideanNorm);
  reduction("ReduceLogSum",
            [](T x, Axes axes) { return log(sum(toFloats(x), axes)); });
  reduction("ReduceLogSumExp", logSumExp);
  ops.define("ReduceMax", [](N node) {
    return reduceNode(node, node[0],
                      [](T x, Axes axes) { return amax(x, axes); });
  });
  ops.define("ReduceMin", [](N node) {
    return reduceNode(node, node[0],
                      [](T x, Axes axes) { return amin(x, axes); });
  });
  ops.define("ArgMax",
             [](N node) { return indexOfExtreme(node, "aten.argmax"); });
  ops.define("ArgMin",
             [](N node) { return indexOfExtreme(node, "aten.argmin"); });
  ops.define("CumSum", runningTotal<Combiner::Sum>);
  ops.define("CumProd", runningTotal<Combiner::Product>);
  ops.define("LogCumSumExp", [](N node) {
    Tensor x = node[0];
    return call("aten.logcumsumexp", x,
                toAxis(node.get<int64_t>("axis", 0), x.rank()));
  });
}

} // namespace taper::ops::onnx
