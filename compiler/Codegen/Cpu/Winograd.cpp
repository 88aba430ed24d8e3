// The template for 3x3 convolutions by Winograd's F(4x4, 3x3), after Lavin and
// Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
//
// A patch of 6x6 inputs gives 4x4 outputs in 36 products rather than 144. The
// filter is transformed at load. One kernel transforms the patches; a second
// multiplies, for each of the 36 points, and transforms back.
//
// A NaN or an infinity would spread over its whole patch, so an output that is
// not finite is summed again, directly.
#include "compiler/Codegen/Cpu/Evaluator.h"
#include "compiler/Codegen/Cpu/Formulas.h"
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Cpu/Tiles.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

using enum core::Elementwise;

static constexpr int64_t kTaps = 3, kOut = 4, kIn = 6, kPoints = kIn * kIn;
/// The polynomials are evaluated at 0, ±a, ±b and infinity. These points lose
/// fewer bits than ±1 and ±2, and their powers are exact.
static constexpr double kA = 0.625, kB = 1.5, kA2 = kA * kA, kB2 = kB * kB;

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

/// In f64, so that each transformed weight is rounded once.
static Values transformFilter(CodeBuilder &code, const Values &g) {
  auto evaluate = [&](double point, double divisor) {
    Value sum = code.zero(code.b.getF64Type());
    for (auto [power, tap] : llvm::enumerate(g))
      sum = code.multiplyAdd(
          emitConstant(
              code, code.b.getF64FloatAttr(std::pow(point, power) / divisor)),
          tap, sum);
    return sum;
  };
  double atA = 2 * kA2 * (kA2 - kB2), atB = 2 * kB2 * (kB2 - kA2);
  return {evaluate(0, kA2 * kB2), evaluate(kA, atA),  evaluate(-kA, atA),
          evaluate(kB, atB),      evaluate(-kB, atB), g[2]};
}

static Values transformOutput(const Formulas &f, const Values &m) {
  Value evenA = f(Add, {m[1], m[2]}), oddA = f(Sub, {m[1], m[2]});
  Value evenB = f(Add, {m[3], m[4]}), oddB = f(Sub, {m[3], m[4]});
  return {f(Add, {f(Add, {evenA, evenB}), m[0]}),
          f.scale(kA, oddA, f(Mul, {f.number(kB), oddB})),
          f.scale(kA2, evenA, f(Mul, {f.number(kB2), evenB})),
          f.scale(kA2 * kA, oddA, f.scale(kB2 * kB, oddB, m[5]))};
}

//===-- Kernels -----------------------------------------------------------===//

namespace {

class WinogradKernels {
public:
  WinogradKernels(Plan &plan, const Step &step);

private:
  void chooseTile();
  View addBuffer(Stage stage, Shape shape);
  void packFilter();
  void transformPatches();
  void multiplyAndFinish();
  void finishPatch(KernelBuilder &code, const Size &patch, const Size &panel,
                   const Rows &points);
  Value sumDirectly(KernelBuilder &code, Evaluator &evaluator,
                    const Index &pixel, const Size &panel);

  Plan &plan;
  const Step &step;
  Value input, filter;
  Shape inputShape, resultShape;
  /// The batch, and the patches down and across.
  Shape patches;
  int64_t channels, features, lanes;
  /// A tile is `height` patches by `width` features.
  int64_t height, width, panels;
  Size tiles;
  /// By panel: 36 points and then the 9 taps, each by channel and feature.
  View packed;
  /// By tile, point, patch and channel.
  View transformed;
};

} // namespace

static Shape countPatches(const Shape &result) {
  return {result[0], ceilDiv(result[2], kOut), ceilDiv(result[3], kOut)};
}

bool suitsWinograd(const Plan &plan, Operation *op) {
  auto convolution = dyn_cast<core::ConvolutionOp>(op);
  auto isOne = [](int64_t step) { return step == 1; };
  if (!convolution || convolution.getGroups() != 1 ||
      !elementOf(convolution).isF32() ||
      !llvm::all_of(convolution.getStrides(), isOne) ||
      !llvm::all_of(convolution.getDilations(), isOne) ||
      !plan.schedule.staging.isWorthKeeping(convolution.getFilter()))
    return false;
  ArrayRef<int64_t> filter = convolution.getFilter().getType().getShape();
  if (filter.drop_front(2) != ArrayRef{kTaps, kTaps})
    return false;
  // With few channels the transforms cost more than they save. With few patches
  // so does reading four times the weights, and those must fit a cache.
  constexpr int64_t fewChannels = 32, fewPatches = 12, mostWeights = 4 << 20;
  const Shape &result = plan.schedule.sizes.shapeOf(convolution);
  int64_t patches = estimate(product(countPatches(result)));
  int64_t pixels = estimate(result[0] * result[2] * result[3]);
  return std::min(filter[0], filter[1]) >= fewChannels &&
         patches >= fewPatches && pixels >= patches * kOut * kOut / 2 &&
         filter[0] * filter[1] * kPoints <= mostWeights;
}

