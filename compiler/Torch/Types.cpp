// The torch dialect's types: their text, and how they relate to each other.
#include "compiler/Torch/Torch.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#define GET_TYPEDEF_CLASSES
#include "compiler/Torch/TorchTypes.cpp.inc"

namespace taper::torch {
namespace {

/// Types whose text is a bare keyword, which their `name` gives.
template <typename... Types>
struct KeywordTypes {
  static Type find(MLIRContext *context, StringRef keyword) {
    Type type;
    ((type = Types::name.drop_front(strlen("torch.")) == keyword
                 ? Types::get(context)
                 : type),
     ...);
    return type;
  }
};

using PlainTypes =
    KeywordTypes<IntType, FloatType, BoolType, StringType, NoneType, NumberType,
                 AnyType, DeviceType, GeneratorType, LinearParamsType,
                 QInt8Type, QUInt8Type, QInt16Type, QInt32Type>;

bool isDtype(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignless()
               ? integer.getWidth() == 1
               : llvm::is_contained({2U, 4U, 8U, 16U, 32U, 64U},
                                    integer.getWidth());
  if (auto complex = dyn_cast<ComplexType>(type))
    return isa<mlir::FloatType>(complex.getElementType());
  return isa<mlir::FloatType, QInt8Type, QUInt8Type, QInt16Type, QInt32Type,
             StringType>(type);
}

ParseResult parseSize(AsmParser &parser, int64_t &size) {
  size = ShapedType::kDynamic;
  if (succeeded(parser.parseOptionalQuestion()))
    return success();
  SMLoc position = parser.getCurrentLocation();
  if (parser.parseInteger(size))
    return failure();
  if (size < 0)
    return parser.emitError(position, "a size is `?` or at least 0, not ")
           << size;
  return success();
}

template <typename TensorType>
Type parseTensor(AsmParser &parser) {
  SmallVector<int64_t> sizes;
  Type dtype;
  if (failed(parser.parseOptionalLess()))
    return TensorType::get(parser.getContext(), false, sizes, dtype);
  bool ranked = failed(parser.parseOptionalStar());
  if (ranked &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parseSize(parser, sizes.emplace_back());
      }))
    return {};
  if (parser.parseComma())
    return {};
  SMLoc position = parser.getCurrentLocation();
  if (failed(parser.parseOptionalKeyword("unk")) && parser.parseType(dtype))
    return {};
  if (dtype && !isDtype(dtype)) {
    parser.emitError(position)
        << dtype
        << " is not a dtype; integers other than i1 are signed or unsigned, "
           "as in si64";
    return {};
  }
  if (parser.parseGreater())
    return {};
  return TensorType::get(parser.getContext(), ranked, sizes, dtype);
}

Type parseBareType(AsmParser &parser);

Type parseContainer(AsmParser &parser, StringRef keyword) {
  MLIRContext *context = parser.getContext();
  SMLoc position = parser.getCurrentLocation();
  SmallVector<Type> members;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, [&] {
        return success(members.emplace_back(parseBareType(parser)) != nullptr);
      }))
    return {};
  if (keyword == "tuple")
    return TupleType::get(context, members);
  if (keyword == "union")
    return UnionType::get(context, members);
  size_t expected = keyword == "dict" ? 2 : 1;
  if (members.size() != expected) {
    parser.emitError(position) << "!torch." << keyword << " takes " << expected
                               << " type(s), not " << members.size();
    return {};
  }
  if (keyword == "dict")
    return DictType::get(context, members[0], members[1]);
  if (keyword == "list")
    return ListType::get(members[0]);
  return OptionalType::get(members[0]);
}

Type parseBareType(AsmParser &parser) {
  SMLoc position = parser.getCurrentLocation();
  StringRef keyword;
  if (failed(parser.parseOptionalKeyword(&keyword))) {
    // Old files spell a member in full: `!torch.list<!torch.int>`.
    Type full;
    if (succeeded(parser.parseType(full)) && !isTorchType(full)) {
      parser.emitError(position) << full << " is not a torch type";
      return {};
    }
    return full;
  }
  if (keyword == "vtensor")
    return parseTensor<ValueTensorType>(parser);
  if (keyword == "tensor")
    return parseTensor<MutableTensorType>(parser);
  if (llvm::is_contained({"list", "optional", "tuple", "union", "dict"},
                         keyword))
    return parseContainer(parser, keyword);
  if (keyword == "nn.Module") {
    std::string className;
    if (parser.parseLess() || parser.parseString(&className) ||
        parser.parseGreater())
      return {};
    return NnModuleType::get(parser.getContext(), className);
  }
  Type plain = PlainTypes::find(parser.getContext(), keyword);
  if (!plain)
    parser.emitError(position, "unknown torch type `") << keyword << "`";
  return plain;
}

void printTensor(BaseTensorType tensor, AsmPrinter &printer) {
  if (!tensor.getRanked() && !tensor.getDtype())
    return;
  printer << (tensor.getRanked() ? "<[" : "<*,");
  llvm::ListSeparator comma(",");
  for (int64_t size : tensor.getSizes())
    printer << StringRef(comma)
            << (ShapedType::isDynamic(size) ? "?" : std::to_string(size));
  printer << (tensor.getRanked() ? "]," : "");
  if (tensor.getDtype())
    printer << tensor.getDtype() << ">";
  else
    printer << "unk>";
}

