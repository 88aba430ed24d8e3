// The functions that generated code may call. Saved programs name them, so none
// may ever be removed.

#include "runtime/Abi.h"
#include "runtime/Image.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <dlfcn.h>
#include <gnu/lib-names.h>

namespace taper::runtime {

// On x86-64 and AArch64, LLVM passes a 16-bit float in the low bits of a vector
// register, as it would a `float`. That type stands in for it here, since not
// every C++ compiler has the real ones. For the same reason libgcc may lack
// these routines.
using Float16Register = float;

/// Rounds to nearest, ties to even.
template <int FractionBits, typename Wide>
static Float16Register narrow(Wide wide) {
  constexpr int kBias = (1 << (14 - FractionBits)) - 1;
  constexpr uint32_t kInfinity = (2 * kBias + 1) << FractionBits;
  auto bits = std::bit_cast<uint64_t>(double(wide));
  uint32_t sign = bits >> 63 << 15;
  int exponent = int(bits >> 52 & 0x7FF) - 1023;
  if (std::isnan(wide))
    return std::bit_cast<float>(sign | kInfinity | 1 << (FractionBits - 1));
  if (exponent > kBias)
    return std::bit_cast<float>(sign | kInfinity);

  // Subnormal results drop more bits. A carry moves on into the exponent.
  int kept = std::max(exponent, 1 - kBias);
  int dropped = std::min(52 - FractionBits + kept - exponent, 63);
  uint64_t one = uint64_t(1) << 52;
  uint64_t significand = one | (bits & (one - 1));
  significand +=
      (uint64_t(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
  uint32_t magnitude = (uint32_t(kept + kBias - 1) << FractionBits) +
                       uint32_t(significand >> dropped);
  return std::bit_cast<float>(sign | magnitude);
}

template <typename Wide>
static Wide widenFloat16(Float16Register half) {
  auto bits = std::bit_cast<uint32_t>(half);
  int exponent = int(bits >> 10 & 0x1F), fraction = int(bits & 0x3FF);
  Wide magnitude = exponent == 0x1F ? (fraction ? NAN : INFINITY)
                   : exponent == 0
                       ? std::ldexp(float(fraction), -24)
                       : std::ldexp(float(0x400 + fraction), exponent - 25);
  return bits & 0x8000 ? -magnitude : magnitude;
}

static float widenBFloat16(Float16Register half) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(half) << 16);
}

static float raiseFloat(float base, int exponent) {
  return __builtin_powif(base, exponent);
}

static double raiseDouble(double base, int exponent) {
  return __builtin_powi(base, exponent);
}

namespace {
struct Import {
  template <typename Function>
  Import(std::string_view name, Function *function)
      : name(name), address(reinterpret_cast<void *>(function)) {}

  std::string_view name;
  void *address;
};
} // namespace

void *findImport(const std::string &name) {
  static const Import imports[] = {
      {"taper_rt_announce", &taper_rt_announce},
      {"taper_rt_arena", &taper_rt_arena},
      {"taper_rt_cells", &taper_rt_cells},
      {"taper_rt_enqueue", &taper_rt_enqueue},
      {"taper_rt_read_cell", &taper_rt_read_cell},
      {"taper_rt_scalar_cell", &taper_rt_scalar_cell},
      {"taper_rt_scalar_result", &taper_rt_scalar_result},
      {"taper_rt_fail", &taper_rt_fail},
      {"taper_rt_failed", &taper_rt_failed},
      {"taper_rt_fill", &taper_rt_fill},
      {"taper_rt_in_place", &taper_rt_in_place},
      {"taper_rt_launch", &taper_rt_launch},
      {"taper_rt_preserve", &taper_rt_preserve},
      {"taper_rt_result", &taper_rt_result},
      {"taper_rt_swap", &taper_rt_swap},
      {"taper_rt_release", &taper_rt_release},
      {"__extendbfsf2", &widenBFloat16},
      {"__extendhfdf2", &widenFloat16<double>},
      {"__extendhfsf2", &widenFloat16<float>},
      {"__powidf2", &raiseDouble},
      {"__powisf2", &raiseFloat},
      {"__truncdfbf2", &narrow<7, double>},
      {"__truncdfhf2", &narrow<10, double>},
      {"__truncsfbf2", &narrow<7, float>},
      {"__truncsfhf2", &narrow<10, float>},
  };
  for (const Import &import : imports)
    if (import.name == name)
      return import.address;

  // The search includes the C library, on which libm depends.
  static void *libm = dlopen(LIBM_SO, RTLD_LAZY);
  return libm ? dlsym(libm, name.c_str()) : nullptr;
}

} // namespace taper::runtime
