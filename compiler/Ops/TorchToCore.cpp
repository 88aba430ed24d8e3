// Runs each operator's definition, in order, to build a new function body.
#include "compiler/Core/ComplexMark.h"
#include "compiler/Core/Core.h"
#include "compiler/Core/Origin.h"
#include "compiler/Ops/ArgumentSizes.h"
#include "compiler/Ops/Calls.h"
#include "compiler/Ops/MissingOperators.h"
#include "compiler/Ops/Modifiers.h"
#include "compiler/Ops/Onnx/Operators.h"
#include "compiler/Ops/OpTable.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Ops/Seeds.h"
#include "compiler/Ops/TorchControl.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace taper::ops {

/// A condition that the trace recorded, by an operator that no user wrote.
static bool isTraceCheck(Operation *op) {
  return getOperatorName(op) == "aten._assert_scalar";
}

namespace {

/// Thrown on reading a value that a missing operator would have given.
struct Unavailable {};
/// Thrown out of a branch or a loop, after an error in it has been reported.
struct Reported {};

class FunctionLowering {
public:
  FunctionLowering(func::FuncOp function, ArrayRef<std::string> keep,
                   Calls calls, Declarations &declarations,
                   MissingOperators &missing)
      : function(function), keep(keep), calls(calls),
        declarations(declarations), missing(missing),
        body(std::make_unique<Block>()),
        emitter(*body, function.getLoc(),
                {.strictShapes = function->hasAttr(torch::kStrictShapesAttr)}) {
  }

  /// Fails after reporting an error, but not for missing operators.
  LogicalResult run();

private:
  void lowerArguments();
  LogicalResult lowerBlock(Block &block);
  LogicalResult lower(Operation *op);
  bool lowerStructural(Operation *op);
  void lowerControl(Operation *op);
  void lowerOnnx(Operation *op, const onnx::Table::Entry &definition);
  Operands lowerRegion(Block &block, const Operands &arguments);
  void lowerAten(torch::AtenOp op, const Definition &definition);
  bool becomesCall(Operation *op) const;
  void lowerToCall(Operation *op);
  void flattenResult(const Operand &operand, SmallVectorImpl<Value> &values);
  void lowerReturn(Operation *op);
  void skip(Operation *op);

  Value getRoot(Value value) const;
  Operand read(Value value);
  Operands readAll(ValueRange values);
  void markViewed(ValueRange values);
  void bind(Value value, const Operand &operand);
  void write(Value destination, const Operand &operand);

  func::FuncOp function;
  ArrayRef<std::string> keep;
  Calls calls;
  Declarations &declarations;
  MissingOperators &missing;
  std::unique_ptr<Block> body;
  Emitter emitter;

  /// The arguments' names, as messages give them.
  std::vector<std::string> names;
  Bindings bindings;
  /// Mutable tensors that are other ones under a new name.
  DenseMap<Value, Value> roots;
  /// Mutable tensors that share memory with a view, and those written.
  DenseSet<Value> viewed, written;
  /// For each extra result, the argument that it updates.
  SmallVector<int64_t> updates;
  /// The positions of the results that are complex.
  SmallVector<unsigned> complexResults;
  /// The innermost run-time branch or loop, if any.
  Region *scope = nullptr;
};

} // namespace

//===-- Values ------------------------------------------------------------===//

static bool isMutable(Value value) {
  return isa<torch::MutableTensorType>(value.getType());
}

Value FunctionLowering::getRoot(Value value) const {
  return roots.lookup_or(value, value);
}

/// Lists are read at their use, so that they see writes to their members.
Operand FunctionLowering::read(Value value) {
  if (auto found = bindings.find(getRoot(value)); found != bindings.end())
    return found->second;
  if (std::optional<Operand> constant = readConstant(value))
    return *constant;
  Operation *producer = value.getDefiningOp();
  if (isa_and_present<torch::DerefineOp>(producer))
    return read(producer->getOperand(0));
  if (isa_and_present<torch::SymbolicIntOp>(producer))
    unsupported("a size that the arguments' shapes do not determine");
  if (!isa_and_present<torch::ListConstructOp, torch::TupleConstructOp>(
          producer))
    throw Unavailable();
  return readAll(producer->getOperands());
}

Operands FunctionLowering::readAll(ValueRange values) {
  Operands operands;
  for (Value value : values)
    operands.push_back(read(value));
  return operands;
}

/// Notes that these tensors, or those in these lists, may have other names.
void FunctionLowering::markViewed(ValueRange values) {
  for (Value value : values) {
    viewed.insert(getRoot(value));
    if (isa_and_present<torch::ListConstructOp, torch::TupleConstructOp,
                        torch::DerefineOp>(value.getDefiningOp()))
      markViewed(value.getDefiningOp()->getOperands());
  }
}

