// From a core module to the MLIR of its kernels and its host functions.
#pragma once

#include "compiler/Codegen/Codegen.h"

#include "mlir/IR/OwningOpRef.h"

#include <map>

namespace taper::codegen {

/// Each distinct kernel, by its name, which is a digest of its code.
using Kernels = std::map<std::string, mlir::OwningOpRef<mlir::ModuleOp>>;

struct Generated {
  /// Defines `taper_prepare` and `taper_main`.
  mlir::OwningOpRef<mlir::ModuleOp> host;
  Kernels kernels;
  std::vector<std::string> messages;
  std::vector<int64_t> constantBytes;
  std::vector<Site> sites;
};

/// Consumes the body of the module's one function. `loadCpuDialects` has run.
mlir::FailureOr<Generated> generate(mlir::ModuleOp module,
                                    const CpuTarget &target);

} // namespace taper::codegen
