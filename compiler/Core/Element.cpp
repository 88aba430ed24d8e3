#include "compiler/Core/Element.h"

#include "mlir/IR/BuiltinTypes.h"

#include <charconv>
#include <cmath>
#include <cstring>

using namespace mlir;

namespace taper::core {

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

static bool isUnsigned(Type type) {
  return type.isUnsignedInteger() || type.isInteger(1);
}

static APFloat toApFloat(double value, Type type) {
  APFloat result(value);
  bool inexact = false;
  result.convert(cast<FloatType>(type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &inexact);
  return result;
}

int64_t getByteWidth(Type element) { return (getWidth(element) + 7) / 8; }

Element Element::ofInteger(int64_t value, Type type) {
  unsigned width = getWidth(type);
  if (isUnsigned(type))
    return Element(value & llvm::maskTrailingOnes<uint64_t>(width));
  return Element(llvm::SignExtend64(value, width));
}

Element Element::ofReal(double value, Type type) {
  if (type.isF32())
    value = static_cast<float>(value);
  else if (!type.isF64())
    value = toApFloat(value, type).convertToDouble();
  return Element(std::bit_cast<int64_t>(value));
}

Element Element::of(Attribute scalar) {
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return ofReal(real.getValueAsDouble(), real.getType());
  auto integer = cast<IntegerAttr>(scalar);
  return ofInteger(integer.getValue().getZExtValue(), integer.getType());
}

Element Element::load(const char *bytes, Type type) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t raw = 0;
  std::memcpy(&raw, bytes, getByteWidth(type));
  if (auto real = dyn_cast<FloatType>(type)) {
    APFloat value(real.getFloatSemantics(), APInt(real.getWidth(), raw));
    return ofReal(value.convertToDouble(), type);
  }
  return type.isInteger(1) ? ofBool(raw) : ofInteger(raw, type);
}

TypedAttr Element::toAttribute(Type type) const {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, toApFloat(real(), type));
  return IntegerAttr::get(type, APInt(64, bits).trunc(getWidth(type)));
}

void Element::store(char *bytes, Type type) const {
  uint64_t raw = isa<FloatType>(type)
                     ? toApFloat(real(), type).bitcastToAPInt().getZExtValue()
                     : bits;
  std::memcpy(bytes, &raw, getByteWidth(type));
}

std::string Element::str(Type type) const {
  if (isa<FloatType>(type)) {
    char text[32];
    return {text, std::to_chars(text, std::end(text), real()).ptr};
  }
  return isUnsigned(type) ? std::to_string(static_cast<uint64_t>(bits))
                          : std::to_string(bits);
}

static double computeReal(Elementwise kind, double x, double y) {
  switch (kind) {
    // clang-format off
  case Elementwise::Abs: return std::fabs(x);
  case Elementwise::Neg: return -x;
  case Elementwise::Floor: return std::floor(x);
  case Elementwise::Ceil: return std::ceil(x);
  case Elementwise::Trunc: return std::trunc(x);
  case Elementwise::RoundEven: return std::nearbyint(x);
  case Elementwise::Sqrt: return std::sqrt(x);
  case Elementwise::Rsqrt: return 1 / std::sqrt(x);
  case Elementwise::Exp: return std::exp(x);
  case Elementwise::Expm1: return std::expm1(x);
  case Elementwise::Log: return std::log(x);
  case Elementwise::Log1p: return std::log1p(x);
  case Elementwise::Log2: return std::log2(x);
  case Elementwise::Sin: return std::sin(x);
  case Elementwise::Cos: return std::cos(x);
  case Elementwise::Tan: return std::tan(x);
  case Elementwise::Asin: return std::asin(x);
  case Elementwise::Acos: return std::acos(x);
  case Elementwise::Atan: return std::atan(x);
  case Elementwise::Sinh: return std::sinh(x);
  case Elementwise::Cosh: return std::cosh(x);
  case Elementwise::Tanh: return std::tanh(x);
  case Elementwise::Erf: return std::erf(x);
  case Elementwise::Erfc: return std::erfc(x);
  case Elementwise::Add: return x + y;
  case Elementwise::Sub: return x - y;
  case Elementwise::Mul: return x * y;
  case Elementwise::Div: return x / y;
  case Elementwise::Rem: return std::fmod(x, y);
  case Elementwise::Pow: return std::pow(x, y);
  case Elementwise::Atan2: return std::atan2(x, y);
  case Elementwise::CopySign: return std::copysign(x, y);
  case Elementwise::Max: return std::isnan(x) || x > y ? x : y;
  case Elementwise::Min: return std::isnan(x) || x < y ? x : y;
  default: llvm_unreachable("not an op on floats");
    // clang-format on
  }
}

