#include "compiler/Codegen/Cpu/Tiles.h"

#include "compiler/Codegen/Cpu/Formulas.h"

using namespace mlir;

namespace taper::codegen {

void Tile::emit(CodeBuilder &code, CodeBuilder::Body atStep) const {
  auto accumulate = [&](const Size &k, Values sums) {
    if (atStep)
      atStep(k);
    code.withLanes(code.width, [&](const Size &lane) {
      Values row;
      for (int64_t vector = 0; vector < vectors; ++vector)
        row.push_back(
            code.load(rhs.base, rhs.at(k) + vector * vectorStride + lane));
      for (int64_t i = 0; i < height; ++i) {
        Value factor = code.spread(code.load(lhs.base, lhs.at(i) + k));
        for (auto [sum, vector] :
             llvm::zip(MutableArrayRef(sums).drop_front(i * vectors), row))
          sum = code.multiplyAdd(factor, vector, sum);
      }
    });
    return sums;
  };
  auto store = [&](const Values &sums, bool adds) {
    code.withLanes(code.width, [&](const Size &lane) {
      for (int64_t i = 0; i < height * vectors; ++i) {
        Size at = result.at(i / vectors) + i % vectors * code.width + lane;
        code.store(adds ? Formulas(code)(core::Elementwise::Add,
                                         {code.load(result.base, at), sums[i]})
                        : sums[i],
                   result.base, at);
      }
    });
  };
  Values zeros(height * vectors, code.zero(code.vectorOf(code.b.getF32Type())));
  auto sumUp = [&](const Size &first, const Size &count) {
    constexpr int64_t unroll = 2;
    Size groups = floorDiv(count, unroll);
    Values sums =
        code.loop(0, groups, zeros, [&](const Size &group, Values carried) {
          Size k = first + group * unroll;
          return code.loop(k, k + unroll, std::move(carried), accumulate,
                           unroll);
        });
    return code.loop(first + groups * unroll, first + count, std::move(sums),
                     accumulate, unroll);
  };
  if (depth.isAtMost(kLongestUnbroken))
    return store(sumUp(0, depth), /*adds=*/false);
  store(zeros, /*adds=*/false);
  code.loop(0, ceilDiv(depth, kRun), [&](const Size &run) {
    store(sumUp(run * kRun, code.name(min(depth - run * kRun, kRun), 1, kRun)),
          /*adds=*/true);
  });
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

void packPanel(CodeBuilder &code, const Unpacked &source, int64_t vectors,
               const Size &panel, const Pointer &packed, const Size &offset) {
  int64_t width = vectors * code.width;
  auto rowAt = [&](const Size &k) {
    return offset + source.panelRow(k) * width;
  };
  Size firstColumn = panel * width;
  bool isWhole = mod(source.columns, width).equals(0);
  // Tiles compute the columns past the end too, and drop them.
  if (!isWhole)
    code.ifBelow(source.columns, firstColumn + width, [&] {
      code.vectorLoop(source.depth * width, [&](const Size &at) {
        code.store(code.zero(packed.element), packed, offset + at);
      });
    });

  Size squares = source.runsAlongDepth ? floorDiv(source.depth, code.width) : 0;
  auto packSquare = [&](const Size &square, const Size &vector) {
    code.withLanes(code.width, [&](const Size &lane) {
      Values rows;
      for (int64_t row = 0; row < code.width; ++row) {
        Size column = firstColumn + vector * code.width + row;
        if (!isWhole)
          column = min(column, source.columns - 1);
        rows.push_back(
            code.spread(source.read(square * code.width + lane, column)));
      }
      transpose(code, rows);
      for (int64_t row = 0; row < code.width; ++row)
        code.store(rows[row], packed,
                   rowAt(square * code.width + row) + vector * code.width +
                       lane);
    });
  };
  if (!squares.equals(0))
    code.loop(0, vectors, [&](const Size &vector) {
      code.loop(0, squares,
                [&](const Size &square) { packSquare(square, vector); });
    });

  code.loop(squares * code.width, source.depth, [&](const Size &k) {
    code.vectorLoop(
        source.columns, panel * vectors, vectors,
        [&](const Size &column) {
          code.store(source.read(k, column), packed,
                     rowAt(k) + column - firstColumn);
        },
        vectors);
  });
}

Value combineLanes(CodeBuilder &code, Value vector,
                   function_ref<Value(Value, Value)> combine) {
  for (int64_t distance = code.width / 2; distance; distance /= 2) {
    auto partners = llvm::map_to_vector(
        llvm::seq(code.width), [&](int64_t lane) { return lane ^ distance; });
    vector = combine(vector, code.shuffle(vector, vector, partners));
  }
  return code.extract(vector, code.index(0));
}

} // namespace taper::codegen
