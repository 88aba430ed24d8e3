// What importers build a function of the torch dialect with.
#include "python/native/Module.h"

#include "compiler/Core/Core.h"
#include "compiler/Driver/Boundary.h"
#include "compiler/Torch/Torch.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mlir;

namespace taper::python {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;
using Order = std::optional<std::vector<int64_t>>;
/// Python names a value by its number, which cannot dangle.
using Id = size_t;

class FunctionBuilder {
public:
  FunctionBuilder()
      : workspace(std::make_shared<Workspace>()),
        builder(&workspace->session.getContext()),
        loc(builder.getUnknownLoc()) {
    builder.getContext()->loadDialect<func::FuncDialect, torch::TorchDialect>();
    module = ModuleOp::create(loc);
    builder.setInsertionPointToEnd(module->getBody());
    function = func::FuncOp::create(builder, loc, "main",
                                    builder.getFunctionType({}, {}));
    function->setAttr(torch::kStrictShapesAttr, builder.getUnitAttr());
    builder.setInsertionPointToEnd(function.addEntryBlock());
  }

  /// After an error, regions without an op may use each other's values.
  ~FunctionBuilder() {
    for (auto &region : llvm::concat<std::unique_ptr<Region>>(open, ended))
      region->dropAllReferences();
  }

  /// Replaces the function's name and all its attributes.
  void describeFunction(const std::string &name, const nb::dict &attributes) {
    function.setName(name);
    function->setDiscardableAttrs(
        cast<DictionaryAttr>(toAttribute(attributes)));
  }

  void setLocation(const std::string &file, unsigned line,
                   const std::string &modulePath) {
    loc = builder.getUnknownLoc();
    if (!file.empty())
      loc = FileLineColLoc::get(builder.getStringAttr(file), line, 0);
    if (!modulePath.empty())
      loc = NameLoc::get(builder.getStringAttr(modulePath), loc);
  }

  Id addArgument(const std::string &type, const std::string &name,
                 const Order &order, bool needsOrder) {
    NamedAttrList attrs = describe(name, order);
    if (needsOrder)
      attrs.set(driver::kNeedsOrderAttr, builder.getUnitAttr());
    argumentAttrs.push_back(attrs.getDictionary(getContext()));
    return record(builder.getBlock()->addArgument(getType(type), loc));
  }

  void addResult(Id value, const std::string &name, const Order &order,
                 std::optional<int64_t> updates) {
    NamedAttrList attrs = describe(name, order);
    if (updates)
      attrs.set(core::kUpdatesAttr, builder.getI64IntegerAttr(*updates));
    resultAttrs.push_back(attrs.getDictionary(getContext()));
    results.push_back(values.at(value));
  }

  Id addConstant(nb::handle value) {
    if (value.is_none())
      return create<torch::ConstantNoneOp>();
    if (nb::isinstance<nb::bool_>(value))
      return create<torch::ConstantBoolOp>(nb::cast<bool>(value));
    if (nb::isinstance<nb::int_>(value))
      return create<torch::ConstantIntOp>(nb::cast<int64_t>(value));
    if (nb::isinstance<nb::float_>(value))
      return create<torch::ConstantFloatOp>(nb::cast<double>(value));
    return create<torch::ConstantStrOp>(
        StringRef(nb::cast<std::string>(value)));
  }

  Id addDevice(const std::string &name) {
    return create<torch::ConstantDeviceOp>(StringRef(name));
  }

  Id addLiteral(const std::string &type, const std::string &name,
                const nb::object &array) {
    return create<torch::LiteralOp>(cast<torch::ValueTensorType>(getType(type)),
                                    getElements(type, name, array));
  }

  Id addSymbol(const std::string &name, int64_t lower, int64_t upper) {
    return create<torch::SymbolicIntOp>(builder.getType<torch::IntType>(),
                                        StringRef(name), lower, upper);
  }

