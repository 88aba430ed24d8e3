#include "compiler/Driver/Conversions.h"

#include "compiler/Driver/Pipelines.h"
#include "compiler/Export/Linalg/Passes.h"
#include "compiler/Export/StableHlo/Passes.h"
#include "compiler/Export/Tosa/Passes.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Torch/Casts.h"
#include "compiler/Torch/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using llvm::cl::desc;
using llvm::cl::init;

namespace taper::driver {
namespace {

using Names = std::vector<std::string>;

/// Python writes an empty list as one empty name.
Names getOperatorNames(ArrayRef<std::string> spellings) {
  Names names;
  for (StringRef name : spellings) {
    name.consume_front("torch.");
    if (!name.empty())
      names.push_back(name.str());
  }
  return names;
}

bool holdsDialect(ModuleOp module, StringRef dialect) {
  WalkResult search = module.walk([&](Operation *op) {
    return op->getName().getDialectNamespace() == dialect
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return search.wasInterrupted();
}

/// Converts a module through core, and gives its functions their signatures
/// back. `Self` has kDialect, kArgument and kName.
template <typename Self>
struct Conversion : PassWrapper<Self, OperationPass<ModuleOp>> {
  Conversion() = default;
  Conversion(const Conversion &other)
      : PassWrapper<Self, OperationPass<ModuleOp>>(other) {}

  StringRef getName() const override { return Self::kName; }
  StringRef getArgument() const override { return Self::kArgument; }
  StringRef getDescription() const override {
    return "Convert torch ops, with torch_c casts at each function's boundary";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    getPasses().getDependentDialects(registry);
    torch_c::registerDialect(registry);
  }

  void runOnOperation() override {
    if (failed(convert(this->getOperation())))
      this->signalPassFailure();
  }

  Pass::ListOption<std::string> keep{*this, "keep",
                                     desc("Operators to leave as calls")};

private:
  virtual void addExport(OpPassManager &passes) const = 0;
  virtual LogicalResult checkOptions(Location) const { return success(); }
  virtual void finish(ModuleOp) const {}

  OpPassManager getPasses() const {
    OpPassManager passes(ModuleOp::getOperationName());
    addTorchToCore(passes, getOperatorNames(keep), ops::Calls::All);
    addExport(passes);
    return passes;
  }

  LogicalResult convert(ModuleOp module) {
    if (failed(checkOptions(module.getLoc())))
      return failure();
    // torch-mlir's pipelines run several conversions, and the first does all.
    if (holdsDialect(module, "torch_c") && !holdsDialect(module, "torch")) {
      for (StringRef other : {"linalg", "tosa", "stablehlo"})
        if (other != Self::kDialect && !Self::kDialect.empty() &&
            holdsDialect(module, other))
          return emitError(module.getLoc())
                 << Self::kArgument << " found the module converted to "
                 << other << " already; each conversion takes all torch ops";
      return success();
    }
    DenseMap<StringAttr, FunctionType> signatures;
    for (auto function : module.getOps<func::FuncOp>())
      signatures[function.getSymNameAttr()] = function.getFunctionType();
    OpPassManager passes = getPasses();
    if (failed(this->runPipeline(passes, module)))
      return failure();
    finish(module);
    for (auto function : module.getOps<func::FuncOp>())
      if (FunctionType original = signatures.lookup(function.getSymNameAttr()))
        torch_c::restoreSignature(function, original);
    return success();
  }
};

/// A comparison keeps its infinity, so that `isinf` still tells.
void makeFinite(arith::ConstantOp op) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  auto number = dyn_cast<FloatAttr>(splat ? splat.getSplatValue<Attribute>()
                                          : Attribute(op.getValue()));
  if (!number || !number.getValue().isInfinity())
    return;
  TypedAttr finite = FloatAttr::get(
      number.getType(), APFloat::getLargest(number.getValue().getSemantics(),
                                            number.getValue().isNegative()));
  if (splat)
    finite = DenseElementsAttr::get(splat.getType(), Attribute(finite));
  OpBuilder builder(op);
  op.getResult().replaceUsesWithIf(
      arith::ConstantOp::create(builder, op.getLoc(), finite),
      [](OpOperand &use) { return !isa<arith::CmpFOp>(use.getOwner()); });
  if (op->use_empty())
    op->erase();
}

template <typename Self>
struct LinalgConversion : Conversion<Self> {
  LinalgConversion() = default;
  LinalgConversion(const LinalgConversion &other) : Conversion<Self>(other) {}

  void addExport(OpPassManager &passes) const override {
    passes.addPass(lowering::createConvertCoreToLinalgPass());
    passes.addPass(createCSEPass());
  }
  void finish(ModuleOp module) const override {
    if (!allowNonFinites)
      module.walk(makeFinite);
  }

  Pass::Option<bool> allowNonFinites{
      *this, "allow-non-finites", init(true),
      desc("If false, infinite constants become the largest finite ones")};
};

struct ToLinalg final : LinalgConversion<ToLinalg> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToLinalg)
  static constexpr StringLiteral kDialect = "linalg",
                                 kName = "ConvertTorchToLinalg",
                                 kArgument = "convert-torch-to-linalg";
};

/// What torch-mlir converts in passes of their own, and Taper with Linalg.
struct ToArith final : LinalgConversion<ToArith> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToArith)
  static constexpr StringLiteral kDialect = "", kName = "ConvertTorchToArith",
                                 kArgument = "convert-torch-to-arith";
};

