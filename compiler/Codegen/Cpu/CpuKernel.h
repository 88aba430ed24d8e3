// A kernel that the runtime's threads run, each on a range of its items.
#pragma once

#include "compiler/Codegen/Cpu/Machine.h"
#include "compiler/Codegen/Kernel/Kernel.h"

namespace taper::codegen {

struct CpuPlan : Plan {
  Machine machine;
};

class CpuKernel : public KernelBuilder {
public:
  CpuKernel(CpuPlan &plan, Stage stage, int64_t width,
            llvm::StringRef service = {})
      : KernelBuilder(plan, {stage, service}, kKernelSignature, width),
        machine(plan.machine) {}

  Pointer scratch(mlir::Type element, const Size &count);

  /// Emits the kernel's one loop, over this thread's share of `count` items,
  /// and adds its launch to the plan. An item costs about `work` cycles.
  void launch(const Size &count, const Size &work, Body body);

  void fail(mlir::Value message, mlir::Value element, mlir::Type type,
            mlir::ValueRange scalars) override;

  const Machine &machine;

private:
  mlir::Value receive(mlir::Type element) override;
};

} // namespace taper::codegen
