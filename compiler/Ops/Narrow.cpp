// The formats are those of OCP's 8-bit and microscaling specifications, and
// Graphcore's "fnuz" pair.
#include "compiler/Ops/Narrow.h"

#include "compiler/Ops/Recipe.h"

#include <algorithm>
#include <cmath>

namespace taper::ops {

using enum DType;
using namespace narrow;

std::pair<int64_t, int64_t> getIntegerLimits(DType dtype) {
  bool hasSign = !isUnsigned(dtype) && dtype != kUInt4 && dtype != kUInt2;
  int64_t end = int64_t(1) << (getBitWidth(dtype) - hasSign);
  return {hasSign ? -end : 0, end - 1};
}

static Tensor relabel(const Tensor &x, DType dtype) {
  return Tensor({dtype, x.shape(), x.getNode().handle});
}

Tensor getCodes(const Tensor &x) {
  return isNarrow(x.dtype()) ? relabel(x, UInt8) : x;
}

Tensor fromCodes(const Tensor &codes, DType dtype) {
  return isNarrow(dtype) ? relabel(codes.to(UInt8), dtype) : codes;
}

//===-- Floats with a sign ------------------------------------------------===//

namespace {

enum class Specials : uint8_t {
  None,
  /// The magnitude after the largest is NaN.
  Nan,
  /// That magnitude is infinity, and later ones are NaN.
  Ieee,
  /// The code of -0 is the only NaN.
  NanForZero,
};

struct Format {
  DType dtype;
  int digits, bias;
  /// The code of the largest finite value.
  int largest;
  Specials specials;

