// Converts between slots and numbers. A slot's bits above its type's width mean
// nothing, so each reader drops them.
#pragma once

#include "tests/gpu/simulator/Simulator.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

namespace simulator {

inline uint64_t truncate(uint64_t bits, int width) {
  return bits << (64 - width) >> (64 - width);
}

inline uint64_t extend(uint64_t bits, Type type) {
  int spare = 64 - type.bits;
  return type.kind == Type::Signed ? int64_t(bits << spare) >> spare
                                   : bits << spare >> spare;
}

inline double toDouble(uint64_t bits, Type type) {
  if (type.bits == 32)
    return std::bit_cast<float>(uint32_t(bits));
  if (type.bits == 64)
    return std::bit_cast<double>(bits);
  if (type.kind == Type::BFloat)
    return std::bit_cast<float>(uint32_t(bits << 16));
  // An f16's fields, moved into an f64's, lack only the difference in bias.
  uint64_t fields = (bits & 0x7fff) << 42;
  if ((bits & 0x7c00) == 0x7c00)
    fields |= 0x7ffull << 52;
  return std::bit_cast<double>(fields | (bits >> 15 << 63)) * 0x1p1008;
}

/// Rounds once, in the current mode, to f16 or bf16.
inline uint64_t toHalf(long double value, Type type) {
  int fraction = type.kind == Type::BFloat ? 7 : 10,
      least = type.kind == Type::BFloat ? -126 : -14;
  uint64_t sign = std::signbit(value) ? 0x8000 : 0,
           infinity = 0x7fff >> fraction << fraction;
  if (std::isnan(value))
    return 0x7fff;
  if (std::isinf(value) || value == 0)
    return sign | (value == 0 ? 0 : infinity);
  int exponent = std::max(std::ilogb(value), least);
  uint64_t bits = (uint64_t(exponent - least) << fraction) +
                  std::abs(std::llrint(std::ldexp(value, fraction - exponent)));
  if (bits < infinity)
    return sign | bits;
  int mode = std::fegetround();
  bool away = mode == FE_TONEAREST || mode == (sign ? FE_DOWNWARD : FE_UPWARD);
  return sign | (infinity - !away);
}

template <typename Number>
uint64_t toFloat(Number value, Type type) {
  if (type.bits == 32)
    return std::isnan(value) ? 0x7fffffff
                             : std::bit_cast<uint32_t>(float(value));
  return type.bits == 64 ? std::bit_cast<uint64_t>(double(value))
                         : toHalf(value, type);
}

/// Turns a subnormal into a zero of its sign.
inline uint64_t flush(uint64_t bits, Type type) {
  int fraction = type.bits == 64            ? 52
                 : type.bits == 32          ? 23
                 : type.kind == Type::Float ? 10
                                            : 7;
  uint64_t magnitude = truncate(bits, type.bits - 1);
  return magnitude >> fraction ? bits : bits ^ magnitude;
}

} // namespace simulator
