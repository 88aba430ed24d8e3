// Running sums. A long line is cut into blocks, one for each workgroup, and a
// block into pieces, one for each thread. A thread starts from the total of all
// before its piece, so a first kernel adds up the blocks.
#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

namespace {

class ScanKernel {
public:
  ScanKernel(GpuPlan &plan, const Step &step);

private:
  Value identity(GpuKernel &code) const;
  Value combine(GpuKernel &code, Value lhs, Value rhs) const;
  Value scanRange(GpuKernel &code, const Size &line, const Size &begin,
                  const Size &end, Value start, bool writes) const;
  Value combineEarlier(GpuKernel &code, Value value) const;
  void launchInBlocks();

  GpuPlan &plan;
  const Step &step;
  mutable core::ScanOp scan;
  Order order;
  /// In that order, with one element along the axis.
  Shape lines;
  Size length;
  Type sumType;
};

} // namespace

Value ScanKernel::identity(GpuKernel &code) const {
  return emitConstant(code, core::getIdentity(scan.getCombiner(), sumType));
}

Value ScanKernel::combine(GpuKernel &code, Value lhs, Value rhs) const {
  return emitArithmetic(code, core::toElementwise(scan.getCombiner()), sumType,
                        {lhs, rhs});
}

Value ScanKernel::scanRange(GpuKernel &code, const Size &line,
                            const Size &begin, const Size &end, Value start,
                            bool writes) const {
  Index index = unpermute(code.decode(line, lines), order);
  Type element = elementOf(scan);
  auto add = [&](const Size &at, const Values &before) {
    index[scan.getAxis()] = at;
    Value next = code.evaluator.read(scan.getInput(), index);
    Value sum =
        combine(code, before[0], emitConversion(code, next, element, sumType));
    if (writes)
      code.evaluator.write(step.destination, index,
                           emitConversion(code, sum, sumType, element));
    return Values{sum};
  };
  return code.loop(begin, end, {start}, add)[0];
}

/// The combination of `value` over the threads before this one.
Value ScanKernel::combineEarlier(GpuKernel &code, Value value) const {
  constexpr int64_t radix = 16;
  int64_t threads = plan.threads();
  Value earlier = identity(code);
  for (int64_t apart = 1; apart < threads; apart *= radix) {
    int64_t count = std::min(radix, threads / apart);
    Pointer memory = code.share(value.getType(), threads);
    code.store(value, memory, code.x);
    code.barrier();
    Size place = mod(floorDiv(code.x, apart), count);
    Value before = value = identity(code);
    for (int64_t other = 0; other < count; ++other) {
      value = combine(code, value,
                      code.load(memory, code.x + (other - place) * apart));
      before = code.selectBelow(other, place, value, before);
    }
    earlier = combine(code, before, earlier);
  }
  return earlier;
}

void ScanKernel::launchInBlocks() {
  constexpr int64_t shortPiece = 8;
  int64_t threads = plan.threads();
  Size count = product(lines);
  // With no more blocks than threads, each thread can fetch one's total.
  Size blocks = max(min(ceilDiv(length, threads * shortPiece), threads), 1);
  Size pieceLength = ceilDiv(length, blocks * threads);
  View totals = plan.addTemporary(step.stage, sumType,
                                  {ifAbove(blocks, 1, count), blocks});

  for (bool writes : {false, true}) {
    GpuKernel code(plan, step.stage, writes ? "" : "totals");
    Size parts = code.fromHost(blocks, 1),
         piece = code.fromHost(pieceLength, 0);
    auto combineAll = [&](Value value) {
      return code.combineAlong(
          GpuKernel::Axis::X, {value},
          [&](Value lhs, Value rhs) { return combine(code, lhs, rhs); })[0];
    };
    auto emitGroup = [&](const Size &group) {
      Index at = code.decode(group, {count, parts});
      Size begin = (at[1] * threads + code.x) * piece;
      Size end = min(begin + piece, length);
      Value own = scanRange(code, at[0], begin, end, identity(code), false);
      if (!writes) {
        Value total = combineAll(own);
        code.ifBelow(code.x, 1,
                     [&] { code.store(total, code.output(totals), group); });
        return;
      }
      Value start = combineEarlier(code, own);
      if (!blocks.equals(1)) {
        Value total = code.ifBelow(
            code.x, at[1], start.getType(),
            [&] {
              return Values{
                  code.load(code.input(totals), at[0] * parts + code.x)};
            },
            [&] { return Values{identity(code)}; })[0];
        start = combine(code, combineAll(total), start);
      }
      scanRange(code, at[0], begin, end, start, true);
    };
    code.launch((writes ? count : ifAbove(blocks, 1, count)) * blocks, threads,
                1, emitGroup);
  }
}

ScanKernel::ScanKernel(GpuPlan &plan, const Step &step)
    : plan(plan), step(step), scan(step.tensor.getDefiningOp<core::ScanOp>()),
      order(byFallingStride(step.destination.strides)),
      lines(plan.schedule.sizes.shapeOf(scan)),
      length(std::exchange(lines[scan.getAxis()], 1)),
      sumType(widened(elementOf(scan))) {
  lines = permute(lines, order);
  bool isFloat = isa<FloatType>(sumType);
  // A long sum must not lose its later terms.
  if (isFloat && plan.target.hasFloat64)
    sumType = Float64Type::get(plan.context);

  // Lines that lie across memory are best read side by side, if they are not so
  // long that one thread would take too long over each.
  constexpr int64_t shortLine = 32, warp = 32, bearableLine = 4096;
  bool isAcross = estimate(step.destination.strides[scan.getAxis()]) >= warp;
  // A piece's product can overflow where the running one does not.
  if (!length.isAtMost(isAcross ? bearableLine : shortLine) &&
      !(isFloat && scan.getCombiner() == core::Combiner::Product)) {
    launchInBlocks();
    return;
  }
  GpuKernel code(plan, step.stage);
  code.launchEach(product(lines), [&](const Size &line) {
    scanRange(code, line, 0, length, identity(code), true);
  });
}

void emitScan(GpuPlan &plan, const Step &step) {
  ScanKernel kernel(plan, step);
}

} // namespace taper::codegen
