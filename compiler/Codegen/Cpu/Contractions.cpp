// The template for matrix products and convolutions.
//
// An item multiplies a block of rows by one panel, tile by tile. Consecutive
// items take the same rows, which stay in the cache, and the next panel, which
// was prefetched meanwhile.
#include "compiler/Codegen/Cpu/Arithmetic.h"
#include "compiler/Codegen/Cpu/Evaluator.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Cpu/Tiling.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

using namespace mlir;

namespace taper::codegen {

/// A sum of more terms than the first is broken into runs of the second.
static constexpr int64_t kLongestUnbroken = 512, kRun = 256;

namespace {

/// Where a panel's elements are, to be read or to be prefetched.
struct Panel {
  Pointer base;
  Size offset;
  /// The distance between rows.
  Size stride;
};

/// How far the loops over `k` have come.
struct Position {
  Position enter(const Tiling::Loop &loop, const Size &k) const {
    return {lhsOffset + k * loop.stride, panelRow * loop.trips + k};
  }

  Size lhsOffset, panelRow;
};

class ContractionKernel {
public:
  ContractionKernel(Plan &plan, const Step &step, const Tiling &tiling);

private:
  bool isRhsSmall() const;
  void chooseBlocks();
  View packAhead(Stage stage);
  std::optional<Panel> findUnpacked(const Index &batch, const Size &panel);
  void emitItem(const Size &item);
  void emitTile(const Size &firstRow, int64_t height, const Size &tileInBlock);
  Values zeroSums();
  void sumInRuns(size_t level, const Position &outer);
  Values sumOverDepth(size_t level, const Position &outer, const Size &first,
                      const Size &count, Values sums);
  Values accumulate(const Position &at, Values sums);
  void spill(const Values &sums, bool adds);
  void prefetchFor(const Size &panelRow);
  void emitEpilogue(const Size &firstRow, const Size &height,
                    const Size &panel);

  Plan &plan;
  const Step &step;
  const Tiling &tiling;
  const Contraction &contraction;
  Type sumType;
  Size tiles, blocks, tilesPerBlock;
  /// The packed right operand; without it, each item packs its own panel.
  std::optional<View> packed;
  KernelBuilder code;
  Evaluator evaluator;

