#include "compiler/Codegen/Cpu/Tiles.h"

#include "compiler/Codegen/Cpu/Shuffles.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Codegen/Kernel/Formulas.h"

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
  auto store = [&](const Values &sums, bool keepsOld) {
    code.withLanes(code.width, [&](const Size &lane) {
      for (int64_t i = 0; i < height * vectors; ++i) {
        Size at = result.at(i / vectors) + i % vectors * code.width + lane;
        code.store(keepsOld
                       ? Formulas(code)(core::Elementwise::Add,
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
    return store(sumUp(0, depth), adds);
  store(zeros, adds);
  code.loop(0, ceilDiv(depth, kRun), [&](const Size &run) {
    store(sumUp(run * kRun, code.name(min(depth - run * kRun, kRun), 1, kRun)),
          /*keepsOld=*/true);
  });
}

/// Whether the operand's memory runs along `k`, as a linear layer's does.
static bool runsAlongDepth(const Schedule &schedule, const Unpacked &source) {
  Size k = Size::symbol(Size(0), source.depth - 1), column = Size::symbol();
  Index index = source.indexOf(k, column);
  return schedule.readPattern(source.tensor, index, k).scattered <
         schedule.readPattern(source.tensor, index, column).scattered;
}

void packPanel(CpuKernel &code, const Unpacked &source, int64_t vectors,
               const Size &panel, const Pointer &packed, const Size &offset) {
  int64_t width = vectors * code.width;
  auto rowAt = [&](const Size &k) {
    return offset + (source.panelRow ? source.panelRow(k) : k) * width;
  };
  Evaluator evaluator(code);
  auto read = [&](const Size &k, const Size &column) {
    Type element = elementOf(source.tensor);
    return emitConversion(
        code, evaluator.read(source.tensor, source.indexOf(k, column)), element,
        widened(element));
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

  Size squares = runsAlongDepth(code.schedule, source)
                     ? floorDiv(source.depth, code.width)
                     : 0;
  auto packSquare = [&](const Size &square, const Size &vector) {
    code.withLanes(code.width, [&](const Size &lane) {
      Values rows;
      for (int64_t row = 0; row < code.width; ++row) {
        Size column = firstColumn + vector * code.width + row;
        if (!isWhole)
          column = min(column, source.columns - 1);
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
    code.loop(0, vectors, [&](const Size &vector) {
      code.loop(0, squares,
                [&](const Size &square) { packSquare(square, vector); });
    });

  code.loop(squares * code.width, source.depth, [&](const Size &k) {
    code.vectorLoop(
        source.columns, panel * vectors, vectors,
        [&](const Size &column) {
          code.store(read(k, column), packed, rowAt(k) + column - firstColumn);
        },
        vectors);
  });
}

} // namespace taper::codegen
