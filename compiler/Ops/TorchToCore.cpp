// Replaces each function by the core body that its definitions build.
#include "compiler/Core/ComplexMark.h"
#include "compiler/Core/Core.h"
#include "compiler/Core/NarrowMark.h"
#include "compiler/Ops/Calls.h"
#include "compiler/Ops/FunctionLowering.h"
#include "compiler/Ops/Functions.h"
#include "compiler/Ops/Modifiers.h"
#include "compiler/Ops/NarrowValues.h"
#include "compiler/Ops/Nesting.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Ops/Recognise.h"
#include "compiler/Ops/Seeds.h"

#include "mlir/Pass/Pass.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace taper::ops {

namespace {

class CoreLowering final : FunctionLowering {
public:
  CoreLowering(func::FuncOp function, ArrayRef<std::string> keep, Calls calls,
               Declarations &declarations, MissingOperators &missing)
      : FunctionLowering(function, missing), keep(keep), calls(calls),
        declarations(declarations) {}

  /// Fails after reporting an error, but not for missing operators.
  LogicalResult run();

private:
  Operands runDefinition(torch::AtenOp op, const Definition &definition,
                         const Operands &operands) override;
  bool becomesCall(Operation *op) const override;
  Operands lowerToCall(Operation *op) override;
  void lowerReturn(Operation *op) override;
  void flattenResult(const Operand &operand, SmallVectorImpl<Value> &values);

  ArrayRef<std::string> keep;
  Calls calls;
  Declarations &declarations;

  /// Those of the results, with their lists flattened.
  SmallVector<DictionaryAttr> attributes;
  /// For each extra result, the argument that it updates.
  SmallVector<int64_t> updates;
  /// The positions of the results that are complex.
  SmallVector<unsigned> complexResults;
  SmallVector<std::pair<unsigned, DType>> narrowResults;
};

} // namespace

//===-- Operators ---------------------------------------------------------===//

static void collectTensors(const Operand &operand, Tensors &tensors) {
  if (operand.isTensor())
    tensors.push_back(operand.getTensor());
  if (operand.isList())
    for (const Operand &member : operand.getList())
      collectTensors(member, tensors);
}

/// Runs a definition inside a composite that has the operator's name, and its
/// constant arguments as parameters.
static Operands runWhole(const Definition &definition,
                         const Operands &operands) {
  Emitter &emitter = Emitter::get();
  const torch::Schema &schema = *definition.schema;
  for (const torch::Argument &result : schema.returns)
    if (result.type != torch::SchemaType{.kind = torch::Kind::Tensor})
      unsupported("`keep`, since it returns more than tensors");
  Tensors inputs;
  NamedAttrList parameters;
  for (auto [argument, operand] : llvm::zip_equal(schema.arguments, operands)) {
    collectTensors(operand, inputs);
    if (Attribute value = toAttribute(operand, emitter.getBuilder()))
      parameters.append(argument.name, value);
  }
  Tensors results = emitter.createComposite(
      schema.name, inputs, parameters.getDictionary(emitter.getContext()), [&] {
        Tensors tensors;
        collectTensors(definition.run(operands), tensors);
        return tensors;
      });
  return {results.begin(), results.end()};
}

Operands CoreLowering::runDefinition(torch::AtenOp,
                                     const Definition &definition,
                                     const Operands &operands) {
  const torch::Schema &schema = *definition.schema;
  return isNamed(schema, keep) && !schema.returns.empty()
             ? runWhole(definition, operands)
             : definition.run(operands);
}

bool CoreLowering::becomesCall(Operation *op) const {
  if (auto aten = dyn_cast<torch::AtenOp>(op)) {
    const torch::Schema &schema = aten.getSchema();
    // These have ops only because torch-mlir's text does.
    if (calls != Calls::Named && schema.name.starts_with("torchvision."))
      return true;
    return isNamed(schema, keep) &&
           (calls == Calls::All || !OpTable::get().find(schema.name));
  }
  std::optional<StringRef> name = getCustomName(op);
  return name && (calls != Calls::Named || isNamed(*name, keep));
}

Operands CoreLowering::lowerToCall(Operation *op) {
  std::string name = getOperatorName(op);
  if (auto aten = dyn_cast<torch::AtenOp>(op)) {
    if (aten.getSchema().returns.empty() && aten.getSchema().isInPlace())
      unsupported("`keep`, since it only writes to its arguments");
    name = getFunctionalName(aten.getSchema());
  }
  return declarations.call(op, name, readAll(op->getOperands()));
}

//===-- Functions ---------------------------------------------------------===//

void CoreLowering::flattenResult(const Operand &operand,
                                 SmallVectorImpl<Value> &values) {
  if (operand.isList()) {
    for (const Operand &member : operand.getList())
      flattenResult(member, values);
    return;
  }
  if (operand.isNone() || operand.isString())
    unsupported("a result that is neither a tensor nor a number");
  if (operand.isTensor() && isNarrow(operand.getTensor().dtype())) {
    narrowResults.emplace_back(values.size(), operand.getTensor().dtype());
    return flattenResult(getCodes(operand.getTensor()), values);
  }
  if (operand.isTensor() && operand.getTensor().isComplex())
    complexResults.push_back(values.size());
  values.push_back(getBoundaryValue(operand));
}

/// A list's member has only a name, which is the list's with an index.
static DictionaryAttr nameMember(DictionaryAttr list, size_t index) {
  auto name = list ? list.getAs<StringAttr>(core::kNameAttr) : nullptr;
  if (!name)
    return nullptr;
  mlir::Builder builder(list.getContext());
  return builder.getDictionaryAttr(
      {{core::kNameAttr,
        builder.getStringAttr(name.strref() + "[" + Twine(index) + "]")}});
}

