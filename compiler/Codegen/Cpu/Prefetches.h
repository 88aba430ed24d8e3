// Asks early for the memory that an evaluator will touch.
#pragma once

#include "compiler/Codegen/Cpu/CpuKernel.h"

namespace taper::codegen {

/// Whether the view's buffer outgrows the second-level cache.
bool isLarge(const CpuKernel &code, const View &view);
/// What `Evaluator::read` would load from large buffers. The index may lie
/// outside the tensor.
void prefetchRead(CpuKernel &code, mlir::Value tensor, const Index &index);
/// The same for all that `Evaluator::finish` would load and store.
void prefetchFinish(CpuKernel &code, const Step &step, const Index &index);

} // namespace taper::codegen
