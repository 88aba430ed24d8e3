// Counting the elements, or adding up the weights, that fall into each bin.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Indices.h"
#include "compiler/Ops/Control.h"

namespace taper::ops {

using Range = optional<std::vector<Scalar>>;
using MaybeTensor = optional<Tensor>;

/// Counts are integers until the end, since a float stops growing by 1.
static Tensor tally(const Tensor &bins, const Size &count,
                    const MaybeTensor &weights) {
  Tensor amounts = weights ? widen(toRow(*weights)) : Tensor(1);
  return scatter(full({count}, 0, amounts.dtype()), {bins}, {0}, 0, amounts,
                 Combiner::Sum);
}

/// `tally` of the elements that are `inside`; the others go to a spare bin.
static Tensor tallyInside(const Tensor &inside, const Tensor &bins,
                          const Size &count, const MaybeTensor &weights) {
  return slice(tally(select(inside, bins, count), count + 1, weights), 0, 0,
               count);
}

static Tensor bincount(Tensor x, MaybeTensor weights, Size least) {
  require(x.rank() == 1 && isInteger(x.dtype()),
          "the input must be a vector of integers, but is {0} of shape {1}",
          x.dtype(), x.shape());
  require(least >= 0, "`minlength` must not be negative, but is {0}", least);
  if (weights) {
    require(sameShape(weights->shape(), x.shape()),
            "the weights {0} must have the shape of the input {1}",
            weights->shape(), x.shape());
    if (weights->dtype() != DType::Float32)
      weights = weights->to(DType::Float64);
  }
  Tensor bins = x.to(DType::Int64);
  bins = guard(bins, (bins >= 0) & (bins < INT64_MAX),
               "the input must not be negative, but holds {0}");
  Tensor count = maximum(amax(bins, {0}) + 1, least);
  return tally(bins, itemSize(maximum(count, 0), 0, std::nullopt), weights);
}

static void requireFloats(const Tensor &x) {
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
}

static void requireBins(const Size &count) {
  require(count > 0, "the number of bins must be positive, but is {0}", count);
}

/// The outer edges for `x`: its extremes if `isOpen` and it has any, else `low`
/// and `high`. Equal edges move apart by `margin`.
static std::pair<Tensor, Tensor>
getOuterEdges(const Tensor &x, const Scalar &isOpen, const Scalar &low,
              const Scalar &high, double margin) {
  require(low <= high, "the range must ascend, but goes from {0} to {1}", low,
          high);
  auto choose = [&](Combiner extreme, const Scalar &given) {
    Tensor edge = Tensor(given).to(x.dtype());
    if (Scalar looks = isOpen && x.numel() > 0; !looks.isFalse())
      edge = select(looks, reduce(extreme, x, {0}), edge);
    return guard(edge, abs(edge) < kInfinity,
                 "the range must be finite, but reaches {0}");
  };
  Tensor first = choose(Combiner::Min, low), last = choose(Combiner::Max, high);
  return {select(first == last, first - margin, first),
          select(first == last, last + margin, last)};
}

// Each step rounds to the input's dtype, as in PyTorch, for that decides the
// bin of an element near an edge.
static Tensor histc(Tensor self, Size count, Scalar low, Scalar high) {
  // Every device but the CPU takes integers, and models of experts count so.
  if (isInteger(self.dtype()))
    return histc(self.to(DType::Float64), count, low, high).to(self.dtype());
  requireFloats(self);
  requireBins(count);
  Tensor x = toRow(self);
  auto [first, last] = getOuterEdges(x, low == high, low, high, 1);
  Tensor place = (x - first) * Tensor(count).to(x.dtype()) / (last - first);
  return tallyInside((x >= first) & (x <= last),
                     minimum(place.to(DType::Int64), count - 1), count, {})
      .to(x.dtype());
}

//===-- Histograms with edges ---------------------------------------------===//

/// The vector of each coordinate of points that lie along the last axis.
static Tensors getColumns(const Tensor &points, size_t count) {
  requireFloats(points);
  require(points.rank() >= 2 && count > 0 && points.size(-1) == count,
          "there are bins for {0} coordinates, but the points have the shape "
          "{1}",
          count, points.shape());
  Tensors columns;
  for (size_t i = 0; i < count; ++i)
    columns.push_back(toRow(slice(points, points.rank() - 1, i, 1)));
  return columns;
}

static Tensors getEvenEdges(Tensor points, Shape counts, Range range) {
  Tensors columns = getColumns(points, counts.size()), edges;
  require(!range || range->size() == 2 * counts.size(),
          "the range must have {0} numbers", 2 * counts.size());
  for (size_t i = 0; i < counts.size(); ++i) {
    requireBins(counts[i]);
    auto [first, last] =
        getOuterEdges(columns[i], !range, range ? (*range)[2 * i] : 0,
                      range ? (*range)[2 * i + 1] : 1, 0.5);
    edges.push_back(call("aten.linspace.Tensor_Tensor", first, last,
                         counts[i] + 1, points.dtype()));
  }
  return edges;
}

static Tensor countBetween(Tensor points, Tensors edges, MaybeTensor weights,
                           bool isDensity) {
  Tensors columns = getColumns(points, edges.size());
  if (weights)
    require(weights->dtype() == points.dtype() &&
                weights->numel() == columns[0].size(0),
            "the weights must be {0} elements of {1}, but are {2} of shape {3}",
            columns[0].size(0), points.dtype(), weights->dtype(),
            weights->shape());
  Tensor inside = true, bins = 0;
  Shape counts;
  for (size_t i = 0; i < edges.size(); ++i) {
    const Tensor &x = columns[i], &edge = edges[i];
    require(edge.rank() == 1 && edge.dtype() == x.dtype(),
            "the edges must be a vector of {0}, but are {1} of shape {2}",
            x.dtype(), edge.dtype(), edge.shape());
    Size count = edge.size(0) - 1;
    requireBins(count);
    counts.push_back(count);
    inside =
        inside & (x >= slice(edge, 0, 0, 1)) & (x <= slice(edge, 0, count, 1));
    Tensor above = call("aten.bucketize.Tensor", x, edge, false, true);
    bins = bins * count + minimum(above, count) - 1;
  }
  Tensor totals =
      reshape(tallyInside(inside, bins, product(counts), weights), counts)
          .to(getComputeType(points.dtype()));
  if (isDensity) {
    totals = totals / sum(totals, totals.allAxes());
    for (int64_t axis : totals.allAxes())
      totals = totals / alongAxis(call("aten.diff", widen(edges[axis])), axis,
                                  totals.rank());
  }
  return totals.to(points.dtype());
}

static tuple<Tensor, Tensors> histogramdd(Tensor points, Shape counts,
                                          Range range, MaybeTensor weights,
                                          bool isDensity) {
  Tensors edges = getEvenEdges(points, counts, range);
  return {countBetween(points, edges, weights, isDensity), edges};
}

static Tensor asPoints(const Tensor &x) { return reshape(x, {x.numel(), 1}); }

void addHistograms(OpTable &ops) {
  using T = Tensor;
  using W = MaybeTensor;
  ops.define("aten.bincount", bincount);
  ops.define("aten.histc", histc);
  ops.define("aten.histogram.bin_ct",
             [](T x, Size count, Range range, W weights, bool density) {
               auto [totals, edges] =
                   histogramdd(asPoints(x), {count}, range, weights, density);
               return tuple(totals, edges.front());
             });
  ops.define("aten.histogram.bins_tensor", [](T x, T edges, W weights,
                                              bool density) {
    return tuple(countBetween(asPoints(x), {edges}, weights, density), edges);
  });

  ops.define("aten.histogramdd", histogramdd);
  ops.define("aten.histogramdd.int_bins",
             [](T x, Size count, Range range, W weights, bool density) {
               Shape counts(Scalar(x.size(-1)).specialize<int64_t>(), count);
               return histogramdd(x, counts, range, weights, density);
             });
  ops.define("aten.histogramdd.TensorList_bins",
             [](T x, Tensors edges, Unused range, W weights, bool density) {
               return tuple(countBetween(x, edges, weights, density), edges);
             });
  ops.define("aten._histogramdd_bin_edges",
             [](T x, Shape counts, Range range, Unused, Unused) {
               return getEvenEdges(x, counts, range);
             });
  ops.define("aten._histogramdd_from_bin_cts",
             [](T x, Shape counts, Range range, W weights, bool density) {
               return get<0>(histogramdd(x, counts, range, weights, density));
             });
  ops.define("aten._histogramdd_from_bin_tensors", countBetween);
}

} // namespace taper::ops
