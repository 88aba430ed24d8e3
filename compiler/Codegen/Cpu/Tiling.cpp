#include "compiler/Codegen/Cpu/Tiling.h"

#include "compiler/Codegen/Cpu/Tiles.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Codegen/Kernel/Evaluator.h"

using namespace mlir;

namespace taper::codegen {

Tiling::Tiling(const CpuPlan &plan, Operation *op)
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
  constexpr int64_t tallest = 8;
  constexpr double ports = 2, latency = 4;
  int64_t rows = estimate(contraction.rows);
  int64_t columns = llvm::divideCeil(estimate(contraction.columns), lanes);
  // One row waits for memory alone, and a thread takes whole panels. So those
  // are narrow, for the threads to finish together.
  constexpr int64_t manyPanels = 16;
  int64_t widest = 8;
  if (rows == 1) {
    widest = std::min<int64_t>(4 * kCacheLine / machine.vectorBytes, widest);
    if (columns < manyPanels * widest)
      widest /= 2;
  }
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
  Shape strides = schedule.depthStrides(contraction);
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

void packPanel(CpuKernel &code, const Tiling &tiling, const Index &batch,
               const Size &panel, const Pointer &packed, const Size &offset) {
  const Contraction &contraction = tiling.contraction;
  auto indexOf = [&](const Size &k, const Size &column) {
    return contraction.rhsIndex(batch, delinearise(k, contraction.depth),
                                column);
  };
  auto panelRow = [&](const Size &k) {
    return tiling.panelRow(delinearise(k, contraction.depth));
  };
  packPanel(
      code,
      {contraction.rhs(), tiling.depth, contraction.columns, indexOf, panelRow},
      tiling.vectors, panel, packed, offset);
}

} // namespace taper::codegen
