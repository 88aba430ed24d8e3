// A workgroup sorts a short run by counting, for each entry, those that belong
// before it. Rounds of merges follow, in which an entry searches the other run
// of its pair.
#include "compiler/Codegen/Gpu/Sorting.h"

#include "compiler/Codegen/Gpu/Templates.h"
#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Core/Core.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace taper::codegen {

using Predicate = arith::CmpIPredicate;

static Value precedes(GpuKernel &code, Value other, Value key,
                      Value takesEqual) {
  ImplicitLocOpBuilder &b = code.b;
  Value isBelow = arith::CmpIOp::create(b, Predicate::slt, other, key);
  Value isEqual = arith::CmpIOp::create(b, Predicate::eq, other, key);
  return arith::OrIOp::create(b, isBelow,
                              arith::AndIOp::create(b, isEqual, takesEqual));
}

static Value isBelow(GpuKernel &code, const Size &lhs, const Size &rhs) {
  return arith::CmpIOp::create(code.b, Predicate::slt, code.index(lhs),
                               code.index(rhs));
}

static Size raiseTwo(GpuKernel &code, const Size &exponent) {
  return code.bind(
      arith::ShLIOp::create(code.b, code.index(1), code.index(exponent)),
      Size(1), std::nullopt);
}

Size countPreceding(GpuKernel &code, const View &keys, const Size &first,
                    const Size &count, const Size &steps, Value key,
                    Value takesEqual) {
  auto tryBit = [&](const Size &step, const Values &found) {
    Size reach =
        code.bind(found[0], Size(0), count) + raiseTwo(code, steps - 1 - step);
    Value other =
        code.load(code.input(keys), first + max(min(reach, count) - 1, 0));
    Value holds = precedes(code, other, key, takesEqual);
    Value next =
        arith::SelectOp::create(code.b, holds, code.index(reach), found[0]);
    return Values{code.selectBelow(reach, count + 1, next, found[0])};
  };
  return code.bind(code.loop(0, steps, {code.index(0)}, tryBit)[0], Size(0),
                   count);
}

using StoreEntry =
    function_ref<void(GpuKernel &, const Size &line, const Size &place,
                      Value key, const Size &position)>;

static int64_t chooseRun(const GpuPlan &plan, const Size &length) {
  return length.isConstant() ? coverWithPowerOfTwo(length, plan.threads())
                             : plan.threads();
}

static void launchRuns(GpuPlan &plan, Stage stage, StringRef service,
                       const Size &lines, const Size &length, ReadKey readKey,
                       StoreEntry store) {
  int64_t run = chooseRun(plan, length), height = plan.threads() / run;
  Shape groups = {ceilDiv(lines, height), ceilDiv(length, run)};
  GpuKernel code(plan, stage, service);
  code.launch(product(groups), run, height, [&](const Size &group) {
    Index at = code.decode(group, groups);
    Size line = at[0] * height + code.y, first = at[1] * run;
    Size position = first + code.x;
    Value key =
        readKey(code, code.clamp(line, lines), code.clamp(position, length));
    Pointer keys = code.share(key.getType(), run * height);
    code.store(key, keys, code.y * run + code.x);
    code.barrier();
    auto count = [&](const Size &other, const Values &rank) {
      Value isBefore = precedes(code, code.load(keys, code.y * run + other),
                                key, isBelow(code, other, code.x));
      return Values{
          arith::AddIOp::create(code.b, rank[0], code.toWord(isBefore))};
    };
    Value rank =
        code.loop(0, min(length - first, run), {code.index(0)}, count)[0];
    code.ifBelow(line, lines, [&] {
      code.ifBelow(position, length, [&] {
        store(code, code.name(line, 0, lines - 1),
              first + code.bind(rank, Size(0), Size(run - 1)), key, position);
      });
    });
  });
}

static void launchMerges(GpuPlan &plan, Stage stage, const SortedLines &sorted,
                         const Size &lines, const Size &length) {
  GpuKernel code(plan, stage, "merging");
  Size round = code.repeat(sorted.rounds);
  Size bits = round + llvm::Log2_64(chooseRun(plan, length));
  Size run = raiseTwo(code, bits), half = lines * length;
  code.launchEach(half, [&](const Size &item) {
    Size at = code.decode(item, {lines, length}).back();
    Size from = mod(round, 2) * half + item - at;
    Size number = code.name(floorDiv(at, run), 0, length);
    Size isRight = code.name(mod(number, 2), 0, 1);
    Size otherStart = (number + 1 - 2 * isRight) * run;
    Value key = code.load(code.input(sorted.keys), from + at);
    Value position = code.load(code.input(sorted.positions), from + at);
    Size before =
        countPreceding(code, sorted.keys, from + min(otherStart, length - 1),
                       code.name(max(min(length - otherStart, run), 0), 0, run),
                       bits + 1, key, isBelow(code, 0, isRight));
    Size to = (1 - mod(round, 2)) * half + item - isRight * run + before;
    code.store(key, code.output(sorted.keys), to);
    code.store(position, code.output(sorted.positions), to);
  });
}

Size SortedLines::findStart(GpuKernel &code) const {
  return code.fromHost(mod(rounds, 2), 0) * keys.strides.front();
}

SortedLines launchSort(GpuPlan &plan, Stage stage, const Size &lines,
                       const Size &length, ReadKey readKey) {
  Type word = IntegerType::get(plan.context, 64);
  Size rounds = countDoublings(chooseRun(plan, length), length);
  Shape shape = {rounds.equals(0) ? 1 : 2, lines, length};
  SortedLines sorted{plan.addTemporary(stage, word, shape),
                     plan.addTemporary(stage, word, shape), rounds};
  launchRuns(plan, stage, "sorting", lines, length, readKey,
             [&](GpuKernel &code, const Size &line, const Size &place,
                 Value key, const Size &position) {
               code.evaluator.write(sorted.keys, {0, line, place}, key);
               code.evaluator.write(sorted.positions, {0, line, place},
                                    code.index(position));
             });
  if (!rounds.equals(0))
    launchMerges(plan, stage, sorted, lines, length);
  return sorted;
}

void emitArgsort(GpuPlan &plan, const Step &step) {
  auto sort = step.tensor.getDefiningOp<core::ArgsortOp>();
  Shape lines = plan.schedule.sizes.shapeOf(sort);
  Size length = std::exchange(lines[sort.getAxis()], 1), count = product(lines);
  auto indexAt = [&](GpuKernel &code, const Size &line, const Size &at) {
    Index index = code.decode(line, lines);
    index[sort.getAxis()] = at;
    return index;
  };
  auto readKey = [&](GpuKernel &code, const Size &line, const Size &at) {
    Value value = code.evaluator.read(sort.getInput(), indexAt(code, line, at));
    return emitSortKey(code, value, elementOf(sort.getInput()),
                       sort.getDescending());
  };
  if (length.isAtMost(plan.threads()))
    return launchRuns(plan, step.stage, "", count, length, readKey,
                      [&](GpuKernel &code, const Size &line, const Size &place,
                          Value, const Size &position) {
                        code.evaluator.write(step.destination,
                                             indexAt(code, line, place),
                                             code.index(position));
                      });

  SortedLines sorted = launchSort(plan, step.stage, count, length, readKey);
  GpuKernel code(plan, step.stage);
  Size start = sorted.findStart(code);
  code.launchEach(count * length, [&](const Size &item) {
    Index at = code.decode(item, {count, length});
    code.evaluator.write(step.destination, indexAt(code, at[0], at[1]),
                         code.load(code.input(sorted.positions), start + item));
  });
}

} // namespace taper::codegen
