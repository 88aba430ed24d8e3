#include "compiler/Export/StableHlo/Passes.h"

#include "compiler/Core/Calls.h"
#include "compiler/Core/Element.h"
#include "compiler/Core/Message.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/StableHlo/HloBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace taper::stablehlo {
namespace {

using Values = HloBuilder::Values;

//===-- Dialects ----------------------------------------------------------===//

/// Holds any op in generic form, and any attribute as its text.
struct OpaqueDialect : Dialect {
  OpaqueDialect(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           NoneType::get(getContext()));
  }
};

struct StableHloDialect final : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StableHloDialect)

  explicit StableHloDialect(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context,
                      TypeID::get<StableHloDialect>()) {}
  static constexpr StringLiteral getDialectNamespace() { return "stablehlo"; }
};

struct ChloDialect final : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChloDialect)

  explicit ChloDialect(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context,
                      TypeID::get<ChloDialect>()) {}
  static constexpr StringLiteral getDialectNamespace() { return "chlo"; }
};

bool isHlo(Operation *op) {
  return isa_and_present<StableHloDialect, ChloDialect>(op->getDialect());
}

//===-- Checks ------------------------------------------------------------===//

bool hasOnlyTypes(Operation *op, function_ref<bool(Type)> isAllowed) {
  if (auto function = dyn_cast<func::FuncOp>(op))
    return llvm::all_of(function.getArgumentTypes(), isAllowed) &&
           llvm::all_of(function.getResultTypes(), isAllowed);
  return llvm::all_of(op->getOperandTypes(), isAllowed) &&
         llvm::all_of(op->getResultTypes(), isAllowed);
}

bool isConvertible(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return !tensor.getEncoding() && isConvertible(tensor.getElementType());
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignlessInteger(1) ||
           llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(
      type);
}

/// Why `op` cannot be lowered, or nothing.
StringRef findObstacle(Operation *op) {
  if (!hasOnlyTypes(op, isConvertible))
    return "has a type that StableHLO lacks";
  for (Region &region : op->getRegions())
    if (!region.empty() && !region.hasOneBlock())
      return "has branches; use scf for control flow";
  if (auto loop = dyn_cast<scf::WhileOp>(op);
      loop && !llvm::equal(loop.getOperandTypes(), loop.getResultTypes()))
    return "has results of other types than its operands";
  if (auto constant = dyn_cast<core::ConstantOp>(op);
      constant &&
      !isa<DenseElementsAttr, DenseResourceElementsAttr>(constant.getValue()))
    return "is neither dense nor a dense_resource";
  if (isa<ModuleOp, func::FuncOp>(op))
    return isa<ModuleOp>(op) && op->getParentOp() ? "is nested" : "";
  if (!op->getParentOfType<func::FuncOp>())
    return "is outside a function";
  if (isa_and_present<core::CoreDialect>(op->getDialect()) || isHlo(op) ||
      canLowerScalar(op) ||
      isa<func::ReturnOp, func::CallOp, scf::IfOp, scf::ForOp, scf::WhileOp,
          scf::YieldOp, scf::ConditionOp>(op))
    return {};
  return "has no lowering";
}

/// How `op` breaks the contract, or nothing.
StringRef findBreach(Operation *op) {
  if (!isHlo(op) &&
      !isa<ModuleOp, func::FuncOp, func::ReturnOp, func::CallOp>(op))
    return "is not an op that the export may hold";
  if (!hasOnlyTypes(op, [](Type type) {
        return isConvertible(type) && convertType(type) == type;
      }))
    return "has a type other than a ranked tensor of floats, or of signless or "
           "unsigned integers";
  return {};
}

/// Lists, in one error, every op that `findFault` objects to.
LogicalResult check(ModuleOp module, StringRef heading,
                    function_ref<StringRef(Operation *)> findFault) {
  std::string report;
  llvm::StringSet<> seen;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    StringRef fault = findFault(op);
    if (fault.empty())
      return;
    std::string line =
        core::Origin::of(op->getLoc())
            .describe((op->getName().getStringRef() + " " + fault).str());
    if (seen.insert(line).second)
      report += "\n  " + line;
  });
  if (report.empty())
    return success();
  return emitError(module.getLoc()) << heading << report;
}

//===-- Clean-up ----------------------------------------------------------===//
// Upstream's passes must assume that an op they do not know has effects.

bool isRemovable(Operation *op) {
  return isHlo(op) && op->getNumResults() != 0 &&
         !op->walk([](Operation *inner) {
              bool acts =
                  isa<func::CallOp>(inner) || inner->hasAttr("has_side_effect");
              return acts ? WalkResult::interrupt() : WalkResult::advance();
            }).wasInterrupted();
}

