#include "compiler/Core/Interpreter.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Evaluate.h"
#include "compiler/Core/Interrupt.h"
#include "compiler/Core/Message.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::core {
namespace {

using ArrayPtr = std::shared_ptr<const Array>;
using Values = SmallVector<ArrayPtr>;

/// A copy of an op that stands alone: each operand is an argument of its own,
/// with the shape that it has in this run.
class DetachedOp {
public:
  DetachedOp(Operation *op, const Values &values) {
    IRMapping mapping;
    for (auto [operand, value] : llvm::zip_equal(op->getOperands(), values)) {
      Type type = operand.getType();
      if (isa<RankedTensorType>(type))
        type = RankedTensorType::get(value->shape, value->element);
      mapping.map(operand, arguments.addArgument(type, op->getLoc()));
    }
    copy = op->cloneWithoutRegions(mapping);
  }

  Operation *operator->() { return copy.get(); }
  Operation *get() { return copy.get(); }

private:
  Block arguments;
  OwningOpRef<Operation *> copy;
};

class Interpreter {
public:
  /// Gives the operands of the block's terminator.
  FailureOr<Values> run(Block &block, const Values &arguments);

private:
  FailureOr<Values> run(Operation *op, const Values &operands);
  FailureOr<Values> runFor(Operation *op, const Values &operands);
  FailureOr<Values> runWhile(Operation *op, Values carried);
  FailureOr<Indices> getResultShape(Operation *op);
  FailureOr<Values> runTensorOp(Operation *op, const Values &operands);

  int64_t integerOf(Value scalar) { return values[scalar]->data[0].integer(); }
  Indices resolve(ArrayRef<int64_t> constants, ValueRange operands);

  DenseMap<Value, ArrayPtr> values;
};

} // namespace

static Values only(Array array) {
  return {std::make_shared<const Array>(std::move(array))};
}

static int64_t toInteger(const ArrayPtr &scalar) {
  return scalar->data[0].integer();
}

static LogicalResult fail(Operation *op, StringRef message,
                          ArrayRef<ArrayPtr> values) {
  return emitError(op->getLoc()) << expandMessage(message, [&](size_t index) {
           return values[index]->data[0].str(values[index]->element);
         });
}

static FailureOr<Values> runGuard(GuardOp op, const Values &operands) {
  const Array &input = *operands[0], &valid = *operands[1];
  if (input.shape != valid.shape)
    return op.emitOpError("(C1) `valid` must have the input's shape");
  for (auto [element, isValid] : llvm::zip_equal(input.data, valid.data)) {
    if (isValid.integer())
      continue;
    Values named = only(Array::scalar(element, input.element));
    llvm::append_range(named, llvm::drop_begin(operands, 2));
    return fail(op, op.getMessage(), named);
  }
  return Values{operands[0]};
}

/// The scalar ops whose upstream folders decline some operands, such as the
/// logarithm of a negative number.
static std::optional<Elementwise> getMathKind(Operation *op) {
  return llvm::StringSwitch<std::optional<Elementwise>>(
             op->getName().getStringRef())
      .Case("math.sqrt", Elementwise::Sqrt)
      .Case("math.rsqrt", Elementwise::Rsqrt)
      .Case("math.log", Elementwise::Log)
      .Case("math.log1p", Elementwise::Log1p)
      .Case("math.log2", Elementwise::Log2)
      .Case("math.atan2", Elementwise::Atan2)
      .Default(std::nullopt);
}

/// `arith` and `math` mean what their upstream folders say.
static FailureOr<Values> runScalarOp(Operation *op, const Values &operands) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  if (op->getNumResults() != 1 || op->getNumRegions() != 0 ||
      !isScalar(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), isScalar))
    return emitError(op->getLoc())
           << "unsupported op " << op->getName() << " in a core function";
  Type type = op->getResult(0).getType();
  auto give = [&](Element value) { return only(Array::scalar(value, type)); };
  auto elements = llvm::map_to_vector(
      operands, [](const ArrayPtr &scalar) { return scalar->data[0]; });
  if (std::optional<Elementwise> kind = getMathKind(op))
    return give(computeElementwise(*kind, type, elements));
  if (llvm::is_contained({"arith.fptosi", "arith.truncf"},
                         op->getName().getStringRef()))
    return give(computeCast(elements[0], operands[0]->element, type));

  SmallVector<Attribute> constants;
  for (auto [element, from] : llvm::zip_equal(elements, op->getOperandTypes()))
    constants.push_back(element.toAttribute(from));
  DetachedOp copy(op, operands);
  SmallVector<OpFoldResult> results;
  if (succeeded(copy->fold(constants, results)) && !results.empty()) {
    if (auto operand = dyn_cast<Value>(results[0]))
      return give(elements[cast<BlockArgument>(operand).getArgNumber()]);
    if (isa<IntegerAttr, FloatAttr>(cast<Attribute>(results[0])))
      return give(Element::of(cast<Attribute>(results[0])));
  }
  return emitError(op->getLoc())
         << op->getName() << " has no value for " << constants;
}

