// Operators that read or write by index tensors. Every index is guarded.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/IndexChecks.h"
#include "compiler/Ops/Control.h"

namespace taper::ops {

using MaybeTensors = std::vector<optional<Tensor>>;

/// PyTorch indexes a 0-d tensor as if it had the shape [1].
static Tensor atLeast1d(const Tensor &x) {
  return x.rank() == 0 ? unsqueeze(x, {0}) : x;
}

// The padding index and the two flags only affect gradients.
static Tensor embedding(Tensor weight, Tensor indices, Unused, Unused, Unused) {
  require(weight.rank() == 2, "the weight must have 2 dims, but is {0}",
          weight.shape());
  return take(weight, 0, checked(indices, weight, 0));
}

static Tensor oneHot(Tensor x, Size classes) {
  if (classes.equals(-1)) {
    require(x.numel() > 0,
            "an empty tensor does not tell how many classes there are");
    Tensor highest = amax(toIndices(x), x.allAxes());
    classes = itemSize(maximum(highest + 1, 1), 1, std::nullopt);
  }
  require(classes > 0, "the number of classes must be positive, but is {0}",
          classes);
  Tensor labels = guard(toIndices(x), (x >= 0) & (x < classes),
                        "class {0} is out of range for {1} classes", classes);
  return (unsqueeze(labels, {x.rank()}) == iota(classes)).to(DType::Int64);
}

//===-- Advanced indexing -------------------------------------------------===//

static bool isMask(const Tensor &index) {
  return index.isBool() || index.dtype() == DType::UInt8;
}

/// `mask` as bools, with the sizes of the axes of `x` from `first` on.
static Tensor fitMask(const Tensor &mask, const Tensor &x, int64_t first) {
  int64_t end = std::min(first + mask.rank(), x.rank());
  Shape shape(x.shape().begin() + std::min(first, end),
              x.shape().begin() + end);
  require(sameShape(mask.shape(), shape),
          "a mask of shape {0} does not fit {1} from dim {2} on", mask.shape(),
          x.shape(), first);
  return refine(mask.to(DType::Bool), shape);
}

namespace {

/// `x[indices]` as a gather.
struct Subscript {
  Subscript(const Tensor &x, const MaybeTensors &given) {
    require(given.size() <= x.rank(), "{0} indices are too many for {1}",
            given.size(), x.shape());
    int64_t axis = 0;
    for (const optional<Tensor> &index : given) {
      if (!index) {
        ++axis;
      } else if (isMask(*index)) {
        if (index->rank() == 0)
          unsupported("a 0-d mask as an index");
        Tensor mask = fitMask(*index, x, axis);
        for (const Tensor &each : unravel(findTrue(mask), mask.shape())) {
          indices.push_back(each);
          axes.push_back(axis++);
        }
      } else {
        indices.push_back(wrapped(*index, x, axis));
        axes.push_back(axis++);
      }
    }
    require(!axes.empty(), "at least one index must be a tensor");
    // The indices' axes stay in place only if no slice parts them.
    bool areAdjacent = axes.back() - axes.front() + 1 == axes.size();
    position = areAdjacent ? axes.front() : 0;
  }

