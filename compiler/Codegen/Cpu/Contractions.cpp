// The template for matrix products and convolutions.
//
// A thread multiplies a block of rows by one panel, tile by tile. It goes on
// with the same rows, which stay in the cache, and the next panel, which was
// prefetched meanwhile. An item is one tile, so that threads finish together,
// unless it has to pack its panel first.
#include "compiler/Codegen/Cpu/Prefetches.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Cpu/Tiles.h"
#include "compiler/Codegen/Cpu/Tiling.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

using namespace mlir;

namespace taper::codegen {

namespace {

/// Where a panel's elements are, to be read or to be prefetched.
using Panel = Rows;

/// How far the loops over `k` have come.
struct Position {
  Position enter(const Tiling::Loop &loop, const Size &k) const {
    return {lhsOffset + k * loop.stride, panelRow * loop.trips + k};
  }

  Size lhsOffset, panelRow;
};

class ContractionKernel {
public:
  ContractionKernel(CpuPlan &plan, const Step &step, const Tiling &tiling);

private:
  bool isRhsSmall() const;
  int64_t halfHeight() const { return (tiling.height + 1) / 2; }
  void coverRows();
  void chooseBlocks();
  View packAhead(Stage stage);
  std::optional<Panel> findUnpacked(const Index &batch, const Size &panel);
  void emitItem(const Size &item);
  void computeTile(const Size &block, const Size &tileInBlock,
                   const Size &panel);
  void emitTile(const Size &firstRow, int64_t height, const Size &tileInBlock,
                bool mayOverhang = false);
  Values zeroSums();
  void sumInRuns(size_t level, const Position &outer);
  Values sumOverDepth(size_t level, const Position &outer, const Size &first,
                      const Size &count, Values sums);
  Values accumulate(const Position &at, Values sums);
  void spill(const Values &sums, bool adds);
  void prefetchPanel(const Size &panelRow, int64_t count);
  bool isLhsStreamed() const;
  void prefetchRows(const Size &panelRow, int64_t count);
  void emitEpilogue(const Size &firstRow, const Size &height,
                    const Size &panel);
  void prefetchEpilogue(const Size &firstRow, const Size &height,
                        const Size &panel);

