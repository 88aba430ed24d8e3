// Kernels that combine many elements into each of their results.
//
// The lanes run either across results, each with a sum of its own, or along the
// elements of one result: whichever reads memory in order. Many terms are cut
// into chunks, whose size does not depend on the threads, and a second kernel
// combines the chunks' sums.
#include "compiler/Codegen/Common/Reduction.h"
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Prefetches.h"
#include "compiler/Codegen/Cpu/Shuffles.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Cpu/Tiles.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

namespace {

class ReductionKernel {
public:
  ReductionKernel(CpuPlan &plan, const Step &step);

private:
  ReadPattern patternOf(const Index &result, const Index &k,
                        const Size &symbol) const;
  Order depthOrder() const { return reduction.orderDepth(schedule.layout); }
  Type chooseSumType(const Size &terms) const;
  Value identity();
  Value accumulate(Value sum, const Index &result, const Index &k);
  Value combine(Value lhs, Value rhs);
  Values forOuterDepth(const Shape &shape, Index &k, Values sums,
                       function_ref<Values(const Index &, Values)> body);
  Values acrossResults(ArrayRef<Index> results);
  int64_t countNeighbours() const;
  void launchNeighbours(int64_t count);
  void prefetch(const Index &result, const Index &k);
  Values sumRow(const Index &result, const LoopNest &depth, const Index &outer,
                const Size &first, const Size &count, Values sums);
  Values startChains(const Size &length);
  Value joinChains(Values sums);
  View addPartials(const Size &chunks);
  void launchChunksAcross(const LoopNest &results);
  void launchChunksAlong(const LoopNest &results, const LoopNest &depth);
  void launchTotals(const LoopNest &results, const View &partials);

  CpuPlan &plan;
  const Step &step;
  const Schedule &schedule;
  Reduction reduction;
  CpuKernel code;
  Evaluator evaluator;
  Type element, sumType;
};

} // namespace

ReadPattern ReductionKernel::patternOf(const Index &result, const Index &k,
                                       const Size &symbol) const {
  ReadPattern total;
  for (const auto &[tensor, index] : reduction.factorsAt(result, k)) {
    ReadPattern pattern = schedule.readPattern(tensor, index, symbol);
    total.contiguous += pattern.contiguous;
    total.scattered += pattern.scattered;
  }
  return total;
}

/// A long f32 sum would lose its later terms, so it is kept in f64.
Type ReductionKernel::chooseSumType(const Size &terms) const {
  constexpr int64_t shortSum = 256;
  if (!isa<FloatType>(element) || reduction.combiner != core::Combiner::Sum ||
      terms.isAtMost(shortSum))
    return widened(element);
  return Float64Type::get(element.getContext());
}

Value ReductionKernel::identity() {
  return emitConstant(code, core::getIdentity(reduction.combiner, sumType));
}

Value ReductionKernel::combine(Value lhs, Value rhs) {
  return emitArithmetic(code, core::toElementwise(reduction.combiner), sumType,
                        {lhs, rhs});
}

Value ReductionKernel::accumulate(Value sum, const Index &result,
                                  const Index &k) {
  Values factors;
  for (const auto &[tensor, index] : reduction.factorsAt(result, k))
    factors.push_back(
        emitConversion(code, evaluator.read(tensor, index), element, sumType));
  return factors.size() == 2 ? code.multiplyAdd(factors[0], factors[1], sum)
                             : combine(sum, factors[0]);
}

/// Loops over `shape`; `k` holds the index so far. Small windows are unrolled.
Values ReductionKernel::forOuterDepth(
    const Shape &shape, Index &k, Values sums,
    function_ref<Values(const Index &, Values)> body) {
  if (k.size() == shape.size())
    return body(k, std::move(sums));
  constexpr int64_t smallWindow = 9;
  bool isSmall =
      reduction.slides() &&
      product(ArrayRef(shape).drop_front(k.size())).isAtMost(smallWindow);
  return code.loop(
      0, shape[k.size()], std::move(sums),
      [&](const Size &at, Values carried) {
        k.push_back(at);
        carried = forOuterDepth(shape, k, std::move(carried), body);
        k.pop_back();
        return carried;
      },
      isSmall ? smallWindow : 1);
}

