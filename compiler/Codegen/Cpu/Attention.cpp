// The template for attention.
//
// An item takes a block of queries through both products and the softmax, so
// its scores never leave the cache. Whole rows of scores are kept, which gives
// each NaN and infinity the effect that it has in the composite's body.
// Only a weight that would be subnormal differs: it is 0.
#include "compiler/Codegen/Common/Attention.h"
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Shuffles.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Cpu/Tiles.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Codegen/Kernel/Formulas.h"

using namespace mlir;

namespace taper::codegen {

using enum core::Elementwise;

static constexpr int64_t kHeight = 6;

namespace {

class AttentionKernel {
public:
  AttentionKernel(CpuPlan &plan, const Step &step);

private:
  View packKeysAndValues();
  void multiply(const Size &tiles, const Size &depth, const Size &vectors,
                const Rows &lhs, const Rows &rhs, const Rows &result);
  Value reduceRow(const Size &count, double identity,
                  function_ref<Value(Value, Value)> combine,
                  function_ref<Value(const Size &)> term);
  Size countSeen(const Size &query);
  Size countWeighed(const Size &lastQuery, const Size &start);
  Value scoreRow(const Index &batch, const Size &query, const Rows &scores);
  Value weighRow(const Size &query, Value peak, const Rows &scores,
                 const Size &end);
  void emitItem(const Size &item);

  CpuPlan &plan;
  const Step &step;
  Attention attention;
  CpuKernel code;
  Evaluator evaluator;
  Formulas f;

