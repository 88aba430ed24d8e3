#include "compiler/Codegen/Cpu/Generate.h"

#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Codegen/Common/Normalise.h"
#include "compiler/Codegen/Cpu/EntryPoints.h"
#include "compiler/Codegen/Cpu/Host.h"
#include "compiler/Codegen/Cpu/Sites.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Core/Core.h"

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

static void emitStep(Plan &plan, const Step &step) {
  Operation *anchor = step.chain.anchor;
  if (step.kind == Step::Kind::Border)
    emitBorder(plan, step);
  else if (step.kind == Step::Kind::Copy)
    emitMap(plan, step);
  else if (isa_and_present<core::CompositeOp>(anchor))
    emitAttention(plan, step);
  else if (anchor && suitsWinograd(plan, anchor))
    emitWinograd(plan, step);
  else if (anchor && isContraction(anchor, plan.schedule.staging))
    emitContraction(plan, step);
  else if (anchor)
    emitReduction(plan, step);
  else if (step.tensor.getDefiningOp<core::ArgsortOp>())
    emitArgsort(plan, step);
  else if (step.tensor.getDefiningOp<core::ScanOp>())
    emitScan(plan, step);
  else if (step.tensor.getDefiningOp<core::ScatterOp>())
    emitScatter(plan, step);
  else
    emitMap(plan, step);
}

FailureOr<Generated> generate(ModuleOp module, const CpuTarget &target) {
  std::vector<ElementsAttr> weights = collectWeights(module);
  Operation *function = normalise(module);
  if (!function)
    return failure();
  Partition parts = partition(function);
  Generated program{ModuleOp::create(UnknownLoc::get(module.getContext()))};
  Releases releases;
  for (auto [number, segment] : llvm::enumerate(parts.segments)) {
    Schedule schedule(*segment.function, weights);
    Plan plan{module.getContext(), Machine::of(target), segment, schedule,
              program};
    for (const Step &step : schedule.steps) {
      size_t first = plan.launches.size();
      emitStep(plan, step);
      describeLaunches(plan, step, first);
    }
    emitHost(plan, number, releases);
  }
  emitEntryPoints(*program.host, parts);
  return program;
}

} // namespace taper::codegen