/// A normalisation's statistics and gradients take the precision that is
/// declared for them, since PyTorch's kernels and its tracer disagree about it.
static Operand roundStatistic(Value value, const Operand &operand) {
  auto aten = value.getDefiningOp<torch::AtenOp>();
  auto declared = dyn_cast<torch::BaseTensorType>(value.getType());
  if (!aten || !declared || !isa_and_present<FloatType>(declared.getDtype()))
    return operand;
  StringRef name = aten.getSchema().baseName;
  if (!name.contains("_norm") ||
      (value == aten->getResult(0) && !name.contains("_backward")) ||
      !operand.getTensor().isFloat())
    return operand;
  return operand.getTensor().to(Emitter::getDType(declared.getDtype()));
}

void FunctionLowering::bind(Value value, const Operand &operand) {
  // PyTorch's kernels disagree about results that nobody asks for.
  if (!value.use_empty())
    bindings[value] = conform(roundStatistic(value, operand), value.getType());
}

void FunctionLowering::write(Value destination, const Operand &operand) {
  if (auto list = destination.getDefiningOp<torch::ListConstructOp>()) {
    for (auto [member, value] :
         llvm::zip(list.getElements(), operand.getList()))
      write(member, value);
    return;
  }
  if (!isMutable(destination))
    unsupported("a write that nothing can see, to a value tensor");
  Value root = getRoot(destination);
  if (viewed.contains(root))
    unsupported("a write to a tensor that has views");
  if (scope && !scope->isAncestor(root.getParentRegion()))
    unsupported(
        "a write from a run-time branch or loop to a tensor outside it");
  bindings[root] = conform(operand, root.getType());
  written.insert(root);
}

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

void FunctionLowering::lowerAten(torch::AtenOp op,
                                 const Definition &definition) {
  const torch::Schema &schema = *definition.schema;
  Operands operands = readAll(op->getOperands());
  emitter.unpackedLength.reset();
  for (Operation *user : op->getUsers())
    if (isa<torch::ListUnpackOp>(user))
      emitter.unpackedLength = user->getNumResults();
  Operands results = isNamed(schema, keep) && !schema.returns.empty()
                         ? runWhole(definition, operands)
                         : definition.run(operands);

  if (schema.returns.empty() && schema.isInPlace())
    return write(op->getOperand(0), results.front());
  for (auto [declared, result, value] :
       llvm::zip_equal(schema.returns, op->getResults(), results)) {
    bind(result, value);
    for (auto [argument, source] :
         llvm::zip(schema.arguments, op->getOperands())) {
      if (declared.aliasSet.empty() || argument.aliasSet != declared.aliasSet ||
          !isMutable(source))
        continue;
      if (!declared.written) {
        viewed.insert(getRoot(source));
        viewed.insert(result);
        continue;
      }
      write(source, value);
      if (isMutable(result))
        roots[result] = getRoot(source);
    }
  }
}

