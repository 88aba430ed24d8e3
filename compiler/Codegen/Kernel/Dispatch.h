// Which template serves a step, on any target.
#pragma once

#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Codegen/Kernel/Kernel.h"
#include "compiler/Core/Core.h"

namespace taper::codegen {

/// Each target has these templates, overloaded for its own kind of plan.
template <typename TargetPlan>
void emitByTemplate(TargetPlan &plan, const Step &step) {
  mlir::Operation *anchor = step.chain.anchor;
  if (step.kind == Step::Kind::Border)
    emitBorder(plan, step);
  else if (step.kind == Step::Kind::Copy)
    emitMap(plan, step);
  else if (llvm::isa_and_present<core::CompositeOp>(anchor))
    emitAttention(plan, step);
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

} // namespace taper::codegen