/// Takes the tile that covers the result in the fewest cycles.
void WinogradKernels::chooseTile() {
  int64_t rows = estimate(product(patches));
  int64_t columns = llvm::divideCeil(features, lanes);
  int64_t best = INT64_MAX;
  for (int64_t wide = 1; wide <= 4; ++wide)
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
}

View WinogradKernels::addBuffer(Stage stage, Shape shape) {
  Shape strides = stridesOf(shape, rowMajor(shape.size()));
  return {plan.schedule.addBuffer({Buffer::Role::Temporary, 0, stage,
                                   elementOf(input), std::move(shape)}),
          0, std::move(strides)};
}

void WinogradKernels::packFilter() {
  packed = addBuffer(Stage::Prepare,
                     {panels, kPoints + kTaps * kTaps, channels, width});
  KernelBuilder code(plan, Stage::Prepare, lanes);
  Evaluator evaluator(code);
  Type f32 = code.b.getF32Type(), f64 = code.b.getF64Type();
  code.launch(panels * channels, 16 * width, [&](const Size &item) {
    Index at = code.decode(item, {panels, channels});
    code.vectorLoop(width, [&](const Size &column) {
      auto write = [&](int64_t plane, Value value) {
        evaluator.write(packed, {at[0], plane, at[1], column}, value);
      };
      // Tiles compute the columns past the end too, and drop them.
      Size feature = min(at[0] * width + column, features - 1);
      transformSquare(
          kTaps, [&](const Values &g) { return transformFilter(code, g); },
          [&](int64_t y, int64_t x) {
            Value tap = evaluator.read(filter, {feature, at[1], y, x});
            write(kPoints + y * kTaps + x, tap);
            return emitConversion(code, tap, f32, f64);
          },
          [&](int64_t y, int64_t x, Value point) {
            write(y * kIn + x, emitConversion(code, point, f64, f32));
          });
    });
  });
}

void WinogradKernels::transformPatches() {
  // The extra vector keeps the points off each other's sets of the cache.
  transformed =
      addBuffer(step.stage, {tiles, kPoints, height * channels + lanes});
  KernelBuilder code(plan, step.stage, lanes);
  Evaluator evaluator(code);
  Formulas f(code);
  code.launch(tiles * height, 200 * channels / lanes, [&](const Size &item) {
    Index place = code.decode(item, {tiles, height});
    // What overhangs repeats the last patch, row or column, and is dropped.
    Size count = product(patches);
    Index patch =
        code.decode(code.name(min(item, count - 1), 0, count - 1), patches);
    auto locate = [&](int64_t axis, int64_t offset) {
      Size at = patch[axis - 1] * kOut + offset, last = inputShape[axis] - 1;
      return at.isAtMost(last) ? at : code.name(min(at, last), 0, last);
    };
    Index ys, xs;
    for (int64_t offset = 0; offset < kIn; ++offset) {
      ys.push_back(locate(2, offset));
      xs.push_back(locate(3, offset));
    }
    code.vectorLoop(channels, [&](const Size &channel) {
      transformSquare(
          kIn, [&](const Values &d) { return transformInput(f, d); },
          [&](int64_t y, int64_t x) {
            return evaluator.read(input, {patch[0], channel, ys[y], xs[x]});
          },
          [&](int64_t y, int64_t x, Value point) {
            evaluator.write(
                transformed,
                {place[0], y * kIn + x, place[1] * channels + channel}, point);
          });
    });
  });
}

Value WinogradKernels::sumDirectly(KernelBuilder &code, Evaluator &evaluator,
                                   const Index &pixel, const Size &panel) {
  Shape depth = {kTaps, kTaps, channels};
  auto add = [&](const Size &term, const Values &sum) {
    Index k = code.decode(term, depth);
    Value x = evaluator.read(
        input, {pixel[0], k[2], pixel[2] + k[0], pixel[3] + k[1]});
    Index tap = {panel, kPoints + k[0] * kTaps + k[1], k[2],
                 pixel[1] - panel * width};
    return Values{code.multiplyAdd(
        x, code.load(code.input(packed), packed.distanceTo(tap)), sum[0])};
  };
  Value zero = code.zero(code.vectorOf(code.b.getF32Type()));
  return code.loop(0, product(depth), {zero}, add)[0];
}