  Shape batches;
  Size queries, keys, depth, columns;
  /// The panels of keys and of values. Each is one vector wide.
  Size keyPanels, valuePanels;
  /// The elements of one batch's packed keys, and of those with its values and
  /// one more vector: under a causal mask, the sum of the values.
  Size keysSize, packedSize;
  int64_t blockRows;
  View packed;
};

} // namespace

View AttentionKernel::packKeysAndValues() {
  Size count = product(batches);
  View view{plan.schedule.addBuffer({Buffer::Role::Temporary,
                                     0,
                                     step.stage,
                                     code.b.getF32Type(),
                                     {count, packedSize}}),
            0,
            {}};
  CpuKernel packer(plan, step.stage, code.width, "packing");
  Pointer target = packer.output(view);
  auto pack = [&](const Unpacked &source, const Size &start) {
    packer.loop(0, ceilDiv(source.columns, code.width), [&](const Size &panel) {
      packPanel(packer, source, 1, panel, target,
                start + panel * source.depth * code.width);
    });
  };
  packer.launch(count, floorDiv(packedSize, 2), [&](const Size &item) {
    Index batch = packer.decode(item, batches);
    auto inKeys = [&](const Size &k, const Size &key) {
      return join(batch, key, k);
    };
    auto inValues = [&](const Size &key, const Size &column) {
      return join(batch, key, column);
    };
    Size start = item * packedSize;
    pack({attention.key, depth, keys, inKeys, {}}, start);
    pack({attention.value, keys, columns, inValues, {}}, start + keysSize);
    if (!attention.isCausal)
      return;
    Formulas formulas(packer);
    packer.withLanes(code.width, [&](const Size &lane) {
      auto add = [&](const Size &row, const Values &total) {
        Size at = start + keysSize + row * code.width + lane;
        return Values{formulas(Add, {total[0], packer.load(target, at)})};
      };
      Values total = packer.loop(0, valuePanels * keys,
                                 {packer.spread(formulas.number(0))}, add);
      packer.store(total[0], target, start + packedSize - code.width + lane);
    });
  });
  return view;
}

/// `rhs` has a row for each panel. Those that fill no tile go one by one.
void AttentionKernel::multiply(const Size &tiles, const Size &depth,
                               const Size &vectors, const Rows &lhs,
                               const Rows &rhs, const Rows &result) {
  int64_t widest = (plan.machine.vectorRegisters - 1) / (kHeight + 1);
  int64_t wide = vectors.isConstant()
                     ? std::clamp<int64_t>(vectors.constantTerm(), 1, widest)
                     : widest;
  auto emitColumns = [&](const Size &first, int64_t count) {
    code.loop(0, tiles, [&](const Size &tile) {
      Tile{kHeight,
           count,
           depth,
           lhs.from(tile * kHeight),
           {rhs.base, rhs.at(first), code.width},
           result.from(tile * kHeight, first * code.width),
           rhs.stride}
          .emit(code);
    });
  };
  Size groups = floorDiv(vectors, wide), left = vectors - groups * wide;
  code.loop(0, groups,
            [&](const Size &group) { emitColumns(group * wide, wide); });
  if (!left.isConstant())
    code.loop(groups * wide, vectors,
              [&](const Size &first) { emitColumns(first, 1); });
  else if (!left.equals(0))
    emitColumns(groups * wide, left.constantTerm());
}

Value AttentionKernel::reduceRow(const Size &count, double identity,
                                 function_ref<Value(Value, Value)> combine,
                                 function_ref<Value(const Size &)> term) {
  Values start = {code.spread(f.number(identity))};
  auto reduce = [&](const Size &first, const Size &vectors) {
    return code.vectorLoop(
        count, first, vectors, start,
        [&](const Size &key, const Values &before) {
          Value next = combine(before[0], term(key));
          return Values{code.laneMask()
                            ? f(Select, {code.laneMask(), next, before[0]})
                            : next};
        })[0];
  };
  if (count.isAtMost(kRun * code.width))
    return combineLanes(code, reduce(0, floorDiv(count, code.width) + 1),
                        combine);
  Values totals =
      code.loop(0, ceilDiv(count, kRun * code.width), start,
                [&](const Size &run, const Values &before) {
                  return Values{combine(before[0], reduce(run * kRun, kRun))};
                });
  return combineLanes(code, totals[0], combine);
}

Size AttentionKernel::countSeen(const Size &query) {
  return attention.isCausal ? code.name(min(query + 1, keys), 0, keys) : keys;
}

/// Turns a row of products into scores, and gives what to subtract from them.
Value AttentionKernel::scoreRow(const Index &batch, const Size &query,
                                const Rows &scores) {
  // A NaN reaches the total anyway, so only a row that it clears needs it here.
  auto larger = [&](Value peak, Value score) {
    return attention.lostRows == Attention::LostRows::Zero
               ? f(Max, {peak, score})
               : f(Select, {f(Lt, {peak, score}), score, peak});
  };
  Value peak =
      reduceRow(countSeen(query), -INFINITY, larger, [&](const Size &key) {
        Value score = f(Mul, {code.load(scores.base, scores.offset + key),
                              f.number(attention.scale)});
        if (attention.bias) {
          Index index =
              attention.biasIndex(join(batch, query, key), plan.schedule.sizes);
          score = f(Add, {score, evaluator.read(attention.bias, index)});
        }
        code.store(score, scores.base, scores.offset + key);
        return score;
      });
  if (attention.lostRows != Attention::LostRows::Masked)
    return peak;
  return f(Select, {f(Eq, {peak, f.number(-INFINITY)}), f.number(0), peak});
}

/// Turns a row of scores into weights, and gives their total's reciprocal. The
/// weights are read up to `end`.
Value AttentionKernel::weighRow(const Size &query, Value peak,
                                const Rows &scores, const Size &end) {
  Size seen = countSeen(query);
  Value zero = f.number(0), one = f.number(1);
  auto add = [&](Value lhs, Value rhs) { return f(Add, {lhs, rhs}); };
  Value total = reduceRow(seen, 0, add, [&](const Size &key) {
    Value weight = emitDecay(
        code, f(Sub, {code.load(scores.base, scores.offset + key), peak}));
    if (attention.lostRows == Attention::LostRows::Zero)
      weight = f(Select, {f.isFinite(peak), weight, zero});
    code.store(weight, scores.base, scores.offset + key);
    return weight;
  });
  if (attention.isCausal)
    code.vectorLoop(end - seen, [&](const Size &key) {
      code.store(zero, scores.base, scores.offset + seen + key);
    });
  return f(Div, {one, f(Select, {f(Eq, {total, zero}), one, total})});
}

/// How many values count for queries up to `lastQuery`. A hidden one has the
/// weight 0, which still gives NaN if the value is not finite.
Size AttentionKernel::countWeighed(const Size &lastQuery, const Size &start) {
  if (!attention.isCausal)
    return keys;
  Value isLost;
  code.withLanes(code.width, [&](const Size &lane) {
    Value total =
        code.load(code.input(packed), start + packedSize - code.width + lane);
    isLost = code.anyLane(f.isNotFinite(total));
  });
  Value count = emitArithmetic(
      code, Select, code.b.getIntegerType(64, true),
      {isLost, code.index(keys), code.index(countSeen(lastQuery))});
  return code.bind(count, Size(0), keys);
}

void AttentionKernel::emitItem(const Size &item) {
  Shape shape = batches;
  shape.push_back(ceilDiv(queries, blockRows));
  Index batch = code.decode(item, shape);
  Size first = batch.back() * blockRows;
  batch.pop_back();
  Size rows = code.name(min(queries - first, blockRows), 1, blockRows);
  Size tiles = ceilDiv(rows, kHeight);
  auto queryAt = [&](const Size &row) {
    return code.name(min(first + row, queries - 1), 0, queries - 1);
  };

  // The extra vector keeps rows from falling on the same sets of the cache.
  Size scoresStride = (keyPanels + 1) * code.width;
  Size sumsStride = valuePanels * code.width;
  Pointer scratch = code.scratch(
      code.b.getF32Type(), (scoresStride + sumsStride + depth + 1) * blockRows);
  Rows scores{scratch, 0, scoresStride};
  Rows sums{scratch, scores.at(blockRows), sumsStride};
  Rows block{scratch, sums.at(blockRows), depth};
  Size factors = block.at(blockRows);
  Size start = linearise(batch, batches) * packedSize;

  // A tile that overhangs the queries repeats the last one.
  code.loop(0, tiles * kHeight, [&](const Size &row) {
    Size query = queryAt(row);
    code.vectorLoop(depth, [&](const Size &k) {
      code.store(evaluator.read(attention.query, join(batch, query, k)),
                 scratch, block.at(row) + k);
    });
  });
  Size seenPanels = attention.isCausal
                        ? min(keyPanels, ceilDiv(first + rows, code.width))
                        : keyPanels;
  multiply(tiles, depth, seenPanels, block,
           {code.input(packed), start, depth * code.width}, scores);
  // In loops of their own, the rows overlap each other's latencies.
  code.loop(0, tiles * kHeight, [&](const Size &row) {
    code.store(scoreRow(batch, queryAt(row), scores.from(row)), scratch,
               factors + row);
  });
  Size weighed = countWeighed(first + rows - 1, start);
  code.loop(0, tiles * kHeight, [&](const Size &row) {
    Value peak = code.load(scratch, factors + row);
    code.store(weighRow(queryAt(row), peak, scores.from(row), weighed), scratch,
               factors + row);
  });
  multiply(tiles, weighed, valuePanels, scores,
           {code.input(packed), start + keysSize, keys * code.width}, sums);
  code.loop(0, rows, [&](const Size &row) {
    Value factor = code.load(scratch, factors + row);
    Size query = queryAt(row);
    code.vectorLoop(columns, [&](const Size &column) {
      Value sum = code.load(scratch, sums.at(row) + column);
      evaluator.finish(step, join(batch, query, column), f(Mul, {sum, factor}));
    });
  });
}

AttentionKernel::AttentionKernel(CpuPlan &plan, const Step &step)
    : plan(plan), step(step), attention(*Attention::of(step.chain.anchor)),
      code(plan, step.stage, defaultWidth(plan)), evaluator(code), f(code) {
  const SizeAnalysis &sizes = plan.schedule.sizes;
  ArrayRef<Size> query = sizes.shapeOf(attention.query);
  ArrayRef<Size> value = sizes.shapeOf(attention.value);
  batches = query.drop_back(2);
  queries = query[query.size() - 2];
  depth = query.back();
  keys = value[value.size() - 2];
  columns = value.back();
  keyPanels = ceilDiv(keys, code.width);
  valuePanels = ceilDiv(columns, code.width);
  keysSize = keyPanels * depth * code.width;
  packedSize = keysSize + (valuePanels * keys + 1) * code.width;
  // Enough tiles to reuse each panel, whose scores share the second-level
  // cache.
  int64_t mostScores = plan.machine.cacheBytes / 16;
  blockRows = kHeight *
              std::clamp<int64_t>(mostScores / kHeight / estimate(keys), 1, 4);
  packed = packKeysAndValues();
  code.launch(product(batches) * ceilDiv(queries, blockRows),
              floorDiv(packedSize, code.width) * blockRows,
              [&](const Size &item) { emitItem(item); });
}

void emitAttention(CpuPlan &plan, const Step &step) {
  AttentionKernel kernel(plan, step);
}

} // namespace taper::codegen
