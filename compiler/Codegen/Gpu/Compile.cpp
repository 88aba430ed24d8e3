#include "compiler/Codegen/Gpu/Compile.h"

#include "compiler/Codegen/Gpu/Emission.h"
#include "compiler/Codegen/Gpu/Narrowing.h"
#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Codegen/Host/ObjectEmitter.h"
#include "compiler/Codegen/Kernel/Dispatch.h"
#include "compiler/Core/Core.h"
#include "runtime/Abi.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace taper::codegen {

std::optional<GpuTarget> GpuTarget::find(StringRef name) {
  if (name == "spirv")
    return GpuTarget{.api = "opencl", .name = name.str(), .units = 32};
  for (auto [capability, units] : {std::pair(60, 56), {80, 108}, {90, 132}})
    if (name == "sm_" + std::to_string(capability))
      return GpuTarget{.api = "cuda",
                       .name = name.str(),
                       .capability = capability,
                       .groupThreads = 1024,
                       .groupBytes = 48 << 10,
                       .argumentBytes = 4096,
                       .units = units};
  return std::nullopt;
}

/// At most: a tensor may take a buffer and an offset.
static int64_t countArgumentBytes(const KernelInterface &kernel) {
  return 8 * (1 + 2 * std::ssize(kernel.parameters) -
              std::ranges::count(kernel.parameters, TaperWordParameter));
}

/// Empty if the target can run it.
static std::string findObstacle(const KernelInterface &kernel,
                                const GpuTarget &target) {
  std::string device = "'" + target.name + "'";
  if (kernel.needsFloat64 && !target.hasFloat64)
    return "unsupported dtype: this computes in float64, which " + device +
           " lacks (cl_khr_fp64)";
  if (kernel.needsFloat16 && !target.hasFloat16)
    return "unsupported dtype: this computes in float16, which " + device +
           " lacks (cl_khr_fp16)";
  auto exceeds = [&](StringRef what, int64_t needed, int64_t limit) {
    return llvm::formatv("unsupported kernel: it needs {0} bytes of {1}, and "
                         "{2} allows {3}",
                         needed, what, device, limit)
        .str();
  };
  if (kernel.groupBytes > target.groupBytes)
    return exceeds("workgroup memory", kernel.groupBytes, target.groupBytes);
  if (countArgumentBytes(kernel) > target.argumentBytes)
    return exceeds("arguments", countArgumentBytes(kernel),
                   target.argumentBytes);
  return {};
}

FailureOr<Generated> generateForGpu(ModuleOp module, const GpuTarget &target,
                                    const BackEnd &backEnd) {
  constexpr int64_t fewestThreads = 32;
  if (target.groupThreads < fewestThreads)
    return emitError(module.getLoc())
           << "unsupported device '" << target.name << "': its workgroups have "
           << target.groupThreads << " threads, and Taper needs "
           << fewestThreads;
  multiplyHalves(module);
  if (!target.hasFloat64)
    roundScalarsOnHost(module);

  // A kernel that fuses less takes fewer arguments.
  constexpr unsigned mostDivisor = 64;
  for (unsigned divisor = 1;; divisor *= 4) {
    std::optional<std::pair<Location, KernelInterface>> refused;
    auto emit = [&](Plan &plan, const Step &step) {
      size_t known = plan.program.interfaces.size();
      GpuPlan own{plan, target, backEnd};
      emitByTemplate(own, step);
      for (const KernelInterface &kernel :
           ArrayRef(plan.program.interfaces).drop_front(known))
        if (!refused && !findObstacle(kernel, target).empty())
          refused = {step.tensor.getLoc(), kernel};
      return StringRef();
    };
    OwningOpRef<ModuleOp> copy = module.clone();
    FailureOr<Generated> generated =
        generate(*copy, {/*isForGpu=*/true, emit, divisor});
    if (failed(generated) || !refused)
      return generated;
    if (divisor == mostDivisor ||
        countArgumentBytes(refused->second) <= target.argumentBytes)
      return emitError(refused->first) << findObstacle(refused->second, target);
  }
}

FailureOr<Artifact> compileForGpu(ModuleOp module, const CpuTarget &host,
                                  const GpuTarget &target) {
  loadCodeDialects(*module.getContext());
  std::unique_ptr<BackEnd> backEnd = createBackEnd(target);
  FailureOr<Generated> generated = generateForGpu(module, target, *backEnd);
  if (failed(generated))
    return failure();
  FailureOr<std::string> object =
      compileObject(*generated->host, host, Effort::Quick);
  if (failed(object))
    return failure();
  FailureOr<GpuModule> kernels =
      emitGpuModule(generated->kernels, std::move(generated->interfaces),
                    *backEnd, module.getLoc());
  if (failed(kernels))
    return failure();
  return Artifact{{std::move(*object)},
                  std::move(generated->messages),
                  std::move(generated->constantBytes),
                  std::move(generated->sites),
                  std::move(*kernels)};
}

} // namespace taper::codegen
