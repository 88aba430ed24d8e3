// The functions that the runtime calls: checks, allocation and launches.
#pragma once

#include "compiler/Codegen/Cpu/Kernel.h"

namespace taper::codegen {

struct Host {
  /// Defines `taper_prepare` and `taper_main`.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<int64_t> constantBytes;
};

Host emitHost(Plan &plan);

} // namespace taper::codegen
