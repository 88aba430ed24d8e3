#include "compiler/Codegen/Cpu/Compile.h"

#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Host/ObjectEmitter.h"
#include "compiler/Codegen/Kernel/Dispatch.h"
#include "compiler/Core/Core.h"

#include "mlir/IR/Threading.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

namespace taper::codegen {

static StringRef emitStep(CpuPlan &plan, const Step &step) {
  Operation *anchor = step.chain.anchor;
  if (anchor && suitsWinograd(plan, anchor)) {
    emitWinograd(plan, step);
    return "winograd";
  }
  emitByTemplate(plan, step);
  return {};
}

FailureOr<Generated> generateForCpu(ModuleOp module, const CpuTarget &target) {
  auto emit = [&](Plan &plan, const Step &step) {
    CpuPlan own{plan, Machine::of(target)};
    return emitStep(own, step);
  };
  return generate(module, {.isForGpu = false,
                           .emitStep = emit,
                           .separatesBuffers = target.separatesBuffers});
}

static FailureOr<std::string> compileKernel(StringRef name, ModuleOp module,
                                            const CpuTarget &target,
                                            ObjectCache *cache) {
  std::string identity = llvm::join_items(' ', name, target.triple, target.cpu,
                                          target.features, target.tuning);
  std::string key =
      llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(identity)),
                  /*LowerCase=*/true);
  if (std::optional<std::string> object =
          cache ? cache->find(key) : std::nullopt)
    return *object;
  FailureOr<std::string> object =
      compileObject(module, target, Effort::Optimised);
  if (cache && succeeded(object))
    cache->store(key, *object);
  return object;
}

FailureOr<Artifact> compileForCpu(ModuleOp module, const CpuTarget &target,
                                  ObjectCache *cache) {
  MLIRContext *context = module.getContext();
  loadCodeDialects(*context);
  FailureOr<Generated> generated = generateForCpu(module, target);
  if (failed(generated))
    return failure();

  std::vector<std::pair<StringRef, ModuleOp>> jobs = {{"", *generated->host}};
  for (const auto &[name, kernel] : generated->kernels)
    jobs.emplace_back(name, *kernel);
  Artifact artifact{
      std::vector<std::string>(jobs.size()), std::move(generated->messages),
      std::move(generated->constantBytes), std::move(generated->sites)};
  if (failed(failableParallelForEachN(context, 0, jobs.size(), [&](size_t job) {
        auto [name, code] = jobs[job];
        FailureOr<std::string> object =
            job ? compileKernel(name, code, target, cache)
                : compileObject(code, target, Effort::Quick);
        if (failed(object))
          return failure();
        artifact.objects[job] = std::move(*object);
        return success();
      })))
    return failure();
  return artifact;
}

} // namespace taper::codegen