struct ToTosa final : Conversion<ToTosa> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToTosa)
  static constexpr StringLiteral kDialect = "tosa",
                                 kName = "ConvertTorchToTosa",
                                 kArgument = "convert-torch-to-tosa";
  ToTosa() = default;
  ToTosa(const ToTosa &other) : Conversion(other) {}

  void addExport(OpPassManager &passes) const override {
    lowering::TosaOptions target{
        .version = version,
        .extensions = {extensions.begin(), extensions.end()},
        .level = level,
        .narrowF64 = narrowF64};
    if (!profiles.empty())
      target.profiles.assign(profiles.begin(), profiles.end());
    passes.addPass(lowering::createConvertCoreToTosaPass(target));
  }

  LogicalResult checkOptions(Location loc) const override {
    if (!getOperatorNames(enabledPatterns).empty() ||
        !getOperatorNames(disabledPatterns).empty())
      return emitError(loc)
             << "unsupported enabled-patterns or disabled-patterns: Taper has "
                "no pattern for each operator; name in `keep` the operators to "
                "leave whole";
    if (!requireFull)
      emitWarning(loc) << "require-full-tosa-conversion=false has no effect; "
                          "name in `keep` the operators to leave whole";
    return success();
  }

  Option<std::string> version{*this, "version", desc("TOSA's version"),
                              init(lowering::TosaOptions().version)};
  ListOption<std::string> profiles{*this, "profiles", desc("TOSA's profiles")};
  ListOption<std::string> extensions{*this, "extensions",
                                     desc("TOSA's extensions")};
  Option<std::string> level{*this, "level", desc("TOSA's level"),
                            init(lowering::TosaOptions().level)};
  Option<bool> narrowF64{*this, "narrow-f64", desc("Compute f64 in f32")};
  Option<bool> requireFull{*this, "require-full-tosa-conversion", init(true),
                           desc("Always true")};
  ListOption<std::string> enabledPatterns{*this, "enabled-patterns",
                                          desc("Must be empty")};
  ListOption<std::string> disabledPatterns{*this, "disabled-patterns",
                                           desc("Must be empty")};
};

struct ToStableHlo final : Conversion<ToStableHlo> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToStableHlo)
  static constexpr StringLiteral kDialect = "stablehlo",
                                 kName = "ConvertTorchToStablehlo",
                                 kArgument = "convert-torch-to-stablehlo";
  ToStableHlo() = default;
  ToStableHlo(const ToStableHlo &other) : Conversion(other) {}

  void addExport(OpPassManager &passes) const override {
    passes.addPass(stablehlo::createConvertCoreToStableHloPass(
        {.keepComposites = keepComposites,
         .shapeAssertions = shapeAssertions,
         .allowNonFinites = allowNonFinites}));
  }

  LogicalResult checkOptions(Location loc) const override {
    if (i32Index)
      emitWarning(loc) << "enable-i32-index has no effect; indices keep the "
                          "types that PyTorch gives them";
    return success();
  }

  Option<bool> keepComposites{*this, "keep-composites",
                              desc("Emit stablehlo.composite ops")};
  Option<bool> shapeAssertions{*this, "shape-assertions", init(true),
                               desc("Keep the checks on sizes")};
  Option<bool> allowNonFinites{
      *this, "allow-non-finites", init(true),
      desc("If false, infinite constants become the largest finite ones")};
  Option<bool> staticShape{*this, "enable-static-shape",
                           desc("Known sizes give static ops either way")};
  Option<bool> i32Index{*this, "enable-i32-index", desc("Has no effect")};
};

using ErrorHandler = function_ref<LogicalResult(const Twine &)>;

/// A pipeline that starts with the pass `First`, and gives it its options.
template <typename First>
void registerAfter(StringRef name, StringRef description,
                   void (*addRest)(OpPassManager &)) {
  registerPassPipeline(
      name, description,
      [addRest](OpPassManager &passes, StringRef options, ErrorHandler report) {
        auto first = std::make_unique<First>();
        if (failed(first->initializeOptions(options, report)))
          return failure();
        passes.addPass(std::move(first));
        addRest(passes);
        return success();
      },
      [](function_ref<void(const detail::PassOptions &)>) {});
}

