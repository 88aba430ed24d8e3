// Making complex tensors, taking them apart, and conjugates.
#include "compiler/Ops/Aten/Families.h"

#include <numbers>

namespace taper::ops {

static void requireParts(const Tensor &first, const Tensor &second) {
  require(first.dtype() == second.dtype() &&
              getRealType(getComplexType(first.dtype())) == first.dtype(),
          "the operands must both be float16, float32 or float64, but are {0} "
          "and {1}",
          first.dtype(), second.dtype());
}

static Tensor requireComplex(const Tensor &z) {
  require(z.isComplex(), "the input must be complex, but is {0}", z.dtype());
  return z;
}

static Tensor polar(Tensor radius, Tensor angle) {
  requireParts(radius, angle);
  Tensor turn = makeComplex(cos(widen(angle)), sin(widen(angle)));
  return (turn * widen(radius)).to(getComplexType(radius.dtype()));
}

static Tensor angle(Tensor x) {
  if (x.isComplex())
    return atan2(imag(x), real(x));
  return select(isNan(x), x, (x < 0).to(x.dtype()) * std::numbers::pi);
}

static Tensor pairUp(Tensor x) {
  requireParts(x, x);
  require(x.rank() > 0 && x.size(-1) == 2,
          "the last size must be 2, but the shape is {0}", x.shape());
  Shape shape = x.shape();
  shape.back() = 2;
  return viewAsComplex(refine(x, shape));
}

static Tensor adjoint(Tensor x) {
  return conj(x.rank() == 0 ? x : call("aten.mT", x));
}

void addComplex(OpTable &ops) {
  using T = Tensor;
  auto define = [&](const std::string &name, auto function) {
    ops.define(name, function);
    ops.acceptComplex(name);
  };
  // Python's complex numbers are tensors that give way in promotion.
  ops.define("aten.Complex.float_float",
             [](Scalar re, Scalar im) { return makeComplex(re, im); });
  define("aten.complex", [](T re, T im) {
    requireParts(re, im);
    return makeComplex(re, im);
  });
  define("aten.polar", polar);
  define("aten.view_as_complex", pairUp);

  define("aten.view_as_real",
         [](T z) { return viewAsReal(requireComplex(z)); });
  define("aten.real", real);
  define("aten.imag", [](T z) { return imag(requireComplex(z)); });
  ops.elementwise("aten.angle", Promote::IntToFloat, angle);
  ops.acceptComplex("aten.angle");
  define("aten.isreal", [](T x) { return imag(x) == 0; });
  define("aten.is_complex", [](T x) { return x.isComplex(); });

  // Tensors are values, so no conjugate or negation is lazy.
  for (auto name :
       {"aten.conj", "aten._conj", "aten.conj_physical", "aten._conj_physical"})
    define(name, conj);
  define("aten._neg_view", [](T x) { return -x; });
  define("aten.adjoint", adjoint);
  define("aten.mH", adjoint);
  define("aten.matrix_H", [](T x) {
    require(x.rank() == 0 || x.rank() == 2,
            "the input must be a matrix, but has the shape {0}", x.shape());
    return adjoint(x);
  });
}

} // namespace taper::ops
