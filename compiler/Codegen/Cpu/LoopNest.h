// Visits every index of a shape, across threads and lanes.
#pragma once

#include "compiler/Codegen/Cpu/CpuKernel.h"

namespace taper::codegen {

/// The lanes of a kernel that is no contraction: as many as fit f32 values.
inline int64_t defaultWidth(const CpuPlan &plan) {
  return plan.machine.vectorBytes / 4;
}

/// Axes as one inner loop, and the loops around it.
class LoopNest {
public:
  /// Counts the accesses that are not contiguous along `symbol` at an index.
  using Cost = llvm::function_ref<unsigned(const Index &, const Size &symbol)>;

  /// Leaves out axes of size 1. The inner loop takes the last axis of `order`,
  /// and as many before it as it can without raising the cost.
  LoopNest(Shape shape, const Order &order, Cost cost);

  /// `outer` indexes `outerShape`.
  Index indexAt(const Index &outer, const Size &inner) const;

  /// The place of an axis in `outerShape`, if it has one.
  std::optional<size_t> findOuter(int64_t axis) const;

  /// Whether the inner loop is long enough for vectors to pay.
  bool isWorthVectors() const;

  /// Launches `code` over all indices. One costs about `work` cycles.
  void launch(CpuKernel &code, bool useLanes, const Size &work,
              llvm::function_ref<void(const Index &)> body) const;

  Shape outerShape;
  Size innerSize = 1;

private:
  Shape shape;
  Order outerAxes, innerAxes;
};

/// The cost that keeps the inner loop to one axis.
inline unsigned neverMerge(const Index &, const Size &) { return 1; }

/// 1 unless the elements at `index` lie side by side along `symbol`.
unsigned countScattered(const View &view, const Index &index,
                        const Size &symbol);

} // namespace taper::codegen
