// Sums, extremes, moments and norms over axes, and their running forms.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

using Dims = optional<Ints>;
using MaybeDType = optional<DType>;

/// No dims, like an empty list, stand for all.
static Ints getAxes(const Tensor &x, const Dims &dims) {
  return dims && !dims->empty() ? x.axes(*dims) : x.allAxes();
}

static Tensor restore(const Tensor &reduced, const Ints &axes, bool keepdim) {
  return keepdim ? unsqueeze(reduced, axes) : reduced;
}

static Tensor toFloats(const Tensor &self, MaybeDType dtype = {}) {
  Tensor x = self.to(dtype.value_or(self.dtype()));
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  return x;
}

//===-- Sums and products -------------------------------------------------===//

static DType getTotalType(const Tensor &x, MaybeDType asked) {
  return asked.value_or(x.isFloat() ? x.dtype() : DType::Int64);
}

template <Combiner How>
static Tensor total(Tensor x, Dims dims, bool keepdim, MaybeDType asked) {
  DType dtype = getTotalType(x, asked);
  return reduce(How, widen(x.to(dtype)), getAxes(x, dims), keepdim).to(dtype);
}

template <Combiner How>
static Tensor runningTotal(Tensor x, int64_t dim, MaybeDType asked) {
  DType dtype = getTotalType(x, asked);
  return scan(How, widen(x.to(dtype)), x.axis(dim)).to(dtype);
}

static Tensor average(Tensor self, Dims dims, bool keepdim, MaybeDType dtype) {
  Tensor x = toFloats(self, dtype);
  return mean(widen(x), getAxes(x, dims), keepdim).to(x.dtype());
}

static Tensor nanmean(Tensor self, Dims dims, bool keepdim, MaybeDType dtype) {
  Tensor x = toFloats(toFloats(self), dtype);
  Tensor count = total<Combiner::Sum>(~isNan(x), dims, keepdim, {});
  Tensor numbers = widen(select(isNan(x), 0, x));
  return (total<Combiner::Sum>(numbers, dims, keepdim, {}) / count)
      .to(x.dtype());
}

static Tensor countNonzero(Tensor x, Dims dims) {
  return sum(x.to(DType::Bool).to(DType::Int64), getAxes(x, dims));
}

// Here an empty list of dims reduces nothing.
template <Combiner How>
static Tensor anyOrAll(Tensor x, Dims dims, bool keepdim) {
  Ints axes = dims ? x.axes(*dims) : x.allAxes();
  Tensor holds = reduce(How, x.to(DType::Bool), axes, keepdim);
  return x.dtype() == DType::UInt8 ? holds.to(DType::UInt8) : holds;
}

template <Combiner How>
static void addAnyOrAll(OpTable &ops, const std::string &name) {
  ops.define(name + ".dims", anyOrAll<How>);
  ops.define(name + ".dim", [](Tensor x, int64_t dim, bool keepdim) {
    return anyOrAll<How>(x, Ints{dim}, keepdim);
  });
  ops.define(name, [](Tensor x) { return anyOrAll<How>(x, {}, false); });
}

//===-- Extremes ----------------------------------------------------------===//

template <Combiner How>
static Tensor extreme(Tensor x, Dims dims, bool keepdim) {
  Ints axes = getAxes(x, dims);
  for (int64_t axis : axes)
    require(x.size(axis) > 0, "dim {0} of the shape {1} is empty", axis,
            x.shape());
  return reduce(How, x, axes, keepdim);
}

static tuple<Tensor, Tensor> aminmax(Tensor x, optional<int64_t> dim,
                                     bool keepdim) {
  Ints dims = dim ? Ints{*dim} : Ints();
  return {extreme<Combiner::Min>(x, dims, keepdim),
          extreme<Combiner::Max>(x, dims, keepdim)};
}

// NaN wins, and so does the first of equal elements.
template <Combiner How>
static tuple<Tensor, Tensor> extremeAndIndex(Tensor x, int64_t dim,
                                             bool keepdim) {
  Ints axes = x.axes({dim});
  if (axes.empty())
    return {x, full({}, 0, DType::Int64)};
  Tensor best = extreme<How>(x, axes, false);
  Tensor isBest = (x == unsqueeze(best, axes)) | isNan(x);
  Tensor first =
      amin(select(isBest, iota(x.shape(), axes[0]), x.size(axes[0])), axes);
  return {restore(best, axes, keepdim), restore(first, axes, keepdim)};
}

template <Combiner How>
static Tensor indexOfExtreme(Tensor x, optional<int64_t> dim, bool keepdim) {
  if (dim)
    return get<1>(extremeAndIndex<How>(x, *dim, keepdim));
  Tensor flat = get<1>(extremeAndIndex<How>(flatten(x, 0, x.rank()), 0, false));
  return restore(flat, x.allAxes(), keepdim);
}

