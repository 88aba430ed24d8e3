#include "compiler/Ops/DType.h"

#include "compiler/Ops/Checks.h"
#include "compiler/Ops/Narrow.h"

#include <algorithm>
#include <cfloat>

namespace taper::ops {

namespace {

enum class Category : uint8_t {
  Bool,
  Unsigned,
  Signed,
  Float,
  Complex,
  Narrow
};

struct Traits {
  DType dtype;
  std::string_view name;
  Category category;
  int width;
};

} // namespace

static constexpr Traits kTraits[] = {
    {DType::Float32, "float32", Category::Float, 32},
    {DType::Int64, "int64", Category::Signed, 64},
    {DType::Bool, "bool", Category::Bool, 1},
    {DType::Float64, "float64", Category::Float, 64},
    {DType::Float16, "float16", Category::Float, 16},
    {DType::BFloat16, "bfloat16", Category::Float, 16},
    {DType::Int32, "int32", Category::Signed, 32},
    {DType::Int16, "int16", Category::Signed, 16},
    {DType::Int8, "int8", Category::Signed, 8},
    {DType::UInt8, "uint8", Category::Unsigned, 8},
    {DType::UInt16, "uint16", Category::Unsigned, 16},
    {DType::UInt32, "uint32", Category::Unsigned, 32},
    {DType::UInt64, "uint64", Category::Unsigned, 64},
    {DType::Complex32, "complex32", Category::Complex, 32},
    {DType::Complex64, "complex64", Category::Complex, 64},
    {DType::Complex128, "complex128", Category::Complex, 128},
    {narrow::kFloat8E4M3FN, "float8_e4m3fn", Category::Narrow, 8},
    {narrow::kFloat8E4M3FNUZ, "float8_e4m3fnuz", Category::Narrow, 8},
    {narrow::kFloat8E5M2, "float8_e5m2", Category::Narrow, 8},
    {narrow::kFloat8E5M2FNUZ, "float8_e5m2fnuz", Category::Narrow, 8},
    {narrow::kFloat8E8M0, "float8_e8m0fnu", Category::Narrow, 8},
    {narrow::kFloat6E2M3, "float6_e2m3fn", Category::Narrow, 6},
    {narrow::kFloat6E3M2, "float6_e3m2fn", Category::Narrow, 6},
    {narrow::kFloat4E2M1, "float4_e2m1fn", Category::Narrow, 4},
    {narrow::kInt4, "int4", Category::Narrow, 4},
    {narrow::kUInt4, "uint4", Category::Narrow, 4},
    {narrow::kInt2, "int2", Category::Narrow, 2},
    {narrow::kUInt2, "uint2", Category::Narrow, 2},
};

static const Traits &getTraits(DType dtype) {
  return *std::ranges::find(kTraits, dtype, &Traits::dtype);
}

DType getDTypeForCode(int64_t code) {
  for (const Traits &traits : kTraits)
    if (static_cast<int64_t>(traits.dtype) == code && !isNarrow(traits.dtype))
      return traits.dtype;
  unsupported("the dtype with code {0}", code);
}

std::string_view getName(DType dtype) { return getTraits(dtype).name; }

int getBitWidth(DType dtype) { return getTraits(dtype).width; }

bool isFloat(DType dtype) {
  return getTraits(dtype).category == Category::Float;
}

bool isComplex(DType dtype) {
  return getTraits(dtype).category == Category::Complex;
}

bool isInteger(DType dtype) {
  return isUnsigned(dtype) || getTraits(dtype).category == Category::Signed;
}

bool isUnsigned(DType dtype) {
  return getTraits(dtype).category == Category::Unsigned;
}

DType getRealType(DType dtype) {
  return dtype == DType::Complex32    ? DType::Float16
         : dtype == DType::Complex64  ? DType::Float32
         : dtype == DType::Complex128 ? DType::Float64
                                      : dtype;
}

DType getComplexType(DType dtype) {
  DType part = getRealType(dtype);
  return part == DType::Float16   ? DType::Complex32
         : part == DType::Float64 ? DType::Complex128
                                  : DType::Complex64;
}

DType promoteTypes(DType lhs, DType rhs) {
  if (lhs == rhs)
    return lhs;
  if (isComplex(lhs) || isComplex(rhs))
    return getComplexType(promoteTypes(getRealType(lhs), getRealType(rhs)));
  if (isFloat(lhs) != isFloat(rhs))
    return isFloat(lhs) ? lhs : rhs;
  for (DType dtype : {lhs, rhs})
    require(!isUnsigned(dtype) || dtype == DType::UInt8,
            "{0} and {1} have no common dtype", lhs, rhs);
  if (getBitWidth(lhs) == getBitWidth(rhs))
    return isFloat(lhs) ? DType::Float32 : DType::Int16;
  return getBitWidth(lhs) > getBitWidth(rhs) ? lhs : rhs;
}

bool canCast(DType from, DType to) {
  if (isComplex(from) || isComplex(to))
    return isComplex(to);
  return isFloat(to) || from == DType::Bool ||
         (isInteger(from) && isInteger(to));
}

DType getComputeType(DType dtype) {
  if (dtype == DType::Complex32)
    return DType::Complex64;
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32
                                                             : dtype;
}

double getLargest(DType dtype) {
  switch (dtype) {
  case DType::Float16:
    return 0x1.ffcp15;
  case DType::BFloat16:
    return 0x1.fep127;
  case DType::Float32:
    return FLT_MAX;
  default:
    return DBL_MAX;
  }
}

} // namespace taper::ops
