// Lowers `argsort` to a heapsort of positions, which needs no second tensor and
// so bufferises in place. Ties go by position, which makes it stable.
#include "compiler/Export/Linalg/LinalgBuilder.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace taper::lowering {
namespace {

/// Sorts one line. Each method named for a change takes the whole result so
/// far, and gives the next one.
class LineSorter {
public:
  LineSorter(LinalgBuilder &b, core::ArgsortOp op, ValueRange line)
      : b(b), op(op), line(line), zero(b.index(0)), one(b.index(1)) {}

  Value sort(Value order, Value length) {
    Value parents = arith::ShRUIOp::create(b, length, one);
    order = countDown(parents, order, [&](Value root, Value heap) {
      return sink(heap, read(heap, root), root, length);
    });
    Value last = arith::SubIOp::create(b, length, one);
    return countDown(last, order, [&](Value step, Value heap) {
      Value size = arith::AddIOp::create(b, step, one);
      Value item = read(heap, size);
      return sink(write(heap, size, read(heap, zero)), item, zero, size);
    });
  }

private:
  Values locate(Value place) {
    Values at(line);
    at.insert(at.begin() + op.getAxis(), place);
    return at;
  }

  Value read(Value tensor, Value place) {
    return tensor::ExtractOp::create(b, tensor, locate(place));
  }

  Value write(Value order, Value place, Value item) {
    return tensor::InsertOp::create(b, item, order, locate(place));
  }

  Value isLess(Value i, Value j) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, i, j);
  }

  Value isBelow(Value x, Value y) {
    if (!isa<FloatType>(x.getType()))
      return emitElementwise(b, b.getLoc(), core::Elementwise::Lt,
                             op.getInput().getType().getElementType(), {x, y});
    return arith::AndIOp::create(
        b, arith::CmpFOp::create(b, arith::CmpFPredicate::ULT, x, y),
        arith::CmpFOp::create(b, arith::CmpFPredicate::ORD, x, x));
  }

  /// Whether the input's element `i` ends up ahead of its element `j`.
  Value precedes(Value i, Value j) {
    auto element = [&](Value item) {
      return read(b.get(op.getInput()),
                  arith::IndexCastOp::create(b, b.getIndexType(), item));
    };
    Value x = element(i), y = element(j);
    if (op.getDescending())
      std::swap(x, y);
    Value below = isBelow(x, y);
    Value isTied = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, below,
                                         isBelow(y, x));
    return arith::SelectOp::create(b, isTied, isLess(i, j), below);
  }

  /// Visits `count - 1` down to 0.
  Value countDown(Value count, Value order,
                  function_ref<Value(Value, Value)> body) {
    Value last = arith::SubIOp::create(b, count, one);
    return b.loop({count}, order, [&](ValueRange at, Value carried) {
      return body(arith::SubIOp::create(b, last, at[0]), carried);
    });
  }

  /// Puts `item` into the hole at `root` of a heap of `size`, or further down.
  Value sink(Value order, Value item, Value root, Value size) {
    Value last = arith::SubIOp::create(b, size, one);
    auto test = [&](OpBuilder &, Location, ValueRange state) {
      Value heap = state[0], hole = state[1];
      Value left =
          arith::AddIOp::create(b, arith::AddIOp::create(b, hole, hole), one);
      Value right = arith::AddIOp::create(b, left, one);
      Value first = read(heap, arith::MinSIOp::create(b, left, last));
      Value second = read(heap, arith::MinSIOp::create(b, right, last));
      Value isRight = precedes(first, second);
      Value child = arith::SelectOp::create(b, isRight, right, left);
      Value later = arith::SelectOp::create(b, isRight, second, first);
      Value rises =
          arith::AndIOp::create(b, isLess(left, size), precedes(item, later));
      scf::ConditionOp::create(b, rises, ValueRange{heap, hole, child, later});
    };
    auto raise = [&](OpBuilder &, Location, ValueRange state) {
      scf::YieldOp::create(
          b, ValueRange{write(state[0], state[1], state[3]), state[2]});
    };
    auto loop =
        scf::WhileOp::create(b, ValueRange{order, root, root, item}.getTypes(),
                             ValueRange{order, root}, test, raise);
    return write(loop.getResult(0), loop.getResult(1), item);
  }

  LinalgBuilder &b;
  core::ArgsortOp op;
  ValueRange line;
  Value zero, one;
};

} // namespace

Value lowerSort(LinalgBuilder &b, Operation *source) {
  auto op = dyn_cast<core::ArgsortOp>(source);
  if (!op)
    return {};
  Sizes sizes = b.sizesOf(op), lines = sizes;
  lines.erase(lines.begin() + op.getAxis());
  Value order = b.map({}, sizes, b.getI64Type(), [&](ValueRange) {
    return arith::IndexCastOp::create(b, b.getI64Type(),
                                      b.position(sizes.size())[op.getAxis()]);
  });
  return b.loop(lines, order, [&](ValueRange line, Value carried) {
    return LineSorter(b, op, line).sort(carried, b.index(sizes[op.getAxis()]));
  });
}

} // namespace taper::lowering
