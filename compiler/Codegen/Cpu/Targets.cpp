#include "compiler/Codegen/Cpu/Targets.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <unistd.h>

namespace taper::codegen {

/// The templates and a program's requirements go by the list of features, so it
/// spells out what `cpu` implies.
static CpuTarget describeX86(llvm::StringRef cpu) {
  llvm::SmallVector<llvm::StringRef> features;
  llvm::X86::getFeaturesForCPU(cpu, features, /*NeedPlus=*/true);
  return {"x86_64-unknown-linux-gnu", cpu.str(), llvm::join(features, ",")};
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
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return {triple, llvm::sys::getHostCPUName().str(), llvm::join(features, ",")};
}

CpuTarget CpuTarget::host() {
  CpuTarget target = describeHost();
  // Not every system tells, and some tell of a cache that many cores share.
  if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
    target.cacheBytes = std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
  return target;
}

} // namespace taper::codegen