  CpuPlan &plan;
  const Step &step;
  const Tiling &tiling;
  const Contraction &contraction;
  Type sumType;
  Size tiles, tallTiles, shortHeight, tilesPerBlock;
  /// 1 if the short tiles have half the height, and may overhang; else 0.
  Size needsHalves;
  /// The batches, the blocks, the panels, and the tiles if an item is one.
  Shape items;
  /// The packed right operand; without it, each item packs its own panel.
  std::optional<View> packed;
  CpuKernel code;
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
  return estimate(tiling.panelSize * tiling.panels) * byteWidth(sumType) <=
         plan.machine.cacheBytes / 3;
}

/// Tall tiles come first, and those after them are one row shorter. A few
/// dynamic rows may not be covered so, and then end in tiles of half the
/// height.
void ContractionKernel::coverRows() {
  int64_t tall = tiling.height;
  tiles = ceilDiv(contraction.rows, tall);
  tallTiles = contraction.rows - tiles * (tall - 1);
  shortHeight = tall - 1;
  if (contraction.rows.isConstant() || tall == 1)
    return;
  needsHalves = min(max(-tallTiles, 0), 1);
  Size rest = contraction.rows - (tiles - 1) * tall;
  tallTiles = max(tallTiles, 0) + needsHalves * (tiles - 1);
  tiles += needsHalves * (ceilDiv(rest, halfHeight()) - 1);
  shortHeight -= needsHalves * (tall - 1 - halfHeight());
}

void ContractionKernel::chooseBlocks() {
  // Every block reads all panels, so large ones call for tall blocks.
  int64_t blockRows = packed && isRhsSmall() ? 48 : 256;
  coverRows();
  Size blocks = ceilDiv(tiles, llvm::divideCeil(blockRows, tiling.height));
  tilesPerBlock = ceilDiv(tiles, blocks);
  items = contraction.batches;
  items.insert(items.end(),
               {blocks, tiling.panels, packed ? tilesPerBlock : Size(1)});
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
  CpuKernel packer(plan, stage, tiling.lanes, "packing");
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

/// Comes before each `count` rows of a panel. The tiles of a block share the
/// work of fetching the next panel, so that memory is busy all the time rather
/// than during the first tile alone.
void ContractionKernel::prefetchPanel(const Size &panelRow, int64_t count) {
  if (!next)
    return;
  int64_t line = kCacheLine / byteWidth(sumType);
  int64_t linesInRow = llvm::divideCeil(tiling.width, line);
  // A dynamic tile may be alone, and to fetch a line twice costs little.
  int64_t fewestTiles =
      tilesPerBlock.isConstant() ? estimate(tilesPerBlock) : 1;
  auto need = packed && fewestTiles == 1 ? CodeBuilder::Need::Soon
                                         : CodeBuilder::Need::Later;
  constexpr int64_t scale = 1 << 16;
  Size share = code.name(ceilDiv(scale * linesInRow, tilesPerBlock), 0,
                         scale * linesInRow);
  Size progress = code.name(rowsBefore + panelRow, 0, INT64_MAX);
  Size first = code.name(floorDiv(progress * share, scale), 0, INT64_MAX);
  int64_t lines = llvm::divideCeil(count * linesInRow, fewestTiles);
  for (int64_t number = 0; number < lines; ++number)
    code.prefetch(next->base,
                  next->at(floorDiv(first + number, linesInRow)) +
                      mod(first + number, linesInRow) * line,
                  need);
}

/// Whether the left operand outgrows the cache, and its rows follow each other.
bool ContractionKernel::isLhsStreamed() const {
  Size row = anyIndex({contraction.rows}).front();
  Schedule::Location at = *plan.schedule.locate(
      contraction.lhs(),
      contraction.lhsIndex(anyIndex(contraction.batches), row,
                           Index(contraction.depth.size())));
  std::optional<Size> stride = at.distance.coefficientOf(row);
  return isLarge(code, *at.view) && stride && stride->equals(tiling.depth);
}

/// Fetches as much of the next tile's rows as `count` steps read of this one's.
/// They are too short for the processor to see streams in them.
void ContractionKernel::prefetchRows(const Size &panelRow, int64_t count) {
  if (!isLhsStreamed())
    return;
  int64_t height = std::ssize(lhsRows);
  Size ahead = lhsRows.front() + (tiling.depth + panelRow) * height;
  for (int64_t at = 0; at < count * height;
       at += kCacheLine / byteWidth(tiling.element))
    code.prefetch(lhs, ahead + at, CodeBuilder::Need::Later);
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
        Size row = outer.enter(loop, first + group * unroll).panelRow;
        prefetchPanel(row, unroll);
        prefetchRows(row, unroll);
        return code.loop(group * unroll, (group + 1) * unroll,
                         std::move(carried), trip, unroll);
      });
  return code.loop(groups * unroll, count, std::move(sums), trip, unroll);
}

/// The registers are added to the stack, and start again from zero, after each
/// run.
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
                                 const Size &tileInBlock, bool mayOverhang) {
  Size lastRow = contraction.rows - 1;
  Size start = code.name(firstRow, 0, lastRow), first;
  lhsRows.clear();
  for (int64_t offset = 0; offset < height; ++offset) {
    // What overhangs repeats the last row.
    Size row = mayOverhang ? code.name(min(start + offset, lastRow), 0, lastRow)
                           : start + offset;
    Schedule::Location at = *plan.schedule.locate(
        contraction.lhs(),
        contraction.lhsIndex(batch, row, Index(contraction.depth.size())));
    lhs = code.input(*at.view);
    // Rows at fixed distances from each other share a register.
    Size gap = offset ? at.distance - first : Size(0);
    if (!offset)
      first = at.distance;
    lhsRows.push_back(offset && gap.isConstant() ? lhsRows.front() + gap
                                                 : code.pin(at.distance));
  }
  rowsBefore = code.pin(tileInBlock * tiling.depth);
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

/// The sums then hide the wait for a residual, and for the result's own lines.
void ContractionKernel::prefetchEpilogue(const Size &firstRow,
                                         const Size &height,
                                         const Size &panel) {
  int64_t line = kCacheLine / byteWidth(tiling.element);
  code.loop(0, height, [&](const Size &offset) {
    Size row = code.name(firstRow + offset, 0, contraction.rows - 1);
    for (int64_t column = 0; column < tiling.width; column += line)
      prefetchFinish(
          code, step,
          contraction.resultIndex(batch, row, panel * tiling.width + column));
  });
}

void ContractionKernel::computeTile(const Size &block, const Size &tileInBlock,
                                    const Size &panel) {
  Size number = code.name(block * tilesPerBlock + tileInBlock, 0, tiles - 1);
  int64_t tall = tiling.height;
  Size firstRow =
      number * shortHeight + min(number, tallTiles) * (tall - shortHeight);
  Size isTall = max(min(tallTiles - number, 1), 0);
  Size height = shortHeight + isTall * (tall - shortHeight);
  if (!contraction.rows.isConstant())
    height = min(height, contraction.rows - firstRow);
  Size results =
      product(contraction.batches) * contraction.rows * contraction.columns;
  code.ifBelow(plan.machine.cacheBytes / byteWidth(tiling.element), results,
               [&] { prefetchEpilogue(firstRow, height, panel); });
  auto emitShort = [&] {
    if (needsHalves.equals(0))
      return emitTile(firstRow, tall - 1, tileInBlock);
    code.ifBelow(
        0, needsHalves,
        [&] {
          emitTile(firstRow, halfHeight(), tileInBlock, /*mayOverhang=*/true);
        },
        [&] { emitTile(firstRow, tall - 1, tileInBlock); });
  };
  if (tall == 1)
    emitTile(firstRow, tall, tileInBlock);
  else
    code.ifBelow(
        number, tallTiles, [&] { emitTile(firstRow, tall, tileInBlock); },
        emitShort);
  emitEpilogue(firstRow, height, panel);
}

void ContractionKernel::emitItem(const Size &item) {
  batch = code.decode(item, items);
  Size block = batch.end()[-3], panel = batch.end()[-2];
  Size tileInBlock = batch.back();
  batch.resize(contraction.batches.size());
  tile = code.allocate(sumType, tiling.height * tiling.width);
  Size count = min(tilesPerBlock, tiles - block * tilesPerBlock);

  if (packed) {
    Size number = linearise(batch, contraction.batches) * tiling.panels + panel;
    current = {code.input(*packed), code.pin(number * tiling.panelSize),
               tiling.width};
    // A lone tile fetches its own further rows instead.
    Size near = kReadAhead / byteWidth(sumType);
    Size distance = near + (tiling.panelSize - near) * min(tiles - 1, 1);
    if (!isRhsSmall())
      next = {current.base, current.offset + code.pin(distance), tiling.width};
    code.ifBelow(tileInBlock, count,
                 [&] { computeTile(block, tileInBlock, panel); });
    return;
  }
  current = {code.scratch(sumType, tiling.panelSize), 0, tiling.width};
  packPanel(code, tiling, batch, panel, current.base, 0);
  if (!isRhsSmall())
    next = findUnpacked(batch, panel + 1);
  code.loop(0, count, [&](const Size &at) { computeTile(block, at, panel); });
}

ContractionKernel::ContractionKernel(CpuPlan &plan, const Step &step,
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
  code.launch(product(items),
              (packed ? Size(1) : tilesPerBlock) * (tiling.depth + 8) *
                  std::max<int64_t>(tiling.height * tiling.vectors / 2, 4),
              [&](const Size &item) { emitItem(item); });
}

void emitContraction(CpuPlan &plan, const Step &step) {
  Tiling tiling(plan, step.chain.anchor);
  ContractionKernel kernel(plan, step, tiling);
}

} // namespace taper::codegen