/// Unsigned arithmetic wraps, and gives the low bits of the signed result.
static uint64_t computeInteger(Elementwise kind, Type type, uint64_t x,
                               uint64_t y) {
  bool isSigned = !isUnsigned(type);
  auto signedX = static_cast<int64_t>(x), signedY = static_cast<int64_t>(y);
  bool isLess = isSigned ? signedX < signedY : x < y;
  switch (kind) {
    // clang-format off
  case Elementwise::Abs: return isSigned && signedX < 0 ? -x : x;
  case Elementwise::Neg: return -x;
  case Elementwise::Not: return ~x;
  case Elementwise::Add: return x + y;
  case Elementwise::Sub: return x - y;
  case Elementwise::Mul: return x * y;
  case Elementwise::Max: return isLess ? y : x;
  case Elementwise::Min: return isLess ? x : y;
  case Elementwise::And: return x & y;
  case Elementwise::Or: return x | y;
  case Elementwise::Xor: return x ^ y;
    // clang-format on
  case Elementwise::Div:
    if (y == 0)
      return x;
    if (isSigned)
      return signedY == -1 ? -x : signedX / signedY;
    return x / y;
  case Elementwise::Rem:
    if (y == 0 || (isSigned && signedY == -1))
      return 0;
    return isSigned ? signedX % signedY : x % y;
  case Elementwise::ShiftLeft:
    return y < getWidth(type) ? x << y : 0;
  case Elementwise::ShiftRight:
    if (isSigned)
      return signedX >> std::min<uint64_t>(y, 63);
    return y < getWidth(type) ? x >> y : 0;
  default:
    llvm_unreachable("not an op on integers");
  }
}

static std::partial_ordering compare(Element x, Element y, Type type) {
  if (isa<FloatType>(type))
    return x.real() <=> y.real();
  if (isUnsigned(type))
    return static_cast<uint64_t>(x.integer()) <=>
           static_cast<uint64_t>(y.integer());
  return x.integer() <=> y.integer();
}

Element computeElementwise(Elementwise kind, Type type,
                           ArrayRef<Element> operands) {
  Element x = operands.front(), y = operands.back();
  switch (kind) {
  case Elementwise::Select:
    return x.integer() ? operands[1] : operands[2];
  case Elementwise::Eq:
    return Element::ofBool(compare(x, y, type) == 0);
  case Elementwise::Ne:
    return Element::ofBool(compare(x, y, type) != 0);
  case Elementwise::Lt:
    return Element::ofBool(compare(x, y, type) < 0);
  case Elementwise::Le:
    return Element::ofBool(compare(x, y, type) <= 0);
  default:
    if (isa<FloatType>(type))
      return Element::ofReal(computeReal(kind, x.real(), y.real()), type);
    return Element::ofInteger(
        computeInteger(kind, type, x.integer(), y.integer()), type);
  }
}

Element computeCast(Element input, Type from, Type to) {
  if (!isa<FloatType>(from)) {
    if (to.isInteger(1))
      return Element::ofBool(input.integer());
    auto real = dyn_cast<FloatType>(to);
    if (!real)
      return Element::ofInteger(input.integer(), to);
    // Going through a double would round twice.
    APFloat value(real.getFloatSemantics());
    value.convertFromAPInt(APInt(64, input.integer()), !isUnsigned(from),
                           APFloat::rmNearestTiesToEven);
    return Element::ofReal(value.convertToDouble(), to);
  }
  double value = input.real();
  if (to.isInteger(1))
    return Element::ofBool(value != 0);
  if (isa<FloatType>(to))
    return Element::ofReal(value, to);
  if (to.isUnsignedInteger(64) && value >= 0x1p63 && value < 0x1p64)
    value -= 0x1p64;
  return Element::ofInteger(
      std::fabs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN, to);
}

} // namespace taper::core