struct SameComputation : llvm::DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    return OperationEquivalence::computeHash(
        op, OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(Operation *x, Operation *y) {
    auto isKey = [](Operation *op) {
      return op == getEmptyKey() || op == getTombstoneKey();
    };
    return x == y || (!isKey(x) && !isKey(y) &&
                      OperationEquivalence::isEquivalentTo(
                          x, y, OperationEquivalence::IgnoreLocations));
  }
};

/// Merges repeated ops and drops unused ones.
void simplify(Block &block) {
  llvm::DenseSet<Operation *, SameComputation> known;
  for (Operation &op : block)
    if (op.getNumRegions() == 0 && isRemovable(&op))
      if (auto [first, isNew] = known.insert(&op); !isNew)
        op.replaceAllUsesWith(*first);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (op.use_empty() && isRemovable(&op)) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        simplify(inner);
  }
}

//===-- Conversion --------------------------------------------------------===//

SmallVector<Type> convertTypes(TypeRange types) {
  return llvm::map_to_vector(
      types, [](Type type) -> Type { return convertType(type); });
}

class Converter {
public:
  Converter(ModuleOp module, const ExportOptions &options)
      : module(module), symbols(module), b(module.getLoc(), options) {}

  void run() {
    if (!b.options.keepComposites)
      core::inlineComposites(module);
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    for (func::FuncOp function : functions) {
      if (function.isDeclaration())
        continue;
      Region source;
      source.takeBody(function.getBody());
      function.setType(
          b.getFunctionType(convertTypes(function.getArgumentTypes()),
                            convertTypes(function.getResultTypes())));
      lowerBody(source.front(), function);
      // The source's addresses are about to be reused.
      b.lowered.clear();
      knownFromShapes.clear();
    }
    // Their calls are custom calls now.
    for (func::FuncOp function : functions)
      if (function.isDeclaration())
        function.erase();
  }

private:
  /// Lowers a block in place, and gives its terminator's operands.
  Values lowerBlock(Block &source, ValueRange arguments) {
    b.lowered.map(source.getArguments(), arguments);
    for (Operation &op : source.without_terminator()) {
      b.setLoc(op.getLoc());
      Values results = lowerOp(&op);
      for (auto [from, to] : llvm::zip_equal(op.getResults(), results))
        b.lowered.map(from, b.castTo(to, convertType(from.getType())));
    }
    b.setLoc(source.back().getLoc());
    return b[source.back().getOperands()];
  }

  void lowerBody(Block &source, func::FuncOp function) {
    OpBuilder::InsertionGuard guard(b);
    Block *block = function.addEntryBlock();
    for (auto [from, to] :
         llvm::zip_equal(source.getArguments(), block->getArguments()))
      to.setLoc(from.getLoc());
    b.setInsertionPointToEnd(block);
    Values results = lowerBlock(source, block->getArguments());
    func::ReturnOp::create(b, results);
    simplify(*block);
  }

  Values lowerOp(Operation *op) {
    if (isHlo(op))
      return b.clone(*op, b.lowered)->getResults();
    if (auto assertion = dyn_cast<core::AssertOp>(op)) {
      lowerAssert(assertion);
      return {};
    }
    if (auto dim = dyn_cast<core::DimOp>(op)) {
      knownFromShapes.insert(dim);
      return {b.valueOf(b.sizeOf(b[dim.getInput()], dim.getAxis()))};
    }
    if (canLowerScalar(op)) {
      if (areKnownFromShapes(op->getOperands()) &&
          op->getResult(0).getType().isIntOrIndex())
        knownFromShapes.insert(op->getResult(0));
      return {lowerScalar(b, op)};
    }
    if (auto composite = dyn_cast<core::CompositeOp>(op))
      return lowerComposite(composite);
    if (auto call = dyn_cast<func::CallOp>(op))
      return lowerCall(call);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return lowerIf(branch);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return lowerFor(loop);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return lowerWhile(loop);
    return {lowerTensorOp(op)};
  }

  Value lowerTensorOp(Operation *op) {
    RankedTensorType type = convertType(op->getResult(0).getType());
    // StableHLO rejects empty windows, and slices that start out of bounds.
    if (llvm::is_contained(type.getShape(), 0))
      return b.broadcast(b.scalar(0, type.getElementType()), b.resultSizes(op));
    for (auto lowerFamily : {lowerElementwise, lowerMovement, lowerReduction})
      if (Value result = lowerFamily(b, op))
        return result;
    llvm_unreachable("a core op has no lowering");
  }

  bool areKnownFromShapes(ValueRange sources) const {
    return llvm::all_of(
        sources, [&](Value value) { return knownFromShapes.contains(value); });
  }

