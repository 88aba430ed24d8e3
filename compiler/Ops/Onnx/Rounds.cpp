#include "compiler/Ops/Onnx/Rounds.h"

#include "compiler/Ops/Control.h"
#include "compiler/Ops/Narrow.h"

#include <algorithm>

namespace taper::ops::onnx {

/// Compile time grows with every unrolled round.
static constexpr int64_t kMostUnrolled = 4096;

static void requireRowShape(const Tensor &row, const Shape &shape) {
  require(sameShape(row.shape(), shape),
          "a scan output must keep its shape, but it is {0} and then {1}",
          shape, row.shape());
}

static Shape prepend(const Size &first, Shape others) {
  others.insert(others.begin(), first);
  return others;
}

//===-- Run-time loops ----------------------------------------------------===//

namespace {

/// The tensor that a loop writes one result's rows to.
class Stack {
public:
  /// `sample` is a row, and `mark` a symbol that was made before its loop.
  Stack(const Tensor &sample, const Size &mark) : dtype(sample.dtype()) {
    for (const Size &size : sample.shape()) {
      bool isKnown = isOlder(size, mark);
      hasShape = hasShape && isKnown;
      shape.push_back(isKnown ? size : 0);
    }
  }

  /// `count` is that of the rounds, if it is known beforehand.
  Tensor start(const std::optional<Size> &count) {
    isComplete = count && hasShape;
    return makeRoom(isComplete ? *count : 0, shape);
  }

  Tensor write(Tensor stack, const Size &round, const Tensor &row) const {
    if (!isComplete)
      stack = branch(
                  round < stack.size(0), [&] { return Operands{stack}; },
                  [&] { return Operands{grow(stack, round, row)}; })[0]
                  .getTensor();
    Shape wanted(stack.shape().begin() + 1, stack.shape().end());
    requireRowShape(row, wanted);
    return scatter(stack, {round}, {0}, 0, refine(getCodes(row), wanted));
  }

  Tensor finish(const Tensor &stack, const Size &count) const {
    return fromCodes(isComplete ? stack : slice(stack, 0, 0, count), dtype);
  }

private:
  Tensor makeRoom(const Size &count, const Shape &row) const {
    return full(prepend(count, row), 0, isNarrow(dtype) ? DType::UInt8 : dtype);
  }

  /// Doubling keeps the copies in proportion to the rows.
  Tensor grow(const Tensor &stack, const Size &round, const Tensor &row) const {
    auto begin = [&] {
      return Operands{makeRoom(16, hasShape ? shape : row.shape())};
    };
    auto enlarge = [&] { return Operands{concat({stack, stack}, 0)}; };
    return branch(round == 0, begin, enlarge)[0].getTensor();
  }