template <Combiner How>
static void addExtreme(OpTable &ops, const std::string &name) {
  ops.define("aten.a" + name, extreme<How>);
  ops.define("aten." + name,
             [](Tensor x) { return extreme<How>(x, {}, false); });
  ops.define("aten." + name + ".dim", extremeAndIndex<How>);
  ops.define("aten.arg" + name, indexOfExtreme<How>);
}

static Tensor logsumexp(Tensor self, Dims dims, bool keepdim) {
  DType dtype = self.isFloat() ? self.dtype() : getDefaultFloat();
  Tensor x = widen(self.to(dtype));
  Ints axes = getAxes(x, dims);
  Tensor peak = amax(x, axes);
  // Subtracting an infinity would turn it into NaN.
  Tensor shift = select(isInf(peak), 0, peak);
  Tensor result = log(sum(exp(x - unsqueeze(shift, axes)), axes)) + shift;
  return restore(result, axes, keepdim).to(dtype);
}

//===-- Moments and norms -------------------------------------------------===//

/// The variance, or with `Root` the standard deviation, and the mean.
template <bool Root>
static tuple<Tensor, Tensor> spreadAndMean(Tensor self, Dims dims,
                                           optional<Scalar> correction,
                                           bool keepdim) {
  Tensor x = widen(toFloats(self));
  Ints axes = getAxes(x, dims);
  Tensor center = mean(x, axes), deviation = x - unsqueeze(center, axes);
  Scalar freedom = countAlong(x, axes) - correction.value_or(1);
  Tensor variance = sum(deviation * deviation, axes) /
                    select(freedom > 0, freedom, Scalar(0));
  auto finish = [&](const Tensor &y) {
    return restore(y.to(self.dtype()), axes, keepdim);
  };
  return {finish(Root ? sqrt(variance) : variance), finish(center)};
}

template <bool Root>
static Tensor spread(Tensor x, Dims dims, optional<Scalar> correction,
                     bool keepdim) {
  return get<0>(spreadAndMean<Root>(x, dims, correction, keepdim));
}

/// The older overloads take a bool for a correction of 1 or 0.
template <auto Definition>
static void addMoment(OpTable &ops, const std::string &name) {
  ops.define(name + ".correction", Definition);
  ops.define(name + ".dim", Definition);
  ops.define(name, [](Tensor x, Scalar unbiased) {
    return Definition(x, {}, unbiased, false);
  });
}

static Tensor vectorNorm(Tensor self, double order, Dims dims, bool keepdim,
                         MaybeDType asked) {
  Tensor input = toFloats(self, asked), x = widen(input);
  Ints axes = getAxes(x, dims);
  auto norm = [&] {
    if (order == kInfinity)
      return extreme<Combiner::Max>(abs(x), dims, false);
    if (order == -kInfinity)
      return extreme<Combiner::Min>(abs(x), dims, false);
    if (order == 0)
      return sum((x != 0).to(x.dtype()), axes);
    // As in PyTorch, a lone element is not rounded by a power and its root.
    if (countAlong(x, axes).equals(1))
      return sum(abs(x), axes);
    if (order == 2)
      return sqrt(sum(x * x, axes));
    auto raise = [](const Tensor &base, double exponent) {
      return call("aten.pow.Tensor_Scalar", base, exponent);
    };
    return raise(sum(raise(abs(x), order), axes), 1 / order);
  }();
  return restore(norm.to(input.dtype()), axes, keepdim);
}

// The small addend is PyTorch's.
static Tensor renorm(Tensor self, double order, int64_t dim, Scalar limit) {
  require(
      order > 0 && limit >= 0,
      "p must be positive and maxnorm not negative, but they are {0} and {1}",
      order, limit);
  require(self.rank() > 1,
          "the input must have 2 or more dims, but has the shape {0}",
          self.shape());
  Tensor x = widen(toFloats(self));
  Ints others = x.allAxes();
  std::erase(others, x.axis(dim));
  Tensor norm = vectorNorm(x, order, others, true, {});
  return (x * select(norm > limit, limit / (norm + 1e-7), 1)).to(self.dtype());
}

// Normalising first keeps the products in range.
static Tensor cosineSimilarity(Tensor a, Tensor b, int64_t dim, Scalar eps) {
  DType dtype = resultType({a, b});
  Shape shape = broadcastShapes(a.shape(), b.shape());
  auto direction = [&](const Tensor &operand) {
    Tensor x = broadcastTo(widen(toFloats(operand, dtype)), shape);
    return x / maximum(vectorNorm(x, 2, Ints{dim}, true, {}), eps);
  };
  Tensor products = direction(a) * direction(b);
  return sum(products, products.axes({dim})).to(dtype);
}

