// A kernel that runs as workgroups of threads, which can share memory.
//
//   GpuKernel code(plan, stage);
//   code.launchEach(count, [&](const Size &at) {
//     code.store(code.load(x, at), y, at);
//   });
#pragma once

#include "compiler/Codegen/Gpu/BackEnd.h"
#include "compiler/Codegen/Kernel/Evaluator.h"

namespace taper::codegen {

struct GpuPlan : Plan {
  /// The threads of a full workgroup: a power of two, from 32 to 256.
  int64_t threads() const;

  const GpuTarget &target;
  const BackEnd &backEnd;
};

/// How many times `start` must double to reach `size`.
Size countDoublings(int64_t start, const Size &size);

/// The least power of two that covers a typical `size`, up to `most`.
int64_t coverWithPowerOfTwo(const Size &size, int64_t most);

/// `count` if `size` is above `limit`, and otherwise 0.
inline Size ifAbove(const Size &size, const Size &limit, const Size &count) {
  return min(max(size - limit, 0), 1) * count;
}

class GpuKernel : public KernelBuilder {
public:
  GpuKernel(GpuPlan &plan, Stage stage, llvm::StringRef service = {});

  /// A symbol for a size that the host works out, once for all threads.
  Size fromHost(const Size &size, const Size &lower);
  /// Makes the host launch the kernel `count` times, and gives the round.
  Size repeat(const Size &count);
  /// Makes the runtime keep what `view`'s buffer holds, if the caller owns it.
  void preserve(const View &view);

  /// Emits the body for `groups` workgroups of `width` by `height` threads, and
  /// adds the launch to the plan. Neighbours in `x` should touch neighbouring
  /// memory.
  void launch(const Size &groups, int64_t width, int64_t height, Body body);
  /// One thread for each of `count` items. The body must have no barrier.
  void launchEach(const Size &count, Body body);

  /// Uninitialised memory of the workgroup.
  Pointer share(mlir::Type element, int64_t count);
  /// All threads of the workgroup must reach it.
  void barrier() { backEnd.emitBarrier(*this); }

  enum class Axis : uint8_t { X, Y };
  using Combine = llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)>;
  /// Combines each of `values` over the threads that differ only along `axis`,
  /// which all get the result. In a loop, a barrier must follow it.
  Values combineAlong(Axis axis, Values values, Combine combine);

  /// `at`, or the last place if it lies beyond `size`, which is positive.
  Size clamp(const Size &at, const Size &size);
  /// `value` if `lhs < rhs`, without a branch.
  mlir::Value selectBelow(const Size &lhs, const Size &rhs, mlir::Value value,
                          mlir::Value otherwise);

  void fail(mlir::Value message, mlir::Value element, mlir::Type type,
            mlir::ValueRange scalars) override;

  const BackEnd &backEnd;
  Evaluator evaluator;
  /// The thread's place, and the size of its workgroup. `launch` sets them.
  Size x, y;
  KernelInterface interface;

private:
  mlir::Value receive(mlir::Type element) override;
  mlir::Value divide(const Size::Atom &atom, mlir::Value lhs,
                     mlir::Value rhs) override;

  int64_t threads, sharedCount = 0;
  /// Where a failure is reported.
  mlir::Value status;
};

} // namespace taper::codegen
