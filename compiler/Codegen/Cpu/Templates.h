// The kernel generators. Each adds the launches of one step to a plan.
#pragma once

#include "compiler/Codegen/Cpu/Kernel.h"

namespace taper::codegen {

/// Copies, and fused elementwise ops, views and gathers.
void emitMap(Plan &plan, const Step &step);
void emitBorder(Plan &plan, const Step &step);
/// Reductions, windows and depthwise convolutions.
void emitReduction(Plan &plan, const Step &step);
/// Matrix products and the other convolutions.
void emitContraction(Plan &plan, const Step &step);
/// Those convolutions for which fewer multiplications repay their transforms.
bool suitsWinograd(const Plan &plan, mlir::Operation *op);
void emitWinograd(Plan &plan, const Step &step);
void emitAttention(Plan &plan, const Step &step);
void emitArgsort(Plan &plan, const Step &step);
void emitScan(Plan &plan, const Step &step);
void emitScatter(Plan &plan, const Step &step);

} // namespace taper::codegen
