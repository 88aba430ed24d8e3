#include "compiler/Codegen/Cpu/Targets.h"

#include "compiler/Codegen/Cpu/Machine.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <unistd.h>

namespace taper::codegen {

static std::string spellX86(const llvm::StringMap<bool> &features) {
  std::vector<std::string> settings;
  for (const auto &feature : features)
    settings.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(settings);
  // SSE4a's few shuffles would keep programs saved on AMD from loading on
  // Intel. The others' conversions to bfloat16 flush subnormals to zero.
  return llvm::join(settings, ",") + ",-sse4a,-avx512bf16,-avxneconvert";
}

/// The templates and a program's requirements go by the list of features, so it
/// spells out what `cpu` implies.
static CpuTarget describeX86(llvm::StringRef cpu) {
  llvm::SmallVector<llvm::StringRef> stated;
  llvm::X86::getFeaturesForCPU(cpu, stated);
  llvm::StringMap<bool> features;
  for (llvm::StringRef feature : stated) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return {"x86_64-unknown-linux-gnu", cpu.str(), spellX86(features)};
}

std::optional<CpuTarget> findTarget(llvm::StringRef name) {
  if (name == "avx2")
    return describeX86("haswell");
  if (name == "avx512")
    return describeX86("skylake-avx512");
  if (name == "neon")
    return CpuTarget{"aarch64-unknown-linux-gnu", "generic", "+fp-armv8,+neon"};
  return std::nullopt;
}

static CpuTarget describeHost() {
  std::string triple = llvm::sys::getProcessTriple();
  // The templates use nothing beyond ARMv8.0. Naming the processor would let
  // LLVM use extensions that the runtime does not check for.
  if (llvm::Triple(triple).isAArch64())
    return *findTarget("neon");
  return {triple, llvm::sys::getHostCPUName().str(),
          spellX86(llvm::sys::getHostCPUFeatures())};
}

CpuTarget CpuTarget::host() {
  CpuTarget target = describeHost();
  // Not every system tells, and some tell of a cache that many cores share.
  if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.cacheBytes = std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
  return target;
}

static llvm::Expected<llvm::Triple::ArchType>
readArchitecture(llvm::StringRef text) {
  llvm::Triple triple(llvm::Triple::normalize(text));
  bool isAlone = !text.contains('-');
  bool isGlibc =
      triple.isOSLinux() && (triple.getEnvironment() == llvm::Triple::GNU ||
                             !triple.hasEnvironment());
  if ((triple.getArch() == llvm::Triple::x86_64 ||
       triple.getArch() == llvm::Triple::aarch64) &&
      (isAlone || isGlibc))
    return triple.getArch();
  return llvm::createStringError(
      "unknown triple '" + text +
      "'; Taper has x86_64-linux-gnu and aarch64-linux-gnu");
}

llvm::Expected<CpuTarget> chooseTarget(llvm::StringRef triple,
                                       llvm::StringRef cpu) {
  using llvm::Triple;
  Triple::ArchType own = Triple(llvm::sys::getProcessTriple()).getArch();
  bool isX86Name =
      llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) != llvm::X86::CK_None;
  bool isArmName = llvm::AArch64::parseCpu(cpu).has_value();
  Triple::ArchType wanted = own;
  if (!triple.empty()) {
    if (llvm::Error error = readArchitecture(triple).moveInto(wanted))
      return error;
  } else if (isX86Name != isArmName && cpu != "generic") {
    wanted = isX86Name ? Triple::x86_64 : Triple::aarch64;
  }

  if (wanted == own && (cpu == "native" || (cpu.empty() && triple.empty())))
    return CpuTarget::host();
  if (wanted == Triple::x86_64 && (cpu.empty() || isX86Name))
    return describeX86(cpu.empty() ? "x86-64-v3" : cpu);
  if (wanted == Triple::aarch64 && (cpu.empty() || isArmName)) {
    CpuTarget target = *findTarget("neon");
    target.tuning = cpu;
    return target;
  }
  return llvm::createStringError(
      "unknown cpu '" + cpu + "' for " + Triple::getArchTypeName(wanted) +
      "; Taper takes LLVM's names, such as " +
      (wanted == Triple::x86_64
           ? "x86-64, x86-64-v3, x86-64-v4, skylake and znver4"
           : "generic, cortex-a76 and neoverse-n1"));
}

CpuTarget imitate(const CpuTarget &other) {
  Machine machine = Machine::of(other);
  CpuTarget target = CpuTarget::host();
  target.vectorBytes = int(machine.vectorBytes);
  target.vectorRegisters = int(machine.vectorRegisters);
  target.cacheBytes = machine.cacheBytes;
  target.allowsWinograd = machine.allowsWinograd;
  return target;
}

} // namespace taper::codegen
