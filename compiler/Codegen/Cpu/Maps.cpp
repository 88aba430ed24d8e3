// Kernels that compute each element on its own.
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Shuffles.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

using ComputeElement = function_ref<Value(const Index &)>;

/// Computes squares of elements with the lanes along the outer axis `across`,
/// and stores their transposes.
static void launchTransposed(CpuKernel &code, const LoopNest &nest,
                             size_t across, const View &destination,
                             ComputeElement compute) {
  constexpr int64_t squaresInItem = 8;
  int64_t width = code.width;
  Size breadth = nest.outerShape[across];
  Size squares = ceilDiv(nest.innerSize, width);
  Shape items = nest.outerShape;
  items[across] = ceilDiv(breadth, width);
  items.push_back(ceilDiv(squares, squaresInItem));
  Pointer result = code.output(destination);
  Pointer square = code.allocate(result.element, width * width);
  auto countFrom = [&](const Size &first, const Size &end) {
    return mod(end, width).equals(0)
               ? Size(width)
               : code.name(min(end - first, width), 1, width);
  };

  auto emitSquare = [&](Index outer, const Size &first) {
    Size top = outer[across] * width;
    Size rows = countFrom(top, breadth);
    Size columns = countFrom(first, nest.innerSize);
    auto indexAt = [&](const Size &row, const Size &column) {
      outer[across] = top + row;
      return nest.indexAt(outer, first + column);
    };
    code.loop(0, columns, [&](const Size &column) {
      code.withLanes(rows, [&](const Size &row) {
        code.store(compute(indexAt(row, column)), square, column * width + row);
      });
    });
    code.withLanes(width, [&](const Size &lane) {
      Values lines;
      for (int64_t line = 0; line < width; ++line)
        lines.push_back(code.load(square, line * width + lane));
      transpose(code, lines);
      for (int64_t line = 0; line < width; ++line)
        code.store(lines[line], square, line * width + lane);
    });
    code.loop(0, rows, [&](const Size &row) {
      code.withLanes(columns, [&](const Size &column) {
        code.store(code.load(square, row * width + column), result,
                   destination.distanceTo(indexAt(row, column)));
      });
    });
  };
  Size work = min(squares, squaresInItem) * width * 12;
  code.launch(product(items), work, [&](const Size &item) {
    Index outer = code.decode(item, items);
    Size first = outer.back() * squaresInItem;
    outer.pop_back();
    code.loop(first, min(first + squaresInItem, squares),
              [&](const Size &number) { emitSquare(outer, number * width); });
  });
}

void emitMap(CpuPlan &plan, const Step &step) {
  const Schedule &schedule = plan.schedule;
  bool defines = step.kind == Step::Kind::Compute;
  auto countGathers = [&](const Index &index, const Size &symbol) {
    return schedule.readPattern(step.tensor, index, symbol, defines).scattered;
  };
  const Shape &shape = schedule.sizes.shapeOf(step.tensor);
  Order order = byFallingStride(step.destination.strides);
  LoopNest nest(shape, order, [&](const Index &index, const Size &symbol) {
    return countScattered(step.destination, index, symbol) +
           countGathers(index, symbol);
  });
  CpuKernel code(plan, step.stage, defaultWidth(plan));
  Evaluator evaluator(code);
  auto compute = [&](const Index &index) {
    return defines ? evaluator.compute(step.tensor.getDefiningOp(), index)
                   : evaluator.read(step.tensor, index);
  };

  // A transposition costs less than a gather, if its squares are half full.
  constexpr int64_t fewElements = 4096;
  Size inner = Size::symbol(Size(0), nest.innerSize - 1);
  unsigned fewest =
      countGathers(nest.indexAt(anyIndex(nest.outerShape), inner), inner);
  std::optional<int64_t> across;
  Index any = anyIndex(shape);
  if (fewest && estimate(product(shape)) >= fewElements &&
      !elementOf(step.tensor).isInteger(1))
    for (int64_t axis : order)
      if (!shape[axis].equals(1) && 2 * estimate(shape[axis]) >= code.width)
        if (unsigned gathers = countGathers(any, any[axis]); gathers < fewest) {
          fewest = gathers;
          across = axis;
        }
  if (across) {
    // The squares take their columns from all the axes inside that one.
    LoopNest wide(shape, order, [&](const Index &index, const Size &symbol) {
      std::optional<Size> pace = index[*across].coefficientOf(symbol);
      return countScattered(step.destination, index, symbol) +
             (!pace || !pace->equals(0));
    });
    if (std::optional<size_t> position = wide.findOuter(*across);
        position && wide.isWorthVectors())
      return launchTransposed(code, wide, *position, step.destination, compute);
  }
  nest.launch(code, nest.isWorthVectors(), 4, [&](const Index &index) {
    evaluator.write(step.destination, index, compute(index));
  });
}

void emitBorder(CpuPlan &plan, const Step &step) {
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
  Shape rows = permute(shape, outer);

  CpuKernel code(plan, step.stage, defaultWidth(plan));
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
