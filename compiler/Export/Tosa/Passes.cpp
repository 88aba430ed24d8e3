#include "compiler/Export/Tosa/Passes.h"

#include "compiler/Core/Exported.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Report.h"
#include "compiler/Export/Tosa/Prepare.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tosa/IR/TargetEnv.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace taper::lowering {

//===-- Conversion --------------------------------------------------------===//

/// What an argument or a result needs to say of the type that it had.
static std::optional<NamedAttribute> describeSource(Type type,
                                                    const Target &target) {
  if (target.narrows(type) || !isa<RankedTensorType>(type))
    return NamedAttribute(core::kSourceTypeAttr, TypeAttr::get(type));
  if (getElementTypeOrSelf(type).isUnsignedInteger())
    return NamedAttribute(core::kUnsignedAttr,
                          UnitAttr::get(type.getContext()));
  return std::nullopt;
}

/// Warns once, of the signature and of the `narrowings` inside.
static void lowerSignature(func::FuncOp function, const Target &target,
                           ArrayRef<std::string> narrowings) {
  SmallVector<Type> inputs, results;
  SmallVector<std::string> narrowed;
  auto note = [&](Type type, const std::string &name) {
    if (target.narrows(type))
      narrowed.push_back(name + (getElementTypeOrSelf(type).isF64()
                                     ? " from f64 to f32"
                                     : " from i64 to i32"));
  };
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    inputs.push_back(target.getBoundary(type));
    note(type, "argument " + getArgumentName(function.getArgument(index)));
    if (std::optional<NamedAttribute> source = describeSource(type, target))
      function.setArgAttr(index, source->getName(), source->getValue());
  }
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    results.push_back(target.getBoundary(type));
    note(type, "result " + std::to_string(index));
    if (std::optional<NamedAttribute> source = describeSource(type, target))
      function.setResultAttr(index, source->getName(), source->getValue());
  }
  function.setType(FunctionType::get(function.getContext(), inputs, results));
  if (narrowed.empty() && narrowings.empty())
    return;
  InFlightDiagnostic warning = emitWarning(function.getLoc());
  warning << "the TOSA export narrows " << llvm::join(narrowed, ", ");
  if (!narrowings.empty())
    warning << (narrowed.empty() ? "" : ", and ") << "values on the way:\n  "
            << llvm::join(narrowings, "\n  ");
}

/// Gives a line for each op whose dynamic sizes turn out to be too much.
static std::vector<std::string>
lowerFunction(func::FuncOp function, const Target &target,
              ArrayRef<std::string> narrowings) {
  FunctionState state{target, findSizeOps(function.front()), {}};
  OwningOpRef<func::FuncOp> core = function.cloneWithoutRegions();
  core->getBody().takeBody(function.getBody());
  TosaBuilder b(function.getLoc(), state);
  b.createBlock(&function.getBody());
  lowerBody(b, core->front());
  if (!state.refusals.empty())
    return state.refusals;
  lowerSignature(function, target, narrowings);
  // Merging equal ops would let a region reach outside, which TOSA forbids.
  if (llvm::all_of(function.front(),
                   [](Operation &op) { return op.getNumRegions() == 0; })) {
    IRRewriter rewriter(b);
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
  }
  return {};
}

//===-- Target ------------------------------------------------------------===//

/// Appends the case of one of TOSA's enums that is spelt `name`.
template <typename Enum>
static bool parseChoice(Location loc, StringRef what, StringRef name,
                        SmallVector<Enum> &values) {
  std::optional<Enum> value = tosa::symbolizeEnum<Enum>(name);
  if (value) {
    values.push_back(*value);
    return true;
  }
  SmallVector<StringRef> choices;
  for (uint32_t number : llvm::seq(64U))
    if (StringRef choice = tosa::stringifyEnum(Enum(number)); !choice.empty())
      choices.push_back(choice);
  emitError(loc) << "unknown TOSA " << what << " '" << name << "'; TOSA has "
                 << llvm::join(choices, ", ");
  return false;
}

