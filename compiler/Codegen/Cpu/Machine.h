// What the templates need to know of a processor.
#pragma once

#include "compiler/Codegen/Codegen.h"

namespace taper::codegen {

struct Machine {
  int64_t vectorBytes = 16;
  int64_t vectorRegisters = 16;

  static Machine of(const CpuTarget &target) {
    if (target.vectorBytes)
      return {target.vectorBytes, target.vectorBytes == 32 ? 16 : 32};
    llvm::SmallVector<llvm::StringRef> features;
    llvm::StringRef(target.features).split(features, ',');
    if (llvm::is_contained(features, "+avx512f"))
      return {64, 32};
    if (llvm::is_contained(features, "+avx"))
      return {32, 16};
    if (llvm::StringRef(target.triple).starts_with("x86"))
      return {16, 16};
    return {16, 32};
  }
};

} // namespace taper::codegen