  Tensors indices;
  Ints axes;
  int64_t position;
};

} // namespace

static Tensor index(Tensor x, MaybeTensors indices) {
  Subscript at(x, indices);
  return gather(x, at.indices, at.axes, at.position);
}

/// `x[..., mask] = values`, without a size that depends on the data.
static Tensor putByMask(const Tensor &x, int64_t first, Tensor mask,
                        Tensor values, bool accumulate) {
  mask = fitMask(mask, x, first);
  int64_t end = first + mask.rank();
  // If the values have an axis for the picked places, it becomes the mask's.
  if (int64_t axis = values.rank() - 1 - (x.rank() - end); axis >= 0) {
    Tensor count = countTrue(mask);
    Size given = values.size(axis);
    count =
        guard(count, (count == given) | (given == 1),
              "the mask picks {0} places, but there are values for {1}", given);
    values = take(values, axis, minimum(numberTrue(mask), count));
  }
  for (int64_t axis = end; axis < x.rank(); ++axis)
    mask = unsqueeze(mask, {mask.rank()});
  Tensor filler = broadcastTo(values.to(x.dtype()), x.shape());
  return select(mask, accumulate ? x + filler : filler, x);
}

static Tensor indexPut(Tensor x, MaybeTensors indices, Tensor values,
                       bool accumulate) {
  while (values.rank() > 0 && values.size(0).equals(1))
    values = squeeze(values, {0});
  while (!indices.empty() && !indices.back())
    indices.pop_back();
  size_t first = 0;
  while (first < indices.size() && !indices[first])
    ++first;
  if (first + 1 == indices.size() && isMask(*indices.back()))
    return putByMask(x, first, *indices.back(), values, accumulate);
  Subscript at(x, indices);
  return scatter(x, at.indices, at.axes, at.position, values,
                 accumulate ? optional(Combiner::Sum) : std::nullopt);
}

static Tensor put(Tensor x, Tensor index, Tensor source, bool accumulate) {
  require(source.dtype() == x.dtype() && source.numel() == index.numel(),
          "the source must be {0} elements of {1}, but is {2} of shape {3}",
          index.numel(), x.dtype(), source.dtype(), source.shape());
  return reshape(
      indexPut(toRow(x), {toRow(toIndices(index))}, toRow(source), accumulate),
      x.shape());
}

//===-- One index for each slice ------------------------------------------===//

static Tensor toVector(const Tensor &index) {
  require(index.rank() <= 1, "the index must have at most 1 dim, but is {0}",
          index.shape());
  return atLeast1d(index);
}

static Tensor indexSelect(Tensor self, int64_t dim, Tensor index) {
  Tensor x = atLeast1d(self);
  int64_t axis = x.axis(dim);
  Tensor picked = take(x, axis, checked(toVector(index), x, axis));
  return self.rank() == 0 ? reshape(picked, {}) : picked;
}

static Tensor putSlices(const Tensor &self, int64_t dim, const Tensor &index,
                        const Tensor &source, optional<Combiner> combiner) {
  Tensor x = atLeast1d(self);
  int64_t axis = x.axis(dim);
  Shape shape = x.shape();
  shape[axis] = index.numel();
  if (!source.isNumber())
    require(source.dtype() == x.dtype() &&
                sameShape(atLeast1d(source).shape(), shape),
            "the source must be {0} of shape {1}, but is {2} of shape {3}",
            x.dtype(), shape, source.dtype(), source.shape());
  return reshape(scatter(x, {checked(toVector(index), x, axis)}, {axis}, axis,
                         source, combiner),
                 self.shape());
}

static Tensor indexAdd(Tensor x, int64_t dim, Tensor index, Tensor source,
                       Scalar alpha) {
  // PyTorch passes such a call to `scatter_add`, which rounds only once.
  bool widens = x.rank() > 1 &&
                (x.axis(dim) == 0 || x.axis(dim) == x.rank() - 1) &&
                index.dtype() == DType::Int64 && alpha.equals(1) &&
                source.dtype() == x.dtype();
  if (widens)
    return putSlices(widen(x), dim, index, widen(source), Combiner::Sum)
        .to(x.dtype());
  return putSlices(x, dim, index, source * convert(alpha, source.dtype()),
                   Combiner::Sum);
}

static Tensor indexFill(Tensor self, int64_t dim, Tensor index, Tensor value) {
  require(value.rank() == 0, "the value must be 0-d, but has the shape {0}",
          value.shape());
  Tensor x = atLeast1d(self);
  int64_t axis = x.axis(dim);
  return reshape(scatter(x, {wrapped(toVector(index), x, axis)}, {axis}, axis,
                         convert(value, x.dtype())),
                 self.shape());
}

//===-- One index for each element ----------------------------------------===//

static Tensor gatherElements(Tensor self, int64_t dim, Tensor index,
                             Unused sparseGrad) {
  Tensor x = atLeast1d(self);
  int64_t axis = x.axis(dim);
  if (index.numel().equals(0))
    return full(index.shape(), 0, x.dtype());
  Tensors at = getCoordinates(x, axis, checked(atLeast1d(index), x, axis));
  return reshape(gather(x, at, x.allAxes(), 0), index.shape());
}

static Tensor takeAlongDim(Tensor x, Tensor index, optional<int64_t> dim) {
  if (!dim)
    return gatherElements(toRow(x), 0, toRow(index), {});
  require(index.rank() == x.rank(),
          "the index {0} must have as many dims as the input {1}",
          index.shape(), x.shape());
  int64_t axis = x.axis(*dim);
  Shape shape = x.shape();
  shape[axis] = index.size(*dim);
  shape = broadcastShapes(shape, index.shape());
  index = broadcastTo(wrapped(index, x, axis), shape);
  shape[axis] = x.size(axis);
  return gather(broadcastTo(x, shape),
                getCoordinates(broadcastTo(x, shape), axis, index), x.allAxes(),
                0);
}

static Tensor scatterElements(const Tensor &self, int64_t dim,
                              const Tensor &index, Tensor source,
                              optional<Combiner> combiner) {
  Tensor x = atLeast1d(self), along = atLeast1d(index);
  int64_t axis = x.axis(dim);
  if (index.numel().equals(0))
    return self;
  if (!source.isNumber()) {
    source = atLeast1d(source);
    require(source.dtype() == x.dtype() && source.rank() == along.rank(),
            "the source must be {0} with {1} dims, but is {2} of shape {3}",
            x.dtype(), along.rank(), source.dtype(), source.shape());
    for (int64_t each : along.allAxes())
      require(along.size(each) <= source.size(each),
              "the index {0} must not exceed the source {1}", along.shape(),
              source.shape());
    for (int64_t each : along.allAxes())
      source = slice(source, each, 0, along.size(each));
  }
  Tensors at = getCoordinates(x, axis, checked(along, x, axis));
  // Unlike the other scatters, this one totals half precision in float32.
  if (combiner == Combiner::Sum || combiner == Combiner::Product) {
    source = widen(source.to(x.dtype()));
    x = widen(x);
  }
  return reshape(scatter(x, at, x.allAxes(), 0, source, combiner), self.shape())
      .to(self.dtype());
}

/// `scatter` with its older names for two reductions.
static Tensor scatterCombining(Tensor x, int64_t dim, Tensor index,
                               Tensor source, std::string how) {
  require(how == "add" || how == "multiply",
          "the reduction must be add or multiply, not '{0}'", how);
  return scatterElements(x, dim, index, source,
                         how == "add" ? Combiner::Sum : Combiner::Product);
}

/// `Put` is `scatterElements` or `putSlices`.
template <auto Put>
static Tensor reduceInto(Tensor x, int64_t dim, Tensor index, Tensor source,
                         std::string how, bool includeSelf) {
  require(how == "sum" || how == "mean" || how == "prod" || how == "amax" ||
              how == "amin",
          "the reduction must be sum, prod, mean, amax or amin, not '{0}'",
          how);
  Combiner combiner = how == "prod"   ? Combiner::Product
                      : how == "amax" ? Combiner::Max
                      : how == "amin" ? Combiner::Min
                                      : Combiner::Sum;
  // Any of the values that reach a cell is as good a start for an extreme.
  if (!includeSelf)
    x = Put(x, dim, index,
            combiner == Combiner::Sum       ? 0
            : combiner == Combiner::Product ? 1
                                            : source,
            std::nullopt);
  Tensor reduced = Put(x, dim, index, source, combiner);
  if (how != "mean")
    return reduced;
  Tensor counts = Put(full(x.shape(), includeSelf, DType::Int64), dim, index, 1,
                      Combiner::Sum);
  return (x.isFloat() ? reduced / maximum(counts, 1)
                      : call("aten.floor_divide", reduced, maximum(counts, 1)))
      .to(x.dtype());
}

void addIndexing(OpTable &ops) {
  using T = Tensor;
  ops.define("aten.embedding", embedding);
  ops.define("aten.one_hot", oneHot);

  for (auto name :
       {"aten.index.Tensor", "aten.index.Tensor_hacked_twin",
        "aten._unsafe_index.Tensor", "aten._unsafe_index.Tensor_hacked_twin"})
    ops.define(name, index);
  for (auto name :
       {"aten.index_put", "aten.index_put.hacked_twin",
        "aten._unsafe_index_put", "aten._unsafe_index_put.hacked_twin"})
    ops.define(name, indexPut);
  for (auto name :
       {"aten._index_put_impl", "aten._index_put_impl_.hacked_twin"})
    ops.define(name, [](T x, MaybeTensors at, T values, bool accumulate,
                        Unused unsafe) {
      return indexPut(x, at, values, accumulate);
    });
  ops.define("aten.take",
             [](T x, T at) { return index(toRow(x), {toIndices(at)}); });
  ops.define("aten.put", put);

  ops.define("aten.index_select", indexSelect);
  ops.define("aten.index_copy", [](T x, int64_t dim, T at, T source) {
    return putSlices(x, dim, at, source, std::nullopt);
  });
  ops.define("aten.index_add", indexAdd);
  ops.define("aten.index_reduce", reduceInto<putSlices>);
  ops.define("aten.index_fill.int_Tensor", indexFill);
  ops.define("aten.index_fill.int_Scalar",
             [](T x, int64_t dim, T at, Scalar value) {
               return indexFill(x, dim, at, value);
             });

  ops.define("aten.gather", gatherElements);
  ops.define("aten.take_along_dim", takeAlongDim);
  ops.define("aten.scatter.src", [](T x, int64_t dim, T at, T source) {
    return scatterElements(x, dim, at, source, std::nullopt);
  });
  ops.define("aten.scatter.value", [](T x, int64_t dim, T at, Scalar value) {
    requireFits(value, x.dtype());
    return scatterElements(x, dim, at, value, std::nullopt);
  });
  ops.define("aten.scatter_add", [](T x, int64_t dim, T at, T source) {
    return scatterElements(x, dim, at, source, Combiner::Sum);
  });
  ops.define("aten.scatter.reduce", scatterCombining);
  ops.define("aten.scatter.value_reduce",
             [](T x, int64_t dim, T at, Scalar value, std::string how) {
               requireFits(value, x.dtype());
               return scatterCombining(x, dim, at, value, how);
             });
  ops.define("aten.scatter_reduce.two", reduceInto<scatterElements>);
}

} // namespace taper::ops