/// Adds the attributes of a result's flat values, and gives its part of
/// `kNestingAttr`.
static std::string describeResult(const Operand &operand, DictionaryAttr own,
                                  SmallVectorImpl<DictionaryAttr> &attributes) {
  if (operand.isNone())
    return "null";
  if (!operand.isList()) {
    attributes.push_back(own);
    return std::to_string(attributes.size() - 1);
  }
  std::vector<std::string> members;
  for (const Operand &member : operand.getList())
    members.push_back(
        describeResult(member, nameMember(own, members.size()), attributes));
  return "[" + llvm::join(members, ",") + "]";
}

void CoreLowering::lowerReturn(Operation *op) {
  bool isGraph = function->hasAttr("torch.onnx_meta.opset_version");
  Operands results = readAll(op->getOperands());
  SmallVector<Value> values;
  std::vector<std::string> parts;
  for (auto [i, result] : llvm::enumerate(results)) {
    if (!isGraph || !result.isNone())
      flattenResult(result, values);
    parts.push_back(
        describeResult(result, function.getResultAttrDict(i), attributes));
  }
  if (isGraph && !llvm::all_of(results, std::mem_fn(&Operand::isTensor)))
    function->setAttr(
        kNestingAttr,
        StringAttr::get(op->getContext(), "[" + llvm::join(parts, ",") + "]"));
  for (BlockArgument argument : function.getArguments())
    if (written.contains(argument)) {
      flattenResult(read(argument), values);
      updates.push_back(argument.getArgNumber());
    }
  emitter.createOnHost<func::ReturnOp>(values);
}

LogicalResult CoreLowering::run() {
  if (failed(lowerEntry()) || failed(lowerBlock(function.front())))
    return failure();
  if (!missing.empty()) {
    emitter.deciding.mark(function);
    return success();
  }

  eraseDeadOps(*body);
  mlir::Builder builder(function);
  TypeRange results = body->back().getOperandTypes();
  for (int64_t argument : updates)
    attributes.push_back(builder.getDictionaryAttr(
        {{core::kUpdatesAttr, builder.getI64IntegerAttr(argument)}}));
  for (unsigned i : complexResults)
    attributes[i] = markComplex(attributes[i], builder);
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isComplexTensor(type))
      function.setArgAttrs(i, markComplex(function.getArgAttrDict(i), builder));
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
    if (std::optional<DType> dtype = findNarrowDType(type))
      function.setArgAttr(i, core::kNarrowAttr,
                          builder.getStringAttr(getName(*dtype)));
  function.setType(builder.getFunctionType(body->getArgumentTypes(), results));
  function.setAllResultAttrs(attributes);
  for (auto [i, dtype] : narrowResults)
    function.setResultAttr(i, core::kNarrowAttr,
                           builder.getStringAttr(getName(dtype)));
  function->removeAttr(torch::kStrictShapesAttr);
  for (NamedAttribute each : function->getAttrDictionary())
    if (each.getName().strref().starts_with("torch.onnx_meta.")) {
      function->removeAttr(each.getName());
      function->setAttr(kSpeltOutAttr, builder.getUnitAttr());
    }
  function.eraseBody();
  function.getBody().push_back(body.release());
  bindSeed(function);
  return success();
}

static bool usesTorch(func::FuncOp function) {
  return llvm::any_of(function.getArgumentTypes(), torch::isTorchType) ||
         llvm::any_of(function.getOps(), [](Operation &op) {
           return isa_and_present<torch::TorchDialect>(op.getDialect());
         });
}

namespace {

struct ConvertTorchToCore final
    : PassWrapper<ConvertTorchToCore, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertTorchToCore)

  ConvertTorchToCore(ArrayRef<std::string> names, Calls which) {
    keep = names;
    calls = which;
  }
  ConvertTorchToCore(const ConvertTorchToCore &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "convert-torch-to-core"; }
  StringRef getDescription() const override {
    return "Lower torch functions to core by the operators' definitions";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    Emitter::registerDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkNames(*keep, module)))
      return signalPassFailure();
    warnOfAbsentNames(*keep, module);
    MissingOperators missing;
    Declarations declarations(module);
    SmallVector<Operation *> modifiers = findModifiers(module);
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() && usesTorch(function) &&
          !llvm::is_contained(modifiers, function) &&
          failed(CoreLowering(function, *keep, calls, declarations, missing)
                     .run()))
        return signalPassFailure();
    if (!missing.empty()) {
      emitError(UnknownLoc::get(&getContext()), missing.describe());
      return signalPassFailure();
    }
    for (Operation *function : modifiers)
      function->erase();
  }

  ListOption<std::string> keep{*this, "keep",
                               llvm::cl::desc("Operators to leave whole")};
  Option<Calls> calls{
      *this, "calls", llvm::cl::desc("Operators that become calls"),
      llvm::cl::init(Calls::Named),
      llvm::cl::values(
          clEnumValN(Calls::Named, "named",
                     "Those in `keep` that have no definition"),
          clEnumValN(Calls::Custom, "custom", "Also every custom operator"),
          clEnumValN(Calls::All, "all", "Also the rest of `keep`"))};
};

} // namespace

std::unique_ptr<Pass>
createConvertTorchToCorePass(const std::vector<std::string> &keep,
                             Calls calls) {
  return std::make_unique<ConvertTorchToCore>(keep, calls);
}

} // namespace taper::ops
