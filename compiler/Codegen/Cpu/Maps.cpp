// Kernels that compute each element on its own.
#include "compiler/Codegen/Cpu/Evaluator.h"
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

void emitMap(Plan &plan, const Step &step) {
  const Schedule &schedule = plan.schedule;
  bool defines = step.kind == Step::Kind::Compute;
  LoopNest nest(schedule.sizes.shapeOf(step.tensor),
                byFallingStride(step.destination.strides),
                [&](const Index &index, const Size &symbol) {
                  return countScattered(step.destination, index, symbol) +
                         schedule
                             .readPattern(step.tensor, index, symbol, defines)
                             .scattered;
                });
  KernelBuilder code(plan, step.stage, defaultWidth(plan));
  Evaluator evaluator(code);
  nest.launch(code, nest.isWorthVectors(), 4, [&](const Index &index) {
    evaluator.write(step.destination, index,
                    defines
                        ? evaluator.compute(step.tensor.getDefiningOp(), index)
                        : evaluator.read(step.tensor, index));
  });
}

void emitBorder(Plan &plan, const Step &step) {
  auto pad = step.tensor.getDefiningOp<core::PadOp>();
  const SizeAnalysis &sizes = plan.schedule.sizes;
  const Shape &shape = sizes.shapeOf(pad),
              &input = sizes.shapeOf(pad.getInput());
  Shape low = sizes.sizesOf(pad.getStaticLow(), pad.getLow());

  // The buffer is dense, so a row can run from the innermost padded axis on.
  Order outer = plan.schedule.layout.orderOf(pad);
  while (!outer.empty() && input[outer.back()].equals(shape[outer.back()]))
    outer.pop_back();
  if (outer.empty())
    return;
  int64_t along = outer.pop_back_val();
  Size stride = step.destination.strides[along], length = shape[along] * stride;
  Shape rows;
  for (int64_t axis : outer)
    rows.push_back(shape[axis]);

  KernelBuilder code(plan, step.stage, defaultWidth(plan));
  Evaluator evaluator(code);
  Size work = floorDiv(stride, code.width) + 8;
  code.launch(product(rows), work, [&](const Size &row) {
    Value value = evaluator.read(pad.getValue(), {});
    auto fill = [&](const Size &begin, const Size &end) {
      code.vectorLoop(end - begin, [&](const Size &at) {
        code.store(value, code.output(step.destination),
                   row * length + begin + at);
      });
    };
    // Negative if the row lies outside the input on any axis.
    Size margin = 0;
    for (auto [axis, at] : llvm::zip_equal(outer, code.decode(row, rows)))
      margin =
          min(margin, min(at - low[axis], low[axis] + input[axis] - 1 - at));
    code.ifBelow(
        margin, 0, [&] { fill(0, length); },
        [&] {
          fill(0, low[along] * stride);
          fill((low[along] + input[along]) * stride, length);
        });
  });
}

} // namespace taper::codegen
