#include "compiler/Codegen/Gpu/Tiles.h"

#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

using namespace mlir;

namespace taper::codegen {

/// Rows of shared memory are this much longer than they need be, so that those
/// which a warp reads together fall on different banks.
static constexpr int64_t kPaddingBytes = 16;

static void forShare(const StagedOperand &operand, const GpuKernel &code,
                     bool isAlongDepth,
                     function_ref<void(const Size &, const Size &)> body) {
  int64_t fast = isAlongDepth ? operand.depth : operand.extent;
  int64_t slow = isAlongDepth ? operand.extent : operand.depth;
  for (int64_t line = 0; line < slow; line += code.interface.height)
    for (int64_t first = 0; first < fast; first += kTileThreads)
      if (isAlongDepth)
        body(code.y + line, code.x + first);
      else
        body(code.x + first, code.y + line);
}

Values StagedOperand::fetch(GpuKernel &code, bool isAlongDepth,
                            Read read) const {
  Values values;
  forShare(*this, code, isAlongDepth, [&](const Size &across, const Size &k) {
    values.push_back(read(across, k));
  });
  return values;
}

void StagedOperand::put(GpuKernel &code, bool isAlongDepth,
                        ValueRange values) const {
  size_t next = 0;
  forShare(*this, code, isAlongDepth, [&](const Size &across, const Size &k) {
    code.store(values[next++], memory, at(across, k));
  });
}

int64_t TileShape::countBytes() const {
  return (height + width) * depth * byteWidth(element) +
         (height + std::max(width, depth)) * kPaddingBytes;
}

Tile::Tile(GpuKernel &code, const GpuTarget &target, const TileShape &shape)
    : rows(shape.height / code.interface.height),
      columns(shape.width / kTileThreads), code(code), shape(shape),
      usesTensorCores(widened(shape.element) != shape.element) {
  Type type = lowering::toSignless(shape.element);
  int64_t padding = kPaddingBytes / byteWidth(type);
  auto withDepthInside = [&](int64_t extent) {
    int64_t pitch = shape.depth + padding;
    return StagedOperand{code.share(type, extent * pitch), extent, shape.depth,
                         pitch, 1};
  };
  lhs = withDepthInside(shape.height);
  if (usesTensorCores) {
    // The eight warps lie two by four. In each, four neighbouring threads take
    // two columns each of one row, and of the rows 8, 16... below it.
    rhs = withDepthInside(shape.width);
    run = 2;
    Size warp = floorDiv(code.y, 2);
    top = floorDiv(warp, 4) * (shape.height / 2) + mod(code.y, 2) * 4 +
          floorDiv(code.x, 4);
    left = mod(warp, 4) * (shape.width / 4) + mod(code.x, 4) * run;
    return;
  }
  int64_t pitch = shape.width + padding;
  rhs = {code.share(type, shape.depth * pitch), shape.width, shape.depth, 1,
         pitch};
  // A GPU's thread loads a run at once, and a processor a row of threads.
  run = target.isProcessor ? 1 : std::min<int64_t>(columns, 4);
  top = code.y;
  left = code.x * run;
}

Size Tile::rowOf(const Size &row) const {
  return top + row * (usesTensorCores ? 8 : code.interface.height);
}

Size Tile::columnOf(const Size &column) const {
  return left + mod(column, run) +
         floorDiv(column, run) * run * (usesTensorCores ? 4 : kTileThreads);
}

Values Tile::zeroSums() {
  return Values(rows * columns,
                code.zero(lowering::toSignless(widened(shape.element))));
}

Values Tile::accumulate(Values sums) {
  if (usesTensorCores)
    return accumulateOnTensorCores(std::move(sums));
  // The loads of this many steps from a row of `lhs` merge into one.
  constexpr int64_t unroll = 4;
  auto addSteps = [&](const Size &block, Values carried) {
    for (int64_t step = 0; step < unroll; ++step) {
      Size k = block * unroll + step;
      Values line;
      for (int64_t column = 0; column < columns; ++column)
        line.push_back(code.load(rhs.memory, rhs.at(columnOf(column), k)));
      Value *sum = carried.begin();
      for (int64_t row = 0; row < rows; ++row) {
        Value factor = code.load(lhs.memory, lhs.at(rowOf(row), k));
        for (Value other : line) {
          *sum = code.multiplyAdd(factor, other, *sum);
          ++sum;
        }
      }
    }
    return carried;
  };
  return code.loop(0, shape.depth / unroll, std::move(sums), addSteps);
}

/// The fragments are those of `mma.m16n8k16` in NVIDIA's PTX manual.
Values Tile::accumulateOnTensorCores(Values sums) {
  Size quad = mod(code.x, 4);
  Size firstColumn =
      left - quad * run + mod(code.y, 2) * 4 + floorDiv(code.x, 4);
  auto loadPair = [&](const StagedOperand &operand, const Size &across,
                      int64_t k) {
    return code.load({operand.memory.address, code.b.getI32Type()},
                     across * (operand.acrossStride / 2) + k / 2 + quad);
  };
  for (int64_t k = 0; k < shape.depth; k += 16) {
    SmallVector<Values> right;
    for (int64_t block = 0; block < columns / 2; ++block)
      right.push_back({loadPair(rhs, firstColumn + 8 * block, k),
                       loadPair(rhs, firstColumn + 8 * block, k + 8)});
    for (int64_t row = 0; row < rows; row += 2) {
      Values fragment = {loadPair(lhs, rowOf(row), k),
                         loadPair(lhs, rowOf(row + 1), k),
                         loadPair(lhs, rowOf(row), k + 8),
                         loadPair(lhs, rowOf(row + 1), k + 8)};
      Value *upper = &sums[row * columns];
      for (const Values &other : right) {
        Value *lower = upper + columns;
        Values next = code.backEnd.multiplyFragments(
            code, shape.element, fragment, other,
            {upper[0], upper[1], lower[0], lower[1]});
        std::copy_n(next.begin(), 2, upper);
        std::copy_n(next.begin() + 2, 2, lower);
        upper += 2;
      }
    }
  }
  return sums;
}

void Tile::forEach(const Values &sums,
                   function_ref<void(const Size &, const Size &, Value)> body) {
  // Registers have no addresses, so selections pick the one in turn.
  auto pick = [&](const Size &at, int64_t count, int64_t stride,
                  const Value *values) {
    Value value = values[(count - 1) * stride];
    for (int64_t place = count - 1; place-- > 0;)
      value = code.selectBelow(at, place + 1, values[place * stride], value);
    return value;
  };
  code.loop(0, rows, [&](const Size &row) {
    Values line;
    for (int64_t column = 0; column < columns; ++column)
      line.push_back(pick(row, rows, columns, &sums[column]));
    code.loop(0, columns, [&](const Size &column) {
      body(rowOf(row), columnOf(column), pick(column, columns, 1, line.data()));
    });
  });
}

} // namespace taper::codegen