/// `points` has a row of products for each point.
void WinogradKernels::finishPatch(KernelBuilder &code, const Size &patch,
                                  const Size &panel, const Rows &points) {
  Evaluator evaluator(code);
  Formulas f(code);
  Index at = code.decode(patch, patches);
  Pointer square = code.allocate(code.b.getF32Type(), kOut * kOut * lanes);
  auto forOutputs = [&](const Size &feature, const Size &lane,
                        function_ref<void(const Index &, const Size &)> visit) {
    auto along = [&](int64_t axis, CodeBuilder::Body body) {
      Size first = at[axis - 1] * kOut;
      code.loop(0, min(resultShape[axis] - first, kOut), body);
    };
    along(2, [&](const Size &y) {
      along(3, [&](const Size &x) {
        visit({at[0], feature, at[1] * kOut + y, at[2] * kOut + x},
              (y * kOut + x) * lanes + lane);
      });
    });
  };
  auto finishVector = [&](const Size &feature) {
    Size lane = mod(feature, lanes);
    // The total is finite only if every output is.
    Value total = f.number(0);
    transformSquare(
        kIn, [&](const Values &m) { return transformOutput(f, m); },
        [&](int64_t y, int64_t x) {
          return code.load(points.base,
                           points.at(y * kIn + x) + feature - panel * width);
        },
        [&](int64_t y, int64_t x, Value output) {
          total = f(Add, {total, output});
          code.store(output, square, (y * kOut + x) * lanes + lane);
        });
    Value isLost =
        emitArithmetic(code, Not, code.b.getI1Type(), {f.isFinite(total)});
    code.ifTrue(code.anyLane(isLost), [&] {
      forOutputs(feature, lane, [&](const Index &pixel, const Size &place) {
        code.store(sumDirectly(code, evaluator, pixel, panel), square, place);
      });
    });
    forOutputs(feature, lane, [&](const Index &pixel, const Size &place) {
      evaluator.finish(step, pixel, code.load(square, place));
    });
  };
  code.vectorLoop(features, panel * (width / lanes), width / lanes,
                  finishVector);
}

void WinogradKernels::multiplyAndFinish() {
  // Weights that stay in the second-level cache need little reuse from an item.
  constexpr int64_t fewWeights = 160 << 10, mostPatches = 32;
  bool isSmall = kPoints * channels * features <= fewWeights;
  Size blocks = ceilDiv(tiles, isSmall ? 2 : mostPatches / height);
  Size perBlock = ceilDiv(tiles, blocks);
  Size pointStride = perBlock * height * width + lanes;
  KernelBuilder code(plan, step.stage, lanes);
  auto emitItem = [&](const Size &item) {
    Index at = code.decode(item, {blocks, panels});
    Size first = at[0] * perBlock, panel = at[1];
    Size count = min(perBlock, tiles - first);
    Rows points{code.scratch(code.b.getF32Type(), kPoints * pointStride), 0,
                pointStride};
    code.loop(0, kPoints, [&](const Size &point) {
      Rows rhs{code.input(packed), packed.distanceTo({panel, point, 0, 0}),
               width};
      code.loop(0, count, [&](const Size &tile) {
        // The tiles share the work of fetching the next point's weights.
        int64_t share = llvm::divideCeil(width, estimate(perBlock));
        auto prefetch = [&](const Size &k) {
          for (int64_t line = 0; !isSmall && line < share; line += 16)
            code.prefetch(rhs.base, rhs.at(channels) +
                                        (tile * channels + k) * share + line);
        };
        Tile{height,
             width / lanes,
             channels,
             {code.input(transformed),
              transformed.distanceTo({first + tile, point, 0}), channels},
             rhs,
             {points.base, points.at(point) + tile * height * width, width},
             lanes}
            .emit(code, prefetch);
      });
    });
    Size all = product(patches);
    code.loop(0, min(count * height, all - first * height),
              [&](const Size &row) {
                finishPatch(code, code.name(first * height + row, 0, all - 1),
                            panel, points.from(0, row * width));
              });
  };
  code.launch(blocks * panels, kPoints * channels * height, emitItem);
}

WinogradKernels::WinogradKernels(Plan &plan, const Step &step)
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

void emitWinograd(Plan &plan, const Step &step) {
  WinogradKernels kernels(plan, step);
}

} // namespace taper::codegen
