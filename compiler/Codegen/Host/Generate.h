// From a core module to the MLIR of its kernels and its host functions.
#pragma once

#include "compiler/Codegen/Codegen.h"

#include "mlir/IR/OwningOpRef.h"

#include <map>

namespace taper::codegen {

/// Each distinct kernel, by its name, which is a digest of its code.
using Kernels = std::map<std::string, mlir::OwningOpRef<mlir::ModuleOp>>;

struct Generated {
  /// Whether tensors lie in memory that the host cannot touch.
  bool isForGpu;
  /// Defines `taper_prepare` and `taper_main`.
  mlir::OwningOpRef<mlir::ModuleOp> host;
  Kernels kernels;
  /// The same kernels for a GPU, by the numbers that the host gives them.
  std::vector<KernelInterface> interfaces;
  std::vector<std::string> messages;
  std::vector<int64_t> constantBytes;
  std::vector<Site> sites;
  /// As in `CpuTarget`.
  bool separatesBuffers = false;
};

struct Plan;
struct Step;

/// What generating code asks of a target.
struct Generator {
  bool isForGpu;
  /// Adds the launches of a step to the plan. It may return a name for their
  /// method, which a profile then shows in place of the op's.
  llvm::function_ref<llvm::StringRef(Plan &, const Step &)> emitStep;
  /// Above 1, that many times fewer ops fuse into a kernel.
  unsigned fusionDivisor = 1;
  /// As in `CpuTarget`.
  bool separatesBuffers = false;
};

/// Consumes the body of the module's one function. `loadCodeDialects` has run.
mlir::FailureOr<Generated> generate(mlir::ModuleOp module,
                                    const Generator &generator);

} // namespace taper::codegen
