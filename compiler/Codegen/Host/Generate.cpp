#include "compiler/Codegen/Host/Generate.h"

#include "compiler/Codegen/Common/Normalise.h"
#include "compiler/Codegen/Host/EntryPoints.h"
#include "compiler/Codegen/Host/Host.h"
#include "compiler/Codegen/Host/Sites.h"
#include "compiler/Core/Core.h"
#include "compiler/Core/Interrupt.h"

#include "llvm/ADT/SetVector.h"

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

FailureOr<Generated> generate(ModuleOp module, const Generator &generator) {
  std::vector<ElementsAttr> weights = collectWeights(module);
  Operation *function = normalise(module);
  if (!function)
    return failure();
  Partition parts = partition(function);
  Generated program{generator.isForGpu,
                    ModuleOp::create(UnknownLoc::get(module.getContext()))};
  program.separatesBuffers = generator.separatesBuffers;
  Releases releases;
  for (auto [number, segment] : llvm::enumerate(parts.segments)) {
    Schedule schedule(*segment.function, weights, generator.fusionDivisor);
    std::vector<Launch> launches;
    Plan plan{module.getContext(), segment, schedule, program, launches};
    for (const Step &step : schedule.steps) {
      if (failed(core::checkInterrupt(module.getLoc())))
        return failure();
      size_t first = launches.size();
      describeLaunches(plan, step, first, generator.emitStep(plan, step));
    }
    emitHost(plan, number, releases);
  }
  emitEntryPoints(program, parts);
  return program;
}

} // namespace taper::codegen
