#include "compiler/Ops/SingleCall.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Origin.h"
#include "compiler/Ops/CallCode.h"
#include "compiler/Ops/Calls.h"
#include "compiler/Ops/Emitter.h"
#include "compiler/Ops/Functions.h"
#include "compiler/Ops/OpTable.h"
#include "compiler/Ops/Seeds.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <bit>

using namespace mlir;

namespace taper::ops {

namespace {

using Words = std::span<const int64_t>;

struct Described {
  CallTag tag;
  /// A constant, or a dtype.
  int64_t value = 0;
  /// A string's bytes, or a tensor's sizes.
  Words items;
  Words order;
  std::vector<Described> members;
};

class Description {
public:
  explicit Description(Words words) : rest(words) {
    while (CallTag(rest.front()) != CallTag::End)
      arguments.push_back(readArgument());
    read();
    defaultFloat = DType(read());
    unwanted = read();
    updated = read();
    order = read(read());
    while (!rest.empty()) {
      size_t input = read();
      pins[input] = read(read());
    }
  }

  std::vector<Described> arguments;
  DType defaultFloat;
  int64_t unwanted, updated;
  Words order;
  std::map<size_t, Words> pins;

private:
  Words read(size_t count) {
    return std::exchange(rest, rest.subspan(count)).first(count);
  }
  int64_t read() { return read(1).front(); }
  Described readArgument();

  Words rest;
};

class CallLowering {
public:
  CallLowering(const Description &call, func::FuncOp function)
      : call(call), function(function), builder(function),
        emitter(function.front(), function.getLoc(),
                {.strictShapes = true, .defaultFloat = call.defaultFloat}) {}

  std::vector<int64_t> run(const Definition &definition);
  std::vector<size_t> listDeciding() const;

private:
  Operand makeOperand(const Described &argument);
  Tensor addTensor(const Described &argument);
  Scalar addNumber(bool isFloat);
  Value addInput(Type type, DictionaryAttr attributes, bool isOpen);
  void addResult(const Operand &result);
  DictionaryAttr describe(Words order, bool isComplex);
  const Words *findPin() const;

