// The template for 3x3 convolutions by Winograd's F(4x4, 3x3), after Lavin and
// Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
//
// A patch of 6x6 inputs gives 4x4 outputs in 36 products rather than 144. One
// kernel transforms the patches; a second multiplies, for each of the 36
// points, and transforms back. That one transforms the filter too, as it goes,
// since keeping the result would take four times the memory and the bandwidth.
//
// A NaN or an infinity would spread over its whole patch, and rounding errors
// do. So a patch that is not finite is summed again, directly, and so is the
// row of an output that is faint beside the others of its patch.
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Cpu/Tiles.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Codegen/Kernel/Formulas.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

using enum core::Elementwise;

static constexpr int64_t kTaps = 3, kOut = 4, kIn = 6, kPoints = kIn * kIn;
/// The polynomials are evaluated at 0, ±a, ±b and infinity. These points lose
/// fewer bits than ±1 and ±2, and their powers are exact.
static constexpr double kA = 0.625, kB = 1.5, kA2 = kA * kA, kB2 = kB * kB;
/// The channels that are summed in one chain. The transform back magnifies the
/// rounding errors of the sums, so they are short.
static constexpr int64_t kChain = 32;
/// An output under this share of its patch's mean magnitude may be mostly
/// rounding error. Random data has one in some 25,000.
static constexpr double kFaint = 0x1p-14;

//===-- Transforms --------------------------------------------------------===//

using Transform = function_ref<Values(const Values &)>;

/// Transforms the rows of a square, and then its columns. It comes and goes by
/// rows. `read` is called as late as possible, to spare registers.
static void transformSquare(int64_t size, Transform transform,
                            function_ref<Value(int64_t, int64_t)> read,
                            function_ref<void(int64_t, int64_t, Value)> write) {
  SmallVector<Values> rows;
  for (int64_t row = 0; row < size; ++row)
    rows.push_back(transform(llvm::map_to_vector(
        llvm::seq(size), [&](int64_t column) { return read(row, column); })));
  for (int64_t column = 0; column < std::ssize(rows.front()); ++column) {
    Values line = transform(llvm::map_to_vector(
        rows, [&](const Values &row) { return row[column]; }));
    for (auto [row, value] : llvm::enumerate(line))
      write(static_cast<int64_t>(row), column, value);
  }
}

static Values transformInput(const Formulas &f, const Values &d) {
  auto end = [&](int i) {
    return f.scale(kA2 * kB2, d[i], f.scale(-kA2 - kB2, d[i + 2], d[i + 4]));
  };
  Values points = {end(0)};
  for (auto [point, other] : {std::pair(kA, kB2), std::pair(kB, kA2)}) {
    Value even = f.scale(-other, d[2], d[4]), odd = f.scale(-other, d[1], d[3]);
    points.append({f.scale(point, odd, even), f.scale(-point, odd, even)});
  }
  points.push_back(end(1));
  return points;
}

static Values transformFilter(const Formulas &f, const Values &g) {
  Values points = {g[0]};
  for (double point : {kA, kB}) {
    Value even = f.scale(point * point, g[2], g[0]);
    points.append({f.scale(point, g[1], even), f.scale(-point, g[1], even)});
  }
  points.push_back(g[2]);
  return points;
}

/// It holds the divisors of the interpolation too.
static Values transformOutput(const Formulas &f, const Values &m) {
  constexpr double atZero = 1 / (kA2 * kB2), atA = 1 / (2 * kA2 * (kA2 - kB2)),
                   atB = 1 / (2 * kB2 * (kB2 - kA2));
  auto join = [&](double factor, core::Elementwise kind, int first) {
    return f(Mul, {f.number(factor), f(kind, {m[first], m[first + 1]})});
  };
  Value evenA = join(atA, Add, 1), oddA = join(atA * kA, Sub, 1);
  Value evenB = join(atB, Add, 3), oddB = join(atB * kB, Sub, 3);
  return {f.scale(atZero, m[0], f(Add, {evenA, evenB})), f(Add, {oddA, oddB}),
          f.scale(kA2, evenA, f(Mul, {f.number(kB2), evenB})),
          f.scale(kA2, oddA, f.scale(kB2, oddB, m[5]))};
}