Indices Interpreter::resolve(ArrayRef<int64_t> constants, ValueRange operands) {
  Indices list(constants);
  auto next = operands.begin();
  for (int64_t &entry : list)
    if (ShapedType::isDynamic(entry))
      entry = integerOf(*next++);
  return list;
}

FailureOr<Indices> Interpreter::getResultShape(Operation *op) {
  RankedTensorType type = getTensorType(op->getResult(0));
  Indices shape(type.getShape());
  if (std::optional<ValueRange> sizes = getSizeOperands(op))
    shape = resolve(shape, *sizes);
  else
    for (auto [axis, size] : llvm::enumerate(shape))
      if (ShapedType::isDynamic(size)) {
        AxisRef source = *getSizeSource(op, axis);
        size = values[source.tensor]->shape[source.axis];
      }

  // No machine holds more, and counting further could overflow.
  constexpr double kMostElements = 0x1p32;
  double count = 1;
  for (int64_t size : shape) {
    if (size < 0)
      return op->emitOpError() << "has the negative size " << size;
    count *= size;
  }
  if (count > kMostElements)
    return op->emitOpError("is too large to interpret");
  return shape;
}

/// Writes this run's sizes into a copy of the op, so that its verifier checks
/// the constraints that a `?` had left open.
FailureOr<Values> Interpreter::runTensorOp(Operation *op,
                                           const Values &operands) {
  FailureOr<Indices> shape = getResultShape(op);
  if (failed(shape))
    return failure();
  DetachedOp copy(op, operands);
  copy->getResult(0).setType(getTensorType(op->getResult(0)).clone(*shape));
  if (auto slice = dyn_cast<SliceOp>(copy.get())) {
    slice.setStaticStarts(
        resolve(slice.getStaticStarts(), cast<SliceOp>(op).getStarts()));
    slice.getStartsMutable().clear();
  } else if (auto pad = dyn_cast<PadOp>(copy.get())) {
    pad.setStaticLow(resolve(pad.getStaticLow(), cast<PadOp>(op).getLow()));
    pad.getLowMutable().clear();
  }
  llvm::TypeSwitch<Operation *>(copy.get())
      .Case<IotaOp, RefineOp, ReshapeOp, BroadcastOp, SliceOp, PadOp, ConcatOp,
            WindowReduceOp, ConvolutionOp>(
          [](auto sized) { sized.getSizesMutable().clear(); });
  if (failed(copy->getName().verifyInvariants(copy.get())))
    return failure();

  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    for (auto [from, axis] : llvm::enumerate(broadcast.getAxes()))
      if (broadcast.getInput().getType().isDynamicDim(from) &&
          operands[0]->shape[from] != (*shape)[axis])
        return op->emitOpError("(C3) a '?' never stretches");

  // The sizes and offsets that the copy lost were the last operands.
  auto arrays = llvm::map_to_vector(
      ArrayRef(operands).take_front(copy->getNumOperands()),
      [](const ArrayPtr &operand) { return operand.get(); });
  return only(evaluate(copy.get(), arrays));
}

FailureOr<Values> Interpreter::runFor(Operation *op, const Values &operands) {
  int64_t end = toInteger(operands[1]), step = toInteger(operands[2]);
  if (step <= 0)
    return op->emitOpError("needs a positive step");
  Values carried(llvm::drop_begin(operands, 3));
  for (int64_t i = toInteger(operands[0]); i < end;) {
    Type type = operands[0]->element;
    Values arguments = only(Array::scalar(Element::ofInteger(i, type), type));
    llvm::append_range(arguments, carried);
    FailureOr<Values> next = run(op->getRegion(0).front(), arguments);
    if (failed(next))
      return failure();
    carried = *next;
    if (llvm::AddOverflow(i, step, i))
      break;
  }
  return carried;
}

FailureOr<Values> Interpreter::runWhile(Operation *op, Values carried) {
  while (succeeded(checkInterrupt(op->getLoc()))) {
    FailureOr<Values> tested = run(op->getRegion(0).front(), carried);
    if (failed(tested))
      return failure();
    Values passed(llvm::drop_begin(*tested));
    if (!toInteger(tested->front()))
      return passed;
    FailureOr<Values> next = run(op->getRegion(1).front(), passed);
    if (failed(next))
      return failure();
    carried = *next;
  }
  return failure();
}

