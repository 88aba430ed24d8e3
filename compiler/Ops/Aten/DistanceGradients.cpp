// Gradients of the distances between rows.
#include "compiler/Ops/Aten/Families.h"
#include "compiler/Ops/Aten/Gradients.h"

namespace taper::ops {

/// The derivative of `norm`, of order `order`, by each of `gaps`.
static Tensor getNormSlopes(const Tensor &gaps, const Tensor &norm,
                            double order) {
  require(order >= 0, "p must not be negative, but is {0}", order);
  Tensor sign = call("aten.sign", gaps);
  if (order == 0)
    return full(gaps.shape(), 0, gaps.dtype());
  if (order == 1)
    return sign;
  if (order == kInfinity)
    return select(abs(gaps) == norm, sign, 0);
  return select((gaps == 0) | (norm == 0), 0,
                order == 2 ? gaps / norm
                           : sign * pow(abs(gaps) / norm, order - 1));
}

/// The gradient of `a`.
static Tensor cdistBackward(Tensor grad, Tensor a, Tensor b, double order,
                            Tensor distances) {
  require(a.rank() >= 2 && b.rank() >= 2,
          "the operands must be matrices, but are {0} and {1}", a.shape(),
          b.shape());
  Tensor gaps =
      unsqueeze(widen(a), {a.rank() - 1}) - unsqueeze(widen(b), {b.rank() - 2});
  Shape shape = gaps.shape();
  shape.pop_back();
  int64_t last = gaps.rank() - 1;
  Tensor norms = unsqueeze(expectShape(distances, shape, "cdist"), {last});
  Tensor terms = getNormSlopes(gaps, norms, order) *
                 unsqueeze(expectShape(grad, shape), {last});
  // PyTorch does not broadcast an empty result.
  if (gaps.numel().equals(0))
    return full(a.shape(), 0, a.dtype());
  return sum(terms, {last - 1}).to(a.dtype());
}

static Tensor pdistBackward(Tensor grad, Tensor x, double order,
                            Tensor distances) {
  require(x.rank() == 2, "the input must be a matrix, but is {0}", x.shape());
  Size rows = x.size(0), pairs = floorDiv(rows * max(rows - 1, 0), 2);
  Tensor i = iota({rows, rows}, 0), j = iota({rows, rows}, 1);
  Tensor first = minimum(i, j), second = maximum(i, j);
  Tensor pair =
      first * rows - ((first * (first + 1)) >> 1) + (second - first - 1);
  auto toMatrix = [&](const Tensor &values, std::string_view name) {
    Tensor padded = pad(expectShape(values, {pairs}, name), {0}, {1});
    return take(padded, 0, select(i == j, pairs, pair));
  };
  return cdistBackward(toMatrix(grad, "grad"), x, x, order,
                       toMatrix(distances, "pdist"));
}

void addDistanceGradients(OpTable &ops) {
  ops.define("aten._cdist_backward", cdistBackward);
  ops.define("aten._pdist_backward", pdistBackward);
}

} // namespace taper::ops