template <typename ToTarget, std::unique_ptr<Pass> (*CreateVerifier)()>
void registerBackend(StringRef pipeline) {
  PassRegistration<ToTarget>();
  registerAfter<ToTarget>(
      pipeline, "Convert torch ops and signatures, and check the contract",
      [](OpPassManager &passes) {
        passes.addPass(torch_c::createConvertSignaturesPass());
        passes.addPass(torch_c::createFinalizeCastsPass());
        passes.addPass(CreateVerifier());
      });
}

struct ContractOptions : PassPipelineOptions<ContractOptions> {
  ListOption<std::string> legalOps{*this, "backend-legal-ops",
                                   desc("Operators to leave undecomposed")};
  Option<bool> decompose{*this, "decompose-complex-ops", init(true),
                         desc("Decompose operators")};
  Option<bool> refine{*this, "shape-dtype-refine", init(true),
                      desc("Infer sizes and dtypes")};
  Option<int> maxIterations{*this, "max-iterations",
                            init(ops::kRefinementRounds),
                            desc("The most rounds of inference")};
  Option<bool> allowNonFinites{
      *this, "allow-non-finites", init(true),
      desc("Read by the torch-backend-to-* pipelines")};
  Option<std::string> extraLibrary{*this, "extra-library",
                                   desc("Must be empty")};
};

void registerContractPipeline(StringRef name, StringRef description,
                              void (*add)(OpPassManager &,
                                          const ContractOptions &)) {
  registerPassPipeline(
      name, description,
      [add](OpPassManager &passes, StringRef text, ErrorHandler report) {
        ContractOptions options;
        std::string problem;
        llvm::raw_string_ostream problems(problem);
        if (failed(options.parseFromString(text, problems)))
          return report(problem);
        if (!options.extraLibrary.empty())
          return report("unsupported extra-library: Taper reads no shape "
                        "functions, so give custom operators their full types");
        add(passes, options);
        return success();
      },
      [](function_ref<void(const detail::PassOptions &)> show) {
        show(ContractOptions());
      });
}

void addInlining(OpPassManager &passes) {
  passes.addPass(createInlinerPass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(torch::createMatchCustomOpsPass());
}

void addRefinement(OpPassManager &passes, const ContractOptions &options) {
  if (options.refine)
    passes.addPass(ops::createRefineTypesPass(options.maxIterations));
  passes.addPass(createCanonicalizerPass());
}

void addDecomposing(OpPassManager &passes, const ContractOptions &options) {
  if (options.decompose)
    addDecomposition(passes, getOperatorNames(options.legalOps));
}

void addSimplification(OpPassManager &passes, const ContractOptions &options) {
  addInlining(passes);
  passes.addPass(torch::createReduceOpVariantsPass());
  addRefinement(passes, options);
  addDecomposing(passes, options);
}

} // namespace

void registerConversions() {
  registerPass(torch_c::createConvertSignaturesPass);
  registerPass(torch_c::createFinalizeCastsPass);
  registerBackend<ToLinalg, lowering::createVerifyLinalgContractPass>(
      "torch-backend-to-linalg-on-tensors-backend-pipeline");
  registerBackend<ToTosa, lowering::createVerifyTosaContractPass>(
      "torch-backend-to-tosa-backend-pipeline");
  registerBackend<ToStableHlo, stablehlo::createVerifyStableHloContractPass>(
      "torch-backend-to-stablehlo-backend-pipeline");
  PassRegistration<ToArith>();
  for (StringRef name : {"convert-torch-to-scf", "convert-torch-to-tensor",
                         "convert-torch-to-tmtensor"})
    registerAfter<ToArith>(name, "As convert-torch-to-arith",
                           [](OpPassManager &) {});
}

void registerContractPipelines() {
  registerPass([] { return createInlinerPass(); });
  registerPass([] { return ops::createRefineTypesPass(); });
  registerPass(torch::createMatchCustomOpsPass);
  registerPass(torch::createReduceOpVariantsPass);
  registerPass(torch::createVerifyContractPass);
  registerContractPipeline(
      "torchdynamo-export-to-torch-backend-pipeline",
      "Inline and decompose an exported program",
      [](OpPassManager &passes, const ContractOptions &options) {
        addInlining(passes);
        addDecomposing(passes, options);
      });
  registerContractPipeline(
      "torch-function-to-torch-backend-pipeline",
      "Simplify functions, and check the torch contract",
      [](OpPassManager &passes, const ContractOptions &options) {
        addSimplification(passes, options);
        passes.addPass(torch::createVerifyContractPass());
      });
  registerContractPipeline("torch-simplification-pipeline",
                           "Inline, remove mutation, infer types and decompose",
                           addSimplification);
  for (StringRef name :
       {"torch-shape-refinement-pipeline", "torch-dtype-refinement-pipeline"})
    registerContractPipeline(name, "Infer sizes and dtypes", addRefinement);
}

} // namespace taper::driver
