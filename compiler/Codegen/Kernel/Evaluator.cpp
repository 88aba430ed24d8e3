#include "compiler/Codegen/Kernel/Evaluator.h"

#include "compiler/Codegen/Kernel/Arithmetic.h"
#include "compiler/Core/Core.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace taper::codegen {

using core::Elementwise;

Type elementOf(Value tensor) {
  return core::getTensorType(tensor).getElementType();
}

Size countIndexed(ArrayRef<int64_t> axes, const Shape &input) {
  Size count = 1;
  for (int64_t axis : axes)
    count *= input[axis];
  return count;
}

Value Evaluator::read(Value tensor, const Index &index) {
  if (Value element = inChain.lookup(tensor))
    return element;
  for (const Known &earlier : known[tensor])
    if (code.isOpen(earlier.scope) && equals(earlier.index, index))
      return earlier.element;
  const View *view = schedule.viewOf(tensor);
  Value element = view ? code.load(code.input(*view), view->distanceTo(index))
                       : compute(tensor.getDefiningOp(), index);
  known[tensor].push_back({index, code.currentScope(), element});
  return element;
}

Value Evaluator::compute(Operation *op, const Index &index) {
  if (isView(op))
    return read(op->getOperand(0), toInput(op, index, schedule.sizes));
  if (auto constant = dyn_cast<core::ConstantOp>(op))
    return emitConstant(code, constant.getValue().getSplatValue<Attribute>());
  if (isa<core::IotaOp>(op))
    return code.index(index.front());
  if (auto scalar = dyn_cast<core::FromScalarOp>(op))
    return code.scalar(scalar.getInput());
  if (isa<core::GatherOp>(op))
    return gather(op, index);
  if (isa<core::GuardOp>(op))
    return guard(op, index);

  Values operands;
  for (Value operand : op->getOperands())
    operands.push_back(read(operand, index));
  Type element = elementOf(op->getOperands().back());
  if (isa<core::CastOp>(op))
    return emitConversion(code, operands.front(), element,
                          elementOf(op->getResult(0)));
  if (isa<core::BitcastOp>(op)) {
    Type type = lowering::toSignless(elementOf(op->getResult(0)));
    bool isVector = isa<VectorType>(operands.front().getType());
    return code.b.createOrFold<arith::BitcastOp>(
        isVector ? code.vectorOf(type) : type, operands.front());
  }
  return emitArithmetic(code, *core::getElementwiseKind(op), element,
                        std::move(operands));
}

static ArrayRef<int64_t> indexedAxes(Operation *op) {
  auto gather = dyn_cast<core::GatherOp>(op);
  return gather ? gather.getAxes() : cast<core::ScatterOp>(op).getAxes();
}

Index Evaluator::lookUp(Operation *op, ValueRange indices, const Index &index) {
  const Shape &shape = schedule.sizes.shapeOf(op->getOperand(0));
  Index lookedUp;
  for (auto [tensor, axis] : llvm::zip_equal(indices, indexedAxes(op))) {
    Size last = shape[axis] - 1;
    Type type = elementOf(tensor);
    Value at = read(tensor, toIndices(op, index));
    at = emitArithmetic(code, Elementwise::Max, type, {at, code.index(0)});
    at = emitArithmetic(code, Elementwise::Min, type, {at, code.index(last)});
    lookedUp.push_back(code.bind(at, Size(0), last));
  }
  return toIndexed(op, index, lookedUp);
}

Value Evaluator::gather(Operation *op, const Index &index) {
  auto gather = cast<core::GatherOp>(op);
  Size count =
      countIndexed(gather.getAxes(), schedule.sizes.shapeOf(gather.getInput()));
  auto lookUpAndRead = [&] {
    return read(gather.getInput(), lookUp(op, gather.getIndices(), index));
  };
  if (Size(0).isBelow(count))
    return lookUpAndRead();

  // An empty input has nothing to clamp to, but its indices are still checked.
  for (Value indices : gather.getIndices())
    read(indices, toIndices(op, index));
  Type type = lowering::toSignless(elementOf(gather));
  bool isVector =
      llvm::any_of(index, [&](const Size &at) { return code.varies(at); });
  if (isVector)
    type = code.vectorOf(type);
  return code
      .ifBelow(
          0, count, type,
          [&] {
            Value element = lookUpAndRead();
            return Values{isVector ? code.spread(element) : element};
          },
          [&] { return Values{code.zero(type)}; })
      .front();
}

Value Evaluator::guard(Operation *op, const Index &index) {
  auto guard = cast<core::GuardOp>(op);
  Value element = read(guard.getInput(), index);
  Type type = elementOf(guard), bit = code.b.getI1Type();
  Value fails = emitArithmetic(code, Elementwise::Not, bit,
                               {read(guard.getValid(), index)});
  bool isVector = isa<VectorType>(fails.getType());
  if (isVector && code.laneMask())
    fails =
        emitArithmetic(code, Elementwise::And, bit, {fails, code.laneMask()});

  SmallVector<Type> types = {type};
  llvm::append_range(types, guard.getValues().getTypes());
  Value message = code.passed(
      code.plan.addMessage(guard.getLoc(), guard.getMessage(), types));
  auto report = [&](const Size &lane) {
    code.ifTrue(code.extract(fails, code.index(lane)), [&] {
      code.fail(message, code.extract(element, code.index(lane)), type,
                guard.getValues());
    });
  };
  if (isVector)
    code.ifTrue(code.anyLane(fails), [&] { code.loop(0, code.width, report); });
  else
    report(0);
  return element;
}

DenseMap<Value, Index> followChain(const Step &step, const Index &index,
                                   const SizeAnalysis &sizes) {
  DenseMap<Value, Index> indices = {{step.chain.anchor->getResult(0), index}};
  for (Operation *op : step.chain.epilogue) {
    Index at = indices[*llvm::find_if(op->getOperands(), [&](Value operand) {
      return indices.count(operand);
    })];
    indices[op->getResult(0)] = isView(op) ? toResult(op, at, sizes) : at;
  }
  return indices;
}

void Evaluator::finish(const Step &step, const Index &index, Value element) {
  DenseMap<Value, Index> indices = followChain(step, index, schedule.sizes);
  inChain[step.chain.anchor->getResult(0)] = element;
  for (Operation *op : step.chain.epilogue) {
    Value result = op->getResult(0);
    element =
        isView(op) ? inChain[op->getOperand(0)] : compute(op, indices[result]);
    inChain[result] = element;
  }
  inChain.clear();
  write(step.destination, indices[step.tensor], element);
}

void Evaluator::write(const View &view, const Index &index, Value element) {
  code.store(element, code.output(view), view.distanceTo(index));
}

} // namespace taper::codegen