  const Description &call;
  func::FuncOp function;
  mlir::Builder builder;
  Emitter emitter;
  SmallVector<DictionaryAttr> inputAttributes, resultAttributes;
  SmallVector<Value> results;
  /// The inputs that a pin would tell more about.
  std::vector<size_t> open;
};

} // namespace

Described Description::readArgument() {
  Described argument{CallTag(read())};
  switch (argument.tag) {
  case CallTag::Bool:
  case CallTag::Int:
  case CallTag::Float:
  case CallTag::Destination:
    argument.value = read();
    break;
  case CallTag::String:
    argument.items = read(read());
    break;
  case CallTag::List:
    for (int64_t count = read(); count > 0; --count)
      argument.members.push_back(readArgument());
    break;
  case CallTag::Tensor:
    argument.value = read();
    argument.items = read(read());
    argument.order = read(argument.items.size());
    break;
  default:
    break;
  }
  return argument;
}

/// That of the next input, or null.
const Words *CallLowering::findPin() const {
  auto found = call.pins.find(inputAttributes.size());
  return found == call.pins.end() ? nullptr : &found->second;
}

DictionaryAttr CallLowering::describe(Words order, bool isComplex) {
  NamedAttrList attributes;
  if (!order.empty())
    attributes.set(core::kOrderAttr,
                   builder.getDenseI64ArrayAttr({order.data(), order.size()}));
  DictionaryAttr real = attributes.getDictionary(builder.getContext());
  return isComplex ? markComplex(real, builder) : real;
}

Value CallLowering::addInput(Type type, DictionaryAttr attributes,
                             bool isOpen) {
  if (isOpen)
    open.push_back(inputAttributes.size());
  inputAttributes.push_back(attributes);
  return function.front().addArgument(type, function.getLoc());
}

Tensor CallLowering::addTensor(const Described &argument) {
  DType dtype = getDTypeForCode(argument.value);
  const Words *pin = findPin();
  SmallVector<int64_t> sizes;
  for (int64_t size : pin ? *pin : argument.items)
    sizes.push_back(size == kAnySize ? ShapedType::kDynamic : size);
  if (isComplex(dtype))
    sizes.push_back(2);
  auto type = RankedTensorType::get(sizes, emitter.getType(getRealType(dtype)));
  Tensor tensor = emitter.wrapTensor(
      addInput(type, describe(argument.order, isComplex(dtype)),
               !type.hasStaticShape()));
  return isComplex(dtype) ? viewAsComplex(tensor) : tensor;
}

static Scalar makeNumber(bool isFloat, int64_t bits) {
  return isFloat ? Scalar(std::bit_cast<double>(bits)) : Scalar(bits);
}

Scalar CallLowering::addNumber(bool isFloat) {
  const Words *pin = findPin();
  Type type = isFloat ? Type(builder.getF64Type()) : builder.getI64Type();
  Value input = addInput(type, describe({}, false), !pin);
  return pin ? makeNumber(isFloat, pin->front()) : emitter.wrapScalar(input);
}

Operand CallLowering::makeOperand(const Described &argument) {
  switch (argument.tag) {
  case CallTag::Bool:
    return argument.value != 0;
  case CallTag::Int:
  case CallTag::Float:
    return makeNumber(argument.tag == CallTag::Float, argument.value);
  case CallTag::String:
    return std::string(argument.items.begin(), argument.items.end());
  case CallTag::List: {
    Operands members;
    for (const Described &member : argument.members)
      members.push_back(makeOperand(member));
    return Operand(members);
  }
  case CallTag::Destination:
    return full({0}, 0, getDTypeForCode(argument.value));
  case CallTag::Tensor:
    return addTensor(argument);
  case CallTag::IntInput:
  case CallTag::FloatInput:
    return addNumber(argument.tag == CallTag::FloatInput);
  case CallTag::ComplexInput: {
    Scalar real = addNumber(/*isFloat=*/true);
    return ops::call("aten.Complex.float_float", real,
                     addNumber(/*isFloat=*/true));
  }
  default:
    return {};
  }
}

void CallLowering::addResult(const Operand &result) {
  bool isTensor = result.isTensor();
  bool isOrdered =
      isTensor && result.getTensor().rank() == std::ssize(call.order);
  NamedAttrList attributes(
      describe(isOrdered ? call.order : Words(),
               isTensor && result.getTensor().isComplex()));
  if (call.updated >= 0 && results.empty())
    attributes.set(core::kUpdatesAttr, builder.getI64IntegerAttr(call.updated));
  resultAttributes.push_back(attributes.getDictionary(builder.getContext()));
  results.push_back(getBoundaryValue(result));
}

std::vector<int64_t> CallLowering::run(const Definition &definition) {
  Operands operands;
  for (const Described &argument : call.arguments)
    operands.push_back(makeOperand(argument));
  std::vector<int64_t> lengths;
  for (const Operand &result : definition.run(operands)) {
    if (result.isNone() || (call.unwanted >> lengths.size() & 1)) {
      lengths.push_back(kNoResult);
    } else if (result.isList()) {
      lengths.push_back(std::ssize(result.getList()));
      for (const Operand &member : result.getList())
        addResult(member);
    } else {
      lengths.push_back(kOneResult);
      addResult(result);
    }
  }
  emitter.createOnHost<func::ReturnOp>(results);
  eraseDeadOps(function.front());
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           ValueRange(results)));
  function.setAllArgAttrs(inputAttributes);
  function.setAllResultAttrs(resultAttributes);
  bindSeed(function);
  return lengths;
}

/// With no better guess it is all of them, which also puts the sizes into the
/// message of a call that is wrong.
std::vector<size_t> CallLowering::listDeciding() const {
  std::vector<size_t> deciding = open;
  std::erase_if(deciding,
                [&](size_t input) { return !emitter.deciding.has(input); });
  return deciding.empty() ? open : deciding;
}

SingleCall lowerSingleCall(MLIRContext &context, std::string_view name,
                           std::span<const int64_t> words) {
  DialectRegistry registry;
  Emitter::registerDialects(registry);
  for (StringRef dialect : registry.getDialectNames())
    context.getOrLoadDialect(dialect);
  context.loadDialect<func::FuncDialect>();

  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  auto function =
      func::FuncOp::create(builder, core::withOperator(module->getLoc(), name),
                           "main", builder.getFunctionType({}, {}));
  function.addEntryBlock();
  Description call(words);
  CallLowering lowering(call, function);
  try {
    std::vector<int64_t> lengths = lowering.run(*OpTable::get().find(name));
    return {std::move(module), std::move(lengths)};
  } catch (const Rejection &rejection) {
    return {.rejection = rejection.what(),
            .isUnsupported = rejection.isUnsupported,
            .deciding = lowering.listDeciding()};
  }
}

} // namespace taper::ops
