// What the operators of other families do with complex arguments. Any that this
// file does not name refuses them.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Pairs.h"
#include "compiler/Ops/Recipe.h"

#include <cmath>
#include <sstream>

namespace taper::ops {

using Dims = optional<Ints>;
using MaybeDType = optional<DType>;

/// ATen's operators whose definitions are right as they stand, since the
/// builder does all that they need.
static const char *const kAccepted[] = {
    // Arithmetic and functions.
    "abs addcdiv addcmul div mul neg positive reciprocal "
    "acos asin atan cos cosh exp exp2 expm1 log log10 log1p log2 rsqrt silu "
    "sin "
    "sinc sinh sqrt tan tanh",
    // Comparisons and choices.
    "all allclose any count_nonzero eq equal isinf isnan logical_and "
    "logical_not logical_or logical_xor masked_fill ne where",
    // Sources and copies.
    "_to_copy alias clone contiguous copy detach empty empty_like "
    "empty_permuted empty_strided eye fill.Tensor lift_fresh new_empty "
    "new_ones new_zeros ones ones_like resolve_conj resolve_neg to type_as "
    "zero zeros "
    "zeros_like",
    "_efficientzerotensor _lazy_clone cpu new_empty_strided",
    // Sizes.
    "_assert_tensor_metadata dim numel size sym_numel sym_size",
    // Shapes.
    "_reshape_alias _unsafe_view broadcast_tensors broadcast_to cat "
    "channel_shuffle concat concatenate expand expand_as flatten flip mT "
    "meshgrid movedim numpy_T permute pixel_shuffle pixel_unshuffle ravel "
    "repeat repeat_interleave reshape reshape_as squeeze stack swapaxes "
    "swapdims t tile transpose unflatten unsqueeze view view_as",
    // Slices and padding.
    "as_strided chunk diagonal diff narrow pad reflection_pad1d "
    "reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d "
    "replication_pad3d roll select select_scatter slice slice_scatter split "
    "split_with_sizes tensor_split tril triu unbind unfold unsafe_chunk "
    "unsafe_split unsafe_split_with_sizes",
    // Blocks and diagonals.
    "as_strided_scatter atleast_1d atleast_2d atleast_3d block_diag "
    "cartesian_prod column_stack diag diag_embed diagflat diagonal_scatter "
    "dsplit dstack fliplr flipud hsplit hstack kron linalg_diagonal resize "
    "resize_ resize_as resize_as_ rot90 row_stack trace vsplit vstack",
    // Masks.
    "argwhere masked_scatter masked_select nonzero nonzero_numpy "
    "nonzero_static put",
    // Indexing.
    "_unsafe_index _unsafe_index_put embedding gather index index_add "
    "index_copy index_fill index_put index_select scatter scatter_add take "
    "take_along_dim",
    "_index_put_impl _unsafe_masked_index _unsafe_masked_index_put_accumulate "
    "im2col",
    // Distances.
    "dist pairwise_distance triplet_margin_loss",
    // Dropout, which refuses them unless it drops nothing.
    "alpha_dropout dropout feature_alpha_dropout feature_dropout",
    // Gradients of movement.
    "diagonal_backward select_backward slice_backward unfold_backward",
    // Products.
    "bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
    "conv_transpose3d convolution dot einsum linear matmul mm mv outer",
    "_convolution",
};

//===-- Elementwise operators ---------------------------------------------===//

static optional<Scalar> getNumber(const Tensor &x) {
  return x.getNode().number;
}

static bool equalsReal(const Tensor &x, double value) {
  optional<Scalar> re = getNumber(real(x));
  optional<Scalar> im = x.isComplex() ? getNumber(imag(x)) : Scalar(0);
  return re && im && re->equals(value) && im->equals(0);
}

static Tensor scaleBy(const Tensor &z, const Tensor &factor) {
  return equalsReal(factor, 1) ? z : z * factor;
}

static Tensor powerOfNumber(Tensor self, Tensor exponent) {
  DType dtype = resultType({self, exponent});
  Tensor z = widen(self.to(dtype));
  auto is = [&](double value) { return equalsReal(exponent, value); };
  return (is(0)      ? full(z.shape(), 1, dtype)
          : is(1)    ? z
          : is(2)    ? z * z
          : is(3)    ? z * z * z
          : is(-1)   ? 1 / z
          : is(-2)   ? 1 / (z * z)
          : is(0.5)  ? sqrt(z)
          : is(-0.5) ? rsqrt(z)
                     : pow(z, exponent))
      .to(dtype);
}

static Tensor lerp(Tensor start, Tensor end, Tensor weight) {
  Tensor gap = end - start;
  return select(abs(weight) < 0.5, start + weight * gap,
                end - (1 - weight) * gap);
}

static Tensor isFinite(Tensor z) { return ~isNan(z) & ~isInf(z); }

static Tensor isClose(Tensor x, Tensor y, Scalar rtol, Scalar atol,
                      bool equalNan) {
  Tensor same = equalNan ? (x == y) | (isNan(x) & isNan(y)) : x == y;
  Tensor error = abs(x - y);
  return same | (isFinite(error) & (error <= atol + rtol * abs(y)));
}

// The term of the greater magnitude is taken out, and keeps its whole angle.
static Tensor logaddexp(Tensor x, Tensor y) {
  Tensor isFirst = real(x) > real(y);
  Tensor most = select(isFirst, x, y), least = select(isFirst, y, x);
  Tensor finite = most + log1p(exp(least - most));
  Tensor extreme = select(real(least) < 0, least, log(exp(x) + exp(y)));
  return select(isInf(real(most)) & (real(x) == real(y)), extreme, finite);
}

static void addElementwise(OpTable &ops) {
  using T = Tensor;
  ops.elementwiseComplex(
      "aten.add", [](T x, T y, T alpha) { return x + scaleBy(y, alpha); });
  ops.elementwiseComplex(
      "aten.sub", [](T x, T y, T alpha) { return x - scaleBy(y, alpha); });
  ops.elementwiseComplex(
      "aten.rsub", [](T x, T y, T alpha) { return y - scaleBy(x, alpha); });
  ops.elementwiseComplex("aten.lerp", lerp);
  ops.elementwiseComplex("aten.pow", [](T base, T exponent) {
    return equalsReal(base, 1) ? base : pow(base, exponent);
  });
  ops.defineComplex("aten.pow.Tensor_Scalar", powerOfNumber);
  ops.elementwiseComplex("aten.logaddexp", logaddexp);
  ops.defineComplex("aten.ldexp.Tensor", [](T z, T exponent) {
    DType dtype = isFloat(getRealType(z.dtype())) ? getRealType(z.dtype())
                                                  : getDefaultFloat();
    if (isInteger(exponent.dtype()))
      return pairs::map(z, [&](const T &part) {
        return call("aten.ldexp.Tensor", part, exponent);
      });
    return z * call("aten.pow.Tensor_Tensor", T(2).to(dtype), exponent);
  });
  for (auto name :
       {"aten.float_power.Tensor_Tensor", "aten.float_power.Scalar"})
    ops.defineComplex(name, [](T base, T exponent) {
      return pow(base.to(DType::Complex128), exponent.to(DType::Complex128));
    });
  ops.defineComplex("aten.float_power.Tensor_Scalar", [](T base, T exponent) {
    return powerOfNumber(base.to(DType::Complex128), exponent);
  });
  ops.elementwiseComplex("aten.square", [](T z) { return z * z; });
  ops.elementwiseComplex("aten.sgn",
                         [](T z) { return select(z == 0, 0, z / abs(z)); });
  ops.elementwiseComplex("aten.sigmoid", [](T z) { return 1 / (1 + exp(-z)); });
  ops.elementwiseComplex("aten.asinh", pairs::asinh);
  ops.elementwiseComplex("aten.acosh", pairs::acosh);
  ops.elementwiseComplex("aten.atanh", pairs::atanh);
  ops.elementwiseComplex("aten.isfinite", isFinite);
  ops.elementwiseComplex("aten.isclose", isClose);
  ops.defineComplex("aten.nan_to_num", [](T z, optional<Scalar> nan,
                                          optional<Scalar> posinf,
                                          optional<Scalar> neginf) {
    return pairs::map(z, [&](const T &part) {
      return call("aten.nan_to_num", part, nan, posinf, neginf);
    });
  });
}

//===-- Operators that store a number -------------------------------------===//

static Tensor fill(const Shape &shape, const Tensor &value, DType dtype) {
  return broadcastTo(convert(value, dtype), shape);
}

static Tensor padWith(Tensor z, Shape amounts, Tensor value) {
  if (!z.isComplex())
    unsupported("a complex value for a tensor of {0}", z.dtype());
  auto padPart = [&](Tensor (*part)(const Tensor &)) {
    return call("aten.constant_pad_nd", part(z), amounts,
                getNumber(part(value)));
  };
  return makeComplex(padPart(real), padPart(imag));
}

static void addFills(OpTable &ops) {
  using T = Tensor;
  ops.defineComplex("aten.full", [](Shape shape, T value, MaybeDType dtype) {
    return fill(shape, value, dtype.value_or(resultType({value})));
  });
  ops.defineComplex("aten.full_like", [](T x, T value, MaybeDType dtype) {
    return fill(x.shape(), value, dtype.value_or(x.dtype()));
  });
  ops.defineComplex("aten.new_full",
                    [](T x, Shape shape, T value, MaybeDType dtype) {
                      return fill(shape, value, dtype.value_or(x.dtype()));
                    });
  ops.defineComplex("aten.scalar_tensor", [](T value, MaybeDType dtype) {
    return fill({}, value, dtype.value_or(getDefaultFloat()));
  });
  ops.defineComplex("aten.fill.Scalar", [](T x, T value) {
    return fill(x.shape(), value, x.dtype());
  });
  ops.defineComplex("aten.index_fill.int_Scalar",
                    [](T x, int64_t dim, T index, T value) {
                      return call("aten.index_fill.int_Tensor", x, dim, index,
                                  convert(value, x.dtype()));
                    });
  ops.defineComplex("aten.scatter.value",
                    [](T x, int64_t dim, T index, T value) {
                      return call("aten.scatter.src", x, dim, index,
                                  fill(index.shape(), value, x.dtype()));
                    });
  ops.defineComplex("aten.constant_pad_nd", padWith);
}

//===-- Ranges and random numbers -----------------------------------------===//

static DType getRangeType(MaybeDType asked) {
  DType dtype = asked.value_or(getComplexType(getDefaultFloat()));
  require(isComplex(dtype), "complex ends need a complex dtype, but got {0}",
          dtype);
  return dtype;
}

static Tensor linspace(Tensor start, Tensor end, Size steps, MaybeDType asked) {
  DType dtype = getRangeType(asked);
  auto space = [&](Tensor (*part)(const Tensor &)) {
    return call("aten.linspace.Tensor_Tensor", part(start.to(dtype)),
                part(end.to(dtype)), steps, getRealType(dtype));
  };
  return makeComplex(space(real), space(imag));
}

// A power magnifies the error of its exponent, hence the wider one.
static Tensor logspace(Tensor start, Tensor end, Size steps, Scalar base,
                       MaybeDType asked) {
  DType dtype = getRangeType(asked);
  return pow(base,
             linspace(start.to(dtype), end.to(dtype), steps, DType::Complex128))
      .to(dtype);
}

/// Each part is drawn by itself. Normal ones share a variance of 1.
template <bool IsNormal>
static Tensor draw(Shape shape, MaybeDType dtype) {
  auto part = [&] {
    return call(IsNormal ? "aten.randn" : "aten.rand", shape,
                getRealType(*dtype));
  };
  Tensor z = isComplex(*dtype) ? makeComplex(part(), part()) : part();
  return IsNormal && z.isComplex() ? z * std::sqrt(0.5) : z;
}

template <bool IsNormal>
static void addDraw(OpTable &ops, const std::string &name) {
  ops.defineComplex(name, draw<IsNormal>);
  ops.defineComplex(name + "_like", [](Tensor x, MaybeDType dtype) {
    return draw<IsNormal>(x.shape(), dtype.value_or(x.dtype()));
  });
}

static void addSources(OpTable &ops) {
  for (std::string overload :
       {"", ".Tensor_Tensor", ".Tensor_Scalar", ".Scalar_Tensor"}) {
    ops.defineComplex("aten.linspace" + overload, linspace);
    ops.defineComplex("aten.logspace" + overload, logspace);
  }
  addDraw<false>(ops, "aten.rand");
  addDraw<true>(ops, "aten.randn");
}

//===-- Bits --------------------------------------------------------------===//

/// Views memory, in which the two parts of each element are neighbours.
static Tensor reinterpret(Tensor self, DType dtype) {
  require(self.rank() > 0 || getBitWidth(self.dtype()) == getBitWidth(dtype),
          "a 0-d tensor of {0} cannot be viewed as {1}", self.dtype(), dtype);
  Tensor x = self.rank() == 0 ? unsqueeze(self, {0}) : self;
  int64_t last = x.rank() - 1;
  if (x.isComplex())
    x = flatten(viewAsReal(x), last, last + 2);
  x = call("aten.view.dtype", x, getRealType(dtype));
  if (isComplex(dtype))
    x = viewAsComplex(unflatten(x, last, {floorDiv(x.size(last), 2), 2}));
  return self.rank() == 0 ? reshape(x, {}) : x;
}

//===-- Reductions and products -------------------------------------------===//

static Ints getAxes(const Tensor &x, const Dims &dims) {
  return dims && !dims->empty() ? x.axes(*dims) : x.allAxes();
}

/// Runs `combine` on `x` in the dtype that was asked for.
static Tensor combineAs(const Tensor &x, MaybeDType asked,
                        const pairs::Unary &combine) {
  DType dtype = asked.value_or(x.dtype());
  return combine(widen(x.to(dtype))).to(dtype);
}

template <Combiner How>
static Tensor total(Tensor x, Dims dims, bool keepdim, MaybeDType dtype) {
  return combineAs(x, dtype, [&](const Tensor &z) {
    return reduce(How, z, getAxes(z, dims), keepdim);
  });
}

template <Combiner How>
static Tensor runningTotal(Tensor x, int64_t dim, MaybeDType dtype) {
  return combineAs(x, dtype,
                   [&](const Tensor &z) { return scan(How, z, z.axis(dim)); });
}

static Tensor average(Tensor x, Dims dims, bool keepdim, MaybeDType dtype) {
  return combineAs(x, dtype, [&](const Tensor &z) {
    return mean(z, getAxes(z, dims), keepdim);
  });
}

/// The variance, or with `Root` the standard deviation, which are real.
template <bool Root>
static Tensor spread(Tensor z, Dims dims, optional<Scalar> correction,
                     bool keepdim) {
  auto vary = [&](const Tensor &part) {
    return call("aten.var.correction", widen(part), dims, correction, keepdim);
  };
  Tensor variance = vary(real(z)) + vary(imag(z));
  return (Root ? sqrt(variance) : variance).to(getRealType(z.dtype()));
}

template <bool Root>
static tuple<Tensor, Tensor>
spreadAndMean(Tensor z, Dims dims, optional<Scalar> correction, bool keepdim) {
  return {spread<Root>(z, dims, correction, keepdim),
          average(z, dims, keepdim, {})};
}

template <auto Definition>
static void addMoment(OpTable &ops, const std::string &name) {
  ops.defineComplex(name + ".correction", Definition);
  ops.defineComplex(name + ".dim", Definition);
  ops.defineComplex(name, [](Tensor z, Scalar unbiased) {
    return Definition(z, {}, unbiased, false);
  });
}

static Tensor vectorNorm(Tensor z, Scalar order, Dims dims, bool keepdim,
                         MaybeDType asked) {
  DType dtype = asked.value_or(z.dtype());
  require(z.isComplex() && isComplex(dtype),
          "the norm of {0} cannot be computed in {1}", z.dtype(), dtype);
  return call("aten.linalg_vector_norm", abs(z.to(dtype)), order, dims,
              keepdim);
}

static Tensor logsumexp(Tensor self, Ints dims, bool keepdim) {
  Tensor z = widen(self);
  Ints axes = getAxes(z, dims);
  Tensor peak = amax(real(z), axes, kKeepAxes);
  Tensor shift = select(isInf(peak), 0, peak);
  Tensor result = log(sum(exp(z - shift), axes, kKeepAxes)) + shift;
  return (keepdim ? result : squeeze(result, axes)).to(self.dtype());
}

// One term at a time, since another order gives angles that differ by turns.
static Tensor logcumsumexp(Tensor self, int64_t dim) {
  int64_t axis = self.axis(dim);
  if (self.rank() == 0 || self.numel().equals(0))
    return self;
  auto step = [&](const Size &i, const Operands &carried) -> Operands {
    Tensor z = carried[0].getTensor(), at = full({1}, i + 1, DType::Int64);
    return {scatter(z, {at}, {axis}, axis,
                    logaddexp(take(z, axis, at), take(z, axis, at - 1)))};
  };
  return loop(max(self.size(axis) - 1, 0), {widen(self)}, step)[0]
      .getTensor()
      .to(self.dtype());
}

/// PyTorch has no complex softmax, but casts first.
template <bool IsLog>
static Tensor softmax(Tensor z, int64_t dim, MaybeDType asked) {
  DType dtype = asked.value_or(z.dtype());
  require(isFloat(dtype), "the input must hold floats, but is {0}", dtype);
  return call(IsLog ? "aten.log_softmax.int" : "aten.softmax.int", z.to(dtype),
              dim);
}

static Tensor renorm(Tensor z, Scalar order, int64_t dim, Scalar limit) {
  Tensor lengths = abs(z);
  return z * select(lengths == 0, 1,
                    call("aten.renorm", lengths, order, dim, limit) / lengths);
}

/// `beta * x + alpha * y`. A `beta` of 0 hides even NaN in `x`.
static Tensor accumulate(const Tensor &x, const Tensor &y, const Tensor &beta,
                         const Tensor &alpha) {
  require(x.dtype() == y.dtype() && x.isComplex(),
          "the operands must have one complex dtype, but are {0} and {1}",
          x.dtype(), y.dtype());
  return scaleBy(y, alpha) +
         broadcastTo(select(beta == 0, 0, scaleBy(x, beta)), y.shape());
}

static void addReductions(OpTable &ops) {
  using T = Tensor;
  using enum Combiner;
  ops.defineComplex("aten.sum.dim_IntList", total<Sum>);
  ops.defineComplex("aten.sum", [](T x, MaybeDType dtype) {
    return total<Sum>(x, {}, false, dtype);
  });
  ops.defineComplex("aten.prod", [](T x, MaybeDType dtype) {
    return total<Product>(x, {}, false, dtype);
  });
  ops.defineComplex("aten.prod.dim_int",
                    [](T x, int64_t dim, bool keepdim, MaybeDType dtype) {
                      return total<Product>(x, Ints{dim}, keepdim, dtype);
                    });
  ops.defineComplex("aten.cumsum", runningTotal<Sum>);
  ops.defineComplex("aten.cumprod", runningTotal<Product>);
  ops.defineComplex("aten.mean.dim", average);
  ops.defineComplex("aten.mean", [](T x, MaybeDType dtype) {
    return average(x, {}, false, dtype);
  });

  addMoment<spread<false>>(ops, "aten.var");
  addMoment<spread<true>>(ops, "aten.std");
  addMoment<spreadAndMean<false>>(ops, "aten.var_mean");
  addMoment<spreadAndMean<true>>(ops, "aten.std_mean");
  ops.defineComplex("aten.linalg_vector_norm", vectorNorm);
  ops.defineComplex("aten.norm.Scalar", [](T z, Scalar order) {
    return vectorNorm(z, order, {}, false, {});
  });
  ops.defineComplex("aten.norm.ScalarOpt_dim", [](T z, optional<Scalar> order,
                                                  Ints dims, bool keepdim) {
    return vectorNorm(z, order.value_or(2), dims, keepdim, {});
  });

  ops.defineComplex("aten.renorm", renorm);
  ops.defineComplex("aten.logsumexp", logsumexp);
  ops.defineComplex("aten.logcumsumexp", logcumsumexp);
  ops.defineComplex("aten.softmax.int", softmax<false>);
  ops.defineComplex("aten.log_softmax.int", softmax<true>);
  ops.defineComplex("aten.l1_loss", [](T x, T target, int64_t reduction) {
    T gaps = abs(x - target);
    return call("aten.l1_loss", gaps, full({}, 0, gaps.dtype()), reduction);
  });

  ops.defineComplex("aten.vdot",
                    [](T a, T b) { return call("aten.dot", conj(a), b); });
  ops.defineComplex("aten.linalg_vecdot", [](T a, T b, int64_t dim) {
    return total<Sum>(conj(a) * b, Ints{dim}, false, {});
  });
  ops.defineComplex("aten.addmv", [](T x, T a, T b, T beta, T alpha) {
    return accumulate(x, call("aten.mv", a, b), beta, alpha);
  });
  ops.defineComplex("aten.addmm", [](T x, T a, T b, T beta, T alpha) {
    return accumulate(x, call("aten.mm", a, b), beta, alpha);
  });
  ops.defineComplex("aten.baddbmm", [](T x, T a, T b, T beta, T alpha) {
    return accumulate(x, call("aten.bmm", a, b), beta, alpha);
  });
  ops.defineComplex("aten.addbmm", [](T x, T a, T b, T beta, T alpha) {
    return accumulate(x, sum(call("aten.bmm", a, b), {0}), beta, alpha);
  });
  ops.defineComplex("aten.addr", [](T x, T a, T b, T beta, T alpha) {
    return accumulate(x, call("aten.outer", a, b), beta, alpha);
  });
}

void addComplexVersions(OpTable &ops) {
  for (const char *group : kAccepted) {
    std::istringstream names(group);
    for (std::string name; names >> name;)
      ops.acceptComplex("aten." + name);
  }
  for (std::string name : {"collapse", "collapse_view", "convert_element_type",
                           "split_dim", "squeeze", "view_of"})
    ops.acceptComplex("prims." + name);
  ops.defineComplex("aten.view.dtype", reinterpret);
  addElementwise(ops);
  addFills(ops);
  addSources(ops);
  addReductions(ops);
}

} // namespace taper::ops