  /// Each size is a coefficient for each symbol, and then a constant term.
  void bindShape(Id tensor, const std::vector<Id> &symbols,
                 const std::vector<std::vector<int64_t>> &sizes) {
    SmallVector<AffineExpr> expressions;
    for (ArrayRef<int64_t> terms : sizes) {
      AffineExpr size = builder.getAffineConstantExpr(0);
      for (auto [position, factor] : llvm::enumerate(terms.drop_back()))
        size = size + builder.getAffineSymbolExpr(position) * factor;
      expressions.push_back(size + terms.back());
    }
    torch::BindSymbolicShapeOp::create(
        builder, loc, values.at(tensor), lookUp(symbols),
        AffineMap::get(0, symbols.size(), expressions, getContext()));
  }

  /// Ops go to a new region until `endRegion`, but constants never do.
  std::vector<Id> beginRegion(const std::vector<std::string> &argumentTypes) {
    Block &block =
        open.emplace_back(std::make_unique<Region>())->emplaceBlock();
    builder.setInsertionPointToEnd(&block);
    std::vector<Id> ids;
    for (const std::string &type : argumentTypes)
      ids.push_back(record(block.addArgument(getType(type), loc)));
    return ids;
  }

  void endRegion() {
    if (open.empty())
      raise({"no region has begun"});
    ended.push_back(std::move(open.back()));
    open.pop_back();
    builder.setInsertionPointToEnd(open.empty() ? &function.front()
                                                : &open.back()->front());
  }

  /// An op that the dialect does not have becomes a `torch.operator`. It takes
  /// the last `regions` that have ended.
  std::vector<Id> addOperation(const std::string &name,
                               const std::vector<Id> &operands,
                               const std::vector<std::string> &resultTypes,
                               size_t regions, const nb::dict &attributes) {
    if (regions > ended.size())
      raise({"too few regions have ended"});
    bool known = getContext()->isOperationRegistered(name);
    OperationState state(loc, known ? StringRef(name)
                                    : torch::OperatorOp::getOperationName());
    if (!known)
      state.addAttribute("name", builder.getStringAttr(name));
    state.addAttributes(
        cast<DictionaryAttr>(toAttribute(attributes)).getValue());
    state.addOperands(lookUp(operands));
    for (const std::string &type : resultTypes)
      state.addTypes(getType(type));
    state.addRegions(MutableArrayRef(ended).take_back(regions));
    ended.resize(ended.size() - regions);
    std::vector<Id> ids;
    for (Value result : builder.create(state)->getResults())
      ids.push_back(record(result));
    return ids;
  }

  /// The builder is of no further use.
  Module finish() {
    func::ReturnOp::create(builder, builder.getUnknownLoc(), results);
    function.setType(builder.getFunctionType(
        builder.getBlock()->getArgumentTypes(), ValueRange(results)));
    function.setAllArgAttrs(argumentAttrs);
    function.setAllResultAttrs(resultAttrs);
    workspace->run([&] { return verify(*module); });
    return {workspace, std::move(module)};
  }

private:
  MLIRContext *getContext() { return builder.getContext(); }

  Type getType(const std::string &text) {
    Type &type = types[text];
    if (!type)
      type = parseType(text, getContext());
    if (!type)
      raise({"cannot parse the type " + text});
    return type;
  }

  /// A weight with a name borrows its data.
  ElementsAttr getElements(const std::string &type,
                           const std::optional<std::string> &name,
                           const nb::object &array) {
    auto tensor = cast<torch::ValueTensorType>(getType(type));
    auto dataType = RankedTensorType::get(tensor.getSizes(), tensor.getDtype());
    auto bytes = nb::cast<Bytes>(array, /*convert=*/false);
    ArrayRef<char> data(reinterpret_cast<const char *>(bytes.data()),
                        bytes.size());
    // A single number is no weight: code is better for knowing it.
    if (name && dataType.getNumElements() > 1) {
      // Each call of an ONNX function brings the same weights.
      ElementsAttr &weight =
          weights[{data.data(), dataType, builder.getStringAttr(*name)}];
      if (weight)
        return weight;
      workspace->weights.push_back(array);
      uint64_t alignment =
          llvm::MinAlign(data.size() / dataType.getNumElements(),
                         reinterpret_cast<uintptr_t>(data.data()));
      return weight = DenseResourceElementsAttr::get(
                 dataType, *name,
                 UnmanagedAsmResourceBlob::allocateWithAlign(data, alignment));
    }
    if (!tensor.getDtype().isInteger(1))
      return DenseElementsAttr::getFromRawBuffer(dataType, data);
    SmallVector<bool> flags(data.begin(), data.end());
    return DenseElementsAttr::get(dataType, flags);
  }