//===-- Kernels -----------------------------------------------------------===//

namespace {

class WinogradKernels {
public:
  WinogradKernels(CpuPlan &plan, const Step &step);

private:
  void chooseTile();
  View addBuffer(Stage stage, Shape shape);
  void packFilter();
  Index locate(CodeBuilder &code, int64_t axis, const Size &first) const;
  void transformPatches();
  void transformTaps(CpuKernel &code, const Size &row, const Rows &taps,
                     const Size &depth, const Rows &result);
  void multiplyAndFinish();
  void finishPatch(CpuKernel &code, const Size &patch, const Size &panel,
                   const Rows &points);
  Values sumDirectly(CpuKernel &code, Evaluator &evaluator, const Index &first,
                     const Size &panel);

  CpuPlan &plan;
  const Step &step;
  Value input, filter;
  Shape inputShape, resultShape;
  /// The batch, and the patches down and across.
  Shape patches;
  int64_t channels, features, lanes;
  /// A tile is `height` patches by `width` features.
  int64_t height, width, panels;
  Size tiles, blocks, tilesPerBlock;
  /// The filter, by panel, channel, tap and feature.
  View packed;
  /// By block, chain, point, and then patch and channel together.
  View transformed;
};

} // namespace

static Shape countPatches(const Shape &result) {
  return {result[0], ceilDiv(result[2], kOut), ceilDiv(result[3], kOut)};
}

bool suitsWinograd(const CpuPlan &plan, Operation *op) {
  auto convolution = dyn_cast<core::ConvolutionOp>(op);
  auto isOne = [](int64_t step) { return step == 1; };
  if (!plan.machine.allowsWinograd || !convolution ||
      convolution.getGroups() != 1 || !elementOf(convolution).isF32() ||
      !llvm::all_of(convolution.getStrides(), isOne) ||
      !llvm::all_of(convolution.getDilations(), isOne) ||
      !convolution.getFilter().getType().hasStaticShape())
    return false;
  ArrayRef<int64_t> filter = convolution.getFilter().getType().getShape();
  if (filter.drop_front(2) != ArrayRef{kTaps, kTaps})
    return false;
  // Cycles for one channel and one vector of features, with some margin.
  constexpr int64_t fewChannels = 32, forFilter = 130, forPatch = 64;
  const Shape &result = plan.schedule.sizes.shapeOf(convolution);
  int64_t patches = estimate(product(countPatches(result)));
  int64_t pixels = estimate(result[0] * result[2] * result[3]);
  return std::min(filter[0], filter[1]) >= fewChannels &&
         forFilter + forPatch * patches < kTaps * kTaps * pixels;
}

/// Takes the tile that covers the result in the fewest cycles.
void WinogradKernels::chooseTile() {
  // A tile that suits one image wastes no more on a batch of them.
  constexpr int64_t fewPatches = 4;
  int64_t rows = estimate(product(patches), /*each=*/1);
  if (rows < fewPatches)
    rows = estimate(product(patches));
  int64_t columns = llvm::divideCeil(features, lanes);
  int64_t best = INT64_MAX;
  // A row of points of the filter stays in the first-level cache.
  int64_t widest = std::min<int64_t>(32 / lanes, 4);
  for (int64_t wide = 1; wide <= widest; ++wide)
    for (int64_t high = 1;
         high <= 8 && (high + 1) * wide < plan.machine.vectorRegisters;
         ++high) {
      // Two multiplications or loads issue at once, with a latency of four.
      int64_t cycles = 4 * std::max<int64_t>(high * wide, 8) + high + wide;
      cycles *= llvm::divideCeil(rows, high) * llvm::divideCeil(columns, wide);
      if (cycles >= best)
        continue;
      best = cycles;
      height = high;
      width = wide * lanes;
    }
  panels = llvm::divideCeil(features, width);
  tiles = ceilDiv(product(patches), height);
  // Each block transforms the filter again, and its sums share the cache.
  int64_t mostPatches = plan.machine.cacheBytes / 4 / (kPoints * width * 4);
  blocks = ceilDiv(tiles, std::max<int64_t>(mostPatches / height, 1));
  tilesPerBlock = ceilDiv(tiles, blocks);
}

