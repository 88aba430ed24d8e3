// Kernels whose elements depend on the order in which they are visited.
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

void emitScan(CpuPlan &plan, const Step &step) {
  auto scan = step.tensor.getDefiningOp<core::ScanOp>();
  Shape lines = plan.schedule.sizes.shapeOf(scan);
  Size length = std::exchange(lines[scan.getAxis()], 1);
  Type element = elementOf(scan);
  // As in a reduction, a long sum must not lose its later terms.
  Type sumType =
      isa<FloatType>(element) ? Float64Type::get(plan.context) : element;

  LoopNest nest(lines, byFallingStride(step.destination.strides), neverMerge);
  Size inner = Size::symbol();
  bool useLanes =
      nest.isWorthVectors() &&
      !countScattered(step.destination,
                      nest.indexAt(anyIndex(nest.outerShape), inner), inner);
  CpuKernel code(plan, step.stage, defaultWidth(plan));
  Evaluator evaluator(code);
  nest.launch(code, useLanes, 4 * length, [&](Index index) {
    Value start =
        emitConstant(code, core::getIdentity(scan.getCombiner(), sumType));
    code.loop(0, length, {useLanes ? code.spread(start) : start},
              [&](const Size &at, const Values &sums) {
                index[scan.getAxis()] = at;
                Value next =
                    emitConversion(code, evaluator.read(scan.getInput(), index),
                                   element, sumType);
                Value sum = emitArithmetic(
                    code, core::toElementwise(scan.getCombiner()), sumType,
                    {sums.front(), next});
                evaluator.write(step.destination, index,
                                emitConversion(code, sum, sumType, element));
                return Values{sum};
              });
  });
}

/// The destination is the input or a copy of it. Updates may collide, so
/// one thread applies them, in order.
void emitScatter(CpuPlan &plan, const Step &step) {
  auto scatter = step.tensor.getDefiningOp<core::ScatterOp>();
  const SizeAnalysis &sizes = plan.schedule.sizes;
  const Shape &shape = sizes.shapeOf(scatter.getUpdates());
  // Lanes cannot collide along an axis that is not looked up.
  size_t indicesEnd = scatter.getPosition() +
                      sizes.shapeOf(scatter.getIndices().front()).size();
  bool useLanes = indicesEnd < shape.size() && estimate(shape.back()) >= 4;
  // A call that fails must leave its arguments as they were.
  const Buffer &buffer = plan.schedule.buffers[step.destination.buffer];
  bool isArgument = plan.isArgument(step.destination);
  if (isArgument && useLanes)
    useLanes = step.destination.strides.back().equals(1) &&
               scatter.getAxes().back() + 1 != scatter.getType().getRank();

  CpuKernel code(plan, step.stage, defaultWidth(plan));
  Evaluator evaluator(code);
  auto ifPreserved = [&](const Size &offset, const Size &count,
                         function_ref<void()> write) {
    Value isKept = code.call(
        "taper_rt_preserve", "ippi",
        {code.parameter(0), code.address(code.output(step.destination), offset),
         code.index(count * byteWidth(buffer.element))});
    code.ifBelow(0, code.bind(isKept, Size(0), Size(1)), write);
  };
  auto update = [&](const Index &index) {
    Value value = evaluator.read(scatter.getUpdates(), index);
    Index target = evaluator.lookUp(scatter, scatter.getIndices(), index);
    if (std::optional<core::Combiner> combiner = scatter.getCombiner()) {
      Value old = code.load(code.output(step.destination),
                            step.destination.distanceTo(target));
      value = emitArithmetic(code, core::toElementwise(*combiner),
                             elementOf(scatter), {old, value});
    }
    evaluator.write(step.destination, target, value);
  };
  // A piece is what one pass of the innermost outer loop writes.
  ArrayRef<Size> outer = ArrayRef(shape).drop_back(useLanes ? 1 : 0);
  Size piece = useLanes ? shape.back() : Size(1);
  auto updatePiece = [&](const Index &first) {
    if (!useLanes)
      return update(first);
    code.vectorLoop(piece, [&](const Size &at) {
      Index index = first;
      index.back() = at;
      update(index);
    });
  };
  std::function<void(Index, bool)> visit = [&](Index index, bool preserves) {
    if (index.size() < outer.size())
      return code.loop(0, outer[index.size()], [&](const Size &at) {
        Index inner = index;
        inner.push_back(at);
        visit(inner, preserves);
      });
    if (useLanes)
      index.emplace_back(0);
    if (!preserves)
      return updatePiece(index);
    Index target = evaluator.lookUp(scatter, scatter.getIndices(), index);
    ifPreserved(step.destination.distanceTo(target), piece,
                [&] { updatePiece(index); });
  };
  auto updateAll = [&] {
    if (!isArgument)
      return visit({}, false);
    // Preserving a piece costs about as much as copying 64 more elements.
    Size whole = product(buffer.shape);
    code.ifBelow(
        product(Shape(outer.begin(), outer.end())) * (piece + 64), whole,
        [&] { visit({}, true); },
        [&] {
          ifPreserved(0 - step.destination.offset, whole,
                      [&] { visit({}, false); });
        });
  };
  code.launch(1, 1, [&](const Size &) {
    code.ifBelow(0, countIndexed(scatter.getAxes(), sizes.shapeOf(scatter)),
                 updateAll);
  });
}

} // namespace taper::codegen
