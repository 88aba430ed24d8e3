// What the templates need to know of a processor.
#pragma once

#include "compiler/Codegen/Codegen.h"

namespace taper::codegen {

inline constexpr int64_t kCacheLine = 64;
/// How many bytes ahead of a stream from memory its prefetches run.
inline constexpr int64_t kReadAhead = 3072;

struct Machine {
  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;
  /// Of one core's second-level cache.
  int64_t cacheBytes = 0;
  bool allowsWinograd = true;

  static Machine of(const CpuTarget &target) {
    auto with = [&](int64_t bytes, int64_t registers) {
      return Machine{bytes, registers, target.cacheBytes,
                     target.allowsWinograd};
    };
    if (target.vectorRegisters)
      return with(target.vectorBytes, target.vectorRegisters);
    if (target.vectorBytes)
      return with(target.vectorBytes, target.vectorBytes == 32 ? 16 : 32);
    llvm::SmallVector<llvm::StringRef> features;
    llvm::StringRef(target.features).split(features, ',');
    if (llvm::is_contained(features, "+avx512f"))
      return with(64, 32);
    if (llvm::is_contained(features, "+avx"))
      return with(32, 16);
    return with(16,
                llvm::StringRef(target.triple).starts_with("x86") ? 16 : 32);
  }
};

} // namespace taper::codegen
