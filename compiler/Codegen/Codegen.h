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
  /// With `vectorBytes`, how many such registers there are, or 0 for the usual.
  int vectorRegisters = 0;
  /// A processor to schedule for, without using its extensions.
  std::string tuning;
  /// Each buffer is an arena of its own, for a runtime that keeps them all
  /// between guard pages.
  bool separatesBuffers = false;

  static CpuTarget host();
};

/// The GPU that code is generated for, and what its driver allows.
struct GpuTarget {
  /// "opencl" or "cuda".
  std::string api;
  /// For messages.
  std::string name;
  /// CUDA's compute capability, as 80 for 8.0.
  int64_t capability = 0;
  /// The most threads and bytes of shared memory in a workgroup, and bytes of
  /// arguments to a kernel.
  int64_t groupThreads = 256, groupBytes = 32 << 10, argumentBytes = 1024;
  /// How many workgroups run side by side, at the least.
  int64_t units = 1;
  bool hasFloat16 = true, hasFloat64 = true;
  /// It is a CPU, whose driver runs a row of threads in a vector's lanes.
  bool isProcessor = false;
  /// The path of CUDA's maths library, if it was found.
  std::string libdevice;

  /// That of the oldest GPU that can run the code. A driver assembles the PTX
  /// of any older one, so a few kinds serve all.
  int64_t getLeastCapability() const {
    if (api != "cuda")
      return 0;
    return capability >= 90 ? 90 : capability >= 80 ? 80 : 60;
  }

  /// A GPU that need not be here: "sm_60", "sm_80" and "sm_90" are a P100, an
  /// A100 and an H100. "spirv" has the threads and memory of nearly any.
  static std::optional<GpuTarget> find(llvm::StringRef name);
};

/// What a driver must be told of a GPU kernel, as in `runtime::GpuKernel`.
struct KernelInterface {
  std::string name, parameters;
  int64_t width, height, groupBytes = 0;
  bool needsFloat16 = false, needsFloat64 = false;
};

/// The kernels of one module, in the form that the driver takes.
struct GpuModule {
  std::string code;
  std::vector<KernelInterface> kernels;
};

/// A place that launches a kernel, as a profile names it.
struct Site {
  std::string kernel;
  core::Origin origin;
};

/// Everything that compiling yields. It does not depend on the weights' values.
struct Artifact {
  /// Position-independent ELF objects, without writable data. Together they
  /// define `taper_prepare`, `taper_main` and a CPU's kernels.
  std::vector<std::string> objects;
  /// The texts that `taper_rt_fail` refers to.
  std::vector<std::string> messages;
  /// The size of each constant that `taper_prepare` fills.
  std::vector<int64_t> constantBytes;
  /// What `taper_rt_announce` refers to.
  std::vector<Site> sites;
  /// What `taper_rt_enqueue` refers to.
  GpuModule gpu;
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

/// The same for a GPU. `host` runs the code that launches the kernels.
mlir::FailureOr<Artifact> compileForGpu(mlir::ModuleOp module,
                                        const CpuTarget &host,
                                        const GpuTarget &target);

/// The kernels with which the runtime copies strided tensors, as
/// runtime/Abi.h describes them.
mlir::FailureOr<GpuModule> compileCopier(mlir::MLIRContext &context,
                                         const GpuTarget &target);

} // namespace taper::codegen