bool FunctionLowering::becomesCall(Operation *op) const {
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

void FunctionLowering::lowerToCall(Operation *op) {
  std::string name = getOperatorName(op);
  if (auto aten = dyn_cast<torch::AtenOp>(op)) {
    if (aten.getSchema().returns.empty() && aten.getSchema().isInPlace())
      unsupported("`keep`, since it only writes to its arguments");
    name = getFunctionalName(aten.getSchema());
  }
  Operands results = declarations.call(op, name, readAll(op->getOperands()));
  for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
    bind(result, value);
}

Operands FunctionLowering::lowerRegion(Block &block,
                                       const Operands &arguments) {
  llvm::SaveAndRestore inside(scope, block.getParent());
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    bindings[argument] = value;
  markViewed(block.getArguments());
  if (failed(lowerBlock(block)))
    throw Reported();
  markViewed(block.back().getOperands());
  return readAll(block.back().getOperands());
}

/// Which tensor a mutable result is, only the run tells. So neither it nor any
/// tensor that it may be can be written afterwards.
void FunctionLowering::lowerControl(Operation *op) {
  markViewed(op->getOperands());
  markViewed(op->getResults());
  Operands results =
      lowerControlFlow(op, readAll(op->getOperands()),
                       [&](Block &block, const Operands &arguments) {
                         return lowerRegion(block, arguments);
                       });
  for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
    bind(result, value);
}

void FunctionLowering::lowerOnnx(Operation *op,
                                 const onnx::Table::Entry &definition) {
  Operands results = onnx::run(op, definition, readAll(op->getOperands()),
                               [&](Block &block, const Operands &arguments) {
                                 return lowerRegion(block, arguments);
                               });
  for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
    bindings[result] = value;
}

/// False if `op` has no lowering.
bool FunctionLowering::lowerStructural(Operation *op) {
  if (auto literal = dyn_cast<torch::LiteralOp>(op)) {
    bind(literal, readLiteral(literal));
  } else if (isa<torch::ListUnpackOp, torch::TupleUnpackOp>(op)) {
    Value list = op->getOperand(0);
    Operands members = read(list).getList();
    require(members.size() == op->getNumResults(),
            "cannot unpack {0} members into {1} values", members.size(),
            op->getNumResults());
    for (auto [result, member] : llvm::zip(op->getResults(), members)) {
      bind(result, member);
      // The list may hold views, or tensors that have other names.
      viewed.insert(result);
    }
    if (Operation *producer = list.getDefiningOp())
      for (Value source : producer->getOperands())
        viewed.insert(getRoot(source));
  } else if (isa<torch::StaticInfoCastOp>(op) && isMutable(op->getResult(0))) {
    conform(read(op->getOperand(0)), op->getResult(0).getType());
    roots[op->getResult(0)] = getRoot(op->getOperand(0));
  } else if (isa<torch::StaticInfoCastOp, torch::CopyToTensorOp,
                 torch::CopyToValueTensorOp>(op)) {
    bind(op->getResult(0), read(op->getOperand(0)));
  } else if (auto overwrite = dyn_cast<torch::OverwriteOp>(op)) {
    write(overwrite.getOverwritten(), read(overwrite.getValue()));
  } else if (auto check = dyn_cast<torch::AssertOp>(op)) {
    require(read(check.getCondition()).getScalar(), "{0}",
            std::string_view(check.getMessage()));
  } else if (isa<torch::IfOp, torch::LoopOp>(op)) {
    lowerControl(op);
  } else if (isa<func::ReturnOp>(op)) {
    lowerReturn(op);
  } else {
    // These are read where they are used.
    return isa<torch::ListConstructOp, torch::TupleConstructOp,
               torch::DerefineOp, torch::SymbolicIntOp,
               torch::BindSymbolicShapeOp, torch::IfYieldOp,
               torch::LoopConditionOp, torch::OperatorTerminatorOp>(op) ||
           (op->getNumResults() == 1 && op->hasTrait<OpTrait::ConstantLike>() &&
            readConstant(op->getResult(0)));
  }
  return true;
}

/// Goes on past an op that was not lowered, so that later ones are tried too.
void FunctionLowering::skip(Operation *op) {
  op->walk([&](Operation *inner) {
    auto aten = dyn_cast<torch::AtenOp>(inner);
    if (inner != op &&
        (aten ? !OpTable::get().find(aten.getSchema().name)
              : isa<torch::OperatorOp>(inner) && !onnx::findDefinition(inner)))
      missing.add(inner);
  });
  for (Value result : op->getResults()) {
    try {
      auto standIn = emitter.createOnHost<UnrealizedConversionCastOp>(
          getCoreType(result.getType()), ValueRange());
      bindings[result] = wrapValue(standIn.getResult(0), result.getType());
    } catch (const Rejection &) {
      bindings.erase(result);
    }
  }
}

LogicalResult FunctionLowering::lower(Operation *op) {
  if (isa<torch::IfOp>(op) &&
      read(op->getOperand(0)).getScalar().isConstant()) {
    bool holds = read(op->getOperand(0)).getScalar().isTrue();
    Block &taken = op->getRegion(holds ? 0 : 1).front();
    if (failed(lowerBlock(taken)))
      return failure();
    for (auto [result, value] :
         llvm::zip(op->getResults(), taken.back().getOperands())) {
      bind(result, read(value));
      if (isMutable(result))
        roots[result] = getRoot(value);
    }
    return success();
  }
  if (isa<torch::AtenOp>(op) && isTraceCheck(op)) {
    Value condition = op->getOperand(0);
    assertOnArguments(read(condition).getScalar(), condition,
                      Parameter<std::string>::from(read(op->getOperand(1))),
                      names, bindings);
    return success();
  }
  auto aten = dyn_cast<torch::AtenOp>(op);
  const Definition *definition =
      aten ? OpTable::get().find(aten.getSchema().name) : nullptr;
  if (becomesCall(op)) {
    lowerToCall(op);
  } else if (definition) {
    lowerAten(aten, hasModifiers(op) ? applyModifiers(op) : *definition);
  } else if (const onnx::Table::Entry *entry = onnx::findDefinition(op)) {
    lowerOnnx(op, *entry);
  } else if (!lowerStructural(op)) {
    missing.add(op);
    skip(op);
  }
  return success();
}

LogicalResult FunctionLowering::lowerBlock(Block &block) {
  for (Operation &op : block) {
    emitter.setLocation(
        isa<torch::AtenOp, torch::OperatorOp>(op) && !isTraceCheck(&op)
            ? core::withOperator(op.getLoc(), getOperatorName(&op))
            : op.getLoc());
    try {
      if (failed(lower(&op)))
        return failure();
    } catch (const Rejection &rejection) {
      // After a missing operator, a stand-in may be what is at fault.
      if (rejection.isUnsupported)
        missing.add(&op, rejection.what());
      else if (missing.empty())
        return emitError(op.getLoc())
               << (isTraceCheck(&op) ? "" : getOperatorName(&op) + ": ")
               << rejection.what();
      skip(&op);
    } catch (const Unavailable &) {
      skip(&op);
    } catch (const Reported &) {
      return failure();
    }
  }
  return success();
}

//===-- Functions ---------------------------------------------------------===//

void FunctionLowering::lowerArguments() {
  for (BlockArgument argument : function.getArguments()) {
    unsigned position = argument.getArgNumber();
    auto name =
        function.getArgAttrOfType<StringAttr>(position, core::kNameAttr);
    names.push_back(name ? "'" + name.str() + "'" : std::to_string(position));
    bindings[argument] = wrapValue(
        body->addArgument(getCoreType(argument.getType()), argument.getLoc()),
        argument.getType());
  }
  bindArgumentSizes(function.front(), names, bindings);
}

void FunctionLowering::flattenResult(const Operand &operand,
                                     SmallVectorImpl<Value> &values) {
  if (operand.isList()) {
    for (const Operand &member : operand.getList())
      flattenResult(member, values);
    return;
  }
  if (operand.isNone() || operand.isString())
    unsupported("a result that is neither a tensor nor a number");
  if (operand.isTensor() && operand.getTensor().isComplex())
    complexResults.push_back(values.size());
  values.push_back(getBoundaryValue(operand));
}

void FunctionLowering::lowerReturn(Operation *op) {
  SmallVector<Value> values;
  for (Value result : op->getOperands())
    flattenResult(read(result), values);
  for (BlockArgument argument : function.getArguments())
    if (written.contains(argument)) {
      flattenResult(read(argument), values);
      updates.push_back(argument.getArgNumber());
    }
  emitter.createOnHost<func::ReturnOp>(values);
}

/// Definitions build every result of their operator, used or not.
static void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isOpTriviallyDead(&op))
      op.erase();
    else
      for (Region &region : op.getRegions())
        eraseDeadOps(region.front());
  }
}

