// Reductions, windows, depthwise convolutions and products with a vector.
#include "compiler/Codegen/Common/Reduction.h"
#include "compiler/Codegen/Gpu/Sums.h"
#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"

using namespace mlir;

namespace taper::codegen {

/// -1 if every axis has one element.
static int64_t findInnermost(const Shape &shape, const Order &order) {
  for (int64_t axis : llvm::reverse(order))
    if (!shape[axis].equals(1))
      return axis;
  return -1;
}

void emitReduction(GpuPlan &plan, const Step &step) {
  const Schedule &schedule = plan.schedule;
  Reduction reduction(step.chain.anchor, schedule.sizes);
  Value result = reduction.op->getResult(0);
  Order order = schedule.layout.orderOf(result);
  Order depthOrder = reduction.orderDepth(schedule.layout);

  Index anyResult = anyIndex(reduction.shape), anyK = anyIndex(reduction.depth);
  auto countScattered = [&](const Size &symbol) {
    unsigned count = 0;
    for (const auto &[tensor, index] : reduction.factorsAt(anyResult, anyK))
      count += schedule.readPattern(tensor, index, symbol).scattered;
    return count;
  };
  int64_t across = findInnermost(reduction.shape, order);
  int64_t along = findInnermost(reduction.depth, depthOrder);
  bool areAdjacent =
      along >= 0 && (across < 0 || countScattered(anyK[along]) <
                                       countScattered(anyResult[across]));

  auto toAnchor = [&](const Index &sum) { return unpermute(sum, order); };
  Sums sums{permute(reduction.shape, order), toAnchor, reduction.combiner,
            widened(elementOf(result))};
  auto read = [&](GpuKernel &code, const Index &sum, const Size &term) {
    Index k = unpermute(delinearise(term, permute(reduction.depth, depthOrder)),
                        depthOrder);
    Values factors;
    for (const auto &[tensor, index] : reduction.factorsAt(toAnchor(sum), k))
      factors.push_back(emitConversion(code, code.evaluator.read(tensor, index),
                                       elementOf(tensor), sums.type));
    return factors;
  };
  // A part's product can overflow where the running one does not.
  bool areSerial =
      (reduction.slides() && product(reduction.depth).isConstant()) ||
      (reduction.combiner == core::Combiner::Product &&
       isa<FloatType>(sums.type));
  launchSums(plan, step, sums,
             {product(reduction.depth), areAdjacent, areSerial, read});
}

} // namespace taper::codegen
