// Turns a core function into machine code for the ABI of runtime/Abi.h.
#pragma once

#include "compiler/Core/Origin.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace taper::codegen {

/// The processor that code is generated for.
struct CpuTarget {
  std::string triple;
  std::string cpu;
  /// LLVM's spelling: "+avx2,+fma,-avx512f".
  std::string features;
  /// The width of the kernels' vectors: 16, 32 or 64, or 0 for the processor's
  /// own. LLVM runs any width anywhere, so tests can try each.
  int vectorBytes = 0;
  /// Of one core's second-level cache.
  int64_t cacheBytes = 512 << 10;
  bool allowsWinograd = true;

  static CpuTarget host();
};

/// A place that launches a kernel, as a profile names it.
struct Site {
  std::string kernel;
  core::Origin origin;
};

/// Everything that compiling yields. It does not depend on the weights' values.
struct Artifact {
  /// Position-independent ELF objects, without writable data. Together they
  /// define `taper_prepare`, `taper_main` and the kernels.
  std::vector<std::string> objects;
  /// The texts that `taper_rt_fail` refers to.
  std::vector<std::string> messages;
  /// The size of each constant that `taper_prepare` fills.
  std::vector<int64_t> constantBytes;
  /// What `taper_rt_announce` refers to.
  std::vector<Site> sites;
};

/// Keeps compiled kernels between programs. Called from several threads.
class ObjectCache {
public:
  virtual ~ObjectCache() = default;
  /// `key` is a hex digest of the kernel and the target.
  virtual std::optional<std::string> find(llvm::StringRef key) = 0;
  virtual void store(llvm::StringRef key, llvm::StringRef object) = 0;
};

/// The weights that `taper_prepare` takes, in order: every distinct constant of
/// `module` that is not a splat. Each is passed row-major.
std::vector<mlir::ElementsAttr> collectWeights(mlir::ModuleOp module);

/// Compiles the one function of a verified core module, and consumes its body.
/// Failures are reported as diagnostics. `cache` may be null.
mlir::FailureOr<Artifact> compileForCpu(mlir::ModuleOp module,
                                        const CpuTarget &target,
                                        ObjectCache *cache);

} // namespace taper::codegen