View WinogradKernels::addBuffer(Stage stage, Shape shape) {
  Shape strides = stridesOf(shape, rowMajor(shape.size()));
  return {plan.schedule.addBuffer({Buffer::Role::Temporary, 0, stage,
                                   elementOf(input), std::move(shape)}),
          0, std::move(strides)};
}

void WinogradKernels::packFilter() {
  Stage stage = plan.schedule.staging.isWorthKeeping(filter) ? Stage::Prepare
                                                             : step.stage;
  int64_t depth = channels * kTaps * kTaps;
  packed = addBuffer(stage, {panels, depth, width});
  auto indexOf = [&](const Size &k, const Size &feature) {
    Index index = delinearise(k, {channels, kTaps, kTaps});
    index.insert(index.begin(), feature);
    return index;
  };
  CpuKernel code(plan, stage, lanes, "packing");
  code.launch(panels, depth * width / 4, [&](const Size &panel) {
    packPanel(code, {filter, depth, features, indexOf, {}}, width / lanes,
              panel, code.output(packed), packed.distanceTo({panel, 0, 0}));
  });
}

/// A patch's inputs along one axis. What overhangs repeats the last.
Index WinogradKernels::locate(CodeBuilder &code, int64_t axis,
                              const Size &first) const {
  Index places;
  for (int64_t offset = 0; offset < kIn; ++offset) {
    Size at = first + offset, last = inputShape[axis] - 1;
    places.push_back(at.isAtMost(last) ? at
                                       : code.name(min(at, last), 0, last));
  }
  return places;
}

void WinogradKernels::transformPatches() {
  Size perBlock = tilesPerBlock * height;
  int64_t chains = llvm::divideCeil(channels, kChain);
  // The extra line keeps the points off each other's sets of the cache.
  transformed = addBuffer(step.stage, {blocks, chains, kPoints,
                                       perBlock * kChain + kCacheLine / 4});
  CpuKernel code(plan, step.stage, lanes, "transform");
  Evaluator evaluator(code);
  Formulas f(code);
  code.launch(tiles * height, 200 * channels / lanes, [&](const Size &item) {
    Index place = code.decode(item, {blocks, perBlock});
    // What overhangs repeats the last patch, and is dropped.
    Size count = product(patches);
    Index patch =
        code.decode(code.name(min(item, count - 1), 0, count - 1), patches);
    Index ys = locate(code, 2, patch[1] * kOut);
    Index xs = locate(code, 3, patch[2] * kOut);
    auto transform = [&](const Size &chain, const Size &channel) {
      transformSquare(
          kIn, [&](const Values &d) { return transformInput(f, d); },
          [&](int64_t y, int64_t x) {
            return evaluator.read(input, {patch[0], channel, ys[y], xs[x]});
          },
          [&](int64_t y, int64_t x, Value point) {
            evaluator.write(transformed,
                            {place[0], chain, y * kIn + x,
                             (place[1] - chain) * kChain + channel},
                            point);
          });
    };
    code.loop(0, chains, [&](const Size &chain) {
      code.vectorLoop(channels, chain * (kChain / lanes), kChain / lanes,
                      [&](const Size &channel) { transform(chain, channel); });
    });
  });
}

/// One row of a patch's outputs, from `first`. They share their loads.
Values WinogradKernels::sumDirectly(CpuKernel &code, Evaluator &evaluator,
                                    const Index &first, const Size &panel) {
  Index xs = locate(code, 3, first[3]);
  auto addRow = [&](const Size &channel, const Size &y, Values sums) {
    for (int64_t x = 0; x < kTaps; ++x) {
      Index place = {panel, (channel * kTaps + y) * kTaps + x,
                     first[1] - panel * width};
      Value tap = code.load(code.input(packed), packed.distanceTo(place));
      for (auto [sum, column] : llvm::zip(sums, llvm::drop_begin(xs, x)))
        sum = code.multiplyAdd(
            evaluator.read(input, {first[0], channel, first[2] + y, column}),
            tap, sum);
    }
    return sums;
  };
  return code.loop(
      0, channels, Values(kOut, code.spread(Formulas(code).number(0))),
      [&](const Size &channel, Values carried) {
        return code.loop(0, kTaps, std::move(carried),
                         [&](const Size &y, Values sums) {
                           return addRow(channel, y, std::move(sums));
                         });
      });
}

