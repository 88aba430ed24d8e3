#include "compiler/Codegen/Cpu/Tiling.h"

#include "compiler/Codegen/Cpu/Arithmetic.h"
#include "compiler/Codegen/Cpu/Evaluator.h"

using namespace mlir;

namespace taper::codegen {

Tiling::Tiling(const Plan &plan, Operation *op)
    : contraction(op, plan.schedule.sizes),
      element(elementOf(op->getResult(0))), sumType(widened(element)),
      lanes(plan.machine.vectorBytes /
            std::max<int64_t>(byteWidth(sumType), 4)) {
  chooseTile(plan.machine);
  width = vectors * lanes;
  depth = product(contraction.depth);
  panelSize = depth * width;
  panels = ceilDiv(contraction.columns, width);
  orderDepth(plan.schedule);
}

/// Takes the tile that covers the result in the fewest cycles.
void Tiling::chooseTile(const Machine &machine) {
  // Each row takes a general register for its address.
  constexpr int64_t tallest = 8, widest = 8;
  constexpr double ports = 2, latency = 4;
  int64_t rows = estimate(contraction.rows);
  int64_t columns = llvm::divideCeil(estimate(contraction.columns), lanes);
  double best = std::numeric_limits<double>::infinity();
  for (int64_t wide = 1; wide <= widest; ++wide) {
    // Beside the sums, registers hold a row of the panel and one broadcast.
    int64_t high =
        std::min({(machine.vectorRegisters - wide - 1) / wide, tallest, rows});
    high = std::max<int64_t>(high, 1);
    int64_t tiles = llvm::divideCeil(rows, high);
    double meanHeight = static_cast<double>(rows) / tiles;
    double cycles = std::max(
        {meanHeight * wide / ports, (meanHeight + wide) / ports, latency});
    // A wide tile draws more of the panel from the second-level cache.
    cycles += 0.1 * wide;
    cycles *= tiles * llvm::divideCeil(columns, wide);
    if (cycles >= best)
      continue;
    best = cycles;
    vectors = wide;
    height =
        contraction.rows.isConstant() ? llvm::divideCeil(rows, tiles) : high;
  }
}

void Tiling::orderDepth(const Schedule &schedule) {
  Index k = anyIndex(contraction.depth);
  Index index = contraction.lhsIndex(anyIndex(contraction.batches),
                                     anyIndex({contraction.rows}).front(), k);
  Size distance = schedule.locate(contraction.lhs(), index)->distance;
  Shape strides;
  for (const Size &symbol : k)
    strides.push_back(*distance.coefficientOf(symbol));
  depthOrder = byFallingStride(strides);

  for (int64_t axis : depthOrder) {
    Loop loop{contraction.depth[axis], strides[axis]};
    if (loop.trips.equals(1))
      continue;
    if (!loops.empty() && loops.back().stride.equals(loop.trips * loop.stride))
      loops.back() = {loops.back().trips * loop.trips, loop.stride};
    else
      loops.push_back(loop);
  }
  if (loops.empty())
    loops.push_back({1, 0});
}

Size Tiling::panelRow(const Index &k) const {
  Size row;
  for (int64_t axis : depthOrder)
    row = row * contraction.depth[axis] + k[axis];
  return row;
}

/// Transposes a square of vectors by swapping ever smaller blocks.
static void transpose(CodeBuilder &code, Values &rows) {
  int64_t count = code.width;
  for (int64_t block = count / 2; block; block /= 2) {
    SmallVector<int64_t> low, high;
    for (int64_t lane = 0; lane < count; ++lane) {
      low.push_back(lane & block ? count + lane - block : lane);
      high.push_back(low.back() + block);
    }
    for (int64_t row = 0; row < count; ++row) {
      if (row & block)
        continue;
      Value upper = rows[row], lower = rows[row + block];
      rows[row] = code.shuffle(upper, lower, low);
      rows[row + block] = code.shuffle(upper, lower, high);
    }
  }
}

/// Whether the right operand's memory runs along `k`, as a linear layer's does.
static bool runsAlongDepth(const Schedule &schedule, const Tiling &tiling) {
  const Contraction &contraction = tiling.contraction;
  Size k = Size::symbol(Size(0), tiling.depth - 1), column = Size::symbol();
  Index index = contraction.rhsIndex(anyIndex(contraction.batches),
                                     delinearise(k, contraction.depth), column);
  return schedule.readPattern(contraction.rhs(), index, k).scattered <
         schedule.readPattern(contraction.rhs(), index, column).scattered;
}

void packPanel(KernelBuilder &code, const Tiling &tiling, const Index &batch,
               const Size &panel, const Pointer &packed, const Size &offset) {
  const Contraction &contraction = tiling.contraction;
  Evaluator evaluator(code);
  auto read = [&](const Size &k, const Size &column) {
    Index index =
        contraction.rhsIndex(batch, delinearise(k, contraction.depth), column);
    return emitConversion(code, evaluator.read(contraction.rhs(), index),
                          tiling.element, tiling.sumType);
  };
  auto rowAt = [&](const Size &k) {
    return offset +
           tiling.panelRow(delinearise(k, contraction.depth)) * tiling.width;
  };
  Size firstColumn = panel * tiling.width;
  bool isWhole = mod(contraction.columns, tiling.width).equals(0);
  // Tiles compute the columns past the end too, and drop them.
  if (!isWhole)
    code.ifBelow(contraction.columns, firstColumn + tiling.width, [&] {
      code.vectorLoop(tiling.panelSize, [&](const Size &at) {
        code.store(code.zero(packed.element), packed, offset + at);
      });
    });

  Size squares = runsAlongDepth(code.schedule, tiling)
                     ? floorDiv(tiling.depth, code.width)
                     : 0;
  auto packSquare = [&](const Size &square, const Size &vector) {
    code.withLanes(code.width, [&](const Size &lane) {
      Values rows;
      for (int64_t row = 0; row < code.width; ++row) {
        Size column = firstColumn + vector * code.width + row;
        if (!isWhole)
          column = min(column, contraction.columns - 1);
        rows.push_back(code.spread(read(square * code.width + lane, column)));
      }
      transpose(code, rows);
      for (int64_t row = 0; row < code.width; ++row)
        code.store(rows[row], packed,
                   rowAt(square * code.width + row) + vector * code.width +
                       lane);
    });
  };
  if (!squares.equals(0))
    code.loop(0, tiling.vectors, [&](const Size &vector) {
      code.loop(0, squares,
                [&](const Size &square) { packSquare(square, vector); });
    });

  code.loop(squares * code.width, tiling.depth, [&](const Size &k) {
    code.vectorLoop(
        contraction.columns, panel * tiling.vectors, tiling.vectors,
        [&](const Size &column) {
          code.store(read(k, column), packed, rowAt(k) + column - firstColumn);
        },
        tiling.vectors);
  });
}

} // namespace taper::codegen
