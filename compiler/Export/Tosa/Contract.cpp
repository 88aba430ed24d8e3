// Checks that a module is valid TOSA for its target.
#include "compiler/Core/Exported.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Report.h"
#include "compiler/Export/Tosa/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace taper::lowering {

static constexpr StringLiteral kTargetAttr = tosa::TargetEnvAttr::name;

/// How `op` breaks the contract, or nothing.
static StringRef findBreach(Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op)) {
    auto isTensor = llvm::IsaPred<TensorType>;
    bool isValid = llvm::all_of(function.getArgumentTypes(), isTensor) &&
                   llvm::all_of(function.getResultTypes(), isTensor);
    return isValid ? "" : "has a signature that holds other than tensors";
  }
  bool isValid = op->getName().getDialectNamespace() == "tosa" ||
                 isa<ModuleOp, func::ReturnOp>(op);
  return isValid ? "" : "is not an op that the export may hold";
}

/// Adds the option that lifts a complaint of the validator.
static std::string addRemedy(StringRef complaint) {
  if (complaint.contains("failed level check"))
    return (complaint + "; the option level=none lifts that limit").str();
  StringRef needs = complaint.split(" [").second.split(']').first;
  if (needs.empty() || !complaint.contains("not enabled in target"))
    return complaint.str();
  return (complaint + "; add " + needs + " to the option " +
          (needs.starts_with("pro_") ? "profiles" : "extensions"))
      .str();
}

/// The validator's first complaint about each of the user's operators.
static std::vector<std::string> validate(ModuleOp module) {
  // A weight belongs to no operator, and those that use it are listed too.
  std::vector<std::string> lines, constants;
  DenseSet<Location> seen;
  ScopedDiagnosticHandler handler(
      module.getContext(), [&](Diagnostic &diagnostic) {
        std::string text = addRemedy(StringRef(diagnostic.str()).trim());
        std::string line =
            core::Origin::of(diagnostic.getLocation()).describe(text);
        if (text.starts_with("'tosa.const"))
          constants.push_back(line);
        else if (seen.insert(diagnostic.getLocation()).second)
          lines.push_back(line);
      });
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  auto target = module->getAttrOfType<StringAttr>(core::kTosaTargetAttr);
  bool attaches = target && !module->hasAttr(kTargetAttr);
  if (attaches) {
    std::unique_ptr<Pass> attach = tosa::createTosaAttachTarget();
    if (failed(attach->initializeOptions(
            target, [](const Twine &) { return failure(); })))
      return {"cannot read the target '" + target.str() + "'"};
    passes.addPass(std::move(attach));
  }
  passes.addPass(tosa::createTosaValidation({.strictOpSpecAlignment = true}));
  LogicalResult result = passes.run(module);
  if (attaches)
    module->removeAttr(kTargetAttr);
  if (succeeded(result))
    return {};
  if (lines.empty())
    lines.push_back(constants.empty() ? "tosa-validate gives no reason"
                                      : constants.front());
  return lines;
}

namespace {

struct VerifyTosaContract final
    : PassWrapper<VerifyTosaContract, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VerifyTosaContract)

  StringRef getArgument() const override {
    return "torch-verify-tosa-backend-contract";
  }
  StringRef getDescription() const override {
    return "Check that a module is valid TOSA for its target";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<tosa::TosaDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(reportFaults(module, "the module breaks the TOSA contract",
                            findBreach)) ||
        failed(report(module, "unsupported by the chosen TOSA target",
                      validate(module))))
      signalPassFailure();
  }
};

} // namespace

std::unique_ptr<Pass> createVerifyTosaContractPass() {
  return std::make_unique<VerifyTosaContract>();
}

} // namespace taper::lowering
