#include "compiler/Ops/TorchValues.h"

#include "compiler/Core/Core.h"
#include "compiler/Ops/NarrowValues.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::ops {

std::optional<Operand> readConstant(Value value) {
  Operation *producer = value.getDefiningOp();
  if (isa<torch::NoneType>(value.getType()))
    return Operand();
  if (!producer)
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, std::optional<Operand>>(producer)
      .Case<torch::ConstantIntOp, torch::ConstantBoolOp>(
          [](auto op) { return Operand(op.getValue()); })
      .Case([](torch::ConstantFloatOp op) {
        return Operand(op.getValue().convertToDouble());
      })
      .Case<torch::ConstantStrOp, torch::ConstantDeviceOp>(
          [](auto op) { return Operand(op.getValue().str()); })
      .Case([](torch::ConstantNumberOp op) {
        if (auto integer = dyn_cast<IntegerAttr>(op.getValue()))
          return Operand(integer.getInt());
        return Operand(cast<FloatAttr>(op.getValue()).getValueAsDouble());
      })
      .Default([](Operation *) { return std::nullopt; });
}

Tensor readLiteral(torch::LiteralOp op) {
  Type element = op.getType().getDtype();
  return readElements(op.getValue(),
                      element ? element : op.getValue().getElementType());
}

Tensor readElements(ElementsAttr value, Type element) {
  if (element.isSignlessInteger() && !element.isInteger(1))
    element =
        IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth(),
                         IntegerType::Signed);
  ArrayRef<int64_t> sizes = value.getShapedType().getShape();
  auto dense = dyn_cast<DenseElementsAttr>(value);
  // A complex splat stores one pair, which is no splat of its parts.
  bool isOnePair = dense && dense.isSplat() && isa<ComplexType>(element);
  Type declared = torch::ValueTensorType::get(
      isOnePair ? ArrayRef<int64_t>() : sizes, element);
  auto type = cast<RankedTensorType>(getCoreType(declared));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    value = DenseResourceElementsAttr::get(type, resource.getRawHandle());
  else if (dense && isa<ComplexType>(element))
    value = DenseElementsAttr::getFromRawBuffer(type, dense.getRawData());
  else if (dense)
    value = dense.bitcast(element);
  else
    unsupported("data that is not dense");
  Value constant = Emitter::get().create<core::ConstantOp>(type, value);
  return broadcastTo(wrapValue(constant, declared).getTensor(),
                     Shape(sizes.begin(), sizes.end()));
}

