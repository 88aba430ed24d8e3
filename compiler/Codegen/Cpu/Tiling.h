// How a contraction is cut into register tiles, and its right operand into
// panels.
#pragma once

#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Codegen/Cpu/CpuKernel.h"

namespace taper::codegen {

/// A tile is `height` rows of `vectors` vectors, and sums over `k` in
/// registers. It broadcasts elements of the left operand from where they lie,
/// and reads the right one from a panel: the tile's columns, packed row by row.
struct Tiling {
  Tiling(const CpuPlan &plan, mlir::Operation *op);

  /// The row of a panel that holds the right operand's elements at `k`.
  Size panelRow(const Index &k) const;

  Contraction contraction;
  /// The operands' core type, and the one that panels and sums hold.
  mlir::Type element, sumType;
  int64_t lanes, vectors, height;
  /// The columns of a tile or a panel.
  int64_t width;
  /// The rows and the elements of one panel, and the panels of one batch.
  Size depth, panelSize, panels;

  struct Loop {
    Size trips;
    /// How far each trip moves in the left operand.
    Size stride;
  };
  /// The loops over `k`, outermost first. They follow the left operand's
  /// memory, and so do a panel's rows.
  std::vector<Loop> loops;

private:
  void chooseTile(const Machine &machine);
  void orderDepth(const Schedule &schedule);

  Order depthOrder;
};

/// Emits the packing of one panel to `offset` in `packed`.
void packPanel(CpuKernel &code, const Tiling &tiling, const Index &batch,
               const Size &panel, const Pointer &packed, const Size &offset);

} // namespace taper::codegen
