// The kernel generators. Each adds the launches of one step to a plan.
#pragma once

#include "compiler/Codegen/Cpu/CpuKernel.h"

namespace taper::codegen {

/// Copies, and fused elementwise ops, views and gathers.
void emitMap(CpuPlan &plan, const Step &step);
void emitBorder(CpuPlan &plan, const Step &step);
/// Reductions, windows and depthwise convolutions.
void emitReduction(CpuPlan &plan, const Step &step);
/// Matrix products and the other convolutions.
void emitContraction(CpuPlan &plan, const Step &step);
/// Those convolutions for which fewer multiplications repay their transforms.
bool suitsWinograd(const CpuPlan &plan, mlir::Operation *op);
void emitWinograd(CpuPlan &plan, const Step &step);
void emitAttention(CpuPlan &plan, const Step &step);
void emitArgsort(CpuPlan &plan, const Step &step);
void emitScan(CpuPlan &plan, const Step &step);
void emitScatter(CpuPlan &plan, const Step &step);

} // namespace taper::codegen