static LogicalResult attachTarget(ModuleOp module, const TosaOptions &options) {
  Location loc = module.getLoc();
  SmallVector<tosa::SpecificationVersion> version;
  SmallVector<tosa::Level> level;
  SmallVector<tosa::Profile> profiles;
  SmallVector<tosa::Extension> extensions;
  bool isKnown = parseChoice(loc, "version", options.version, version);
  isKnown &= parseChoice(loc, "level", options.level, level);
  for (const std::string &name : options.profiles)
    isKnown &= parseChoice(loc, "profile", name, profiles);
  for (const std::string &name : options.extensions)
    isKnown &= parseChoice(loc, "extension", name, extensions);
  if (!isKnown)
    return failure();
  auto target = tosa::TargetEnvAttr::get(module.getContext(), version[0],
                                         level[0], profiles, extensions);
  std::string text =
      "specification_version=" + options.version + " level=" + options.level;
  if (!profiles.empty())
    text += " profiles=" + llvm::join(options.profiles, ",");
  if (!extensions.empty())
    text += " extensions=" + llvm::join(options.extensions, ",");
  module->setAttr(core::kTosaTargetAttr,
                  StringAttr::get(module.getContext(), text));
  if (!profiles.empty() && !extensions.empty())
    module->setAttr(tosa::TargetEnvAttr::name, target);
  return tosa::TargetEnv::verifyTargetInformation(target, loc);
}

//===-- Pass --------------------------------------------------------------===//

namespace {

struct ConvertCoreToTosa final
    : PassWrapper<ConvertCoreToTosa, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertCoreToTosa)

  explicit ConvertCoreToTosa(const TosaOptions &options) {
    version = options.version;
    profiles = options.profiles;
    extensions = options.extensions;
    level = options.level;
    narrowF64 = options.narrowF64;
  }
  ConvertCoreToTosa(const ConvertCoreToTosa &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "convert-core-to-tosa"; }
  StringRef getDescription() const override { return "Lower core ops to TOSA"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<core::CoreDialect, tosa::TosaDialect>();
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    if (failed(attachTarget(module, {version,
                                     {profiles.begin(), profiles.end()},
                                     {extensions.begin(), extensions.end()},
                                     level})))
      return failure();
    Target target{.narrowF64 = narrowF64,
                  .hasInt64 = llvm::is_contained(extensions, "int64"),
                  .hasControlFlow =
                      llvm::is_contained(extensions, "controlflow"),
                  .hasDynamicSizes = level == "none" || version != "1.0"};
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    std::vector<std::string> lines;
    DenseMap<Operation *, std::vector<std::string>> narrowings;
    for (func::FuncOp function : functions) {
      if (function.getBody().hasOneBlock()) {
        narrowings[function] = prepareForTosa(function.front(), target);
        llvm::append_range(lines, findObstacles(function.front(), target));
      } else if (!function.isExternal()) {
        lines.push_back(core::Origin::of(function.getLoc())
                            .describe("TOSA has no branches"));
      }
    }
    if (failed(report(module, "unsupported in TOSA", lines)))
      return failure();
    for (func::FuncOp function : functions)
      if (!function.isExternal())
        llvm::append_range(
            lines, lowerFunction(function, target, narrowings[function]));
    if (failed(report(module, "unsupported in TOSA", lines)))
      return failure();
    for (func::FuncOp function : functions)
      if (function.isExternal())
        function.erase();
    return success();
  }

  Option<std::string> version{*this, "version",
                              llvm::cl::desc("The specification's version")};
  ListOption<std::string> profiles{*this, "profiles",
                                   llvm::cl::desc("The target's profiles")};
  ListOption<std::string> extensions{*this, "extensions",
                                     llvm::cl::desc("The target's extensions")};
  Option<std::string> level{*this, "level", llvm::cl::desc("8k or none")};
  Option<bool> narrowF64{*this, "narrow-f64",
                         llvm::cl::desc("Compute f64 in f32")};
};

} // namespace

std::unique_ptr<Pass> createConvertCoreToTosaPass(const TosaOptions &options) {
  return std::make_unique<ConvertCoreToTosa>(options);
}

void registerTosaExportPasses() {
  registerPass([] { return createConvertCoreToTosaPass(); });
  registerPass(createVerifyTosaContractPass);
  registerPass([] { return tosa::createTosaAttachTarget(); });
  registerPass([] { return tosa::createTosaValidation(); });
}

void registerTosaDialect(DialectRegistry &registry) {
  registry.insert<tosa::TosaDialect>();
}

} // namespace taper::lowering