  /// A shape assertion is decided when shapes are refined, so it can neither
  /// depend on data nor be conditional.
  void lowerAssert(core::AssertOp op) {
    if (!b.options.shapeAssertions ||
        !isa<func::FuncOp>(b.getBlock()->getParentOp()) ||
        !areKnownFromShapes(op.getCondition()))
      return;
    Values operands{b[op.getCondition()]};
    std::string message = core::expandMessage(
        core::Origin::of(op.getLoc()).describe(op.getMessage()),
        [&](size_t index) -> std::string {
          if (index >= op.getValues().size() ||
              !areKnownFromShapes(op.getValues()[index]))
            return "?";
          operands.push_back(
              b.convert(b[op.getValues()[index]], b.getI64Type()));
          return "{" + std::to_string(operands.size() - 2) + "}";
        },
        "{{");
    b.createOp("custom_call", operands, {},
               {{"call_target_name", b.getStringAttr("shape_assertion")},
                {"error_message", b.getStringAttr(message)},
                {"has_side_effect", b.getBoolAttr(true)}});
  }

  Values lowerComposite(core::CompositeOp op) {
    Values operands = b[op.getInputs()];
    SmallVector<Type> types = convertTypes(op.getResultTypes());
    auto function = func::FuncOp::create(
        op.getLoc(), ("taper." + op.getName()).str(),
        b.getFunctionType(ValueRange(operands).getTypes(), types));
    function.setPrivate();
    StringAttr name = function.getSymNameAttr();
    lowerBody(op.getBody().front(), function);

    auto *same = llvm::find_if(expansions[name], [&](func::FuncOp other) {
      return OperationEquivalence::isRegionEquivalentTo(
          &other.getBody(), &function.getBody(),
          OperationEquivalence::IgnoreLocations);
    });
    if (same == expansions[name].end()) {
      symbols.insert(function);
      expansions[name].push_back(function);
    } else {
      function.erase();
      function = *same;
    }
    b.setLoc(op.getLoc());
    return b
        .createOp("composite", operands, types,
                  {{"name", name},
                   {"composite_attributes", op.getParameters()},
                   {"decomposition", SymbolRefAttr::get(function)}})
        ->getResults();
  }

  Values lowerCall(func::CallOp op) {
    Values operands = b[op.getOperands()];
    SmallVector<Type> types = convertTypes(op.getResultTypes());
    auto callee = symbols.lookup<func::FuncOp>(op.getCallee());
    if (!callee.isDeclaration())
      return func::CallOp::create(b, op.getCallee(), types, operands)
          .getResults();
    NamedAttrList attributes;
    Attribute name = callee->getAttr(core::kOperatorAttr);
    attributes.set("call_target_name", name ? name : callee.getSymNameAttr());
    if (Attribute arguments = callee->getAttr(core::kArgumentsAttr))
      attributes.set(core::kArgumentsAttr, arguments);
    if (types.empty())
      attributes.set("has_side_effect", b.getBoolAttr(true));
    return b.createOp("custom_call", operands, types, attributes)->getResults();
  }

  Values lowerIf(scf::IfOp op) {
    Operation *result =
        b.createOp("if", b[op.getCondition()],
                   convertTypes(op.getResultTypes()), {}, /*regions=*/2);
    for (auto pair : llvm::zip_equal(op->getRegions(), result->getRegions()))
      b.fill(std::get<1>(pair), {}, [&](ValueRange) {
        Region &source = std::get<0>(pair);
        return source.empty() ? Values() : lowerBlock(source.front(), {});
      });
    return result->getResults();
  }

  Values lowerFor(scf::ForOp op) {
    Values initial = b[op.getInitArgs()];
    initial.insert(initial.begin(), b[op.getLowerBound()]);
    Type counter = elementOf(initial.front());
    if (op.getUnsignedCmp())
      counter = b.getIntegerType(counter.getIntOrFloatBitWidth(), false);
    Value end = b.convert(b[op.getUpperBound()], counter);
    auto test = [&](ValueRange state) {
      return b.compare("LT", b.convert(state[0], counter), end);
    };
    auto body = [&](ValueRange state) {
      Values next = lowerBlock(*op.getBody(), state);
      next.insert(next.begin(), b.op("add", {state[0], b[op.getStep()]}));
      return next;
    };
    return b.loop(initial, test, body).drop_front();
  }

  /// The state is what `scf.condition` takes: the flag, then the values.
  Values lowerWhile(scf::WhileOp op) {
    auto body = [&](ValueRange state) {
      Values next = lowerBlock(*op.getAfterBody(), state.drop_front());
      return lowerBlock(*op.getBeforeBody(), next);
    };
    Values initial = lowerBlock(*op.getBeforeBody(), b[op.getInits()]);
    return b.loop(
                initial, [](ValueRange state) { return state[0]; }, body)
        .drop_front();
  }

  ModuleOp module;
  SymbolTable symbols;
  HloBuilder b;
  /// The source's integers that follow from the sizes of its tensors.
  llvm::DenseSet<Value> knownFromShapes;
  /// The distinct expansions of each composite.
  llvm::DenseMap<StringAttr, SmallVector<func::FuncOp>> expansions;
};

