#include "compiler/Driver/Conversions.h"

#include "compiler/Driver/NonFinites.h"
#include "compiler/Driver/Pipelines.h"
#include "compiler/Export/Linalg/Passes.h"
#include "compiler/Export/StableHlo/Passes.h"
#include "compiler/Export/Tosa/Passes.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Ops/Raise/OnnxToTorch.h"
#include "compiler/Torch/Casts.h"
#include "compiler/Torch/Passes.h"
#include "compiler/Torch/Torch.h"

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

constexpr StringLiteral kNonFinitesHelp =
    "If false, infinite constants become the largest finite ones";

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

bool takesOpenSizes(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    for (Type type : function.getArgumentTypes())
      if (auto tensor = dyn_cast<torch::BaseTensorType>(type);
          tensor && !ShapedType::isStaticShape(tensor.getSizes()))
        return true;
  return false;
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
      return this->signalPassFailure();
    if (!allowNonFinites)
      replaceInfinities(this->getOperation());
  }

  Pass::ListOption<std::string> keep{*this, "keep",
                                     desc("Operators to leave as calls")};
  Pass::Option<bool> allowNonFinites{*this, "allow-non-finites", init(true),
                                     desc(kNonFinitesHelp)};

private:
  virtual void addExport(OpPassManager &passes) const = 0;
  virtual LogicalResult checkOptions(ModuleOp) const { return success(); }

  OpPassManager getPasses() const {
    OpPassManager passes(ModuleOp::getOperationName());
    addTorchToCore(passes, getOperatorNames(keep), ops::Calls::All);
    // The export's own infinities, such as a maximum's start, go afterwards.
    if (!allowNonFinites)
      passes.addPass(createReplaceInfinitiesPass());
    addExport(passes);
    return passes;
  }

  LogicalResult convert(ModuleOp module) {
    if (failed(checkOptions(module)))
      return failure();
    // torch-mlir's pipelines run several conversions, and the first does all.
    if (holdsDialect(module, "torch_c") && !holdsDialect(module, "torch")) {
      for (StringRef other : {"linalg", "tosa", "stablehlo"})
        if (other != Self::kDialect && !Self::kDialect.empty() &&
            holdsDialect(module, other))
          return emitError(module.getLoc())
                 << Self::kArgument << " found the module converted to "
                 << other << " already; each conversion takes all torch ops";
      if (!getOperatorNames(keep).empty())
        emitWarning(module.getLoc())
            << "`keep` has no effect on " << Self::kArgument
            << ", since an earlier conversion took all torch ops; give it to "
               "that one";
      return success();
    }
    DenseMap<StringAttr, FunctionType> signatures;
    for (auto function : module.getOps<func::FuncOp>())
      signatures[function.getSymNameAttr()] = function.getFunctionType();
    OpPassManager passes = getPasses();
    if (failed(this->runPipeline(passes, module)))
      return failure();
    for (auto function : module.getOps<func::FuncOp>())
      if (FunctionType original = signatures.lookup(function.getSymNameAttr()))
        torch_c::restoreSignature(function, original);
    return success();
  }
};

template <typename Self>
struct LinalgConversion : Conversion<Self> {
  LinalgConversion() = default;
  LinalgConversion(const LinalgConversion &other) : Conversion<Self>(other) {}

  void addExport(OpPassManager &passes) const override {
    passes.addPass(lowering::createConvertCoreToLinalgPass());
    passes.addPass(createCSEPass());
  }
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

  LogicalResult checkOptions(ModuleOp module) const override {
    Location loc = module.getLoc();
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
         .shapeAssertions = shapeAssertions}));
  }

  LogicalResult checkOptions(ModuleOp module) const override {
    Location loc = module.getLoc();
    if (staticShape && takesOpenSizes(module))
      emitWarning(loc) << "enable-static-shape has no effect on the arguments' "
                          "dynamic sizes; give the arguments static types";
    if (i32Index)
      emitWarning(loc) << "enable-i32-index has no effect; indices keep the "
                          "types that PyTorch gives them";
    return success();
  }

  Option<bool> keepComposites{*this, "keep-composites",
                              desc("Emit stablehlo.composite ops")};
  Option<bool> shapeAssertions{*this, "shape-assertions", init(true),
                               desc("Keep the checks on sizes")};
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
  Option<bool> allowNonFinites{*this, "allow-non-finites", init(true),
                               desc(kNonFinitesHelp)};
  Option<std::string> extraLibrary{*this, "extra-library",
                                   desc("Must be empty")};
};

