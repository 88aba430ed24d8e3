// The template for attention.
//
// A workgroup takes a block of queries, and some columns of the result, past
// the keys tile by tile. It keeps each row's greatest score so far, and scales
// its sums down when that rises, so no score leaves the workgroup (Milakov and
// Gimelshein, 2018; Dao et al., 2022).
#include "compiler/Codegen/Common/Attention.h"
#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Codegen/Gpu/Tiles.h"
#include "compiler/Codegen/Kernel/Formulas.h"

using namespace mlir;

namespace taper::codegen {

using enum core::Elementwise;
using LostRows = Attention::LostRows;

namespace {

/// What a thread carries from one tile of keys to the next.
struct Running {
  static Running unpack(ArrayRef<Value> values, int64_t rows) {
    return {Values(values.take_front(rows)), Values(values.slice(rows, rows)),
            Values(values.drop_front(2 * rows))};
  }
  Values pack() const {
    return llvm::to_vector(llvm::concat<const Value>(peaks, totals, sums));
  }

  /// For each row: its greatest score, and the weights of this thread's keys.
  Values peaks, totals;
  Values sums;
};

class AttentionKernel {
public:
  AttentionKernel(GpuPlan &plan, const Step &step);

private:
  Value readOrZero(Value tensor, const Size &row, const Size &column);
  void stage(const StagedOperand &operand, bool isAlongDepth,
             StagedOperand::Read read);
  Values computeScores(Tile &tile, const Size &firstKey);
  Running addKeys(Tile &tile, const Size &firstKey, Running running);
  void addHiddenValues(Tile &tile, const Size &firstKey, Values &sums);
  void emitGroup(Tile &tile);

  const Step &step;
  Attention attention;
  GpuKernel code;
  Formulas f;
  Size queries, keys, depth, columns;
  /// One shape serves both products: it is as deep as it is wide.
  TileShape shape;