Values ReductionKernel::acrossResults(ArrayRef<Index> results) {
  Order order = depthOrder();
  Shape shape = permute(reduction.depth, order);
  Index outer;
  Value start = code.hasLanes() ? code.spread(identity()) : identity();
  return forOuterDepth(shape, outer, Values(results.size(), start),
                       [&](const Index &at, Values sums) {
                         Index k = unpermute(at, order);
                         for (auto [sum, result] : llvm::zip(sums, results))
                           sum = accumulate(sum, result, k);
                         return sums;
                       });
}

/// How many windows along the last axis are summed together. They share loads,
/// and hide the latency of each other's additions.
int64_t ReductionKernel::countNeighbours() const {
  if (!reduction.slides() ||
      schedule.layout.orderOf(reduction.op->getResult(0)).back() != 1 ||
      !reduction.shape.back().isConstant())
    return 1;
  // Each takes a register for its sum and one for its input.
  constexpr int64_t most = 7;
  int64_t length = estimate(reduction.shape.back());
  return llvm::divideCeil(length, llvm::divideCeil(length, most));
}

/// The last group moves back to end with the axis, so it may repeat some work.
void ReductionKernel::launchNeighbours(int64_t count) {
  Shape groups = reduction.shape;
  groups.back() = ceilDiv(groups.back(), count);
  LoopNest nest(groups, schedule.layout.orderOf(reduction.op->getResult(0)),
                neverMerge);
  Size terms = product(reduction.depth);
  sumType = chooseSumType(terms);
  nest.launch(
      code, nest.isWorthVectors(), (terms + 8) * count, [&](Index first) {
        Size last = reduction.shape.back() - count;
        first.back() = code.name(min(first.back() * count, last), 0, last);
        SmallVector<Index> results(count, first);
        for (auto [offset, result] : llvm::enumerate(results))
          result.back() += static_cast<int64_t>(offset);
        for (auto [result, sum] : llvm::zip(results, acrossResults(results)))
          evaluator.finish(step, result,
                           emitConversion(code, sum, sumType, element));
      });
}

void ReductionKernel::prefetch(const Index &result, const Index &k) {
  for (const auto &[tensor, index] : reduction.factorsAt(result, k))
    prefetchRead(code, tensor, index);
}

/// Adds the terms that lie in `count` vectors from `first` of one row.
Values ReductionKernel::sumRow(const Index &result, const LoopNest &depth,
                               const Index &outer, const Size &first,
                               const Size &count, Values sums) {
  auto add = [&](Value sum, const Size &inner) {
    Value next = accumulate(sum, result, depth.indexAt(outer, inner));
    return code.laneMask()
               ? emitArithmetic(code, core::Elementwise::Select, sumType,
                                {code.laneMask(), next, sum})
               : next;
  };
  int64_t chains = std::ssize(sums);
  Size whole = min(floorDiv(depth.innerSize, code.width) - first, count);
  Size blocks = chains > 1 ? floorDiv(whole, chains) : 0;
  sums = code.loop(
      0, blocks, std::move(sums), [&](const Size &block, Values carried) {
        code.withLanes(code.width, [&](const Size &lane) {
          for (int64_t chain = 0; chain < chains; ++chain) {
            Size at = (first + block * chains + chain) * code.width + lane;
            if (chain * plan.machine.vectorBytes % kCacheLine == 0)
              prefetch(result, depth.indexAt(outer, at + kReadAhead / 4));
            carried[chain] = add(carried[chain], at);
          }
        });
        return carried;
      });
  sums[0] = code.vectorLoop(depth.innerSize, first + blocks * chains,
                            count - blocks * chains, {sums[0]},
                            [&](const Size &inner, const Values &carried) {
                              return Values{add(carried[0], inner)};
                            })
                .front();
  return sums;
}

/// Several sums hide the latency of each addition.
Values ReductionKernel::startChains(const Size &length) {
  return Values(estimate(length) >= 8 * code.width ? 4 : 1,
                code.spread(identity()));
}

Value ReductionKernel::joinChains(Values sums) {
  while (sums.size() > 1) {
    Value rhs = sums.pop_back_val(), lhs = sums.pop_back_val();
    sums.insert(sums.begin(), combine(lhs, rhs));
  }
  return combineLanes(code, sums.front(),
                      [&](Value lhs, Value rhs) { return combine(lhs, rhs); });
}

//===-- Chunks ------------------------------------------------------------===//

static Index append(Index index, const Size &last) {
  index.push_back(last);
  return index;
}

/// The result's axes, and then the chunk, which is outermost in memory.
View ReductionKernel::addPartials(const Size &chunks) {
  Order order = schedule.layout.orderOf(reduction.op->getResult(0));
  order.insert(order.begin(), std::ssize(order));
  Shape shape = append(reduction.shape, chunks);
  return {plan.schedule.addBuffer(
              {Buffer::Role::Temporary, 0, step.stage, sumType, shape}),
          0, stridesOf(shape, order)};
}

