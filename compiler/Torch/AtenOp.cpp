// The one op class that is registered under every name of the schema table.
#include "compiler/Torch/Torch.h"

using namespace mlir;

MLIR_DEFINE_EXPLICIT_TYPE_ID(taper::torch::AtenOp)

namespace taper::torch {
namespace {

/// MLIR tells ops apart by TypeID, which is an address. Each schema has the one
/// of its slot, so an op's ID also leads back to its schema.
struct alignas(8) Slot {};

ArrayRef<Slot> getSlots() {
  static const std::vector<Slot> slots(getSchemas().size());
  return slots;
}

const Slot *getSlot(Operation *op) {
  return static_cast<const Slot *>(
      op->getName().getTypeID().getAsOpaquePointer());
}

struct NamedModel final : RegisteredOperationName::Model<AtenOp> {
  NamedModel(Dialect *dialect, const Schema &schema, const Slot &slot)
      : Model(dialect) {
    name = StringAttr::get(dialect->getContext(), "torch." + schema.name);
    typeID = TypeID::getFromOpaquePointer(&slot);
  }
};

bool hasKind(Type type, Kind kind) {
  switch (kind) {
  case Kind::Tensor:
    return isa<BaseTensorType>(type);
  case Kind::Scalar:
  case Kind::Complex:
    return isa<NumberType, IntType, FloatType, BoolType>(type);
  case Kind::Int:
  case Kind::ScalarType:
  case Kind::Layout:
  case Kind::MemoryFormat:
    return isa<IntType>(type);
  case Kind::Float:
    return isa<FloatType>(type);
  case Kind::Bool:
    return isa<BoolType>(type);
  case Kind::String:
    return isa<StringType>(type);
  case Kind::Device:
    return isa<DeviceType>(type);
  case Kind::Generator:
    return isa<GeneratorType>(type);
  case Kind::Any:
    return isTorchType(type);
  }
  llvm_unreachable("unknown kind");
}

bool conforms(Type type, const SchemaType &expected) {
  if (auto options = dyn_cast<UnionType>(type))
    return llvm::all_of(options.getMembers(), [&](Type member) {
      return conforms(member, expected);
    });
  if (expected.optional && isa<NoneType>(type))
    return true;
  if (auto optional = dyn_cast<OptionalType>(type);
      optional && expected.optional)
    type = optional.getElementType();
  if (!expected.list)
    return hasKind(type, expected.kind);
  auto list = dyn_cast<ListType>(type);
  return list && conforms(list.getElementType(),
                          {.kind = expected.kind,
                           .optional = expected.optionalElements});
}

/// PyTorch lets a Python number stand for a tensor in these operators only.
bool takesNumbersAsTensors(const Schema &schema) {
  StringRef name = schema.baseName;
  if (name.starts_with("prims."))
    return true;
  name.consume_back("_");
  return llvm::is_contained({"aten._to_copy", "aten.add", "aten.copy",
                             "aten.div", "aten.divide", "aten.floor_divide",
                             "aten.mul", "aten.multiply", "aten.sub",
                             "aten.subtract", "aten.to", "aten.true_divide"},
                            name);
}

bool holdsMutableTensor(Type type) {
  if (auto list = dyn_cast<ListType>(type))
    return holdsMutableTensor(list.getElementType());
  if (auto optional = dyn_cast<OptionalType>(type))
    return holdsMutableTensor(optional.getElementType());
  return isa<MutableTensorType>(type);
}

} // namespace

void TorchDialect::registerAtenOps() {
  for (auto [schema, slot] : llvm::zip_equal(getSchemas(), getSlots()))
    RegisteredOperationName::insert(
        std::make_unique<NamedModel>(this, schema, slot), {});
}

bool AtenOp::classof(Operation *op) {
  std::less<const Slot *> before;
  return !before(getSlot(op), getSlots().begin()) &&
         before(getSlot(op), getSlots().end());
}

const Schema &AtenOp::getSchema() {
  return getSchemas()[getSlot(*this) - getSlots().begin()];
}

AtenOp AtenOp::create(OpBuilder &builder, Location loc, StringRef name,
                      TypeRange results, ValueRange operands) {
  OperationState state(loc, ("torch." + name).str(), operands, results);
  return cast<AtenOp>(builder.create(state));
}

ParseResult AtenOp::parse(OpAsmParser &parser, OperationState &state) {
  const Schema *schema = findSchema(state.name.stripDialect());
  bool takes = !schema->arguments.empty(), returns = !schema->returns.empty();
  SMLoc position = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  // Without operands, a `%` starts the next op.
  if ((takes && parser.parseOperandList(operands)) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      ((takes || returns) && parser.parseColon()) ||
      (takes && parser.parseTypeList(types)) ||
      (takes && returns && parser.parseArrow()) ||
      (returns && parser.parseTypeList(state.types)))
    return failure();
  return parser.resolveOperands(operands, types, position, state.operands);
}

void AtenOp::print(OpAsmPrinter &printer) {
  bool takes = getNumOperands() != 0, returns = getNumResults() != 0;
  if (takes)
    printer << " " << getOperands();
  printer.printOptionalAttrDict((*this)->getAttrs());
  if (takes || returns)
    printer << " : " << getOperandTypes() << (takes && returns ? " -> " : "")
            << getResultTypes();
}

LogicalResult AtenOp::verify() {
  const Schema &schema = getSchema();
  if (getNumOperands() != schema.arguments.size() ||
      getNumResults() != schema.returns.size())
    return emitOpError() << "has " << getNumOperands() << " operands and "
                         << getNumResults() << " results, but its schema is "
                         << StringRef(schema.text);
  for (auto [argument, type] : llvm::zip(schema.arguments, getOperandTypes())) {
    if (conforms(type, argument.type))
      continue;
    if (argument.type.kind != Kind::Tensor || argument.written ||
        !hasKind(type, Kind::Scalar) || !takesNumbersAsTensors(schema))
      return emitOpError() << "needs " << argument.type.str() << " for `"
                           << StringRef(argument.name) << "`, not " << type;
  }
  for (auto [index, result, type] :
       llvm::enumerate(schema.returns, getResultTypes())) {
    // PyTorch leaves undefined the tensors that nobody asked for.
    SchemaType expected = result.type;
    expected.optional |= expected.kind == Kind::Tensor;
    if (!conforms(type, expected))
      return emitOpError() << "returns " << result.type.str() << " as result "
                           << index << ", not " << type;
  }
  return success();
}

void AtenOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  const Schema &schema = getSchema();
  if (schema.random || schema.observable || changesContainer(*this))
    effects.emplace_back(MemoryEffects::Write::get());
  for (auto [argument, operand] :
       llvm::zip(schema.arguments, (*this)->getOpOperands())) {
    if (isChanged(operand.get()))
      effects.emplace_back(MemoryEffects::Read::get());
    if (!holdsMutableTensor(operand.get().getType()))
      continue;
    // Any other mutable tensor may be a view of this one, so name none.
    effects.emplace_back(MemoryEffects::Read::get());
    if (argument.written || schema.hiddenWrites)
      effects.emplace_back(MemoryEffects::Write::get());
  }
  for (OpResult result : getResults())
    if (holdsMutableTensor(result.getType()) || isChanged(result))
      effects.emplace_back(MemoryEffects::Allocate::get(), result);
}

} // namespace taper::torch
