// Updates may collide, and then apply in order. So they are sorted by where
// they go, and one thread takes all those of one element. Unlike atomic
// additions, that gives the same sums on every run, in every dtype.
#include "compiler/Codegen/Gpu/Sorting.h"
#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Core/Core.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace taper::codegen {

namespace {

/// The destination is the input or a copy of it.
class ScatterKernel {
public:
  ScatterKernel(GpuPlan &plan, const Step &step);

private:
  Index indexAt(GpuKernel &code, const Size &outer, const Size &position,
                const Size &inner) const;
  void update(GpuKernel &code, const Index &index) const;
  void launchInOrder();
  void launchSorted();

  GpuPlan &plan;
  const Step &step;
  mutable core::ScatterOp scatter;
  /// The axes of the updates: those of the indices, and those around them.
  Shape outside, positions, inside;
  /// How many positions there are, or 0 if there is nothing to update.
  Size count;
};

} // namespace

Index ScatterKernel::indexAt(GpuKernel &code, const Size &outer,
                             const Size &position, const Size &inner) const {
  Index index = code.decode(outer, outside);
  llvm::append_range(index, code.decode(position, positions));
  llvm::append_range(index, code.decode(inner, inside));
  return index;
}

void ScatterKernel::update(GpuKernel &code, const Index &index) const {
  Value value = code.evaluator.read(scatter.getUpdates(), index);
  Index target = code.evaluator.lookUp(scatter, scatter.getIndices(), index);
  if (std::optional<core::Combiner> combiner = scatter.getCombiner()) {
    Value old = code.load(code.output(step.destination),
                          step.destination.distanceTo(target));
    value = emitArithmetic(code, core::toElementwise(*combiner),
                           elementOf(scatter), {old, value});
  }
  code.evaluator.write(step.destination, target, value);
}

/// Threads cannot collide along an axis that is not looked up.
void ScatterKernel::launchInOrder() {
  Shape items = {product(outside), product(inside)};
  GpuKernel code(plan, step.stage);
  code.preserve(step.destination);
  code.launchEach(product(items), [&](const Size &item) {
    Index at = code.decode(item, items);
    code.loop(0, count, [&](const Size &position) {
      update(code, indexAt(code, at[0], position, at[1]));
    });
  });
}

void ScatterKernel::launchSorted() {
  Order axes(scatter.getAxes());
  auto readKey = [&](GpuKernel &code, const Size &, const Size &position) {
    Index target = code.evaluator.lookUp(scatter, scatter.getIndices(),
                                         indexAt(code, 0, position, 0));
    return code.index(
        linearise(permute(target, axes),
                  permute(plan.schedule.sizes.shapeOf(scatter), axes)));
  };
  SortedLines sorted = launchSort(plan, step.stage, 1, count, readKey);

  GpuKernel code(plan, step.stage);
  code.preserve(step.destination);
  bool combines = scatter.getCombiner().has_value();
  Size start = sorted.findStart(code);
  Size steps = combines ? code.fromHost(countDoublings(1, count + 1), 0) : 0;
  Shape items = {product(outside), count, product(inside)};
  code.launchEach(product(items), [&](const Size &item) {
    Index at = code.decode(item, items);
    auto keyAt = [&](const Size &place) {
      return code.load(code.input(sorted.keys), start + place);
    };
    auto apply = [&](const Size &place) {
      Value position = code.load(code.input(sorted.positions), start + place);
      update(code, indexAt(code, at[0], code.bind(position, Size(0), count - 1),
                           at[2]));
    };
    // The last of equal keys acts for them all. No key is negative.
    Value key = keyAt(at[1]);
    Value next = code.selectBelow(
        at[1] + 1, count, keyAt(min(at[1] + 1, count - 1)), code.index(-1));
    code.ifTrue(
        arith::CmpIOp::create(code.b, arith::CmpIPredicate::ne, key, next),
        [&] {
          if (!combines)
            return apply(at[1]);
          code.loop(countPreceding(code, sorted.keys, start, count, steps, key,
                                   code.zero(code.b.getI1Type())),
                    at[1] + 1, apply);
        });
  });
}

ScatterKernel::ScatterKernel(GpuPlan &plan, const Step &step)
    : plan(plan), step(step),
      scatter(step.tensor.getDefiningOp<core::ScatterOp>()) {
  const SizeAnalysis &sizes = plan.schedule.sizes;
  ArrayRef<Size> updates = sizes.shapeOf(scatter.getUpdates());
  size_t rank = sizes.shapeOf(scatter.getIndices().front()).size();
  outside = updates.take_front(scatter.getPosition());
  positions = updates.slice(outside.size(), rank);
  inside = updates.drop_front(outside.size() + rank);
  count = ifAbove(countIndexed(scatter.getAxes(), sizes.shapeOf(scatter)), 0,
                  product(positions));
  constexpr int64_t fewPositions = 32;
  if (product(positions).isAtMost(fewPositions))
    launchInOrder();
  else
    launchSorted();
}

void emitScatter(GpuPlan &plan, const Step &step) {
  ScatterKernel kernel(plan, step);
}

} // namespace taper::codegen
