// Floats of 8 bits or fewer, and integers of fewer. They end at the builder:
// behind such a tensor is one of uint8, with an element's code in the low bits
// of each byte, as NumPy's ml_dtypes has it.
//
//   Tensor doubled = encode(decode(x) * 2, x.dtype());
//
// A narrow tensor has a dtype and a shape, and can cross a branch or a loop.
// Whatever else the builder is asked to do with it fails as unsupported.
#pragma once

#include "compiler/Ops/Tensor.h"

namespace taper::ops {

/// DType has no enumerators for these, since a definition may only name a dtype
/// that it can compute in.
namespace narrow {
inline constexpr DType kFloat8E4M3FN{64}, kFloat8E4M3FNUZ{65}, kFloat8E5M2{66},
    kFloat8E5M2FNUZ{67}, kFloat8E8M0{68}, kFloat6E2M3{69}, kFloat6E3M2{70},
    kFloat4E2M1{71}, kInt4{72}, kUInt4{73}, kInt2{74}, kUInt2{75};
} // namespace narrow

inline bool isNarrow(DType dtype) {
  return dtype >= narrow::kFloat8E4M3FN && dtype <= narrow::kUInt2;
}
inline bool isNarrowInteger(DType dtype) {
  return isNarrow(dtype) && dtype >= narrow::kInt4;
}
inline bool isNarrowFloat(DType dtype) {
  return isNarrow(dtype) && !isNarrowInteger(dtype);
}

/// The least and the greatest value of an integer dtype, narrow or not, of
/// fewer than 64 bits.
std::pair<int64_t, int64_t> getIntegerLimits(DType dtype);

/// The uint8 codes of a narrow tensor. Any other tensor gives itself.
Tensor getCodes(const Tensor &x);
/// The inverse of `getCodes`, for a tensor that had `dtype`.
Tensor fromCodes(const Tensor &codes, DType dtype);

/// The exact values of a narrow tensor, as float32, int8 or uint8. Any other
/// tensor gives itself.
Tensor decode(const Tensor &x);

struct Encoding {
  /// Overflow gives the largest value, not infinity or NaN. A dtype that has
  /// neither always saturates.
  bool saturates = true;
  /// Only for float8_e8m0fnu, whose ties go up. Other floats take ties to even.
  enum class Rounding : uint8_t { Up, Down, Nearest } rounding = Rounding::Up;
};

/// `Tensor::to` for any dtype, narrow or not. Floats are rounded once.
Tensor encode(const Tensor &x, DType dtype, const Encoding &how = {});

} // namespace taper::ops
