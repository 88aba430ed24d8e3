// The GPU's kernel generators. Each adds the launches of one step to a plan.
#pragma once

#include "compiler/Codegen/Gpu/GpuKernel.h"

namespace taper::codegen {

/// Copies, and fused elementwise ops, views and gathers.
void emitMap(GpuPlan &plan, const Step &step);
void emitBorder(GpuPlan &plan, const Step &step);
/// Reductions, windows and depthwise convolutions.
void emitReduction(GpuPlan &plan, const Step &step);
/// Matrix products and the other convolutions.
void emitContraction(GpuPlan &plan, const Step &step);
void emitAttention(GpuPlan &plan, const Step &step);
void emitArgsort(GpuPlan &plan, const Step &step);
void emitScan(GpuPlan &plan, const Step &step);
void emitScatter(GpuPlan &plan, const Step &step);

} // namespace taper::codegen