struct ConvertCoreToStableHlo final
    : PassWrapper<ConvertCoreToStableHlo, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertCoreToStableHlo)

  explicit ConvertCoreToStableHlo(const ExportOptions &options) {
    keepComposites = options.keepComposites;
    shapeAssertions = options.shapeAssertions;
    allowNonFinites = options.allowNonFinites;
  }
  ConvertCoreToStableHlo(const ConvertCoreToStableHlo &other)
      : PassWrapper(other) {}

  StringRef getArgument() const override { return "convert-core-to-stablehlo"; }
  StringRef getDescription() const override {
    return "Lower core ops to StableHLO";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerStableHloDialect(registry);
  }

  void runOnOperation() override {
    if (failed(check(getOperation(),
                     "unsupported in the StableHLO export:", findObstacle)))
      return signalPassFailure();
    ExportOptions options{keepComposites, shapeAssertions, allowNonFinites};
    Converter(getOperation(), options).run();
  }

  Option<bool> keepComposites{
      *this, "keep-composites",
      llvm::cl::desc("Keep composites as stablehlo.composite")};
  Option<bool> shapeAssertions{
      *this, "shape-assertions",
      llvm::cl::desc("Keep checks on sizes as shape_assertion custom calls"),
      llvm::cl::init(true)};
  Option<bool> allowNonFinites{
      *this, "allow-non-finites",
      llvm::cl::desc("If false, make infinite constants finite"),
      llvm::cl::init(true)};
};

struct VerifyStableHloContract final
    : PassWrapper<VerifyStableHloContract, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VerifyStableHloContract)

  StringRef getArgument() const override {
    return "torch-verify-stablehlo-backend-contract";
  }
  StringRef getDescription() const override {
    return "Check that a module holds only what the StableHLO export promises";
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (failed(check(getOperation(),
                     "the module breaks the StableHLO contract:", findBreach)))
      signalPassFailure();
  }
};

struct InlineWeights final
    : PassWrapper<InlineWeights, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(InlineWeights)

  StringRef getArgument() const override { return "inline-stablehlo-weights"; }
  StringRef getDescription() const override {
    return "Turn dense_resource constants into literals, which XLA can read";
  }

  void runOnOperation() override { inlineWeights(getOperation()); }
};

} // namespace

void outlineWeights(Operation *root) {
  constexpr int64_t fewIntegers = 64;
  int64_t count = 0;
  root->walk([&](Operation *op) {
    auto literal = op->getAttrOfType<DenseIntOrFPElementsAttr>("value");
    if (!literal || literal.isSplat() || !isHlo(op) ||
        !isConvertible(literal.getType()) || literal.empty() ||
        (isa<DenseIntElementsAttr>(literal) && literal.size() <= fewIntegers))
      return;
    ArrayRef<char> data = literal.getRawData();
    std::vector<char> bools;
    if (literal.getElementType().isInteger(1)) {
      llvm::append_range(bools, literal.getValues<bool>());
      data = bools;
    }
    op->setAttr("value",
                DenseResourceElementsAttr::get(
                    literal.getType(), "literal_" + std::to_string(count++),
                    HeapAsmResourceBlob::allocateAndCopyWithAlign(
                        data, alignof(int64_t))));
  });
}

void inlineWeights(Operation *root) {
  root->walk([](Operation *op) {
    auto weight = op->getAttrOfType<DenseResourceElementsAttr>("value");
    if (!weight || !isHlo(op) || !isConvertible(weight.getType()))
      return;
    ShapedType type = weight.getType();
    ArrayRef<char> data = weight.getData();
    int64_t width = core::getByteWidth(type.getElementType());
    if (std::ssize(data) != type.getNumElements() * width)
      return;
    // A literal packs its bools.
    op->setAttr("value",
                type.getElementType().isInteger(1)
                    ? DenseElementsAttr::get(
                          type, SmallVector<bool>(data.begin(), data.end()))
                    : DenseElementsAttr::getFromRawBuffer(type, data));
  });
}

std::unique_ptr<Pass>
createConvertCoreToStableHloPass(const ExportOptions &options) {
  return std::make_unique<ConvertCoreToStableHlo>(options);
}

std::unique_ptr<Pass> createVerifyStableHloContractPass() {
  return std::make_unique<VerifyStableHloContract>();
}

void registerStableHloExportPasses() {
  registerPass([] { return createConvertCoreToStableHloPass(); });
  registerPass([] { return std::make_unique<InlineWeights>(); });
  registerPass(createVerifyStableHloContractPass);
}

void registerStableHloDialect(DialectRegistry &registry) {
  registry.insert<StableHloDialect, ChloDialect>();
}

} // namespace taper::stablehlo