/// A few rows at a time are added to a row of sums that stays in the cache, so
/// memory is read in the order in which it lies.
void ReductionKernel::launchChunksAcross(const LoopNest &results) {
  constexpr int64_t group = 8, pieceLength = 4096, fewestElements = 16 << 10;
  constexpr int64_t mostPartials = 1 << 20;
  Size terms = product(reduction.depth);
  int64_t length = std::min(estimate(results.innerSize), pieceLength);
  Size rows = static_cast<int64_t>(
      llvm::alignTo(std::max<int64_t>(fewestElements / length, 64), group));
  // A product's chunks are the runs that any other product is summed in.
  if (reduction.isProduct())
    rows = min(rows, kRun);
  // The terms of a window or a broadcast can far outnumber what is in memory.
  if (!isa<core::MatmulOp>(reduction.op)) {
    Size mostChunks = ceilDiv(mostPartials, max(product(reduction.shape), 1));
    rows = max(rows, ceilDiv(terms, max(mostChunks, 1) * group) * group);
  }
  sumType = chooseSumType(reduction.isProduct() ? rows : terms);
  View partials = addPartials(ceilDiv(terms, rows));
  Order order = depthOrder();
  auto kAt = [&](const Size &term) {
    return unpermute(delinearise(term, permute(reduction.depth, order)), order);
  };

  // The windows of a chunk read much the same elements, and other results not.
  Shape items = results.outerShape;
  size_t chunkAxis =
      isa<core::ReduceOp, core::MatmulOp>(reduction.op) ? items.size() : 0;
  items.insert(items.begin() + chunkAxis, ceilDiv(terms, rows));
  items.push_back(ceilDiv(results.innerSize, pieceLength));
  auto emitItem = [&](const Size &item) {
    Index at = code.decode(item, items);
    Size piece = at.back(), chunk = at[chunkAxis];
    at.pop_back();
    at.erase(at.begin() + chunkAxis);
    int64_t vectors = pieceLength / code.width;
    Pointer sums = code.output(partials);
    auto forSums = [&](function_ref<Value(const Index &, const Size &)> next) {
      code.vectorLoop(results.innerSize, piece * vectors, vectors,
                      [&](const Size &inner) {
                        Index result = results.indexAt(at, inner);
                        Size place = partials.distanceTo(append(result, chunk));
                        code.store(next(result, place), sums, place);
                      });
    };
    forSums([&](const Index &, const Size &) { return identity(); });
    Size count = min(terms - chunk * rows, rows);
    code.loop(0, ceilDiv(count, group), [&](const Size &number) {
      Size first = chunk * rows + number * group;
      forSums([&](const Index &result, const Size &place) {
        auto add = [&](const Size &term, const Values &sum) {
          prefetch(result, kAt(term + group));
          return Values{accumulate(sum[0], result, kAt(term))};
        };
        // Unrolled, the rows' indices are computed outside the loop over lanes.
        if (reduction.isProduct() && mod(terms, group).equals(0))
          return code.loop(first, first + group, {code.load(sums, place)}, add,
                           group)[0];
        return code.loop(first, min(first + group, terms),
                         {code.load(sums, place)}, add)[0];
      });
    });
  };
  code.launch(product(items), 2 * rows * ceilDiv(length, code.width), emitItem);
  launchTotals(results, partials);
}

void ReductionKernel::launchChunksAlong(const LoopNest &results,
                                        const LoopNest &depth) {
  constexpr int64_t vectors = 1024;
  Shape chunks =
      append(depth.outerShape, ceilDiv(depth.innerSize, vectors * code.width));
  View partials = addPartials(product(chunks));
  Shape items = append(reduction.shape, product(chunks));
  Size work = 2 * min(ceilDiv(depth.innerSize, code.width), vectors) + 16;
  code.launch(product(items), work, [&](const Size &item) {
    Index at = code.decode(item, items), outer = code.decode(at.back(), chunks);
    Size first = outer.back() * vectors;
    outer.pop_back();
    Values sums = sumRow(ArrayRef(at).drop_back(), depth, outer, first, vectors,
                         startChains(vectors * code.width));
    evaluator.write(partials, at, joinChains(std::move(sums)));
  });
  launchTotals(results, partials);
}