  /// Numbers take the types of ONNX's attributes. A tuple holds the arguments
  /// of `getElements`. Bytes are a string, and a `str` spells a type.
  Attribute toAttribute(nb::handle value) {
    if (nb::isinstance<nb::int_>(value))
      return builder.getIntegerAttr(builder.getIntegerType(64, true),
                                    nb::cast<int64_t>(value));
    if (nb::isinstance<nb::float_>(value))
      return builder.getF32FloatAttr(nb::cast<float>(value));
    if (nb::bytes text; nb::try_cast(value, text, /*convert=*/false))
      return builder.getStringAttr(StringRef(text.c_str(), text.size()));
    if (nb::isinstance<nb::str>(value))
      return TypeAttr::get(getType(nb::cast<std::string>(value)));
    if (nb::isinstance<nb::tuple>(value))
      return getElements(nb::cast<std::string>(value[0]),
                         nb::cast<std::optional<std::string>>(value[1]),
                         value[2]);
    if (nb::isinstance<nb::dict>(value)) {
      NamedAttrList attrs;
      for (auto [name, member] : nb::borrow<nb::dict>(value))
        attrs.set(nb::cast<std::string>(name), toAttribute(member));
      return attrs.getDictionary(getContext());
    }
    SmallVector<Attribute> members;
    for (nb::handle member : nb::cast<nb::list>(value))
      members.push_back(toAttribute(member));
    return builder.getArrayAttr(members);
  }

  NamedAttrList describe(const std::string &name, const Order &order) {
    NamedAttrList attrs;
    if (!name.empty())
      attrs.set(core::kNameAttr, builder.getStringAttr(name));
    if (order)
      attrs.set(core::kOrderAttr, builder.getDenseI64ArrayAttr(*order));
    return attrs;
  }

  template <typename Op, typename... Args>
  Id create(Args... args) {
    auto outermost = OpBuilder::atBlockEnd(&function.front());
    return record(Op::create(outermost, loc, args...));
  }

  Id record(Value value) {
    values.push_back(value);
    return values.size() - 1;
  }

  SmallVector<Value> lookUp(ArrayRef<Id> ids) {
    return llvm::map_to_vector(ids, [&](Id id) { return values.at(id); });
  }

  std::shared_ptr<Workspace> workspace;
  OpBuilder builder;
  Location loc;
  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  std::vector<std::unique_ptr<Region>> open, ended;
  std::vector<Value> values, results;
  std::vector<DictionaryAttr> argumentAttrs, resultAttrs;
  llvm::StringMap<Type> types;
  DenseMap<std::tuple<const char *, Type, StringAttr>, ElementsAttr> weights;
};

} // namespace

void bindFunctionBuilder(nb::module_ &scope) {
  nb::class_<FunctionBuilder>(scope, "FunctionBuilder")
      .def(nb::init<>())
      .def("describe_function", &FunctionBuilder::describeFunction)
      .def("set_location", &FunctionBuilder::setLocation)
      .def("argument", &FunctionBuilder::addArgument, nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def("result", &FunctionBuilder::addResult, nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg().none())
      .def("constant", &FunctionBuilder::addConstant, nb::arg().none())
      .def("device", &FunctionBuilder::addDevice)
      .def("literal", &FunctionBuilder::addLiteral)
      .def("symbol", &FunctionBuilder::addSymbol)
      .def("bind_shape", &FunctionBuilder::bindShape)
      .def("begin_region", &FunctionBuilder::beginRegion)
      .def("end_region", &FunctionBuilder::endRegion)
      .def("operation", &FunctionBuilder::addOperation, nb::arg(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg("attributes") = nb::dict())
      .def("finish", &FunctionBuilder::finish);
}

} // namespace taper::python