  // The workgroup's part of the result.
  Index batch;
  Size firstQuery, firstColumn;
};

} // namespace

Value AttentionKernel::readOrZero(Value tensor, const Size &row,
                                  const Size &column) {
  const Shape &sizes = code.schedule.sizes.shapeOf(tensor);
  Value value =
      code.evaluator.read(tensor, join(batch, code.clamp(row, sizes.end()[-2]),
                                       code.clamp(column, sizes.back())));
  value = code.selectBelow(row, sizes.end()[-2], value, f.number(0));
  return code.selectBelow(column, sizes.back(), value, f.number(0));
}

void AttentionKernel::stage(const StagedOperand &operand, bool isAlongDepth,
                            StagedOperand::Read read) {
  operand.put(code, isAlongDepth, operand.fetch(code, isAlongDepth, read));
}

/// Those of keys that are hidden, or beyond the last, are -inf.
Values AttentionKernel::computeScores(Tile &tile, const Size &firstKey) {
  auto addStep = [&](const Size &step, Values sums) {
    Size start = step * shape.depth;
    stage(tile.lhs, true, [&](const Size &row, const Size &k) {
      return readOrZero(attention.query, firstQuery + row, start + k);
    });
    stage(tile.rhs, true, [&](const Size &key, const Size &k) {
      return readOrZero(attention.key, firstKey + key, start + k);
    });
    code.barrier();
    sums = tile.accumulate(std::move(sums));
    code.barrier();
    return sums;
  };
  Values scores =
      code.loop(0, ceilDiv(depth, shape.depth), tile.zeroSums(), addStep);
  for (auto [number, score] : llvm::enumerate(scores)) {
    auto [row, column] = std::div(static_cast<int64_t>(number), tile.columns);
    Size query = code.clamp(firstQuery + tile.rowOf(row), queries);
    Size key = firstKey + tile.columnOf(column);
    score = f(Mul, {score, f.number(attention.scale)});
    if (attention.bias) {
      Index index = attention.biasIndex(
          join(batch, query, code.clamp(key, keys)), code.schedule.sizes);
      score = f(Add, {score, code.evaluator.read(attention.bias, index)});
    }
    score =
        code.selectBelow(key, attention.isCausal ? min(query + 1, keys) : keys,
                         score, f.number(-INFINITY));
  }
  return scores;
}

Running AttentionKernel::addKeys(Tile &tile, const Size &firstKey,
                                 Running running) {
  Values scores = computeScores(tile, firstKey);
  // A NaN reaches the total anyway, so only a row that it clears needs it here.
  bool clears = attention.lostRows == LostRows::Zero;
  auto larger = [&](Value peak, Value score) {
    return clears ? f(Max, {peak, score})
                  : f(Select, {f(Lt, {peak, score}), score, peak});
  };
  Values peaks = running.peaks;
  for (auto [number, score] : llvm::enumerate(scores))
    peaks[number / tile.columns] = larger(peaks[number / tile.columns], score);
  peaks = code.combineAlong(GpuKernel::Axis::X, peaks, larger);

  for (int64_t row = 0; row < tile.rows; ++row) {
    Value peak = peaks[row], zero = f.number(0);
    Value base = f(Select, {f(Eq, {peak, f.number(-INFINITY)}), zero, peak});
    auto weigh = [&](Value score) {
      Value weight = emitDecay(code, f(Sub, {score, base}));
      return clears ? f(Select, {f.isFinite(peak), weight, zero}) : weight;
    };
    Value shrinkage = weigh(std::exchange(running.peaks[row], peak));
    Value &total = running.totals[row];
    total = f(Mul, {total, shrinkage});
    for (int64_t column = 0; column < tile.columns; ++column) {
      Value weight = weigh(scores[row * tile.columns + column]);
      total = f(Add, {total, weight});
      code.store(weight, tile.lhs.memory,
                 tile.lhs.at(tile.rowOf(row), tile.columnOf(column)));
      Value &sum = running.sums[row * tile.columns + column];
      sum = f(Mul, {sum, shrinkage});
    }
  }
  stage(tile.rhs, false, [&](const Size &column, const Size &key) {
    return readOrZero(attention.value, firstKey + key, firstColumn + column);
  });
  code.barrier();
  running.sums = tile.accumulate(std::move(running.sums));
  code.barrier();
  return running;
}

/// A key that no query of the block sees has the weight 0, which still gives
/// NaN if its value is not finite.
void AttentionKernel::addHiddenValues(Tile &tile, const Size &firstKey,
                                      Values &sums) {
  int64_t height = code.interface.height;
  auto addKey = [&](const Size &turn, Values parts) {
    for (auto [column, part] : llvm::enumerate(parts)) {
      Size at = firstColumn + tile.columnOf(static_cast<int64_t>(column));
      part = f.scale(
          0, readOrZero(attention.value, firstKey + turn * height + code.y, at),
          part);
    }
    return parts;
  };
  Values parts = code.loop(0, ceilDiv(max(keys - firstKey, 0), height),
                           Values(tile.columns, f.number(0)), addKey);
  parts = code.combineAlong(GpuKernel::Axis::Y, parts,
                            [&](Value a, Value b) { return f(Add, {a, b}); });
  for (auto [number, sum] : llvm::enumerate(sums))
    sum = f(Add, {sum, parts[number % tile.columns]});
}

void AttentionKernel::emitGroup(Tile &tile) {
  Value zero = f.number(0), one = f.number(1), lowest = f.number(-INFINITY);
  Size seen = attention.isCausal ? min(firstQuery + shape.height, keys) : keys;
  Size tiles = ceilDiv(seen, shape.width);
  Running running{Values(tile.rows, lowest), Values(tile.rows, zero),
                  tile.zeroSums()};
  auto addTile = [&](const Size &number, const Values &carried) {
    return addKeys(tile, number * shape.width,
                   Running::unpack(carried, tile.rows))
        .pack();
  };
  running =
      Running::unpack(code.loop(0, tiles, running.pack(), addTile), tile.rows);
  if (attention.isCausal)
    addHiddenValues(tile, tiles * shape.width, running.sums);

  Values factors =
      code.combineAlong(GpuKernel::Axis::X, running.totals,
                        [&](Value a, Value b) { return f(Add, {a, b}); });
  Value ifEmpty = attention.lostRows == LostRows::Nan
                      ? code.selectBelow(0, keys, f.number(NAN), one)
                      : one;
  for (Value &factor : factors)
    factor = f(Select, {f(Eq, {factor, zero}), ifEmpty, f(Div, {one, factor})});
  for (auto [number, sum] : llvm::enumerate(running.sums))
    sum = f(Mul, {sum, factors[number / tile.columns]});
  tile.forEach(running.sums, [&](const Size &i, const Size &j, Value sum) {
    Size query = firstQuery + i, column = firstColumn + j;
    code.ifBelow(query, queries, [&] {
      code.ifBelow(column, columns, [&] {
        code.evaluator.finish(step,
                              join(batch, code.name(query, 0, queries - 1),
                                   code.name(column, 0, columns - 1)),
                              sum);
      });
    });
  });
}

AttentionKernel::AttentionKernel(GpuPlan &plan, const Step &step)
    : step(step), attention(*Attention::of(step.chain.anchor)),
      code(plan, step.stage), f(code) {
  const SizeAnalysis &sizes = plan.schedule.sizes;
  ArrayRef<Size> query = sizes.shapeOf(attention.query);
  ArrayRef<Size> value = sizes.shapeOf(attention.value);
  queries = query[query.size() - 2];
  depth = query.back();
  keys = value[value.size() - 2];
  columns = value.back();

  // Beside the tiles, threads exchange up to eight floats each.
  int64_t height = plan.threads() / kTileThreads;
  int64_t room = plan.target.groupBytes - 8 * sizeof(float) * plan.threads();
  shape = {std::max(2 * height, kTileThreads), 64, 64, code.b.getF32Type()};
  while (shape.width > kTileThreads &&
         (shape.countBytes() > room || shape.width > 4 * height ||
          max(depth, columns).isAtMost(shape.width / 2)))
    shape.width = shape.depth = shape.width / 2;

  Shape groups = join(query.drop_back(2), ceilDiv(queries, shape.height),
                      ceilDiv(columns, shape.width));
  code.launch(product(groups), kTileThreads, height, [&](const Size &group) {
    Index at = code.decode(group, groups);
    batch = ArrayRef(at).drop_back(2);
    firstQuery = at.end()[-2] * shape.height;
    firstColumn = at.back() * shape.width;
    Tile tile(code, plan.target, shape);
    emitGroup(tile);
  });
}

void emitAttention(GpuPlan &plan, const Step &step) {
  AttentionKernel kernel(plan, step);
}

} // namespace taper::codegen