  int getSignBit() const { return 1 << (getBitWidth(dtype) - 1); }
  double getLeastNormal() const { return std::exp2(1 - bias); }
  double getLeast() const { return std::exp2(1 - bias - digits); }
};

} // namespace

static const Format &getFormat(DType dtype) {
  static constexpr Format kFormats[] = {
      {kFloat8E4M3FN, 3, 7, 0x7e, Specials::Nan},
      {kFloat8E4M3FNUZ, 3, 8, 0x7f, Specials::NanForZero},
      {kFloat8E5M2, 2, 15, 0x7b, Specials::Ieee},
      {kFloat8E5M2FNUZ, 2, 16, 0x7f, Specials::NanForZero},
      {kFloat6E2M3, 3, 1, 0x1f, Specials::None},
      {kFloat6E3M2, 2, 3, 0x1f, Specials::None},
      {kFloat4E2M1, 1, 1, 0x7, Specials::None}};
  return *std::ranges::find(kFormats, dtype, &Format::dtype);
}

static constexpr int kFloatDigits = 23, kFloatBias = 127;
static constexpr int32_t kFloatNan = 0x7fc00000, kFloatInfinity = 0x7f800000;

static Tensor decodeFloat(const Tensor &codes, const Format &format) {
  int sign = format.getSignBit();
  Tensor magnitude = codes & (sign - 1);
  Tensor normal = (magnitude << (kFloatDigits - format.digits)) +
                  ((kFloatBias - format.bias) << kFloatDigits);
  Tensor subnormal = bitcast(magnitude.to(Float32) * format.getLeast(), Int32);
  Tensor bits = select(magnitude < (1 << format.digits), subnormal, normal);
  if (format.specials == Specials::NanForZero)
    bits = select(codes == sign, kFloatNan, bits);
  else if (format.specials != Specials::None)
    bits = select(magnitude > format.largest, kFloatNan, bits);
  if (format.specials == Specials::Ieee)
    bits = select(magnitude == format.largest + 1, kFloatInfinity, bits);
  return bitcast(bits | ((codes & sign) << (32 - getBitWidth(format.dtype))),
                 Float32);
}

/// `x` is float32 or float64.
static Tensor encodeFloat(const Tensor &x, const Format &format,
                          bool saturates) {
  bool isDouble = x.dtype() == Float64;
  DType integer = isDouble ? Int64 : Int32;
  int dropped = (isDouble ? 52 : kFloatDigits) - format.digits;
  int bias = isDouble ? 1023 : kFloatBias;
  // This is beyond every format, and keeps the sums below from wrapping.
  constexpr double kCeiling = 0x1p20;
  Tensor size = select(abs(x) < kCeiling, abs(x), kCeiling);
  Tensor bits = bitcast(size, integer);
  // A carry out of the digits raises the exponent, as it should.
  Tensor rounded =
      (bits + ((bits >> dropped) & 1) + ((int64_t(1) << (dropped - 1)) - 1)) >>
      dropped;
  Tensor normal = rounded.to(Int32) - ((bias - format.bias) << format.digits);
  Tensor subnormal =
      round(minimum(size, format.getLeastNormal()) * (1 / format.getLeast()));
  Tensor code =
      select(size < format.getLeastNormal(), subnormal.to(Int32), normal);
  // One past the largest is each format's infinity, or else its NaN.
  code = minimum(code, format.largest +
                           (!saturates && format.specials != Specials::None));

  int sign = format.getSignBit();
  Tensor isNegative = bitcast(x, integer) < 0;
  switch (format.specials) {
  case Specials::None:
    // No code is right for NaN. This is the one that ml_dtypes gives.
    code = select(isNan(x), 0, code);
    isNegative = isNegative ^ isNan(x);
    break;
  case Specials::Nan:
    code = select(isNan(x), format.largest + 1, code);
    break;
  case Specials::Ieee:
    code = select(isNan(x), format.largest + 3, code);
    break;
  case Specials::NanForZero:
    code = select(isNan(x), sign, code);
    isNegative = isNegative & (code != 0);
    break;
  }
  return select(isNegative, code | sign, code);
}

//===-- Powers of two -----------------------------------------------------===//

static constexpr int kPowerNan = 0xff;

static Tensor decodePower(const Tensor &codes) {
  // The least power is subnormal in float32.
  Tensor bits = maximum(codes << kFloatDigits, 1 << (kFloatDigits - 1));
  return bitcast(select(codes == kPowerNan, kFloatNan, bits), Float32);
}

/// `x` is float32 or float64. Its sign is dropped.
static Tensor encodePower(const Tensor &x, const Encoding &how) {
  bool isDouble = x.dtype() == Float64;
  DType integer = isDouble ? Int64 : Int32;
  int digits = isDouble ? 52 : kFloatDigits;
  int64_t unit = int64_t(1) << digits, rebias = isDouble ? 1023 - 127 : 0;
  // Comparing bits needs no arithmetic on subnormals, which targets may flush.
  Tensor bits = bitcast(x, integer) & (isDouble ? INT64_MAX : INT32_MAX);
  int64_t least = isDouble ? rebias * unit : unit / 2;
  int64_t most = (rebias + kPowerNan - 1) * unit;
  Tensor inside = clamp(bits, least, most);
  // A subnormal becomes what it would be with an exponent field of 0.
  if (!isDouble)
    inside = select(inside < unit, inside * 2 - unit, inside);
  int64_t nudge = how.rounding == Encoding::Rounding::Up        ? unit - 1
                  : how.rounding == Encoding::Rounding::Nearest ? unit / 2
                                                                : 0;
  Tensor code = ((inside + nudge) >> digits).to(Int32) - rebias;
  return select(how.saturates ? isNan(x) : (bits < least) | (bits > most),
                kPowerNan, code);
}

//===-- Any dtype ---------------------------------------------------------===//

Tensor decode(const Tensor &x) {
  DType dtype = x.dtype();
  if (!isNarrow(dtype))
    return x;
  if (isNarrowFloat(dtype)) {
    Tensor codes = getCodes(x).to(Int32);
    return dtype == kFloat8E8M0 ? decodePower(codes)
                                : decodeFloat(codes, getFormat(dtype));
  }
  auto [least, most] = getIntegerLimits(dtype);
  Tensor codes = getCodes(x) & (most - least);
  return least == 0 ? codes : (codes.to(Int8) ^ -least) + least;
}

Tensor encode(const Tensor &x, DType dtype, const Encoding &how) {
  Tensor values = decode(x);
  if (!isNarrow(dtype))
    return values.to(dtype);
  if (values.isComplex())
    unsupported("a cast from {0} to {1}", x.dtype(), dtype);
  if (isNarrowInteger(dtype)) {
    auto [least, most] = getIntegerLimits(dtype);
    // Integers wrap around. For a float out of range, ONNX specifies nothing,
    // and its tests expect the 0 of ml_dtypes.
    if (values.isFloat())
      values = select((values > least - 1) & (values < most + 1), values, 0);
    return fromCodes(values.to(Int32) & (most - least), dtype);
  }
  // Any integer that float32 rounds is beyond all formats but the powers.
  bool isLong = dtype == kFloat8E8M0 && isInteger(values.dtype()) &&
                getBitWidth(values.dtype()) >= 32;
  values = values.to(values.dtype() == Float64 || isLong ? Float64 : Float32);
  return fromCodes(dtype == kFloat8E8M0
                       ? encodePower(values, how)
                       : encodeFloat(values, getFormat(dtype), how.saturates),
                   dtype);
}

} // namespace taper::ops
