#include "compiler/Ops/Calls.h"

#include "compiler/Core/Calls.h"
#include "compiler/Ops/TorchValues.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace taper::ops {

Attribute toAttribute(const Operand &operand, mlir::Builder &builder) {
  if (operand.isString())
    return builder.getStringAttr(operand.getString());
  if (operand.isList()) {
    SmallVector<Attribute> members;
    for (const Operand &member : operand.getList())
      members.push_back(toAttribute(member, builder));
    return llvm::is_contained(members, nullptr) ? nullptr
                                                : builder.getArrayAttr(members);
  }
  if (!operand.isScalar() || !operand.getScalar().isConstant())
    return {};
  const Scalar &value = operand.getScalar();
  if (value.isFloat())
    return builder.getF64FloatAttr(value.specialize<double>());
  if (value.isBool())
    return builder.getBoolAttr(value.isTrue());
  return builder.getI64IntegerAttr(value.specialize<int64_t>());
}

Value getBoundaryValue(const Operand &operand) {
  Emitter &emitter = Emitter::get();
  if (operand.isTensor() && operand.getTensor().isComplex()) {
    if (operand.getTensor().isNumber())
      unsupported("a complex number that leaves the function");
    return emitter.getValue(viewAsReal(operand.getTensor()));
  }
  Value value = operand.isTensor() ? emitter.getValue(operand.getTensor())
                                   : emitter.getValue(operand.getScalar());
  if (!value.getType().isIndex())
    return value;
  return emitter.createOnHost<arith::IndexCastOp>(
      emitter.getBuilder().getI64Type(), value);
}

/// Adds to `inputs` whatever is not constant.
static Attribute describe(const Operand &operand,
                          SmallVectorImpl<Value> &inputs) {
  mlir::Builder &builder = Emitter::get().getBuilder();
  if (operand.isNone())
    return builder.getUnitAttr();
  if (operand.isList()) {
    SmallVector<Attribute> members;
    for (const Operand &member : operand.getList())
      members.push_back(describe(member, inputs));
    return builder.getArrayAttr(members);
  }
  if (Attribute constant = toAttribute(operand, builder))
    return constant;
  Attribute position =
      builder.getI64IntegerAttr(static_cast<int64_t>(inputs.size()));
  inputs.push_back(getBoundaryValue(operand));
  return builder.getDictionaryAttr({{"operand", position}});
}

/// The torch types of the call's results that make up one of the operator's.
/// Only the op that unpacks a list tells what it holds.
static SmallVector<Type> getMemberTypes(Value result) {
  if (isa<torch::NoneType>(result.getType()))
    return {};
  if (!isa<torch::ListType>(result.getType()))
    return {result.getType()};
  for (Operation *user : result.getUsers())
    if (isa<torch::ListUnpackOp>(user))
      return llvm::to_vector(user->getResultTypes());
  unsupported("a list of unknown length as the result of a call");
}

StringAttr Declarations::declare(StringRef name, FunctionType type,
                                 ArrayAttr arguments, Operation *op) {
  OpBuilder builder(type.getContext());
  NamedAttrList list;
  list.set(core::kArgumentsAttr, arguments);
  list.set(core::kOperatorAttr, builder.getStringAttr(name));
  if (!isa<torch::AtenOp>(op) || !isMemoryEffectFree(op))
    list.set(core::kImpureAttr, builder.getUnitAttr());
  DictionaryAttr attributes = list.getDictionary(builder.getContext());
  StringAttr &symbol = declared[{attributes, type}];
  if (!symbol) {
    auto function = func::FuncOp::create(builder, op->getLoc(), name, type,
                                         attributes.getValue());
    function.setPrivate();
    symbol = symbols.insert(function);
  }
  return symbol;
}

Operands Declarations::call(Operation *op, StringRef name,
                            const Operands &operands) {
  if (op->getNumRegions() != 0)
    unsupported("regions");
  if (!op->getDiscardableAttrs().empty())
    unsupported("the attribute `{0}`, which a call would lose; pass its value "
                "as an operand",
                std::string_view(
                    op->getDiscardableAttrs().begin()->getName().getValue()));
  if (llvm::any_of(op->getOperandTypes(),
                   llvm::IsaPred<torch::MutableTensorType>))
    unsupported("mutable tensors as the arguments of a call");
  SmallVector<Value> inputs;
  auto arguments = cast<ArrayAttr>(describe(operands, inputs));
  SmallVector<Type> types;
  for (Value result : op->getResults())
    llvm::append_range(
        types, llvm::map_to_vector(getMemberTypes(result), getCoreType));

  Emitter &emitter = Emitter::get();
  auto type = emitter.getBuilder().getFunctionType(ValueRange(inputs), types);
  ValueRange values = emitter
                          .create<func::CallOp>(
                              declare(name, type, arguments, op), types, inputs)
                          .getResults();
  Operands results;
  for (Value result : op->getResults()) {
    Operands members;
    for (Type member : getMemberTypes(result)) {
      members.push_back(wrapValue(values.front(), member));
      values = values.drop_front();
    }
    if (isa<torch::ListType>(result.getType()))
      results.emplace_back(members);
    else
      results.push_back(members.empty() ? Operand() : members.front());
  }
  return results;
}

} // namespace taper::ops
