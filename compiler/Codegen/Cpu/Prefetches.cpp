#include "compiler/Codegen/Cpu/Prefetches.h"

#include "compiler/Codegen/Kernel/Evaluator.h"

using namespace mlir;

namespace taper::codegen {

bool isLarge(const CpuKernel &code, const View &view) {
  const Buffer &buffer = code.schedule.buffers[view.buffer];
  return estimate(product(buffer.shape)) >=
         code.machine.cacheBytes / byteWidth(buffer.element);
}

void prefetchRead(CpuKernel &code, Value tensor, const Index &index) {
  const Schedule &schedule = code.schedule;
  // A few of the nearest tensors do; there may be very many paths to others.
  constexpr size_t mostVisits = 48;
  SmallVector<std::pair<Value, Index>> visits = {{tensor, index}};
  DenseSet<Value> seen;
  for (size_t next = 0; next < std::min(visits.size(), mostVisits); ++next) {
    auto [source, at] = visits[next];
    Operation *op = source.getDefiningOp();
    if (!seen.insert(source).second)
      continue;
    if (const View *view = schedule.viewOf(source)) {
      if (isLarge(code, *view))
        code.prefetch(code.input(*view), view->distanceTo(at),
                      CodeBuilder::Need::Soon);
    } else if (isView(op)) {
      visits.emplace_back(op->getOperand(0), toInput(op, at, schedule.sizes));
    } else if (isPointwise(op)) {
      for (Value operand : op->getOperands())
        if (isa<RankedTensorType>(operand.getType()))
          visits.emplace_back(operand, at);
    }
  }
}

void prefetchFinish(CpuKernel &code, const Step &step, const Index &index) {
  DenseMap<Value, Index> indices =
      followChain(step, index, code.schedule.sizes);
  for (Operation *op : step.chain.epilogue)
    for (Value operand : op->getOperands())
      if (isa<RankedTensorType>(operand.getType()) && !indices.count(operand))
        prefetchRead(code, operand, indices[op->getResult(0)]);
  if (isLarge(code, step.destination))
    code.prefetch(code.output(step.destination),
                  step.destination.distanceTo(indices[step.tensor]),
                  CodeBuilder::Need::ToWrite);
}

} // namespace taper::codegen