/// `points` has a row of products for each point.
void WinogradKernels::finishPatch(CpuKernel &code, const Size &patch,
                                  const Size &panel, const Rows &points) {
  Evaluator evaluator(code);
  Formulas f(code);
  Index at = code.decode(patch, patches);
  Pointer square = code.allocate(code.b.getF32Type(), kOut * kOut * lanes);
  auto along = [&](int64_t axis, CodeBuilder::Body body) {
    code.loop(0, min(resultShape[axis] - at[axis - 1] * kOut, kOut), body);
  };
  auto finishVector = [&](const Size &feature) {
    auto pixel = [&](const Size &y, const Size &x) {
      return Index{at[0], feature, at[1] * kOut + y, at[2] * kOut + x};
    };
    auto place = [&](const Size &y, const Size &x) {
      return (y * kOut + x) * lanes + mod(feature, lanes);
    };
    auto lesser = [&](Value lhs, Value rhs) {
      return f(Select, {f(Lt, {lhs, rhs}), lhs, rhs});
    };
    // The total is finite only if every output is.
    Value total = f.number(0), least = f.number(INFINITY);
    transformSquare(
        kIn, [&](const Values &m) { return transformOutput(f, m); },
        [&](int64_t y, int64_t x) {
          return code.load(points.base,
                           points.at(y * kIn + x) + feature - panel * width);
        },
        [&](int64_t y, int64_t x, Value output) {
          Value size = f(Abs, {output});
          total = f(Add, {total, size});
          least = lesser(size, least);
          code.store(output, square, place(y, x));
        });
    Value isLost = f.isNotFinite(total);
    Value faint = f(Mul, {total, f.number(kFaint / (kOut * kOut))});
    auto ifDoubtful = [&](Value size, function_ref<void()> then) {
      code.ifTrue(code.anyLane(emitArithmetic(code, Or, code.b.getI1Type(),
                                              {isLost, f(Lt, {size, faint})})),
                  then);
    };
    auto mendRow = [&](const Size &y) {
      Values smallest =
          code.loop(0, min(resultShape[3] - at[2] * kOut, kOut),
                    {code.spread(f.number(INFINITY))},
                    [&](const Size &x, const Values &before) {
                      return Values{lesser(
                          f(Abs, {code.load(square, place(y, x))}), before[0])};
                    });
      ifDoubtful(smallest[0], [&] {
        for (auto [x, sum] :
             llvm::enumerate(sumDirectly(code, evaluator, pixel(y, 0), panel)))
          code.store(sum, square, place(y, x));
      });
    };
    ifDoubtful(least, [&] { along(2, mendRow); });
    along(2, [&](const Size &y) {
      along(3, [&](const Size &x) {
        evaluator.finish(step, pixel(y, x), code.load(square, place(y, x)));
      });
    });
  };
  code.vectorLoop(features, panel * (width / lanes), width / lanes,
                  finishVector);
}

/// Makes one row of the filter's points, for `depth` channels. `taps` has a row
/// for each channel, and `result` for each point.
void WinogradKernels::transformTaps(CpuKernel &code, const Size &row,
                                    const Rows &taps, const Size &depth,
                                    const Rows &result) {
  Formulas f(code);
  // The transform is linear, so those of the unit vectors give its factors.
  Values factors;
  for (int64_t tap = 0; tap < kTaps; ++tap) {
    Values unit(kTaps, f.number(0));
    unit[tap] = f.number(1);
    Value factor = f.number(0);
    for (auto [number, point] : llvm::enumerate(transformFilter(f, unit))) {
      Value isRow = emitArithmetic(code, Eq, code.b.getIntegerType(64, true),
                                   {code.index(row), code.index(number)});
      factor = f(Select, {isRow, point, factor});
    }
    factors.push_back(factor);
  }
  auto transform = [&](const Size &channel, const Size &feature) {
    Values line;
    for (int64_t x = 0; x < kTaps; ++x) {
      auto tap = [&](int64_t y) {
        return code.load(taps.base,
                         taps.at(channel) + (y * kTaps + x) * width + feature);
      };
      line.push_back(code.multiplyAdd(
          factors[1], tap(1),
          code.multiplyAdd(factors[2], tap(2), f(Mul, {factors[0], tap(0)}))));
    }
    for (auto [x, point] : llvm::enumerate(transformFilter(f, line)))
      code.store(point, result.base, result.at(x) + channel * width + feature);
  };
  code.loop(0, depth, [&](const Size &channel) {
    code.vectorLoop(
        width, 0, width / lanes,
        [&](const Size &feature) { transform(channel, feature); },
        width / lanes);
  });
}