void printBareType(Type type, AsmPrinter &printer) {
  auto printMembers = [&](ArrayRef<Type> members) {
    printer << "<";
    llvm::interleaveComma(members, printer,
                          [&](Type member) { printBareType(member, printer); });
    printer << ">";
  };
  printer << type.getAbstractType().getName().drop_front(strlen("torch."));
  llvm::TypeSwitch<Type>(type)
      .Case([&](BaseTensorType tensor) { printTensor(tensor, printer); })
      .Case<ListType, OptionalType>(
          [&](auto wrapper) { printMembers(wrapper.getElementType()); })
      .Case<TupleType, UnionType>(
          [&](auto group) { printMembers(group.getMembers()); })
      .Case([&](DictType dict) {
        printMembers({dict.getKeyType(), dict.getValueType()});
      })
      .Case([&](NnModuleType module) {
        printer << "<";
        printer.printString(module.getClassName());
        printer << ">";
      });
}

template <typename Twin>
Type getTwin(Type type) {
  auto tensor = dyn_cast<BaseTensorType>(type);
  return tensor ? Twin::get(type.getContext(), tensor.getRanked(),
                            tensor.getSizes(), tensor.getDtype())
                : type;
}

bool isTensorSubtype(BaseTensorType type, BaseTensorType bound) {
  if (type.getTypeID() != bound.getTypeID() || !areCompatible(type, bound) ||
      (bound.getDtype() && !type.getDtype()))
    return false;
  return !bound.getRanked() ||
         (type.getRanked() &&
          llvm::equal(type.getSizes(), bound.getSizes(),
                      [](int64_t size, int64_t boundSize) {
                        return ShapedType::isDynamic(boundSize) ||
                               size == boundSize;
                      }));
}

} // namespace

void TorchDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "compiler/Torch/TorchTypes.cpp.inc"
      >();
}

Type TorchDialect::parseType(DialectAsmParser &parser) const {
  return parseBareType(parser);
}

void TorchDialect::printType(Type type, DialectAsmPrinter &printer) const {
  printBareType(type, printer);
}

bool BaseTensorType::classof(Type type) {
  return mlir::isa<ValueTensorType, MutableTensorType>(type);
}

bool BaseTensorType::getRanked() const {
  auto value = mlir::dyn_cast<ValueTensorType>(*this);
  return value ? value.getRanked()
               : mlir::cast<MutableTensorType>(*this).getRanked();
}

ArrayRef<int64_t> BaseTensorType::getSizes() const {
  auto value = mlir::dyn_cast<ValueTensorType>(*this);
  return value ? value.getSizes()
               : mlir::cast<MutableTensorType>(*this).getSizes();
}

Type BaseTensorType::getDtype() const {
  auto value = mlir::dyn_cast<ValueTensorType>(*this);
  return value ? value.getDtype()
               : mlir::cast<MutableTensorType>(*this).getDtype();
}

BaseTensorType BaseTensorType::withSizes(ArrayRef<int64_t> sizes) const {
  if (mlir::isa<ValueTensorType>(*this))
    return ValueTensorType::get(getContext(), true, sizes, getDtype());
  return MutableTensorType::get(getContext(), true, sizes, getDtype());
}

bool isTorchType(Type type) { return isa<TorchDialect>(type.getDialect()); }

Type getValueTwin(Type tensor) { return getTwin<ValueTensorType>(tensor); }

Type getMutableTwin(Type tensor) { return getTwin<MutableTensorType>(tensor); }

bool isSubtype(Type type, Type bound) {
  if (type == bound || isa<AnyType>(bound))
    return true;
  if (auto options = dyn_cast<UnionType>(type))
    return llvm::all_of(options.getMembers(),
                        [&](Type member) { return isSubtype(member, bound); });
  if (auto optional = dyn_cast<OptionalType>(type))
    return isSubtype(NoneType::get(type.getContext()), bound) &&
           isSubtype(optional.getElementType(), bound);
  return llvm::TypeSwitch<Type, bool>(bound)
      .Case([&](NumberType) { return isa<IntType, FloatType>(type); })
      .Case([&](OptionalType optional) {
        return isa<NoneType>(type) ||
               isSubtype(type, optional.getElementType());
      })
      .Case([&](UnionType options) {
        return llvm::any_of(options.getMembers(), [&](Type member) {
          return isSubtype(type, member);
        });
      })
      .Case([&](ListType list) {
        auto own = dyn_cast<ListType>(type);
        return own && isSubtype(own.getElementType(), list.getElementType());
      })
      .Case([&](TupleType tuple) {
        auto own = dyn_cast<TupleType>(type);
        return own &&
               llvm::equal(own.getMembers(), tuple.getMembers(), isSubtype);
      })
      .Case([&](BaseTensorType tensor) {
        auto own = dyn_cast<BaseTensorType>(type);
        return own && isTensorSubtype(own, tensor);
      })
      .Default(false);
}

bool areCompatible(BaseTensorType lhs, BaseTensorType rhs) {
  if (lhs.getDtype() && rhs.getDtype() && lhs.getDtype() != rhs.getDtype())
    return false;
  return !lhs.getRanked() || !rhs.getRanked() ||
         llvm::equal(lhs.getSizes(), rhs.getSizes(), [](int64_t a, int64_t b) {
           return a == b || ShapedType::isDynamic(a) ||
                  ShapedType::isDynamic(b);
         });
}

} // namespace taper::torch
