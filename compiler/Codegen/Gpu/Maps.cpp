// Kernels that compute each element on its own.
#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Core/Core.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

using namespace mlir;

namespace taper::codegen {

static Value compute(GpuKernel &code, const Step &step, const Index &index) {
  return step.kind == Step::Kind::Compute
             ? code.evaluator.compute(step.tensor.getDefiningOp(), index)
             : code.evaluator.read(step.tensor, index);
}

/// Reads squares along the axis `across`, and writes them along `along`. Shared
/// memory turns them over.
static void launchTransposed(GpuPlan &plan, const Step &step,
                             const Order &order, int64_t along,
                             int64_t across) {
  constexpr int64_t side = 32, pitch = side + 1;
  const Shape &shape = plan.schedule.sizes.shapeOf(step.tensor);
  Shape squares = shape;
  for (int64_t axis : {along, across})
    squares[axis] = ceilDiv(shape[axis], side);
  int64_t height = plan.threads() / side;

  GpuKernel code(plan, step.stage);
  Pointer square =
      code.share(lowering::toSignless(elementOf(step.tensor)), side * pitch);
  code.launch(product(squares), side, height, [&](const Size &group) {
    Index corner =
        unpermute(code.decode(group, permute(squares, order)), order);
    auto visit = [&](int64_t fast, int64_t slow,
                     function_ref<void(const Index &, const Size &)> body) {
      code.loop(0, side / height, [&](const Size &turn) {
        Size line = turn * height + code.y;
        Index index = corner;
        index[fast] = corner[fast] * side + code.x;
        index[slow] = corner[slow] * side + line;
        code.ifBelow(index[fast], shape[fast], [&] {
          code.ifBelow(index[slow], shape[slow], [&] { body(index, line); });
        });
      });
    };
    visit(across, along, [&](const Index &index, const Size &line) {
      code.store(compute(code, step, index), square, line * pitch + code.x);
    });
    code.barrier();
    visit(along, across, [&](const Index &index, const Size &line) {
      code.evaluator.write(step.destination, index,
                           code.load(square, code.x * pitch + line));
    });
  });
}

void emitMap(GpuPlan &plan, const Step &step) {
  const Schedule &schedule = plan.schedule;
  const Shape &shape = schedule.sizes.shapeOf(step.tensor);
  Order order = byFallingStride(step.destination.strides);
  auto countScattered = [&](const Index &index, const Size &symbol) {
    return schedule
        .readPattern(step.tensor, index, symbol,
                     step.kind == Step::Kind::Compute)
        .scattered;
  };

  // A transposition pays if its squares are half full.
  constexpr int64_t shortAxis = 16;
  Order moving;
  llvm::copy_if(order, std::back_inserter(moving),
                [&](int64_t axis) { return !shape[axis].equals(1); });
  if (!moving.empty() && estimate(shape[moving.back()]) >= shortAxis) {
    Index any = anyIndex(shape);
    int64_t best = moving.back();
    for (int64_t axis : moving)
      if (estimate(shape[axis]) >= shortAxis &&
          countScattered(any, any[axis]) < countScattered(any, any[best]) &&
          schedule
              .readPattern(step.tensor, any, any[axis],
                           step.kind == Step::Kind::Compute)
              .contiguous)
        best = axis;
    if (best != moving.back())
      return launchTransposed(plan, step, order, moving.back(), best);
  }

  Shape inOrder = permute(shape, order);
  Size any = anyIndex({product(shape)}).front();
  bool isFlat =
      !countScattered(unpermute(delinearise(any, inOrder), order), any);
  GpuKernel code(plan, step.stage);
  code.launchEach(product(shape), [&](const Size &item) {
    // Left as expressions, the divisions cancel in every address.
    Index index = unpermute(isFlat ? delinearise(item, inOrder)
                                   : code.decode(item, inOrder),
                            order);
    code.evaluator.write(step.destination, index, compute(code, step, index));
  });
}

void emitBorder(GpuPlan &plan, const Step &step) {
  auto pad = step.tensor.getDefiningOp<core::PadOp>();
  const SizeAnalysis &sizes = plan.schedule.sizes;
  const Shape &shape = sizes.shapeOf(pad),
              &input = sizes.shapeOf(pad.getInput());
  Shape low = sizes.sizesOf(pad.getStaticLow(), pad.getLow());
  Order order = byFallingStride(step.destination.strides);

  GpuKernel code(plan, step.stage);
  code.launchEach(product(shape), [&](const Size &item) {
    Index index = unpermute(code.decode(item, permute(shape, order)), order);
    // Negative if the element lies outside the input on any axis.
    Size margin = 0;
    for (auto [at, start, size] : llvm::zip_equal(index, low, input))
      margin = min(margin, min(at - start, start + size - 1 - at));
    code.ifBelow(margin, 0, [&] {
      code.evaluator.write(step.destination, index,
                           code.evaluator.read(pad.getValue(), {}));
    });
  });
}

} // namespace taper::codegen