FailureOr<Values> Interpreter::run(Operation *op, const Values &operands) {
  if (failed(checkInterrupt(op->getLoc())))
    return failure();
  if (canEvaluate(op))
    return runTensorOp(op, operands);
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    std::optional<Array> value = Array::of(constant.getValue());
    if (!value)
      return emitError(op->getLoc(), "the module lacks the data of a weight");
    return only(std::move(*value));
  }
  if (auto dim = dyn_cast<DimOp>(op))
    return only(Array::scalar(
        Element::ofInteger(operands[0]->shape[dim.getAxis()], dim.getType()),
        dim.getType()));
  if (auto read = dyn_cast<ToScalarOp>(op))
    return only(Array::scalar(operands[0]->data.front(), read.getType()));
  if (auto check = dyn_cast<AssertOp>(op)) {
    if (toInteger(operands[0]))
      return Values();
    return fail(op, check.getMessage(), ArrayRef(operands).drop_front());
  }
  if (auto guard = dyn_cast<GuardOp>(op))
    return runGuard(guard, operands);
  if (auto composite = dyn_cast<CompositeOp>(op))
    return run(composite.getBody().front(), operands);

  // Going by name spares this file the dialects' slow headers.
  StringRef name = op->getName().getStringRef();
  if (name == "scf.if") {
    Region &taken = op->getRegion(toInteger(operands[0]) ? 0 : 1);
    return taken.empty() ? Values() : run(taken.front(), {});
  }
  if (name == "scf.for" && !op->hasAttr("unsignedCmp"))
    return runFor(op, operands);
  if (name == "scf.while")
    return runWhile(op, operands);
  if (name == "arith.select")
    return Values{operands[toInteger(operands[0]) ? 1 : 2]};
  return runScalarOp(op, operands);
}

FailureOr<Values> Interpreter::run(Block &block, const Values &arguments) {
  for (auto [argument, value] :
       llvm::zip_equal(block.getArguments(), arguments))
    values[argument] = value;
  auto getOperands = [&](Operation &op) -> Values {
    return llvm::map_to_vector(op.getOperands(),
                               [&](Value operand) { return values[operand]; });
  };

  // A model's activations would not all fit in memory.
  DenseMap<Value, Operation *> lastUser;
  for (Operation &op : block)
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        if (operand.getParentBlock() == &block)
          lastUser[operand] = &op;
    });

  for (Operation &op : block.without_terminator()) {
    FailureOr<Values> results = run(&op, getOperands(op));
    if (failed(results))
      return failure();
    for (Value operand : op.getOperands())
      if (lastUser.lookup(operand) == &op)
        values.erase(operand);
    for (auto [result, value] : llvm::zip_equal(op.getResults(), *results))
      values[result] = value;
  }
  return getOperands(block.back());
}

/// The element type that a value of `type` has as a host tensor.
static Type getHostElement(Type type) {
  if (type.isIndex() || type.isSignlessInteger(64))
    return IntegerType::get(type.getContext(), 64, IntegerType::Signed);
  return getElementTypeOrSelf(type);
}

static FailureOr<Values> loadArguments(FunctionOpInterface function,
                                       ArrayRef<HostTensor> arguments) {
  if (arguments.size() != function.getNumArguments())
    return emitError(function.getLoc())
           << "expected " << function.getNumArguments()
           << " arguments, but got " << arguments.size();
  Values values;
  for (auto [index, type, given] :
       llvm::enumerate(function.getArgumentTypes(), arguments)) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    ArrayRef<int64_t> shape = tensor ? tensor.getShape() : ArrayRef<int64_t>();
    std::optional<Array> value;
    if (given.element == getHostElement(type) &&
        succeeded(verifyCompatibleShape(shape, given.shape)))
      value = Array::load(given.bytes, getElementTypeOrSelf(type), given.shape);
    if (!value)
      return emitError(function.getLoc())
             << "argument " << index << " must be " << type << ", not "
             << Type(RankedTensorType::get(given.shape, given.element));
    llvm::append_range(values, only(std::move(*value)));
  }
  return values;
}

static HostTensor toHost(const Array &array) {
  int64_t width = getByteWidth(array.element);
  HostTensor tensor{getHostElement(array.element),
                    {array.shape.begin(), array.shape.end()},
                    std::vector<char>(array.data.size() * width)};
  for (auto [index, element] : llvm::enumerate(array.data))
    element.store(&tensor.bytes[index * width], array.element);
  return tensor;
}

FailureOr<std::vector<HostTensor>> interpret(ModuleOp module,
                                             ArrayRef<HostTensor> arguments) {
  auto functions = module.getOps<FunctionOpInterface>();
  if (!llvm::hasSingleElement(functions) ||
      !(*functions.begin()).getFunctionBody().hasOneBlock())
    return emitError(module.getLoc(),
                     "a core module must hold one function of one block");
  FunctionOpInterface function = *functions.begin();
  FailureOr<Values> values = loadArguments(function, arguments);
  if (succeeded(values))
    values = Interpreter().run(function.front(), *values);
  if (failed(values))
    return failure();
  std::vector<HostTensor> results;
  for (const ArrayPtr &value : *values)
    results.push_back(toHost(*value));
  return results;
}

} // namespace taper::core
