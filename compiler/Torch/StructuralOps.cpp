// The dialect itself, and the ops of TorchOps.td.
#include "compiler/Torch/Torch.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/SmallString.h"

using namespace mlir;

/// `A, B -> tuple<A, B>`, or only the tuple if it is empty.
static ParseResult parseTupleTypes(OpAsmParser &parser,
                                   SmallVectorImpl<Type> &members,
                                   Type &tuple) {
  if (parser.parseTypeList(members))
    return failure();
  if (succeeded(parser.parseOptionalArrow()))
    return parser.parseType(tuple);
  tuple = members.pop_back_val();
  return success();
}

static void printTupleTypes(OpAsmPrinter &printer, Operation *,
                            TypeRange members, Type tuple) {
  if (!members.empty())
    printer << members << " -> ";
  printer << tuple;
}

/// `(A, B)`, or `()`.
static ParseResult parseBranchTypes(OpAsmParser &parser,
                                    SmallVectorImpl<Type> &types) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
    return parser.parseType(types.emplace_back());
  });
}

static void printBranchTypes(OpAsmPrinter &printer, Operation *,
                             TypeRange types) {
  printer << "(" << types << ")";
}

static ParseResult parseInlineMap(OpAsmParser &parser, AffineMapAttr &map) {
  return parser.parseAttribute(map);
}

/// Printing the attribute would hoist it into an alias.
static void printInlineMap(OpAsmPrinter &printer, Operation *,
                           AffineMapAttr map) {
  printer.getStream() << "affine_map<" << map.getValue() << ">";
}

#include "compiler/Torch/TorchDialect.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/Torch/TorchOps.cpp.inc"

namespace taper::torch {

namespace {

struct Inlining final : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const override {
    return true;
  }
  bool isLegalToInline(Operation *, Region *, bool,
                       IRMapping &) const override {
    return true;
  }
};

} // namespace

void TorchDialect::initialize() {
  addInterfaces<Inlining>();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "compiler/Torch/TorchOps.cpp.inc"
      >();
  registerAtenOps();
  registerRefusedOps();
}

Operation *TorchDialect::materializeConstant(OpBuilder &builder,
                                             Attribute value, Type type,
                                             Location loc) {
  if (isa<IntType>(type))
    return ConstantIntOp::create(builder, loc, type, cast<IntegerAttr>(value));
  if (isa<FloatType>(type))
    return ConstantFloatOp::create(builder, loc, type, cast<FloatAttr>(value));
  if (isa<BoolType>(type))
    return ConstantBoolOp::create(builder, loc, type, cast<BoolAttr>(value));
  if (isa<NumberType>(type))
    return ConstantNumberOp::create(builder, loc, type, value);
  if (isa<StringType>(type))
    return ConstantStrOp::create(builder, loc, type, cast<StringAttr>(value));
  if (isa<DeviceType>(type))
    return ConstantDeviceOp::create(builder, loc, type,
                                    cast<StringAttr>(value));
  if (isa<NoneType>(type))
    return ConstantNoneOp::create(builder, loc);
  if (isa<ValueTensorType>(type))
    return LiteralOp::create(builder, loc, type, cast<ElementsAttr>(value));
  return nullptr;
}

//===-- Constants ---------------------------------------------------------===//

OpFoldResult ConstantIntOp::fold(FoldAdaptor) { return getValueAttr(); }
OpFoldResult ConstantFloatOp::fold(FoldAdaptor) { return getValueAttr(); }
OpFoldResult ConstantBoolOp::fold(FoldAdaptor) { return getValueAttr(); }
OpFoldResult ConstantStrOp::fold(FoldAdaptor) { return getValueAttr(); }
OpFoldResult ConstantDeviceOp::fold(FoldAdaptor) { return getValueAttr(); }
OpFoldResult ConstantNumberOp::fold(FoldAdaptor) { return getValueAttr(); }
OpFoldResult LiteralOp::fold(FoldAdaptor) { return getValueAttr(); }
OpFoldResult ConstantNoneOp::fold(FoldAdaptor) {
  return TypeAttr::get(getType());
}

void ConstantIntOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), "int" + std::to_string(getValue()));
}

void ConstantFloatOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  SmallString<32> name("float");
  getValue().toString(name, /*FormatPrecision=*/6, /*FormatMaxPadding=*/0,
                      /*TruncateZero=*/false);
  llvm::erase(name, '+');
  setName(getResult(), name);
}

void ConstantBoolOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), getValue() ? "true" : "false");
}

void ConstantStrOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), "str");
}

void ConstantDeviceOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), getValue());
}

void ConstantNoneOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), "none");
}

void ConstantNumberOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), "num");
}

