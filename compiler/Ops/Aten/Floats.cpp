// Operators on the exponents and neighbours of floating-point numbers.
#include "compiler/Ops/Aten/Families.h"

#include <cmath>

namespace taper::ops {

static Tensor getBits(const Tensor &x) {
  require(x.isFloat(), "the input must hold floats, but is {0}", x.dtype());
  int width = getBitWidth(x.dtype());
  return bitcast(x, width == 16   ? DType::Int16
                    : width == 32 ? DType::Int32
                                  : DType::Int64);
}

// Floats of one sign are ordered like their bits.
static Tensor nextafter(Tensor x, Tensor target) {
  Tensor isZero = x == 0, grows = isZero | ((x < target) == (x > 0));
  Tensor bits = getBits(select(isZero, copySign(x, target), x));
  Tensor moved = bitcast(select(grows, bits + 1, bits - 1), x.dtype());
  return select(isNan(x) | isNan(target), x + target,
                select(x == target, target, moved));
}

static tuple<Tensor, Tensor> frexp(Tensor self) {
  Tensor x = widen(self);
  bool isDouble = x.dtype() == DType::Float64;
  int digits = isDouble ? 52 : 23;
  int64_t half = isDouble ? 1022 : 126, field = 2 * half + 3;
  Tensor isSubnormal = abs(x) < std::exp2(-half);
  Tensor bits = getBits(select(isSubnormal, x * std::exp2(digits), x));
  Tensor exponent = ((bits >> digits) & field) - half;
  Tensor mantissa =
      bitcast((bits & ~(field << digits)) | (half << digits), x.dtype());
  Tensor isRegular = (x != 0) & (abs(x) < kInfinity);
  exponent = select(isSubnormal, exponent - digits, exponent);
  return {select(isRegular, mantissa, x).to(self.dtype()),
          select(isRegular, exponent, 0).to(DType::Int32)};
}

static Tensor ldexp(Tensor self, Tensor exponent) {
  DType dtype = self.isFloat() ? self.dtype() : getDefaultFloat();
  if (!self.isFloat() || !isInteger(exponent.dtype()))
    return call("aten.mul.Tensor", self,
                call("aten.pow.Tensor_Tensor", Tensor(2).to(dtype), exponent));
  // The power may be out of range where the result is not, but its thirds fit.
  Tensor x = widen(self);
  int limit = dtype == DType::Float64 ? 2100 : 300;
  Tensor n = clamp(exponent.to(x.dtype()), -limit, limit), third = trunc(n / 3);
  Tensor factor = pow(2, third);
  return (x * pow(2, n - 2 * third) * factor * factor).to(dtype);
}

void addFloats(OpTable &ops) {
  ops.elementwise("aten.nextafter", Promote::Exact, nextafter);
  ops.define("aten.frexp.Tensor", frexp);
  ops.define("aten.ldexp.Tensor", ldexp);
}

} // namespace taper::ops
