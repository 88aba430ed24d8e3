#include "runtime/CpuFeatures.h"

#include <algorithm>
#include <cstdint>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace taper::runtime {

namespace {

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };

/// Bits of XCR0: the registers that the operating system must preserve.
enum State : uint32_t {
  None = 0,
  Ymm = 0x6,
  Zmm = 0xE6,
  Apx = 1 << 19,
};

/// A bit of CPUID.
struct Feature {
  std::string_view name;
  uint32_t leaf, subleaf;
  Register where;
  int bit;
  State state;
};

/// A bit of AT_HWCAP, by which Linux describes an AArch64 processor.
struct Capability {
  std::string_view name;
  int bit;
};

} // namespace

static constexpr uint32_t kExtended = 0x80000001;
static constexpr Feature kFeatures[] = {
    {"sse3", 1, 0, Ecx, 0, None},
    {"pclmul", 1, 0, Ecx, 1, None},
    {"ssse3", 1, 0, Ecx, 9, None},
    {"fma", 1, 0, Ecx, 12, Ymm},
    {"sse4.1", 1, 0, Ecx, 19, None},
    {"sse4.2", 1, 0, Ecx, 20, None},
    {"movbe", 1, 0, Ecx, 22, None},
    {"popcnt", 1, 0, Ecx, 23, None},
    {"avx", 1, 0, Ecx, 28, Ymm},
    {"f16c", 1, 0, Ecx, 29, Ymm},
    {"bmi", 7, 0, Ebx, 3, None},
    {"avx2", 7, 0, Ebx, 5, Ymm},
    {"bmi2", 7, 0, Ebx, 8, None},
    {"avx512f", 7, 0, Ebx, 16, Zmm},
    {"avx512dq", 7, 0, Ebx, 17, Zmm},
    {"avx512ifma", 7, 0, Ebx, 21, Zmm},
    {"avx512cd", 7, 0, Ebx, 28, Zmm},
    {"avx512bw", 7, 0, Ebx, 30, Zmm},
    {"avx512vl", 7, 0, Ebx, 31, Zmm},
    {"avx512vbmi", 7, 0, Ecx, 1, Zmm},
    {"avx512vbmi2", 7, 0, Ecx, 6, Zmm},
    {"gfni", 7, 0, Ecx, 8, None},
    {"avx512vnni", 7, 0, Ecx, 11, Zmm},
    {"avx512bitalg", 7, 0, Ecx, 12, Zmm},
    {"avx512vpopcntdq", 7, 0, Ecx, 14, Zmm},
    {"avx512fp16", 7, 0, Edx, 23, Zmm},
    {"avxvnni", 7, 1, Eax, 4, Ymm},
    {"avx512bf16", 7, 1, Eax, 5, Zmm},
    {"avxifma", 7, 1, Eax, 23, Ymm},
    {"avxvnniint8", 7, 1, Edx, 4, Ymm},
    {"avxneconvert", 7, 1, Edx, 5, Ymm},
    {"avxvnniint16", 7, 1, Edx, 10, Ymm},
    {"egpr", 7, 1, Edx, 21, Apx},
    // The low byte is AVX10's version; this bit is set in versions 2 and 3.
    {"avx10.2", 0x24, 0, Ebx, 1, Zmm},
    {"lzcnt", kExtended, 0, Ecx, 5, None},
    {"sse4a", kExtended, 0, Ecx, 6, None},
    {"xop", kExtended, 0, Ecx, 11, Ymm},
    {"fma4", kExtended, 0, Ecx, 16, Ymm},
    {"tbm", kExtended, 0, Ecx, 21, None},
};

static constexpr Capability kCapabilities[] = {{"fp-armv8", 0}, {"neon", 1}};

bool affectsGeneratedCode(std::string_view feature) {
  return std::ranges::count(kFeatures, feature, &Feature::name) ||
         std::ranges::count(kCapabilities, feature, &Capability::name);
}

#if defined(__x86_64__)
static constexpr std::string_view kArchitecture = "x86_64";

static bool hasBit(uint32_t leaf, uint32_t subleaf, Register where, int bit) {
  unsigned registers[4];
  return __get_cpuid_count(leaf, subleaf, &registers[Eax], &registers[Ebx],
                           &registers[Ecx], &registers[Edx]) &&
         (registers[where] >> bit & 1);
}

static bool isPresent(const Feature &feature) {
  uint32_t preserved = 0;
  constexpr int kOsxsave = 27;
  if (hasBit(1, 0, Ecx, kOsxsave))
    asm volatile("xgetbv" : "=a"(preserved) : "c"(0) : "edx");
  return (preserved & feature.state) == feature.state &&
         hasBit(feature.leaf, feature.subleaf, feature.where, feature.bit);
}

static bool hasFeature(std::string_view name) {
  // CPUID traps to the hypervisor, so ask only once.
  static const std::vector<std::string_view> present = [] {
    std::vector<std::string_view> names;
    for (const Feature &feature : kFeatures)
      if (isPresent(feature))
        names.push_back(feature.name);
    return names;
  }();
  return std::ranges::find(present, name) != present.end();
}
#elif defined(__aarch64__)
static constexpr std::string_view kArchitecture = "aarch64";

static bool hasFeature(std::string_view name) {
  static_assert(HWCAP_FP == 1 << 0 && HWCAP_ASIMD == 1 << 1);
  return std::ranges::any_of(kCapabilities, [&](const Capability &each) {
    return each.name == name && (getauxval(AT_HWCAP) >> each.bit & 1);
  });
}
#else
static constexpr std::string_view kArchitecture = "of another kind";

static bool hasFeature(std::string_view) { return false; }
#endif

Status checkCpu(const CpuRequirements &requirements) {
  if (requirements.architecture != kArchitecture)
    return Error{"the program was compiled for " + requirements.architecture +
                 ", but this processor is " + std::string(kArchitecture) +
                 "; compile it again here"};
  std::string missing;
  for (const std::string &feature : requirements.features)
    if (!hasFeature(feature))
      missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty())
    return Error{"the program needs CPU features that this processor lacks (" +
                 missing + "); compile it again here"};
  return {};
}

} // namespace taper::runtime
