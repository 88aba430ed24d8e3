// Products of tensors other than the plain ones of Matmul.cpp.
#include "compiler/Ops/Aten/Matrices.h"

namespace taper::ops {

static Tensor tensordot(Tensor a, Tensor b, Ints lhsDims, Ints rhsDims) {
  requireSameDType(a, b);
  require(lhsDims.size() == rhsDims.size(),
          "the lists of dims {0} and {1} must have one length", lhsDims,
          rhsDims);
  auto arrange = [](const Tensor &x, const Ints &dims) {
    require(x.axes(dims).size() == dims.size(), "{0} has no dims {1}",
            x.shape(), dims);
    return moveToEnd(widen(x), dims);
  };
  Tensor lhs = arrange(a, lhsDims), rhs = arrange(b, rhsDims);
  auto count = static_cast<int64_t>(lhsDims.size());
  Shape rows(lhs.shape().begin(), lhs.shape().end() - count);
  Shape columns(rhs.shape().begin(), rhs.shape().end() - count);
  Shape inner = broadcastShapes({lhs.shape().end() - count, lhs.shape().end()},
                                {rhs.shape().end() - count, rhs.shape().end()});
  auto asMatrix = [&](const Tensor &x, const Shape &outer) {
    return reshape(broadcastTo(x, extend(outer, inner)),
                   {product(outer), product(inner)});
  };
  lhs = asMatrix(lhs, rows);
  rhs = transposed(asMatrix(rhs, columns));
  return reshape(inner.empty() ? lhs * rhs : matmul(lhs, rhs),
                 extend(rows, columns))
      .to(a.dtype());
}

static Tensor inner(Tensor a, Tensor b) {
  if (a.rank() == 0 || b.rank() == 0)
    return call("aten.mul.Tensor", a, b);
  require(a.size(-1) == b.size(-1),
          "the last sizes of {0} and {1} must be equal", a.shape(), b.shape());
  return tensordot(a, b, {-1}, {-1});
}

static Tensor vecdot(Tensor a, Tensor b, int64_t dim) {
  requireSameDType(a, b);
  require(a.isFloat(), "the operands must hold floats, but are {0}", a.dtype());
  Tensor products = widen(a) * widen(b);
  return sum(products, products.axes({dim})).to(a.dtype());
}

static Tensor cross(Tensor a, Tensor b, int64_t dim) {
  requireSameDType(a, b);
  require(a.rank() == b.rank() && a.rank() > 0 && a.size(dim) == 3 &&
              b.size(dim) == 3,
          "{0} and {1} must have one rank, and the size 3 along dim {2}",
          a.shape(), b.shape(), dim);
  int64_t axis = a.axis(dim);
  auto roll = [&](const Tensor &x, int64_t by) {
    return concat(
        {slice(widen(x), axis, by, 3 - by), slice(widen(x), axis, 0, by)},
        axis);
  };
  return (roll(a, 1) * roll(b, 2) - roll(a, 2) * roll(b, 1)).to(a.dtype());
}

static Tensor crossOnFirstFit(Tensor a, Tensor b, optional<int64_t> dim) {
  for (int64_t axis = 0; !dim && axis < a.rank(); ++axis) {
    if (a.size(axis).equals(3))
      dim = axis;
    else
      require(a.size(axis) != 3,
              "dim {0} has the size 3, but the program was compiled to pass it "
              "over; give `dim`",
              axis);
  }
  require(dim.has_value(), "the shape {0} has no size of 3", a.shape());
  return cross(a, b, *dim);
}

/// Multiplies in the order that takes the fewest steps.
static Tensor multiplyChain(const Tensors &matrices) {
  size_t count = matrices.size();
  std::vector<double> sides;
  for (const Tensor &x : matrices) {
    require(x.rank() == 2, "expected a matrix, but got the shape {0}",
            x.shape());
    // A symbolic size is taken to be large.
    sides.push_back(x.size(0).constant().value_or(1024));
  }
  sides.push_back(matrices.back().size(1).constant().value_or(1024));

  struct Plan {
    double cost = 0;
    size_t split = 0;
  };
  std::vector plans(count, std::vector<Plan>(count));
  for (size_t last = 1; last < count; ++last)
    for (size_t first = last; first-- > 0;) {
      Plan &best = plans[first][last] = {kInfinity};
      for (size_t split = first; split < last; ++split) {
        double cost = plans[first][split].cost + plans[split + 1][last].cost +
                      sides[first] * sides[split + 1] * sides[last + 1];
        if (cost < best.cost)
          best = {cost, split};
      }
    }
  std::function<Tensor(size_t, size_t)> multiply = [&](size_t first,
                                                       size_t last) {
    size_t split = plans[first][last].split;
    return first == last ? matrices[first]
                         : call("aten.mm", multiply(first, split),
                                multiply(split + 1, last));
  };
  return multiply(0, count - 1);
}

static Tensor multiDot(Tensors operands) {
  require(operands.size() >= 2, "expected 2 tensors or more, but got {0}",
          operands.size());
  Ints added;
  if (operands.front().rank() == 1) {
    operands.front() = unsqueeze(operands.front(), {0});
    added.push_back(0);
  }
  if (operands.back().rank() == 1) {
    operands.back() = unsqueeze(operands.back(), {1});
    added.push_back(1);
  }
  return squeeze(multiplyChain(operands), added);
}

static Tensor addr(Tensor x, Tensor a, Tensor b, Scalar beta, Scalar alpha) {
  DType dtype = resultType({x, a, b});
  for (const Scalar &factor : {beta, alpha})
    require(factor.isBool() ? dtype == DType::Bool
                            : !factor.isFloat() || isFloat(dtype),
            "the factor {0} does not suit a result of {1}", factor, dtype);
  // PyTorch's kernel rounds after each step.
  auto times = [](const Tensor &lhs, const Tensor &rhs) {
    return call("aten.mul.Tensor", lhs, rhs);
  };
  Tensor products = call(
      "aten.outer", times(convert(alpha, dtype), a.to(dtype)), b.to(dtype));
  Tensor offset = times(convert(beta, dtype), x.to(dtype));
  if (!beta.isTrue())
    offset = select(beta == 0, Tensor(0).to(dtype), offset);
  return products + broadcastTo(offset, products.shape());
}

static Tensor intMm(Tensor a, Tensor b) {
  require((a.dtype() == DType::Int8 || a.dtype() == DType::UInt8) &&
              b.dtype() == DType::Int8,
          "the operands must be int8, but are {0} and {1}", a.dtype(),
          b.dtype());
  return call("aten.mm", a.to(DType::Int32), b.to(DType::Int32));
}

void addProducts(OpTable &ops) {
  using T = Tensor;
  ops.define("aten.tensordot", tensordot);
  ops.define("aten.inner", inner);
  ops.define("aten.linalg_vecdot", vecdot);
  ops.define("aten.vdot", [](T a, T b) { return call("aten.dot", a, b); });
  ops.define("aten.ger", [](T a, T b) { return call("aten.outer", a, b); });
  ops.define("aten.addr", addr);
  ops.define("aten.linalg_cross", cross);
  ops.define("aten.cross", crossOnFirstFit);
  ops.define("aten.linalg_multi_dot", multiDot);
  ops.define("aten.chain_matmul", [](Tensors matrices) {
    require(!matrices.empty(), "expected a matrix or more");
    return multiplyChain(matrices);
  });
  for (auto name :
       {"aten.tensordot", "aten.inner", "aten.ger", "aten.linalg_cross",
        "aten.cross", "aten.linalg_multi_dot", "aten.chain_matmul"})
    ops.acceptComplex(name);
  ops.define("aten._int_mm", intMm);
  ops.define("aten._addmm_activation",
             [](T x, T a, T b, Scalar beta, Scalar alpha, bool isGelu) {
               return call(isGelu ? "aten.gelu" : "aten.relu",
                           call("aten.addmm", x, a, b, beta, alpha));
             });
}

} // namespace taper::ops