static std::string spell(Type type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

Type getCoreType(Type type) {
  mlir::Builder builder(type.getContext());
  if (isa<torch::IntType>(type))
    return builder.getI64Type();
  if (isa<torch::FloatType>(type))
    return builder.getF64Type();
  if (isa<torch::BoolType>(type))
    return builder.getI1Type();
  auto tensor = dyn_cast<torch::BaseTensorType>(type);
  if (!tensor || !tensor.getRanked() || !tensor.getDtype())
    unsupported("values of type {0}", spell(type));
  Emitter::getDType(tensor.getDtype());
  auto pair = dyn_cast<ComplexType>(tensor.getDtype());
  if (!pair)
    return RankedTensorType::get(tensor.getSizes(), tensor.getDtype());
  SmallVector<int64_t> sizes(tensor.getSizes());
  sizes.push_back(2);
  return RankedTensorType::get(sizes, pair.getElementType());
}

bool isComplexTensor(Type type) {
  auto tensor = dyn_cast<torch::BaseTensorType>(type);
  return tensor && isa_and_present<ComplexType>(tensor.getDtype());
}

Operand wrapValue(Value value, Type declared) {
  if (isComplexTensor(declared))
    return viewAsComplex(Emitter::get().wrapTensor(value));
  if (isa<RankedTensorType>(value.getType()))
    return Emitter::get().wrapTensor(value);
  return Emitter::get().wrapScalar(value);
}

static Tensor conformTensor(const Tensor &x, torch::BaseTensorType declared) {
  Shape shape = x.shape();
  if (declared.getRanked())
    shape.resize(declared.getSizes().size());
  for (auto [size, fixed] : llvm::zip(shape, declared.getSizes()))
    if (ShapedType::isStatic(fixed))
      size = fixed;
  bool hasDType = !declared.getDtype() ||
                  (isNarrow(x.dtype())
                       ? findNarrowDType(declared) == x.dtype()
                       : Emitter::getDType(declared.getDtype()) == x.dtype());
  Scalar fits = hasDType && sameShape(x.shape(), shape);
  if (!fits.isTrue())
    require(fits, "the result is {0} of shape {1}, but is declared as {2}",
            x.dtype(), x.shape(), spell(declared));
  return fromCodes(refine(getCodes(x), shape), x.dtype());
}

Operand conform(const Operand &operand, Type declared) {
  if (auto tensor = dyn_cast<torch::BaseTensorType>(declared))
    return conformTensor(operand.getTensor(), tensor);
  if (isa<torch::IntType>(declared))
    return operand.getScalar().toInt();
  if (isa<torch::FloatType>(declared))
    return operand.getScalar().toFloat();
  if (isa<torch::BoolType>(declared))
    return operand.getScalar().toBool();
  return operand;
}

std::string getFunctionalName(const torch::Schema &schema) {
  StringRef name = schema.name, base = schema.baseName;
  std::string functional =
      (base.drop_back() + name.drop_front(base.size())).str();
  return schema.isInPlace() && base.ends_with("_") &&
                 torch::findSchema(functional)
             ? functional
             : name.str();
}

std::optional<StringRef> getCustomName(Operation *op) {
  auto custom = dyn_cast<torch::OperatorOp>(op);
  StringRef name = custom ? custom.getName() : "";
  name.consume_front("torch.");
  // The importer puts control flow and Python's functions in the last two.
  if (name.empty() || llvm::is_contained({"aten", "prim", "prims", "onnx",
                                          "higher_order", "python"},
                                         name.split('.').first))
    return std::nullopt;
  return name;
}

bool isNamed(StringRef overload, ArrayRef<std::string> names) {
  StringRef base =
      overload.substr(0, overload.find('.', overload.find('.') + 1));
  return llvm::is_contained(names, overload) || llvm::is_contained(names, base);
}

bool isNamed(const torch::Schema &schema, ArrayRef<std::string> names) {
  return !names.empty() && (isNamed(schema.name, names) ||
                            isNamed(getFunctionalName(schema), names));
}

LogicalResult checkNames(ArrayRef<std::string> names, Operation *root) {
  for (const std::string &name : names) {
    if (torch::findSchema(name) || !torch::getOverloads(name).empty())
      continue;
    WalkResult search = root->walk([&](Operation *op) {
      std::optional<StringRef> custom = getCustomName(op);
      return custom && isNamed(*custom, name) ? WalkResult::interrupt()
                                              : WalkResult::advance();
    });
    if (!search.wasInterrupted())
      return emitError(root->getLoc())
             << "no operator is named '" << name
             << "'; names look like aten.add or aten.add.Tensor";
  }
  return success();
}

void warnOfAbsentNames(ArrayRef<std::string> names, Operation *root) {
  if (names.empty())
    return;
  std::vector<std::string> absent = names.vec();
  std::set<std::string> held;
  root->walk([&](Operation *op) {
    if (auto aten = dyn_cast<torch::AtenOp>(op)) {
      const torch::Schema &schema = aten.getSchema();
      std::erase_if(absent, [&](const std::string &name) {
        return isNamed(schema, name);
      });
      if (llvm::any_of(op->getResultTypes(),
                       llvm::IsaPred<torch::BaseTensorType, torch::ListType>))
        held.emplace(schema.name);
    } else if (std::optional<StringRef> custom = getCustomName(op)) {
      std::erase_if(absent, [&](const std::string &name) {
        return isNamed(*custom, name);
      });
      held.emplace(*custom);
    }
  });
  if (!absent.empty())
    emitWarning(root->getLoc())
        << "nothing is kept for " << llvm::join(absent, ", ")
        << ", since the module has no such operator; it holds "
        << (held.empty() ? "none on tensors" : llvm::join(held, ", "));
}

} // namespace taper::ops