static Type getLiteralType(ShapedType data) {
  Type dtype = data.getElementType();
  if (dtype.isSignlessInteger() && !dtype.isInteger(1))
    dtype = IntegerType::get(data.getContext(), dtype.getIntOrFloatBitWidth(),
                             IntegerType::Signed);
  return ValueTensorType::get(data.getShape(), dtype);
}

LogicalResult LiteralOp::verify() {
  ShapedType data = getValue().getShapedType();
  if (!data.hasStaticShape() || getType() != getLiteralType(data))
    return emitOpError() << "holds a " << data << ", so it cannot be a "
                         << getType();
  return success();
}

LogicalResult MutableLiteralOp::verify() {
  ShapedType data = getValue().getShapedType();
  if (!data.hasStaticShape() ||
      !isSubtype(getLiteralType(data), getValueTwin(getType())))
    return emitOpError() << "holds a " << data << ", so it cannot be a "
                         << getType();
  return success();
}

LogicalResult MutableLiteralOp::canonicalize(MutableLiteralOp op,
                                             PatternRewriter &rewriter) {
  Value data = LiteralOp::create(rewriter, op.getLoc(),
                                 getLiteralType(op.getValue().getShapedType()),
                                 op.getValue());
  rewriter.replaceOpWithNewOp<CopyToTensorOp>(
      op, op.getType(), castTo(rewriter, data, getValueTwin(op.getType())));
  return success();
}

Value castTo(OpBuilder &builder, Value value, Type type) {
  Type own = value.getType();
  if (own == type)
    return value;
  if (isa<BaseTensorType>(own) && own.getTypeID() == type.getTypeID() &&
      areCompatible(cast<BaseTensorType>(own), cast<BaseTensorType>(type)))
    return StaticInfoCastOp::create(builder, value.getLoc(), type, value);
  if (isSubtype(own, type))
    return DerefineOp::create(builder, value.getLoc(), type, value);
  return {};
}

std::optional<int64_t> getConstantInt(Value value) {
  while (auto derefine = value.getDefiningOp<DerefineOp>())
    value = derefine.getInput();
  IntegerAttr constant;
  if (isa<IntType, NumberType>(value.getType()) &&
      matchPattern(value, m_Constant(&constant)))
    return constant.getInt();
  return std::nullopt;
}

Value createIntList(OpBuilder &builder, Location loc, ValueRange elements) {
  return ListConstructOp::create(
      builder, loc, ListType::get(builder.getType<IntType>()), elements);
}

Value createDefault(OpBuilder &builder, Location loc,
                    const Argument &argument) {
  const DefaultValue &value = *argument.defaultValue;
  if (const auto *flag = std::get_if<bool>(&value))
    return ConstantBoolOp::create(builder, loc, *flag);
  if (const auto *integer = std::get_if<int64_t>(&value))
    return ConstantIntOp::create(builder, loc, *integer);
  if (const auto *real = std::get_if<double>(&value))
    return ConstantFloatOp::create(builder, loc, *real);
  if (const auto *text = std::get_if<std::string>(&value))
    return ConstantStrOp::create(builder, loc, StringRef(*text));
  const auto *integers = std::get_if<std::vector<int64_t>>(&value);
  if (!integers)
    return ConstantNoneOp::create(builder, loc);
  SmallVector<Value> elements;
  for (int64_t integer : *integers)
    elements.push_back(ConstantIntOp::create(builder, loc, integer));
  return createIntList(builder, loc, elements);
}

//===-- Lists and tuples --------------------------------------------------===//

static LogicalResult verifySubtypes(Operation *op, StringRef what,
                                    TypeRange types, TypeRange bounds) {
  if (types.size() != bounds.size())
    return op->emitOpError() << "has " << types.size() << " " << what
                             << "s, but needs " << bounds.size();
  for (auto [index, type, bound] : llvm::enumerate(types, bounds))
    if (!isSubtype(type, bound))
      return op->emitOpError() << what << " " << index << " is a " << type
                               << ", which is not a " << bound;
  return success();
}

static LogicalResult verifyElements(Operation *op, TypeRange elements,
                                    ListType list) {
  return verifySubtypes(
      op, "element", elements,
      SmallVector<Type>(elements.size(), list.getElementType()));
}

LogicalResult ListConstructOp::verify() {
  return verifyElements(*this, getOperandTypes(), getType());
}

LogicalResult ListUnpackOp::verify() {
  return verifyElements(*this, getResultTypes(), getList().getType());
}

void ListConstructOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (isChanged(getResult()))
    effects.emplace_back(MemoryEffects::Allocate::get(),
                         (*this)->getOpResult(0));
}

void ListUnpackOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (isChanged(getList()))
    effects.emplace_back(MemoryEffects::Read::get());
}