  // The state of the item and of the tile being emitted.
  Index batch;
  Panel current;
  std::optional<Panel> next;
  Pointer lhs, tile;
  Shape lhsRows;
  Size rowsBefore;
};

} // namespace

/// Whether all panels of a batch stay in the second-level cache.
bool ContractionKernel::isRhsSmall() const {
  constexpr int64_t bytes = 160 << 10;
  return estimate(tiling.panelSize * tiling.panels) * byteWidth(sumType) <=
         bytes;
}

void ContractionKernel::chooseBlocks() {
  // Every block reads all panels, so large ones call for tall blocks.
  int64_t blockRows = isRhsSmall() ? 48 : 256;
  if (!packed)
    blockRows = 256;
  tiles = ceilDiv(contraction.rows, tiling.height);
  blocks = ceilDiv(tiles, llvm::divideCeil(blockRows, tiling.height));
  tilesPerBlock = ceilDiv(tiles, blocks);
}

View ContractionKernel::packAhead(Stage stage) {
  Shape shape = contraction.batches;
  shape.push_back(tiling.panels);
  Size count = product(shape);
  View view{plan.schedule.addBuffer({Buffer::Role::Temporary,
                                     0,
                                     stage,
                                     tiling.sumType,
                                     {count, tiling.panelSize}}),
            0,
            {}};
  KernelBuilder packer(plan, stage, tiling.lanes);
  packer.launch(count, tiling.depth * tiling.vectors * 2,
                [&](const Size &item) {
                  Index index = packer.decode(item, shape);
                  Size panel = index.back();
                  index.pop_back();
                  packPanel(packer, tiling, index, panel, packer.output(view),
                            item * tiling.panelSize);
                });
  return view;
}

/// The memory that packing `panel` will read, if it is laid out simply.
std::optional<Panel> ContractionKernel::findUnpacked(const Index &batch,
                                                     const Size &panel) {
  Size k = Size::symbol(Size(0), tiling.depth - 1), column = Size::symbol();
  auto at = plan.schedule.locate(
      contraction.rhs(),
      contraction.rhsIndex(batch, delinearise(k, contraction.depth), column));
  if (!at)
    return std::nullopt;
  std::optional<Size> down = at->distance.coefficientOf(k);
  std::optional<Size> across = at->distance.coefficientOf(column);
  if (!down || !across)
    return std::nullopt;
  Size start =
      at->distance - *down * k + *across * (panel * tiling.width - column);
  if (across->equals(1))
    return Panel{code.input(*at->view), start, *down};
  if (down->equals(1) && across->equals(tiling.depth))
    return Panel{code.input(*at->view), start, tiling.width};
  return std::nullopt;
}

/// The tiles of a block share the work of fetching the next panel, so that
/// memory is busy all the time rather than during the first tile alone.
void ContractionKernel::prefetchFor(const Size &panelRow) {
  if (!next)
    return;
  constexpr int64_t scale = 1 << 16;
  Size share = code.name(ceilDiv(scale, tilesPerBlock), 0, scale);
  Size progress = code.name(rowsBefore + panelRow, 0, INT64_MAX);
  Size row = floorDiv(progress * share, scale);
  code.prefetch(next->base, next->offset + row * next->stride);
}

Values ContractionKernel::accumulate(const Position &at, Values sums) {
  code.withLanes(code.width, [&](const Size &lane) {
    Values rhs;
    for (int64_t vector = 0; vector < tiling.vectors; ++vector)
      rhs.push_back(code.load(current.base, current.offset +
                                                at.panelRow * current.stride +
                                                vector * code.width + lane));
    Value *sum = sums.begin();
    for (const Size &row : lhsRows) {
      Value factor =
          code.spread(emitConversion(code, code.load(lhs, row + at.lhsOffset),
                                     tiling.element, tiling.sumType));
      for (Value vector : rhs) {
        *sum = code.multiplyAdd(factor, vector, *sum);
        ++sum;
      }
    }
  });
  return sums;
}

/// Adds `count` trips of one loop over `k`, with all the loops inside it.
Values ContractionKernel::sumOverDepth(size_t level, const Position &outer,
                                       const Size &first, const Size &count,
                                       Values sums) {
  const Tiling::Loop &loop = tiling.loops[level];
  auto trip = [&](const Size &k, Values carried) {
    Position at = outer.enter(loop, first + k);
    if (level + 1 == tiling.loops.size())
      return accumulate(at, std::move(carried));
    return sumOverDepth(level + 1, at, 0, tiling.loops[level + 1].trips,
                        std::move(carried));
  };
  if (level + 1 < tiling.loops.size())
    return code.loop(0, count, std::move(sums), trip);

  constexpr int64_t unroll = 4;
  Size groups = floorDiv(count, unroll);
  sums = code.loop(
      0, groups, std::move(sums), [&](const Size &group, Values carried) {
        prefetchFor(outer.enter(loop, first + group * unroll).panelRow);
        return code.loop(group * unroll, (group + 1) * unroll,
                         std::move(carried), trip, unroll);
      });
  return code.loop(groups * unroll, count, std::move(sums), trip, unroll);
}

/// One long chain of additions would lose its later terms, so the registers are
/// added to the stack, and start again from zero, every so often.
void ContractionKernel::sumInRuns(size_t level, const Position &outer) {
  const Tiling::Loop &loop = tiling.loops[level];
  Size inner = 1;
  for (const Tiling::Loop &deeper :
       ArrayRef(tiling.loops).drop_front(level + 1))
    inner *= deeper.trips;
  if (!inner.isAtMost(kRun)) {
    code.loop(0, loop.trips, [&](const Size &k) {
      sumInRuns(level + 1, outer.enter(loop, k));
    });
    return;
  }
  int64_t trips = kRun / estimate(inner);
  code.loop(0, ceilDiv(loop.trips, trips), [&](const Size &run) {
    Size count = code.name(min(loop.trips - run * trips, trips), 1, trips);
    spill(sumOverDepth(level, outer, run * trips, count, zeroSums()),
          /*adds=*/true);
  });
}

Values ContractionKernel::zeroSums() {
  return Values(lhsRows.size() * tiling.vectors,
                code.zero(code.vectorOf(sumType)));
}

/// The sums go to the stack, so that tiles of both heights share one epilogue,
/// and that has all the registers to itself.
void ContractionKernel::spill(const Values &sums, bool adds) {
  code.withLanes(code.width, [&](const Size &lane) {
    for (auto [number, sum] : llvm::enumerate(sums)) {
      Size at = number * code.width + lane;
      code.store(adds ? emitArithmetic(code, core::Elementwise::Add,
                                       tiling.sumType,
                                       {code.load(tile, at), sum})
                      : sum,
                 tile, at);
    }
  });
}

void ContractionKernel::emitTile(const Size &firstRow, int64_t height,
                                 const Size &tileInBlock) {
  Size lastRow = contraction.rows - 1;
  Size start = code.name(firstRow, 0, lastRow);
  lhsRows.clear();
  for (int64_t offset = 0; offset < height; ++offset) {
    // A tile that overhangs a dynamic number of rows repeats the last one.
    Size row = contraction.rows.isConstant()
                   ? start + offset
                   : code.name(min(start + offset, lastRow), 0, lastRow);
    Schedule::Location at = *plan.schedule.locate(
        contraction.lhs(),
        contraction.lhsIndex(batch, row, Index(contraction.depth.size())));
    lhs = code.input(*at.view);
    lhsRows.push_back(at.distance);
  }
  rowsBefore = tileInBlock * tiling.depth;
  if (tiling.depth.isAtMost(kLongestUnbroken)) {
    spill(sumOverDepth(0, {}, 0, tiling.loops.front().trips, zeroSums()),
          /*adds=*/false);
    return;
  }
  spill(zeroSums(), /*adds=*/false);
  sumInRuns(0, {});
}

void ContractionKernel::emitEpilogue(const Size &firstRow, const Size &height,
                                     const Size &panel) {
  code.loop(0, height, [&](const Size &offset) {
    Size row = code.name(firstRow + offset, 0, contraction.rows - 1);
    code.vectorLoop(
        contraction.columns, panel * tiling.vectors, tiling.vectors,
        [&](const Size &column) {
          Value sum = code.load(tile, (offset - panel) * tiling.width + column);
          evaluator.finish(
              step, contraction.resultIndex(batch, row, column),
              emitConversion(code, sum, tiling.sumType, tiling.element));
        },
        tiling.vectors);
  });
}

void ContractionKernel::emitItem(const Size &item) {
  Shape shape = contraction.batches;
  shape.insert(shape.end(), {blocks, tiling.panels});
  batch = code.decode(item, shape);
  Size panel = batch.back(), block = batch[batch.size() - 2];
  batch.resize(contraction.batches.size());

  if (packed) {
    Size number = linearise(batch, contraction.batches) * tiling.panels + panel;
    current = {code.input(*packed), number * tiling.panelSize, tiling.width};
    if (!isRhsSmall())
      next = {current.base, current.offset + tiling.panelSize, tiling.width};
  } else {
    current = {code.scratch(sumType, tiling.panelSize), 0, tiling.width};
    packPanel(code, tiling, batch, panel, current.base, 0);
    if (!isRhsSmall())
      next = findUnpacked(batch, panel + 1);
  }

  tile = code.allocate(sumType, tiling.height * tiling.width);
  Size firstTile = block * tilesPerBlock;
  Size count = min(tilesPerBlock, tiles - firstTile);
  code.loop(0, count, [&](const Size &tileInBlock) {
    Size number = code.name(firstTile + tileInBlock, 0, tiles - 1);
    int64_t tall = tiling.height;
    if (!contraction.rows.isConstant()) {
      emitTile(number * tall, tall, tileInBlock);
      emitEpilogue(number * tall, min(tall, contraction.rows - number * tall),
                   panel);
      return;
    }
    // The later tiles are one row shorter, so that none overhangs.
    Size tallTiles = contraction.rows - tiles * (tall - 1);
    Size firstRow = number * (tall - 1) + min(number, tallTiles);
    code.ifBelow(
        number, tallTiles, [&] { emitTile(firstRow, tall, tileInBlock); },
        [&] { emitTile(firstRow, tall - 1, tileInBlock); });
    emitEpilogue(firstRow, tall - 1 + max(min(tallTiles - number, 1), 0),
                 panel);
  });
}

ContractionKernel::ContractionKernel(Plan &plan, const Step &step,
                                     const Tiling &tiling)
    : plan(plan), step(step), tiling(tiling), contraction(tiling.contraction),
      sumType(lowering::toSignless(tiling.sumType)),
      code(plan, step.stage, tiling.lanes), evaluator(code) {
  // With few rows, each panel is used once, and best packed just before that.
  constexpr int64_t fewRows = 256;
  if (plan.schedule.staging.isWorthKeeping(contraction.rhs()))
    packed = packAhead(Stage::Prepare);
  else if (estimate(contraction.rows) > fewRows &&
           contraction.rows.isConstant())
    packed = packAhead(step.stage);
  chooseBlocks();
  code.launch(product(contraction.batches) * blocks * tiling.panels,
              tilesPerBlock * (tiling.depth + 8) *
                  std::max<int64_t>(tiling.height * tiling.vectors / 2, 4),
              [&](const Size &item) { emitItem(item); });
}

void emitContraction(Plan &plan, const Step &step) {
  Tiling tiling(plan, step.chain.anchor);
  ContractionKernel kernel(plan, step, tiling);
}

} // namespace taper::codegen