void ReductionKernel::launchTotals(const LoopNest &results,
                                   const View &partials) {
  Size chunks = schedule.buffers[partials.buffer].shape.back();
  Type totalType = sumType.isF64() ? sumType : chooseSumType(chunks);
  CpuKernel totals(plan, step.stage, code.width, "totals");
  Evaluator finisher(totals);
  auto add = [&](const Index &result, const Size &chunk, Value total) {
    Value sum = totals.load(totals.input(partials),
                            partials.distanceTo(append(result, chunk)));
    return emitArithmetic(
        totals, core::toElementwise(reduction.combiner), totalType,
        {total, emitConversion(totals, sum, sumType, totalType)});
  };
  results.launch(
      totals, results.isWorthVectors(), 2 * chunks + 16,
      [&](const Index &result) {
        Value start = emitConstant(
            totals, core::getIdentity(reduction.combiner, totalType));
        Value total = totals.loop(
            0, chunks, {totals.hasLanes() ? totals.spread(start) : start},
            [&](const Size &chunk, const Values &before) {
              return Values{add(result, chunk, before[0])};
            })[0];
        finisher.finish(step, result,
                        emitConversion(totals, total, totalType, element));
      });
}

//===-- The choice --------------------------------------------------------===//

ReductionKernel::ReductionKernel(CpuPlan &plan, const Step &step)
    : plan(plan), step(step), schedule(plan.schedule),
      reduction(step.chain.anchor, schedule.sizes),
      code(plan, step.stage, defaultWidth(plan)), evaluator(code),
      element(elementOf(reduction.op->getResult(0))) {
  // With one channel, the lanes run along the last axis themselves.
  if (int64_t count = countNeighbours();
      count > 1 && !reduction.shape[1].equals(1)) {
    launchNeighbours(count);
    return;
  }
  Index anyResult = anyIndex(reduction.shape), anyK = anyIndex(reduction.depth);
  // The epilogue's accesses are not known here, so results never share a loop.
  LoopNest results(reduction.shape,
                   schedule.layout.orderOf(reduction.op->getResult(0)),
                   neverMerge);
  LoopNest depth(reduction.depth, depthOrder(),
                 [&](const Index &k, const Size &symbol) {
                   return patternOf(anyResult, k, symbol).scattered;
                 });

  Size inner = Size::symbol();
  ReadPattern across = patternOf(
      results.indexAt(anyIndex(results.outerShape), inner), anyK, inner);
  ReadPattern along = patternOf(
      anyResult, depth.indexAt(anyIndex(depth.outerShape), inner), inner);
  bool isAlong =
      !reduction.slides() && depth.isWorthVectors() &&
      (!results.isWorthVectors() || along.scattered < across.scattered);

  // Chunks pay if the rows leave the first-level cache, or if there are too few
  // results to share out.
  constexpr int64_t fewTerms = 32, fewElements = 16 << 10, fewResults = 8;
  Size terms = product(reduction.depth);
  // A chunk's product can overflow where the running one does not.
  bool mayCut =
      reduction.combiner != core::Combiner::Product || !isa<FloatType>(element);
  if (mayCut && !isAlong && !reduction.slides() && results.isWorthVectors() &&
      estimate(terms) > fewTerms &&
      estimate(terms * results.innerSize) > fewElements) {
    launchChunksAcross(results);
    return;
  }
  if (isAlong)
    terms = product(depth.outerShape) * ceilDiv(depth.innerSize, code.width);
  sumType = chooseSumType(terms);
  if (mayCut && isAlong && product(reduction.shape).isAtMost(fewResults) &&
      !depth.innerSize.isAtMost(2 * fewElements)) {
    launchChunksAlong(results, depth);
    return;
  }

  auto alongDepth = [&](const Index &result) {
    Index outer;
    return joinChains(
        forOuterDepth(depth.outerShape, outer, startChains(depth.innerSize),
                      [&](const Index &at, Values sums) {
                        return sumRow(result, depth, at, 0,
                                      floorDiv(depth.innerSize, code.width) + 1,
                                      std::move(sums));
                      }));
  };
  results.launch(
      code, !isAlong && results.isWorthVectors(), 2 * terms + 16,
      [&](const Index &result) {
        Value sum = isAlong ? alongDepth(result) : acrossResults(result)[0];
        evaluator.finish(step, result,
                         emitConversion(code, sum, sumType, element));
      });
}

void emitReduction(CpuPlan &plan, const Step &step) {
  ReductionKernel kernel(plan, step);
}

} // namespace taper::codegen
