#include "compiler/Ops/TorchControl.h"

#include "compiler/Ops/Control.h"

using namespace mlir;

namespace taper::ops {

static Operands dropFront(const Operands &operands, size_t count) {
  return {operands.begin() + count, operands.end()};
}

/// Hides each constant size that `declared` leaves open. A body that is valid
/// only from its second round on would otherwise fail to compile.
static Operand openSizes(const Operand &operand, Type declared) {
  auto type = dyn_cast<torch::BaseTensorType>(declared);
  if (!type)
    return operand;
  Emitter &emitter = Emitter::get();
  Shape shape = operand.getTensor().shape();
  for (auto [size, fixed] : llvm::zip(shape, type.getSizes()))
    if (size.isConstant() && ShapedType::isDynamic(fixed))
      size = emitter.wrapSize(emitter.getIndex(size), Size(0));
  return refine(operand.getTensor(), shape);
}

static Operands lowerLoop(torch::LoopOp op, const Operands &operands,
                          LowerBlock lowerBlock) {
  Size most = operands[0].getScalar().toInt();
  Scalar starts = operands[1].getScalar();
  Operands carried = dropFront(operands, 2);
  for (auto [operand, type] : llvm::zip_equal(carried, op.getResultTypes()))
    operand = openSizes(operand, type);

  // Gives whether to go on, then the carried values.
  Block &body = op.getBody().front();
  auto runRound = [&](const Size &round, Operands arguments) {
    arguments.insert(arguments.begin(), round);
    return lowerBlock(body, arguments);
  };
  std::optional<Operand> goesOn = readConstant(body.back().getOperand(0));
  if (goesOn && goesOn->getScalar().isTrue())
    return loop(select(starts, most, Size(0)), carried,
                [&](const Size &round, const Operands &current) {
                  return dropFront(runRound(round, current), 1);
                });

  carried.insert(carried.begin(), {Size(0), starts});
  Operands last = loopWhile(
      carried,
      [&](const Operands &state) {
        // TorchScript writes a `while` with the largest count.
        return state[1].getScalar() &&
               (most.equals(INT64_MAX) ? true : state[0].getScalar() < most);
      },
      [&](const Operands &state) {
        Size round = state[0].getScalar().toInt();
        Operands next = runRound(round, dropFront(state, 2));
        next.insert(next.begin(), round + 1);
        return next;
      });
  return dropFront(last, 2);
}

Operands lowerControlFlow(Operation *op, const Operands &operands,
                          LowerBlock lowerBlock) {
  if (auto loop = dyn_cast<torch::LoopOp>(op))
    return lowerLoop(loop, operands, lowerBlock);
  return branch(
      operands[0].getScalar(),
      [&] { return lowerBlock(op->getRegion(0).front(), {}); },
      [&] { return lowerBlock(op->getRegion(1).front(), {}); });
}

} // namespace taper::ops