  DType dtype;
  /// That of a row, with 0 for each size that only a round can tell.
  Shape shape;
  bool hasShape = true;
  /// There is room for all rows from the start.
  bool isComplete = false;
};

/// What a loop must know of its body before it is built.
struct Outline {
  bool mayStop = false;
  std::vector<Stack> stacks;
};

} // namespace

static Outline findOutline(const Rounds &rounds) {
  Outline outline;
  Size mark = Size::symbol();
  rehearse([&] {
    loop(makeUnknownSize(), rounds.carried,
         [&](const Size &number, const Operands &carried) {
           Round round = rounds.body(number, carried);
           // The body is built last for the sizes that every round may have.
           outline = {.mayStop = !round.goesOn.isTrue()};
           for (const Tensor &row : round.rows)
             outline.stacks.emplace_back(row, mark);
           return round.carried;
         });
  });
  return outline;
}

static Operands roll(const Rounds &rounds) {
  auto [mayStop, stacks] = findOutline(rounds);
  std::optional<Size> count;
  if (rounds.most && !mayStop)
    count = select(rounds.starts, max(*rounds.most, 0), Size(0));
  size_t first = rounds.carried.size();
  Operands state = rounds.carried;
  for (Stack &stack : stacks)
    state.emplace_back(stack.start(count));

  auto advance = [&](const Size &number, const Operands &before) {
    Round round = rounds.body(number, {before.begin(), before.begin() + first});
    for (size_t i = 0; i < stacks.size(); ++i)
      round.carried.emplace_back(stacks[i].write(before[first + i].getTensor(),
                                                 number, round.rows[i]));
    return round;
  };
  if (count) {
    state = loop(*count, state, [&](const Size &number, const Operands &now) {
      return advance(number, now).carried;
    });
  } else {
    size_t last = state.size();
    auto getNumber = [&](const Operands &now) {
      return max(now[last].getScalar().toInt(), 0);
    };
    state.insert(state.end(), {Size(0), rounds.starts});
    state = loopWhile(
        state,
        [&](const Operands &now) {
          return now.back().getScalar() &&
                 (rounds.most ? getNumber(now) < *rounds.most : true);
        },
        [&](const Operands &now) {
          Round round = advance(getNumber(now), now);
          round.carried.insert(round.carried.end(),
                               {getNumber(now) + 1, round.goesOn});
          return round.carried;
        });
    count = getNumber(state);
    state.resize(last);
  }
  for (size_t i = 0; i < stacks.size(); ++i)
    state[first + i] = stacks[i].finish(state[first + i].getTensor(), *count);
  return state;
}

//===-- Unrolled loops ----------------------------------------------------===//

static Tensor stackRows(const Tensors &rows) {
  Tensors parts;
  for (const Tensor &row : rows) {
    require(row.dtype() == rows.front().dtype(),
            "a scan output must keep its dtype, but it is {0} and then {1}",
            rows.front().dtype(), row.dtype());
    requireRowShape(row, rows.front().shape());
    parts.push_back(unsqueeze(getCodes(row), {0}));
  }
  return fromCodes(concat(parts, 0), rows.front().dtype());
}

/// Gives nothing if the number of rounds is known only at run time.
static std::optional<Operands> unroll(const Rounds &rounds) {
  Operands carried = rounds.carried;
  std::vector<Tensors> rows;
  Scalar goesOn = rounds.starts;
  int64_t number = 0;
  for (;; ++number) {
    goesOn = goesOn && (rounds.most ? Size(number) < *rounds.most : true);
    if (!askForConstant(goesOn))
      return std::nullopt;
    if (goesOn.isFalse())
      break;
    if (number == kMostUnrolled)
      unsupported("more than {0} rounds that differ in a length, a rank or an "
                  "axis",
                  kMostUnrolled);
    Round round = rounds.body(number, carried);
    rows.resize(round.rows.size());
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i].push_back(round.rows[i]);
    carried = round.carried;
    goesOn = round.goesOn;
  }
  for (const Tensors &each : rows)
    carried.emplace_back(stackRows(each));
  if (number == 0 && std::ranges::count(rounds.isUsed, true) > 0) {
    // Only the body can tell the dtype and the rank of no rows.
    std::vector<Stack> stacks;
    Size mark = Size::symbol();
    rehearse([&] {
      for (const Tensor &row : rounds.body(0, rounds.carried).rows)
        stacks.emplace_back(row, mark);
    });
    for (Stack &stack : stacks)
      carried.emplace_back(stack.finish(stack.start(0), 0));
  }
  return carried;
}

static Operands rollOrUnroll(const Rounds &rounds) {
  Operands results;
  std::optional<Rejection> rejection = attempt([&] { results = roll(rounds); });
  if (!rejection)
    return results;
  if (std::optional<Operands> unrolled = unroll(rounds))
    return *unrolled;
  // Outside an attempt, the fault is reported at its own operator.
  endAttempt(*rejection);
  return roll(rounds);
}

Operands run(const Rounds &rounds) {
  Rounds used = rounds;
  used.body = [&](const Size &number, const Operands &carried) {
    Round round = rounds.body(number, carried);
    for (size_t i = round.rows.size(); i-- > 0;)
      if (!rounds.isUsed[i])
        round.rows.erase(round.rows.begin() + i);
    return round;
  };
  Operands results = rollOrUnroll(used);
  for (size_t i = 0; i < rounds.isUsed.size(); ++i)
    if (!rounds.isUsed[i])
      results.emplace(results.begin() + rounds.carried.size() + i);
  return results;
}

} // namespace taper::ops::onnx
