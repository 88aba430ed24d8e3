// The parts of a matrix product that its templates share.
#pragma once

#include "compiler/Codegen/Cpu/CpuKernel.h"

namespace taper::codegen {

/// A sum of more terms than the first is broken into runs of the second, since
/// one long chain of additions would lose its later terms.
inline constexpr int64_t kLongestUnbroken = 512, kRun = 256;

/// Rows in memory, each with its elements side by side.
struct Rows {
  Size at(const Size &row) const { return offset + row * stride; }
  Rows from(const Size &row, const Size &column = 0) const {
    return {base, at(row) + column, stride};
  }

  Pointer base;
  Size offset, stride;
};

/// A product of f32 matrices whose sums fit in registers.
struct Tile {
  int64_t height, vectors;
  Size depth;
  Rows lhs, rhs, result;
  /// How far apart the vectors of one row of `rhs` are.
  Size vectorStride;
  /// Whether the product is added to what `result` holds.
  bool adds = false;

  /// `atStep` may add prefetches. It gets each `k`.
  void emit(CodeBuilder &code, CodeBuilder::Body atStep = {}) const;
};

/// A tensor as a right operand, and the order in which panels hold its rows.
struct Unpacked {
  mlir::Value tensor;
  Size depth, columns;
  llvm::function_ref<Index(const Size &k, const Size &column)> indexOf;
  /// Null keeps their order.
  llvm::function_ref<Size(const Size &k)> panelRow;
};

/// Packs panel number `panel`, which is `vectors` wide, to `offset`. Halves are
/// widened.
void packPanel(CpuKernel &code, const Unpacked &source, int64_t vectors,
               const Size &panel, const Pointer &packed, const Size &offset);

} // namespace taper::codegen