void WinogradKernels::multiplyAndFinish() {
  constexpr int64_t line = kCacheLine / 4;
  int64_t filterStride = kChain * width + line;
  Size pointStride = tilesPerBlock * height * width + line;
  CpuKernel code(plan, step.stage, lanes);
  Pointer scratch = code.scratch(code.b.getF32Type(),
                                 kIn * filterStride + kPoints * pointStride);
  Rows filterPoints{scratch, 0, filterStride};
  Rows points{scratch, filterPoints.at(kIn), pointStride};

  auto addChain = [&](const Size &block, const Size &count, const Size &panel,
                      const Size &chain) {
    Size depth =
        channels % kChain
            ? code.name(min(channels - chain * kChain, kChain), 1, kChain)
            : Size(kChain);
    Rows taps = Rows{code.input(packed), packed.distanceTo({panel, 0, 0}),
                     kTaps * kTaps * width}
                    .from(chain * kChain);
    auto multiply = [&](const Size &point, const Size &x, const Size &tile) {
      // The 36 points share the work of fetching the next chain's 9 taps.
      auto prefetch = [&](const Size &k) {
        code.prefetch(taps.base,
                      taps.at(kChain) + (point * kChain + k) * (width / 4),
                      CodeBuilder::Need::Later);
      };
      Tile{height,
           width / lanes,
           depth,
           {code.input(transformed),
            transformed.distanceTo(
                {block, chain, point, tile * height * kChain}),
            kChain},
           {scratch, filterPoints.at(x), width},
           {scratch, points.at(point) + tile * height * width, width},
           lanes,
           /*adds=*/true}
          .emit(code, prefetch);
    };
    code.loop(0, kIn, [&](const Size &y) {
      transformTaps(code, y, taps, depth, filterPoints);
      code.loop(0, kIn, [&](const Size &x) {
        code.loop(0, count,
                  [&](const Size &tile) { multiply(y * kIn + x, x, tile); });
      });
    });
  };
  code.launch(
      blocks * panels, kPoints * channels * height, [&](const Size &item) {
        Index at = code.decode(item, {blocks, panels});
        Size first = at[0] * tilesPerBlock, panel = at[1];
        Size count = min(tilesPerBlock, tiles - first);
        code.vectorLoop(kPoints * pointStride, [&](const Size &place) {
          code.store(code.zero(scratch.element), scratch,
                     points.offset + place);
        });
        code.loop(0, ceilDiv(channels, kChain), [&](const Size &chain) {
          addChain(at[0], count, panel, chain);
        });
        Size all = product(patches);
        code.loop(
            0, min(count * height, all - first * height), [&](const Size &row) {
              finishPatch(code, code.name(first * height + row, 0, all - 1),
                          panel, points.from(0, row * width));
            });
      });
}

WinogradKernels::WinogradKernels(CpuPlan &plan, const Step &step)
    : plan(plan), step(step), input(step.chain.anchor->getOperand(0)),
      filter(step.chain.anchor->getOperand(1)),
      inputShape(plan.schedule.sizes.shapeOf(input)),
      resultShape(plan.schedule.sizes.shapeOf(step.chain.anchor->getResult(0))),
      patches(countPatches(resultShape)),
      channels(core::getTensorType(filter).getDimSize(1)),
      features(core::getTensorType(filter).getDimSize(0)),
      lanes(defaultWidth(plan)) {
  chooseTile();
  packFilter();
  transformPatches();
  multiplyAndFinish();
}

void emitWinograd(CpuPlan &plan, const Step &step) {
  WinogradKernels kernels(plan, step);
}

} // namespace taper::codegen
