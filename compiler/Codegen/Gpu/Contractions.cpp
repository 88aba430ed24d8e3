// The template for matrix products, and for convolutions as implicit ones.
//
// A workgroup owns a tile of the result. Step by step along `k`, it stages a
// tile of each operand in shared memory and multiplies the two, while the next
// step's elements are on their way to registers.
#include "compiler/Codegen/Gpu/Sums.h"
#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Codegen/Gpu/Tiles.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"

using namespace mlir;

namespace taper::codegen {

namespace {

class ContractionKernel {
public:
  ContractionKernel(GpuPlan &plan, const Step &step);

private:
  Index depthAt(const Size &k) const;
  bool liesAlongDepth(bool isLeft) const;
  void pack(Stage stage);
  Value readLhs(GpuKernel &code, const Index &batch, const Size &row,
                const Size &k, Type type) const;
  Value readRhs(GpuKernel &code, const Index &batch, const Size &k,
                const Size &column, Type type) const;
  void launchThin(const Sums &sums);
  TileShape chooseTile(Type element) const;
  Values sumTile(GpuKernel &code, Tile &tile, const Index &corner,
                 const Size &first, const Size &end);
  void launchTiles(const Sums &sums);

  GpuPlan &plan;
  const Step &step;
  Contraction contraction;
  /// `k` follows the left operand's memory.
  Order depthOrder;
  Size depth;
  bool isThin, usesTensorCores, isRhsAlongDepth;
  /// A copy of the right operand as (batch, k, column).
  std::optional<View> packed;
  TileShape shape;
};

} // namespace

Index ContractionKernel::depthAt(const Size &k) const {
  return unpermute(delinearise(k, permute(contraction.depth, depthOrder)),
                   depthOrder);
}

bool ContractionKernel::liesAlongDepth(bool isLeft) const {
  Index batch = anyIndex(contraction.batches), k = anyIndex(contraction.depth);
  Size across = anyIndex({isLeft ? contraction.rows : contraction.columns})[0];
  Index index = isLeft ? contraction.lhsIndex(batch, across, k)
                       : contraction.rhsIndex(batch, k, across);
  return !plan.schedule
              .readPattern(isLeft ? contraction.lhs() : contraction.rhs(),
                           index, across)
              .contiguous;
}

void ContractionKernel::pack(Stage stage) {
  Shape sizes = {product(contraction.batches), depth, contraction.columns};
  Type element = elementOf(contraction.rhs());
  View view = plan.addTemporary(stage, element, sizes);
  isRhsAlongDepth = usesTensorCores;
  Order order = isRhsAlongDepth ? Order{0, 2, 1} : rowMajor(3);
  view.strides = stridesOf(sizes, order);
  GpuKernel code(plan, stage, "packing");
  code.launchEach(product(sizes), [&](const Size &item) {
    Index at = unpermute(code.decode(item, permute(sizes, order)), order);
    Index batch = code.decode(at[0], contraction.batches);
    code.store(readRhs(code, batch, at[1], at[2], element), code.output(view),
               item);
  });
  packed = view;
}

Value ContractionKernel::readLhs(GpuKernel &code, const Index &batch,
                                 const Size &row, const Size &k,
                                 Type type) const {
  Value value = code.evaluator.read(
      contraction.lhs(), contraction.lhsIndex(batch, row, depthAt(k)));
  return emitConversion(code, value, elementOf(contraction.lhs()), type);
}

Value ContractionKernel::readRhs(GpuKernel &code, const Index &batch,
                                 const Size &k, const Size &column,
                                 Type type) const {
  Value value =
      packed
          ? code.load(code.input(*packed),
                      packed->distanceTo(
                          {linearise(batch, contraction.batches), k, column}))
          : code.evaluator.read(
                contraction.rhs(),
                contraction.rhsIndex(batch, depthAt(k), column));
  return emitConversion(code, value, elementOf(contraction.rhs()), type);
}

/// A tile would be mostly empty, and memory is the limit anyway.
void ContractionKernel::launchThin(const Sums &sums) {
  auto read = [&](GpuKernel &code, const Index &sum, const Size &k) {
    Index batch = ArrayRef(sum).drop_back(2);
    return Values{readLhs(code, batch, sum.end()[-2], k, sums.type),
                  readRhs(code, batch, k, sum.back(), sums.type)};
  };
  bool areAdjacent = estimate(contraction.rows) < estimate(contraction.columns)
                         ? isRhsAlongDepth
                         : liesAlongDepth(/*isLeft=*/true);
  launchSums(plan, step, sums, {depth, areAdjacent, /*areSerial=*/false, read});
}

TileShape ContractionKernel::chooseTile(Type element) const {
  int64_t least = usesTensorCores ? 32 : kTileThreads;
  TileShape tile{128, 128, least, element};
  Size tiles = product(contraction.batches) *
               ceilDiv(contraction.rows, tile.height) *
               ceilDiv(contraction.columns, tile.width);
  if (plan.target.isProcessor) {
    // Its driver stores all sums at each barrier, so those should be rare.
    tile = {64, 64, 64, element};
  } else if (estimate(tiles, 1) < plan.target.units || byteWidth(element) > 4) {
    tile.height = tile.width = 64;
  }
  constexpr int64_t mostRows = 8;
  tile.height = std::min(tile.height, mostRows * plan.threads() / kTileThreads);
  for (const auto &[side, size] : {std::pair(&tile.height, contraction.rows),
                                   std::pair(&tile.width, contraction.columns),
                                   std::pair(&tile.depth, depth)})
    while (*side > least && (size.isAtMost(*side / 2) ||
                             tile.countBytes() > plan.target.groupBytes))
      *side /= 2;
  return tile;
}

/// `corner` is the tile's first element. It takes the steps [first, end).
Values ContractionKernel::sumTile(GpuKernel &code, Tile &tile,
                                  const Index &corner, const Size &first,
                                  const Size &end) {
  Index batch = ArrayRef(corner).drop_back(2);
  bool isLhsAlongDepth = liesAlongDepth(/*isLeft=*/true);
  Size steps = ceilDiv(depth, shape.depth);
  size_t lhsCount = 0;
  // Rows and columns beyond the end repeat the last one, and `k` gives zeros.
  auto fetch = [&](const Size &step) {
    Size start = code.clamp(step, steps) * shape.depth;
    auto padded = [&](const Size &k, function_ref<Value(const Size &)> read) {
      Value value = read(code.clamp(start + k, depth));
      return code.selectBelow(start + k, depth, value,
                              code.zero(value.getType()));
    };
    Values values = tile.lhs.fetch(
        code, isLhsAlongDepth, [&](const Size &i, const Size &k) {
          Size row = code.clamp(corner.end()[-2] + i, contraction.rows);
          return padded(k, [&](const Size &at) {
            return readLhs(code, batch, row, at, shape.element);
          });
        });
    lhsCount = values.size();
    values.append(tile.rhs.fetch(
        code, isRhsAlongDepth, [&](const Size &j, const Size &k) {
          Size column = code.clamp(corner.back() + j, contraction.columns);
          return padded(k, [&](const Size &at) {
            return readRhs(code, batch, at, column, shape.element);
          });
        }));
    return values;
  };

  // A processor would only have to store what it fetched ahead.
  bool fetchesAhead = !plan.target.isProcessor;
  Values state = tile.zeroSums();
  size_t sumCount = state.size();
  if (fetchesAhead)
    state.append(fetch(first));
  state = code.loop(first, end, state, [&](const Size &step, Values sums) {
    Values staged = fetchesAhead ? Values(ArrayRef(sums).drop_front(sumCount))
                                 : fetch(step);
    sums.truncate(sumCount);
    tile.lhs.put(code, isLhsAlongDepth, ArrayRef(staged).take_front(lhsCount));
    tile.rhs.put(code, isRhsAlongDepth, ArrayRef(staged).drop_front(lhsCount));
    code.barrier();
    Values next = fetchesAhead ? fetch(step + 1) : Values();
    sums = tile.accumulate(std::move(sums));
    code.barrier();
    sums.append(next);
    return sums;
  });
  state.truncate(sumCount);
  return state;
}

void ContractionKernel::launchTiles(const Sums &sums) {
  shape =
      chooseTile(usesTensorCores ? elementOf(contraction.lhs()) : sums.type);
  Shape groups =
      join(contraction.batches, ceilDiv(contraction.rows, shape.height),
           ceilDiv(contraction.columns, shape.width));
  Size tiles = product(groups), steps = ceilDiv(depth, shape.depth);
  // A sum of more terms than the first would lose its later ones.
  constexpr int64_t mostTerms = 4096, fewestTerms = 128, groupsForUnit = 2;
  Size chunkCount =
      max(min(floorDiv(groupsForUnit * plan.target.units, max(tiles, 1)),
              floorDiv(depth, fewestTerms)),
          max(ceilDiv(depth, mostTerms), 1));
  Chunks chunks(plan, step, sums, chunkCount);

  GpuKernel code(plan, step.stage);
  groups.insert(groups.begin(), code.fromHost(chunkCount, 1));
  Size stepsForEach = code.fromHost(ceilDiv(steps, chunkCount), 0);
  auto emitGroup = [&](const Size &group) {
    Index corner = code.decode(group, groups);
    Size chunk = corner.front(), first = chunk * stepsForEach;
    corner.erase(corner.begin());
    corner.end()[-2] *= shape.height;
    corner.back() *= shape.width;
    Tile tile(code, plan.target, shape);
    Values zeros = tile.zeroSums();
    Values totals = code.ifBelow(
        0, depth, ValueRange(zeros).getTypes(),
        [&] {
          return sumTile(code, tile, corner, first,
                         min(first + stepsForEach, steps));
        },
        [&] { return zeros; });
    chunks.store(code, chunk, [&](Chunks::Store store) {
      tile.forEach(totals, [&](const Size &i, const Size &j, Value sum) {
        Size row = corner.end()[-2] + i, column = corner.back() + j;
        code.ifBelow(row, contraction.rows, [&] {
          code.ifBelow(column, contraction.columns, [&] {
            store(join(ArrayRef(corner).drop_back(2),
                       code.name(row, 0, contraction.rows - 1),
                       code.name(column, 0, contraction.columns - 1)),
                  sum);
          });
        });
      });
    });
  };
  code.launch(tiles * chunkCount, kTileThreads, plan.threads() / kTileThreads,
              emitGroup);
  chunks.launchTotals();
}

ContractionKernel::ContractionKernel(GpuPlan &plan, const Step &step)
    : plan(plan), step(step),
      contraction(step.chain.anchor, plan.schedule.sizes),
      depthOrder(byFallingStride(plan.schedule.depthStrides(contraction))),
      depth(product(contraction.depth)) {
  constexpr int64_t few = 4;
  isThin = contraction.rows.isAtMost(few) || contraction.columns.isAtMost(few);
  Type element = elementOf(contraction.lhs());
  usesTensorCores =
      !isThin && plan.backEnd.hasTensorCores() && widened(element) != element;
  isRhsAlongDepth = liesAlongDepth(/*isLeft=*/false);

  // Every row of tiles reads the right operand, and must not compute it anew.
  const Schedule &schedule = plan.schedule;
  if (schedule.staging.isWorthKeeping(contraction.rhs()))
    pack(Stage::Prepare);
  else if (!schedule.locate(contraction.rhs(), anyIndex(schedule.sizes.shapeOf(
                                                   contraction.rhs()))))
    pack(step.stage);

  auto toAnchor = [&](const Index &sum) {
    return contraction.resultIndex(ArrayRef(sum).drop_back(2), sum.end()[-2],
                                   sum.back());
  };
  Sums sums{join(contraction.batches, contraction.rows, contraction.columns),
            toAnchor, core::Combiner::Sum,
            widened(elementOf(step.chain.anchor->getResult(0)))};
  if (isThin)
    launchThin(sums);
  else
    launchTiles(sums);
}

void emitContraction(GpuPlan &plan, const Step &step) {
  ContractionKernel kernel(plan, step);
}

} // namespace taper::codegen