/// The steps that a contract pipeline has, of those that take options.
struct Steps {
  bool refines = true, decomposes = true;
};

/// The first option that asks for a step that the pipeline lacks, if any.
StringRef findIdleOption(const ContractOptions &options, Steps steps) {
  if (!steps.refines && options.refine.hasValue() && options.refine)
    return "shape-dtype-refine";
  if (!(steps.refines && options.refine) &&
      options.maxIterations != ops::kRefinementRounds)
    return "max-iterations";
  if (!steps.decomposes && options.decompose.hasValue() && options.decompose)
    return "decompose-complex-ops";
  if (!(steps.decomposes && options.decompose) &&
      !getOperatorNames(options.legalOps).empty())
    return "backend-legal-ops";
  return "";
}

/// A pipeline can only fail while it is built, so its warnings are passes.
struct Warn final : PassWrapper<Warn, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Warn)

  explicit Warn(const Twine &message) : message(message.str()) {}
  StringRef getName() const override { return "Warn"; }
  void runOnOperation() override {
    emitWarning(getOperation()->getLoc(), message);
  }

  std::string message;
};

void registerContractPipeline(StringRef name, StringRef description,
                              Steps steps,
                              void (*add)(OpPassManager &,
                                          const ContractOptions &)) {
  registerPassPipeline(
      name, description,
      [=](OpPassManager &passes, StringRef text, ErrorHandler report) {
        ContractOptions options;
        std::string problem;
        llvm::raw_string_ostream problems(problem);
        if (failed(options.parseFromString(text, problems)))
          return report(problem);
        if (!options.extraLibrary.empty())
          return report("unsupported extra-library: Taper reads no shape "
                        "functions, so give custom operators their full types");
        if (StringRef idle = findIdleOption(options, steps); !idle.empty())
          passes.addPass(
              std::make_unique<Warn>(idle + " has no effect, since " + name +
                                     " does not run that step here"));
        add(passes, options);
        if (!options.allowNonFinites)
          passes.addPass(createReplaceInfinitiesPass());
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
  registerPass(ops::createConvertOnnxToTorchPass);
  registerPass(createReplaceInfinitiesPass);
  registerPass(torch::createMatchCustomOpsPass);
  registerPass(torch::createReduceOpVariantsPass);
  registerPass(torch::createVerifyContractPass);
  registerContractPipeline(
      "torchdynamo-export-to-torch-backend-pipeline",
      "Inline and decompose an exported program", {.refines = false},
      [](OpPassManager &passes, const ContractOptions &options) {
        addInlining(passes);
        addDecomposing(passes, options);
      });
  registerContractPipeline(
      "torch-function-to-torch-backend-pipeline",
      "Simplify functions, and check the torch contract", {},
      [](OpPassManager &passes, const ContractOptions &options) {
        addSimplification(passes, options);
        passes.addPass(torch::createVerifyContractPass());
      });
  registerContractPipeline(
      "torch-onnx-to-torch-backend-pipeline",
      "Convert ONNX operators, simplify, and check the torch contract", {},
      [](OpPassManager &passes, const ContractOptions &options) {
        passes.addPass(createCanonicalizerPass());
        passes.addPass(ops::createConvertOnnxToTorchPass());
        addSimplification(passes, options);
        passes.addPass(torch::createVerifyContractPass());
      });
  registerContractPipeline("torch-simplification-pipeline",
                           "Inline, remove mutation, infer types and decompose",
                           {}, addSimplification);
  for (StringRef name :
       {"torch-shape-refinement-pipeline", "torch-dtype-refinement-pipeline"})
    registerContractPipeline(name, "Infer sizes and dtypes",
                             {.decomposes = false}, addRefinement);
}

} // namespace taper::driver
