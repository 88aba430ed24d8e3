// The parts of a matrix product that its templates share.
#pragma once

#include "compiler/Codegen/Cpu/CodeBuilder.h"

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

  /// `atStep` may add prefetches. It gets each `k`.
  void emit(CodeBuilder &code, CodeBuilder::Body atStep = {}) const;
};

/// A right operand, and the order in which its panels hold its rows.
struct Unpacked {
  Size depth, columns;
  /// Whether its memory runs along `k`, as a linear layer's does.
  bool runsAlongDepth;
  llvm::function_ref<mlir::Value(const Size &k, const Size &column)> read;
  llvm::function_ref<Size(const Size &k)> panelRow;
};

/// Packs panel number `panel`, which is `vectors` wide, to `offset`.
void packPanel(CodeBuilder &code, const Unpacked &source, int64_t vectors,
               const Size &panel, const Pointer &packed, const Size &offset);

/// Combines the lanes of a vector, by halves, into a scalar.
mlir::Value
combineLanes(CodeBuilder &code, mlir::Value vector,
             llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)> combine);

} // namespace taper::codegen
