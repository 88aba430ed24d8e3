// The `_foreach_` operators that are not an operator of the same name and
// arguments on each member. Optimisers and gradient clipping use them.
#include "compiler/Ops/Aten/Families.h"

namespace taper::ops {

/// `each` takes the position of a member of `self`.
template <typename Function>
static Tensors map(const Tensors &self, std::initializer_list<size_t> lengths,
                   Function each) {
  require(!self.empty(), "`self` must have a member");
  for (size_t length : lengths)
    require(length == self.size(),
            "the lists must have one length, but have {0} and {1} members",
            self.size(), length);
  Tensors results;
  for (size_t i = 0; i < self.size(); ++i)
    results.push_back(each(i));
  return results;
}

/// `addcmul` or `addcdiv`, with a vector that holds each member's factor.
template <bool Divides>
static Tensors addScaled(Tensors self, Tensors lhs, Tensors rhs,
                         Tensor factors) {
  require(sameShape(factors.shape(), {self.size()}),
          "`scalars` must have the shape [{0}], but has {1}", self.size(),
          factors.shape());
  return map(self, {lhs.size(), rhs.size()}, [&](size_t i) {
    DType dtype = resultType({self[i], lhs[i], rhs[i]});
    Tensor scaled =
        widen(lhs[i].to(dtype)) *
        convert(squeeze(slice(factors, 0, i, 1), {0}), getComputeType(dtype));
    return call(Divides ? "aten.addcdiv" : "aten.addcmul", self[i].to(dtype),
                scaled, rhs[i].to(dtype))
        .to(dtype);
  });
}

static Tensors norm(Tensors self, Scalar order, optional<DType> dtype) {
  return map(self, {}, [&](size_t i) {
    return call("aten.linalg_vector_norm", self[i], order, std::nullopt, false,
                dtype);
  });
}

static Tensors powerSum(Tensors self, Scalar order, optional<DType> dtype) {
  return map(self, {}, [&](size_t i) {
    Tensor x = call("aten.abs", self[i].to(dtype.value_or(self[i].dtype())));
    Tensor powers = call("aten.pow.Tensor_Scalar", widen(x), order);
    return sum(powers, x.allAxes()).to(x.dtype());
  });
}

void addForeach(OpTable &ops) {
  ops.define("aten._foreach_addcmul.Tensor", addScaled<false>);
  ops.define("aten._foreach_addcdiv.Tensor", addScaled<true>);
  ops.define("aten._foreach_norm.Scalar", norm);
  ops.define("aten._foreach_powsum.Scalar", powerSum);
}

} // namespace taper::ops