/// The attributes of a complex argument or result, once it is a real tensor.
/// The axis of its parts is innermost.
static DictionaryAttr markComplex(DictionaryAttr attributes,
                                  mlir::Builder &builder) {
  NamedAttrList list(attributes);
  list.set(core::kComplexAttr, builder.getUnitAttr());
  if (auto order =
          dyn_cast_if_present<DenseI64ArrayAttr>(list.get(core::kOrderAttr))) {
    SmallVector<int64_t> axes(order.asArrayRef());
    axes.push_back(order.size());
    list.set(core::kOrderAttr, builder.getDenseI64ArrayAttr(axes));
  }
  return list.getDictionary(builder.getContext());
}

LogicalResult FunctionLowering::run() {
  try {
    if (!function.getBody().hasOneBlock())
      unsupported("functions with several blocks");
    lowerArguments();
  } catch (const Rejection &rejection) {
    return emitError(function.getLoc())
           << (rejection.isUnsupported ? "unsupported: " : "")
           << rejection.what();
  }
  if (failed(lowerBlock(function.front())))
    return failure();
  if (!missing.empty()) {
    emitter.deciding.mark(function);
    return success();
  }

  eraseDeadOps(*body);
  mlir::Builder builder(function);
  TypeRange results = body->back().getOperandTypes();
  SmallVector<DictionaryAttr> attributes;
  // Results in lists have no attributes of their own.
  if (results.size() == function.getNumResults() + updates.size())
    function.getAllResultAttrs(attributes);
  attributes.resize(results.size() - updates.size());
  for (int64_t argument : updates)
    attributes.push_back(builder.getDictionaryAttr(
        {{core::kUpdatesAttr, builder.getI64IntegerAttr(argument)}}));
  for (unsigned i : complexResults)
    attributes[i] = markComplex(attributes[i], builder);
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isComplexTensor(type))
      function.setArgAttrs(i, markComplex(function.getArgAttrDict(i), builder));
  function.setType(builder.getFunctionType(body->getArgumentTypes(), results));
  function.setAllResultAttrs(attributes);
  function->removeAttr(torch::kStrictShapesAttr);
  for (NamedAttribute each : function->getAttrDictionary())
    if (each.getName().strref().starts_with("torch.onnx_meta."))
      function->removeAttr(each.getName());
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
          failed(FunctionLowering(function, *keep, calls, declarations, missing)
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
