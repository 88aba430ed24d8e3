#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Codegen/Common/Normalise.h"
#include "compiler/Codegen/Cpu/Host.h"
#include "compiler/Codegen/Cpu/ObjectEmitter.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Core/Core.h"

#include "mlir/IR/Threading.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

namespace taper::codegen {

std::vector<ElementsAttr> collectWeights(ModuleOp module) {
  llvm::SetVector<ElementsAttr, std::vector<ElementsAttr>> weights;
  module.walk([&](core::ConstantOp constant) {
    if (isWeight(constant))
      weights.insert(constant.getValue());
  });
  return weights.takeVector();
}

static void emitStep(Plan &plan, const Step &step) {
  Operation *anchor = step.chain.anchor;
  if (step.kind == Step::Kind::Border)
    emitBorder(plan, step);
  else if (step.kind == Step::Kind::Copy)
    emitMap(plan, step);
  else if (anchor && isContraction(anchor))
    emitContraction(plan, step);
  else if (anchor)
    emitReduction(plan, step);
  else if (step.tensor.getDefiningOp<core::ScanOp>())
    emitScan(plan, step);
  else if (step.tensor.getDefiningOp<core::ScatterOp>())
    emitScatter(plan, step);
  else
    emitMap(plan, step);
}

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
  std::vector<ElementsAttr> weights = collectWeights(module);
  Operation *function = &module.getBody()->front();
  if (failed(normalise(function)))
    return failure();

  Schedule schedule(function, weights);
  Plan plan{context, Machine::of(target), schedule};
  for (const Step &step : schedule.steps)
    emitStep(plan, step);
  Host host = emitHost(plan);

  std::vector<std::pair<StringRef, ModuleOp>> jobs = {{"", *host.module}};
  for (const auto &[name, kernel] : plan.kernels)
    jobs.emplace_back(name, *kernel);
  Artifact artifact{std::vector<std::string>(jobs.size()),
                    std::move(plan.messages), std::move(host.constantBytes)};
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