LogicalResult TupleConstructOp::verify() {
  return verifySubtypes(*this, "element", getOperandTypes(),
                        getType().getMembers());
}

LogicalResult TupleUnpackOp::verify() {
  return verifySubtypes(*this, "element", getResultTypes(),
                        getTuple().getType().getMembers());
}

template <typename Construct>
static LogicalResult forwardElements(Operation *unpack,
                                     PatternRewriter &rewriter) {
  auto construct = unpack->getOperand(0).getDefiningOp<Construct>();
  if (!construct ||
      !llvm::equal(construct->getOperandTypes(), unpack->getResultTypes()))
    return failure();
  rewriter.replaceOp(unpack, construct->getOperands());
  return success();
}

LogicalResult ListUnpackOp::canonicalize(ListUnpackOp op,
                                         PatternRewriter &rewriter) {
  if (isChanged(op.getList()))
    return failure();
  return forwardElements<ListConstructOp>(op, rewriter);
}

LogicalResult TupleUnpackOp::canonicalize(TupleUnpackOp op,
                                          PatternRewriter &rewriter) {
  return forwardElements<TupleConstructOp>(op, rewriter);
}

//===-- Control flow ------------------------------------------------------===//

LogicalResult IfOp::verifyRegions() {
  for (Region *region : getRegions()) {
    auto yield = dyn_cast<IfYieldOp>(region->front().back());
    if (!yield)
      return emitOpError("must end each branch with torch.prim.If.yield");
    if (failed(verifySubtypes(yield, "value", yield.getOperandTypes(),
                              getResultTypes())))
      return failure();
  }
  return success();
}

LogicalResult LoopOp::verifyRegions() {
  Block &body = getBody().front();
  auto condition = dyn_cast<LoopConditionOp>(body.back());
  if (!condition)
    return emitOpError("must end with torch.prim.Loop.condition");
  SmallVector<Type> carried{IntType::get(getContext())};
  llvm::append_range(carried, getResultTypes());
  if (!llvm::equal(body.getArgumentTypes(), carried))
    return emitOpError("has a body that does not take the iteration's number "
                       "and a value of each result's type");
  return success(
      succeeded(verifySubtypes(*this, "initial value", getInits().getTypes(),
                               getResultTypes())) &&
      succeeded(verifySubtypes(condition, "value",
                               condition.getValues().getTypes(),
                               getResultTypes())));
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  auto condition = op.getCondition().getDefiningOp<ConstantBoolOp>();
  if (!condition || !condition.getValue())
    return failure();
  rewriter.eraseOp(op);
  return success();
}

//===-- Shapes and casts --------------------------------------------------===//

LogicalResult SymbolicIntOp::verify() {
  if (getMinVal() > getMaxVal())
    return emitOpError() << "has the empty range from " << getMinVal() << " to "
                         << getMaxVal();
  return success();
}

LogicalResult BindSymbolicShapeOp::verify() {
  AffineMap map = getShapeExpressions();
  ValueTensorType type = getTensor().getType();
  if (map.getNumDims() != 0 || map.getNumSymbols() != getSymbols().size())
    return emitOpError() << "has " << getSymbols().size()
                         << " symbols, so its map must take as many, and no "
                            "dimensions";
  if (!type.getRanked() || map.getNumResults() != type.getSizes().size())
    return emitOpError() << "gives " << map.getNumResults() << " sizes to a "
                         << type;
  for (Value symbol : getSymbols())
    if (!symbol.getDefiningOp<SymbolicIntOp>())
      return emitOpError("takes only results of torch.symbolic_int as symbols");
  return success();
}

LogicalResult StaticInfoCastOp::verify() {
  BaseTensorType from = getInput().getType(), to = getType();
  if (from.getTypeID() != to.getTypeID() || !areCompatible(from, to))
    return emitOpError() << "cannot see a " << from << " as a " << to;
  return success();
}

OpFoldResult StaticInfoCastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto earlier = getInput().getDefiningOp<StaticInfoCastOp>();
  if (earlier && earlier.getInput().getType() == getType() &&
      isSubtype(getType(), earlier.getType()))
    return earlier.getInput();
  return {};
}

LogicalResult DerefineOp::verify() {
  return verifySubtypes(*this, "operand", getInput().getType(), getType());
}

LogicalResult DerefineOp::canonicalize(DerefineOp op,
                                       PatternRewriter &rewriter) {
  // An operator takes any subtype of what its schema names.
  bool changed = false;
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
    if (!isa<AtenOp>(use.getOwner()))
      continue;
    rewriter.modifyOpInPlace(use.getOwner(), [&] { use.set(op.getInput()); });
    changed = true;
  }
  return success(changed);
}

} // namespace taper::torch
