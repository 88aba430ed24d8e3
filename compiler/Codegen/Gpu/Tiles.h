// A product of two tiles in shared memory, whose sums the threads of a
// workgroup keep in registers.
#pragma once

#include "compiler/Codegen/Gpu/GpuKernel.h"

namespace taper::codegen {

/// The workgroup of a tile is this wide.
inline constexpr int64_t kTileThreads = 16;

/// An operand's place in shared memory.
struct StagedOperand {
  /// `across` is a row of the left operand, or a column of the right.
  using Read =
      llvm::function_ref<mlir::Value(const Size &across, const Size &k)>;

  Size at(const Size &across, const Size &k) const {
    return across * acrossStride + k * depthStride;
  }
  /// This thread's share of the elements. Neighbouring threads take neighbours
  /// along `k` if `isAlongDepth`.
  Values fetch(GpuKernel &code, bool isAlongDepth, Read read) const;
  /// Stores what `fetch` gave.
  void put(GpuKernel &code, bool isAlongDepth, mlir::ValueRange values) const;

  Pointer memory;
  int64_t extent, depth, acrossStride, depthStride;
};

struct TileShape {
  int64_t countBytes() const;

  /// Multiples of `kTileThreads`, and of 32 on tensor cores.
  int64_t height, width, depth;
  /// The core type of the staged operands. Halves go to the tensor cores.
  mlir::Type element;
};

class Tile {
public:
  /// Inside `launch`.
  Tile(GpuKernel &code, const GpuTarget &target, const TileShape &shape);

  /// A thread has `rows` by `columns` sums, row-major. These place them.
  Size rowOf(const Size &row) const;
  Size columnOf(const Size &column) const;

  Values zeroSums();
  /// Adds the product of what is staged. Barriers must come before and after.
  Values accumulate(Values sums);
  /// Emits `body` once, in loops, with each sum's row and column in the tile.
  void forEach(
      const Values &sums,
      llvm::function_ref<void(const Size &, const Size &, mlir::Value)> body);

  StagedOperand lhs, rhs;
  int64_t rows, columns;

private:
  Values accumulateOnTensorCores(Values sums);

  GpuKernel &code;
  TileShape shape;
  bool usesTensorCores;
  /// How many of a thread's columns lie side by side.
  int64_t run;
  /// Where the thread's first sum is.
  Size top, left;
};

} // namespace taper::codegen
