// PyTorch's element types, and how two of them promote.
#pragma once

#include <cstdint>
#include <string_view>

namespace taper::ops {

/// The dtypes that core has, and pairs of its floats. The values are PyTorch's
/// ScalarType codes.
enum class DType : uint8_t {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Complex32 = 8,
  Complex64 = 9,
  Complex128 = 10,
  Bool = 11,
  BFloat16 = 15,
  UInt16 = 27,
  UInt32 = 28,
  UInt64 = 29,
};

/// What Python floats and true division of integers give.
DType getDefaultFloat();

/// Fails as unsupported for a code that has no `DType`.
DType getDTypeForCode(int64_t code);

/// PyTorch's name: "float32".
std::string_view getName(DType dtype);
int getBitWidth(DType dtype);

/// False for a complex dtype.
bool isFloat(DType dtype);
bool isComplex(DType dtype);
/// False for bool.
bool isInteger(DType dtype);
/// False for bool.
bool isUnsigned(DType dtype);

/// The dtype of a complex number's parts. Any other dtype gives itself.
DType getRealType(DType dtype);
/// The smallest complex dtype that holds a float; complex64 for an integer.
DType getComplexType(DType dtype);

/// The smallest dtype that holds both, as `torch.promote_types`.
DType promoteTypes(DType lhs, DType rhs);

/// Whether a result may be stored in `to`, as `torch.can_cast`.
bool canCast(DType from, DType to);

/// The dtype that arithmetic runs in: float32 for the half precisions.
DType getComputeType(DType dtype);

/// The largest finite value of a float dtype.
double getLargest(DType dtype);

} // namespace taper::ops
