#include "compiler/Codegen/Cpu/Generate.h"
#include "compiler/Codegen/Cpu/ObjectEmitter.h"

#include "mlir/IR/Threading.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

namespace taper::codegen {

static FailureOr<std::string> compile(ModuleOp module, const CpuTarget &target,
                                      Effort effort) {
  if (failed(verify(module)) || failed(lowerToLlvm(module)))
    return failure();
  return emitObject(module, target, effort);
}

static FailureOr<std::string> compileKernel(StringRef name, ModuleOp module,
                                            const CpuTarget &target,
                                            ObjectCache *cache) {
  std::string identity =
      llvm::join_items(' ', name, target.triple, target.cpu, target.features);
  std::string key =
      llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(identity)),
                  /*LowerCase=*/true);
  if (std::optional<std::string> object =
          cache ? cache->find(key) : std::nullopt)
    return *object;
  FailureOr<std::string> object = compile(module, target, Effort::Optimised);
  if (cache && succeeded(object))
    cache->store(key, *object);
  return object;
}

FailureOr<Artifact> compileForCpu(ModuleOp module, const CpuTarget &target,
                                  ObjectCache *cache) {
  MLIRContext *context = module.getContext();
  loadCpuDialects(*context);
  FailureOr<Generated> generated = generate(module, target);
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
                : compile(code, target, Effort::Quick);
        if (failed(object))
          return failure();
        artifact.objects[job] = std::move(*object);
        return success();
      })))
    return failure();
  return artifact;
}

} // namespace taper::codegen
