// The distinct elements or slices of a tensor. Each NaN is a value of its own.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Indices.h"
#include "compiler/Ops/Control.h"

namespace taper::ops {

namespace {

/// The runs of equal rows, when a matrix is read in some order.
struct Runs {
  Runs(const Tensor &rows, bool sorts);

  /// The row that starts each run, the run of each row, and each run's length.
  Tensor firsts = 0, inverse = 0, counts = 0;
};

} // namespace

/// The rows' lexicographic order: a stable sort by each column, last to first.
static Tensor orderRows(const Tensor &rows) {
  auto sortBy = [&](const Size &column, const Tensor &order) {
    Tensor keys = take(toRow(slice(rows, 1, column, 1)), 0, order);
    return take(order, 0, argsort(keys, 0));
  };
  Size width = rows.size(1);
  if (width.equals(1))
    return argsort(toRow(rows), 0);
  return loop(width, {iota(rows.size(0))},
              [&](const Size &round, const Operands &order) {
                return Operands{
                    sortBy(width - 1 - round, order[0].getTensor())};
              })[0]
      .getTensor();
}

Runs::Runs(const Tensor &rows, bool sorts) {
  Tensor place = iota(rows.size(0));
  Tensor order = sorts ? orderRows(rows) : place;
  Tensor ordered = sorts ? take(rows, 0, order) : rows;
  Tensor starts =
      amax(ordered != take(ordered, 0, place - 1), {1}) | (place == 0);
  firsts = take(order, 0, findTrue(starts));
  Tensor run = numberTrue(starts);
  inverse = sorts ? scatter(place, {order}, {0}, 0, run) : run;
  counts = scatter(full(firsts.shape(), 0, DType::Int64), {run}, {0}, 0, 1,
                   Combiner::Sum);
}

using ValuesInverseCounts = tuple<Tensor, Tensor, Tensor>;

static ValuesInverseCounts uniqueElements(const Tensor &x, bool sorts,
                                          bool givesInverse, bool givesCounts) {
  Runs runs(reshape(x, {x.numel(), 1}), sorts);
  Tensor nothing = full({0}, 0, DType::Int64);
  return {take(toRow(x), 0, runs.firsts),
          givesInverse ? reshape(runs.inverse, x.shape()) : nothing,
          givesCounts ? runs.counts : nothing};
}

// On the CPU, PyTorch gives all three results whatever is asked for.
static ValuesInverseCounts uniqueSlices(const Tensor &x, int64_t dim,
                                        bool sorts) {
  require(x.rank() > 0, "a 0-d tensor has no slices along dim {0}", dim);
  int64_t axis = x.axis(dim);
  Tensor rows = flatten(moveAxis(x, axis, 0), 1, x.rank());
  require(rows.size(1) > 0, "the shape {0} may be empty only in dim {1}",
          x.shape(), axis);
  Runs runs(rows, sorts);
  return {take(x, axis, runs.firsts), runs.inverse, runs.counts};
}

// The CPU kernels sort even where they need not.
void addUnique(OpTable &ops) {
  using T = Tensor;
  ops.define("aten._unique", [](T x, Unused sorted, bool inverse) {
    ValuesInverseCounts all = uniqueElements(x, true, inverse, false);
    return tuple(get<0>(all), get<1>(all));
  });
  ops.define("aten._unique2", [](T x, Unused, bool inverse, bool counts) {
    return uniqueElements(x, true, inverse, counts);
  });
  ops.define("aten.unique_dim", [](T x, int64_t dim, Unused, Unused, Unused) {
    return uniqueSlices(x, dim, true);
  });
  ops.define("aten.unique_consecutive",
             [](T x, bool inverse, bool counts, optional<int64_t> dim) {
               if (dim && (x.rank() > 0 || *dim != 0))
                 return uniqueSlices(x, *dim, false);
               return uniqueElements(x, false, inverse, counts);
             });
  ops.define("aten.unique_dim_consecutive",
             [](T x, int64_t dim, Unused, Unused) {
               return uniqueSlices(x, dim, false);
             });
}

} // namespace taper::ops
