// Several threads share the terms of a sum, and combine their parts through
// shared memory. They lie along x or y, whichever reads memory in order.
#include "compiler/Codegen/Gpu/Sums.h"

#include "compiler/Codegen/Kernel/Arithmetic.h"

using namespace mlir;

namespace taper::codegen {

namespace {

class SumKernel {
public:
  SumKernel(GpuPlan &plan, const Step &step, const Sums &sums,
            const Terms &terms, StringRef service = {});

  /// How many chunks fill the device without starving a thread.
  Size chooseChunks() const;
  /// Nothing runs if `isNeeded` is 0.
  void launch(const Size &chunkCount, const Size &isNeeded = 1);

private:
  int64_t chooseLanes() const;
  Value combine(Value lhs, Value rhs);
  Value addTerms(const Index &sum, const Size &first, const Size &trips);

  GpuPlan &plan;
  const Step &step;
  const Sums &sums;
  const Terms &terms;
  /// The threads that share a sum, and the sums that share a workgroup.
  int64_t lanes, neighbours;
  Size blocks;
  GpuKernel code;
};

} // namespace

int64_t SumKernel::chooseLanes() const {
  constexpr int64_t fewTerms = 32, warp = 32, termsForEach = 4;
  int64_t threads = plan.threads();
  if (terms.areSerial || (!terms.areAdjacent && terms.count.isAtMost(fewTerms)))
    return 1;
  int64_t spare = threads / coverWithPowerOfTwo(product(sums.shape), threads);
  int64_t most = std::max(spare, terms.areAdjacent ? warp : threads / warp);
  if (!terms.count.isConstant())
    return most;
  return coverWithPowerOfTwo(ceilDiv(terms.count, termsForEach),
                             terms.areAdjacent ? threads : most);
}

SumKernel::SumKernel(GpuPlan &plan, const Step &step, const Sums &sums,
                     const Terms &terms, StringRef service)
    : plan(plan), step(step), sums(sums), terms(terms), lanes(chooseLanes()),
      neighbours(plan.threads() / lanes), code(plan, step.stage, service) {
  if (Size count = product(sums.shape); count.isConstant())
    neighbours = coverWithPowerOfTwo(count, neighbours);
  blocks = ceilDiv(product(sums.shape), neighbours);
}

Size SumKernel::chooseChunks() const {
  constexpr int64_t groupsForUnit = 4, fewestTerms = 16;
  if (terms.areSerial)
    return 1;
  return max(min(floorDiv(groupsForUnit * plan.target.units, max(blocks, 1)),
                 floorDiv(terms.count, lanes * fewestTerms)),
             1);
}

Value SumKernel::combine(Value lhs, Value rhs) {
  return emitArithmetic(code, core::toElementwise(sums.combiner), sums.type,
                        {lhs, rhs});
}

/// Takes every `lanes`th term from `first` on.
Value SumKernel::addTerms(const Index &sum, const Size &first,
                          const Size &trips) {
  constexpr int64_t smallWindow = 9, run = 256;
  Value identity =
      emitConstant(code, core::getIdentity(sums.combiner, sums.type));
  auto addTerm = [&](const Size &trip, const Values &before) {
    Size term = first + trip * lanes;
    return code.ifBelow(
        term, terms.count, identity.getType(),
        [&] {
          Values factors =
              terms.read(code, sum, code.name(term, 0, terms.count - 1));
          return Values{
              factors.size() == 2
                  ? code.multiplyAdd(factors[0], factors[1], before[0])
                  : combine(before[0], factors[0])};
        },
        [&] { return before; });
  };
  if (trips.isAtMost(run) || sums.combiner != core::Combiner::Sum ||
      !isa<FloatType>(sums.type))
    return code.loop(0, trips, {identity}, addTerm,
                     terms.areSerial ? smallWindow : 1)[0];
  // One long chain of additions would lose its later terms.
  return code.loop(0, ceilDiv(trips, run), {identity},
                   [&](const Size &number, const Values &before) {
                     Values part =
                         code.loop(number * run, min((number + 1) * run, trips),
                                   {identity}, addTerm);
                     return Values{combine(before[0], part[0])};
                   })[0];
}

void SumKernel::launch(const Size &chunkCount, const Size &isNeeded) {
  Chunks chunks(plan, step, sums, chunkCount);
  Size count = product(sums.shape);
  Size parts = code.fromHost(chunkCount, 1);
  Size trips = code.fromHost(ceilDiv(terms.count, lanes * chunkCount), 0);
  bool isX = terms.areAdjacent;
  auto emitGroup = [&](const Size &group) {
    Index at = code.decode(group, {blocks, parts});
    Size lane = isX ? code.x : code.y;
    Size number = at[0] * neighbours + (isX ? code.y : code.x);
    // The threads beyond the last sum repeat it, and so reach the barriers.
    Index sum = code.decode(code.clamp(number, count), sums.shape);
    Value total = code.combineAlong(
        isX ? GpuKernel::Axis::X : GpuKernel::Axis::Y,
        {addTerms(sum, at[1] * trips * lanes + lane, trips)},
        [&](Value lhs, Value rhs) { return combine(lhs, rhs); })[0];
    code.ifBelow(lane, 1, [&] {
      code.ifBelow(number, count, [&] {
        chunks.store(code, at[1],
                     [&](Chunks::Store store) { store(sum, total); });
      });
    });
  };
  code.launch(blocks * chunkCount * isNeeded, isX ? lanes : neighbours,
              isX ? neighbours : lanes, emitGroup);
  chunks.launchTotals();
}

void launchSums(GpuPlan &plan, const Step &step, const Sums &sums,
                const Terms &terms) {
  SumKernel kernel(plan, step, sums, terms);
  kernel.launch(kernel.chooseChunks());
}

Chunks::Chunks(GpuPlan &plan, const Step &step, const Sums &sums,
               const Size &count)
    : plan(plan), step(step), sums(sums), count(count) {
  if (!count.equals(1))
    partials = plan.addTemporary(
        step.stage, sums.type, {ifAbove(count, 1, count), product(sums.shape)});
}

void Chunks::store(GpuKernel &code, const Size &chunk,
                   function_ref<void(Store)> visit) const {
  auto keep = [&](const Index &index, Value sum) {
    code.evaluator.write(*partials, {chunk, linearise(index, sums.shape)}, sum);
  };
  auto finish = [&](const Index &index, Value sum) {
    Type element = elementOf(step.chain.anchor->getResult(0));
    code.evaluator.finish(step, sums.toAnchor(index),
                          emitConversion(code, sum, sums.type, element));
  };
  code.ifBelow(
      1, code.fromHost(count, 1), [&] { visit(keep); }, [&] { visit(finish); });
}

void Chunks::launchTotals() const {
  if (!partials)
    return;
  auto read = [&](GpuKernel &code, const Index &sum, const Size &chunk) {
    return Values{
        code.load(code.input(*partials),
                  partials->distanceTo({chunk, linearise(sum, sums.shape)}))};
  };
  Terms terms{count, /*areAdjacent=*/product(sums.shape).equals(1),
              /*areSerial=*/false, read};
  SumKernel(plan, step, sums, terms, "totals").launch(1, ifAbove(count, 1, 1));
}

} // namespace taper::codegen