/// Unlike ATen's reductions, these keep an integer's dtype.
template <Combiner Kind>
static Tensor reduceOver(Tensor x, optional<Ints> dims, optional<DType> dtype) {
  if (dims && dims->empty() && x.rank() > 0)
    unsupported(
        "an empty list of axes, which PyTorch traces as none but runs as all");
  DType result = dtype.value_or(x.dtype());
  return reduce(Kind, widen(x.to(result)), dims ? x.axes(*dims) : x.allAxes())
      .to(result);
}

static Tensor variance(Tensor x, optional<Ints> dims,
                       optional<Scalar> correction, optional<DType> dtype) {
  return call("aten.var.correction", x, dims, correction)
      .to(dtype.value_or(x.dtype()));
}

void addReductions(OpTable &ops) {
  using T = Tensor;
  using enum Combiner;
  ops.define("aten.sum.dim_IntList", total<Sum>);
  ops.define("aten.sum", [](T x, MaybeDType dtype) {
    return total<Sum>(x, {}, false, dtype);
  });
  ops.define("aten.nansum", [](T x, Dims dims, bool keepdim, MaybeDType dtype) {
    return total<Sum>(select(isNan(x), false, x), dims, keepdim, dtype);
  });
  ops.define("aten.prod", [](T x, MaybeDType dtype) {
    return total<Product>(x, {}, false, dtype);
  });
  ops.define("aten.prod.dim_int",
             [](T x, int64_t dim, bool keepdim, MaybeDType dtype) {
               return total<Product>(x, Ints{dim}, keepdim, dtype);
             });
  ops.define("aten.cumsum", runningTotal<Sum>);
  ops.define("aten.cumprod", runningTotal<Product>);
  ops.define("aten.mean.dim", average);
  ops.define("aten.mean", [](T x, MaybeDType dtype) {
    return average(x, {}, false, dtype);
  });
  ops.define("aten.nanmean", nanmean);
  ops.define("aten.count_nonzero.dim_IntList", countNonzero);
  ops.define("aten.count_nonzero", [](T x, optional<int64_t> dim) {
    return countNonzero(x, dim ? Ints{*dim} : Ints());
  });
  addAnyOrAll<Max>(ops, "aten.any");
  addAnyOrAll<Min>(ops, "aten.all");

  addExtreme<Max>(ops, "max");
  addExtreme<Min>(ops, "min");
  ops.define("aten.aminmax", aminmax);
  ops.define("aten._aminmax.dim", aminmax);
  ops.define("aten._aminmax", [](T x) { return aminmax(x, {}, false); });
  ops.define("aten.logsumexp", logsumexp);
  ops.alias("aten.special_logsumexp", "aten.logsumexp");

  addMoment<spread<false>>(ops, "aten.var");
  addMoment<spread<true>>(ops, "aten.std");
  addMoment<spreadAndMean<false>>(ops, "aten.var_mean");
  addMoment<spreadAndMean<true>>(ops, "aten.std_mean");
  ops.define("aten.linalg_vector_norm", vectorNorm);
  ops.define("aten.norm.Scalar", [](T x, double order) {
    return vectorNorm(x, order, {}, false, {});
  });
  ops.define("aten.norm.ScalarOpt_dim",
             [](T x, optional<double> order, Ints dims, bool keepdim) {
               return vectorNorm(x, order.value_or(2), dims, keepdim, {});
             });
  ops.define("aten.norm.ScalarOpt_dtype",
             [](T x, optional<double> order, DType dtype) {
               return vectorNorm(x, order.value_or(2), {}, false, dtype);
             });
  ops.define(
      "aten.norm.ScalarOpt_dim_dtype",
      [](T x, optional<double> order, Ints dims, bool keepdim, DType dtype) {
        return vectorNorm(x, order.value_or(2), dims, keepdim, dtype);
      });
  ops.define("aten.frobenius_norm.dim", [](T x, Ints dims, bool keepdim) {
    require(dims.size() <= 2, "there must be at most 2 dims, but they are {0}",
            dims);
    return vectorNorm(x, 2, dims, keepdim, {});
  });
  ops.define("aten.dist", [](T x, T y, double order) {
    return call("aten.linalg_vector_norm", x - y, order);
  });
  ops.define("aten.renorm", renorm);
  ops.define("aten.cosine_similarity", cosineSimilarity);

  ops.define("prims.prod", reduceOver<Combiner::Product>);
  ops.define("prims.sum", reduceOver<Combiner::Sum>);
  ops.define("prims.var", variance);
}

} // namespace taper::ops
