// Sorts each line of a tensor in a thread's scratch memory.
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Codegen/Kernel/Evaluator.h"
#include "compiler/Core/Core.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace taper::codegen {

using Predicate = arith::CmpIPredicate;

/// Merges the neighbouring runs of `run` entries at `from` into those at `to`.
/// An entry is a key and a position. No branch depends on the data.
static void mergeRuns(CodeBuilder &code, const Pointer &entries,
                      const Size &from, const Size &to, const Size &length,
                      const Size &run) {
  ImplicitLocOpBuilder &b = code.b;
  auto isBelow = [&](Value lhs, Value rhs) {
    return arith::CmpIOp::create(b, Predicate::slt, lhs, rhs);
  };
  code.loop(0, ceilDiv(length, 2 * run), [&](const Size &pair) {
    Size begin = 2 * run * pair;
    Size middle = min(begin + run, length), end = min(begin + 2 * run, length);
    code.loop(begin, end, {code.index(begin)},
              [&](const Size &at, const Values &carried) {
                Size left = code.bind(carried.front(), Size(0), length);
                Size right = middle + at - left;
                auto field = [&](const Size &entry, int64_t number) {
                  return code.load(entries, from + 2 * entry + number);
                };
                Value isLower = isBelow(field(right, 0), field(left, 0));
                Value hasRight = isBelow(code.index(right), code.index(end));
                Value hasLeft = isBelow(code.index(left), code.index(middle));
                Value takesRight = arith::SelectOp::create(
                    b, hasLeft, arith::AndIOp::create(b, hasRight, isLower),
                    hasRight);
                for (int64_t number : {0, 1})
                  code.store(arith::SelectOp::create(b, takesRight,
                                                     field(right, number),
                                                     field(left, number)),
                             entries, to + 2 * at + number);
                return Values{arith::SelectOp::create(
                    b, takesRight, carried.front(), code.index(left + 1))};
              });
  });
}

/// At least as many as the merges need.
static int64_t countRounds(const Size &length) {
  return llvm::Log2_64_Ceil(length.constant().value_or(int64_t{1} << 48));
}

/// A merge sort, which is stable. It goes back and forth between two halves of
/// the entries, and gives where the sorted one starts.
static Value sortEntries(CodeBuilder &code, const Pointer &entries,
                         const Size &half, Value start, const Size &length) {
  // The rounds carry the length of a run too.
  return code.loop(
      0, countRounds(length), {code.index(1), start},
      [&](const Size &, const Values &state) {
        Size run = code.bind(state[0], Size(1), std::nullopt);
        Size from = code.bind(state[1], Size(0), half);
        return code.ifBelow(
            run, length, ValueRange(state).getTypes(),
            [&] {
              mergeRuns(code, entries, from, half - from, length, run);
              return Values{code.index(2 * run), code.index(half - from)};
            },
            [&] { return state; });
      })[1];
}

/// Goes on from the line's first `wanted` entries, which are at `sorted`, to
/// its least ones. Of each further stretch, it takes those that beat the last
/// one so far. The stretches double, so each brings about `wanted`.
static Value selectEntries(CodeBuilder &code, const Pointer &entries,
                           const Size &half, Value sorted, const Size &length,
                           int64_t wanted,
                           function_ref<Value(const Size &)> keyAt) {
  ImplicitLocOpBuilder &b = code.b;
  auto addStretch = [&](const Size &begin, const Values &state) {
    Size from = code.bind(state[1], Size(0), half);
    Size end = min(2 * begin, length);
    Value limit = code.load(entries, from + 2 * (wanted - 1));
    Value count =
        code.loop(begin, end, {code.index(wanted)},
                  [&](const Size &at, const Values &before) {
                    Size place = code.bind(before[0], Size(0), length);
                    Value key = keyAt(at);
                    code.store(key, entries, from + 2 * place);
                    code.store(code.index(at), entries, from + 2 * place + 1);
                    return Values{arith::SelectOp::create(
                        b, arith::CmpIOp::create(b, Predicate::slt, key, limit),
                        code.index(place + 1), before[0])};
                  })[0];
    return Values{code.index(end),
                  sortEntries(code, entries, half, state[1],
                              code.bind(count, Size(1), length))};
  };
  return code.loop(0, countRounds(length), {code.index(wanted), sorted},
                   [&](const Size &, const Values &state) {
                     Size begin = code.bind(state[0], Size(1), std::nullopt);
                     return code.ifBelow(
                         begin, length, ValueRange(state).getTypes(),
                         [&] { return addStretch(begin, state); },
                         [&] { return state; });
                   })[1];
}

/// How many of the first places are read, if only fixed slices read any.
static std::optional<int64_t> countWanted(core::ArgsortOp sort) {
  int64_t axis = sort.getAxis(), wanted = 1;
  for (Operation *user : sort->getUsers()) {
    auto slice = dyn_cast<core::SliceOp>(user);
    if (!slice || slice.getType().isDynamicDim(axis) ||
        slice.getStaticStarts()[axis] != 0 || slice.getSteps()[axis] != 1)
      return std::nullopt;
    wanted = std::max(wanted, slice.getType().getDimSize(axis));
  }
  return wanted;
}

void emitArgsort(CpuPlan &plan, const Step &step) {
  auto sort = step.tensor.getDefiningOp<core::ArgsortOp>();
  int64_t axis = sort.getAxis();
  Shape lines = plan.schedule.sizes.shapeOf(sort);
  Size length = std::exchange(lines[axis], 1);
  LoopNest nest(lines, byFallingStride(step.destination.strides), neverMerge);
  std::optional<int64_t> wanted = countWanted(sort);
  // Selecting pays only if it drops most of the line.
  constexpr int64_t fewestForEach = 8;
  if (wanted && length.isAtMost(fewestForEach * *wanted))
    wanted.reset();
  Size count = wanted ? min(length, *wanted) : length;

  CpuKernel code(plan, step.stage, defaultWidth(plan));
  Evaluator evaluator(code);
  // Each half has a spare entry, since a merge reads the one after a spent run.
  Size half = 2 * (length + 1);
  Pointer entries = code.scratch(code.b.getI64Type(), 2 * half);
  nest.launch(
      code, /*useLanes=*/false, (wanted ? 8 : 64) * length, [&](Index index) {
        auto keyAt = [&](const Size &at) -> Value {
          index[axis] = at;
          return emitSortKey(code, evaluator.read(sort.getInput(), index),
                             elementOf(sort.getInput()), sort.getDescending());
        };
        code.loop(0, count, [&](const Size &at) {
          code.store(keyAt(at), entries, 2 * at);
          code.store(code.index(at), entries, 2 * at + 1);
        });
        Value sorted = sortEntries(code, entries, half, code.index(0), count);
        if (wanted)
          sorted = selectEntries(code, entries, half, sorted, length, *wanted,
                                 keyAt);
        Size from = code.bind(sorted, Size(0), half);
        code.loop(0, count, [&](const Size &at) {
          index[axis] = at;
          evaluator.write(step.destination, index,
                          code.load(entries, from + 2 * at + 1));
        });
      });
}

} // namespace taper::codegen
