#include "compiler/Export/StableHlo/Passes.h"

#include "compiler/Core/Choices.h"
#include "compiler/Core/Element.h"
#include "compiler/Core/Expansions/Infinities.h"
#include "compiler/Export/StableHlo/Stages.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace taper::stablehlo {
namespace {

struct ConvertCoreToStableHlo final
    : PassWrapper<ConvertCoreToStableHlo, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertCoreToStableHlo)

  explicit ConvertCoreToStableHlo(const ExportOptions &options) {
    keepComposites = options.keepComposites;
    shapeAssertions = options.shapeAssertions;
    allowNonFinites = options.allowNonFinites;
    dataDependentSizes = options.dataDependentSizes;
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
    // A choice that is dropped may hold what the checks refuse.
    core::chooseFirst(getOperation());
    if (failed(checkLowerable(getOperation())) ||
        (!dataDependentSizes && failed(checkSizesAreKnown(getOperation()))))
      return signalPassFailure();
    if (!allowNonFinites)
      core::replaceInfinities(getOperation());
    convert(getOperation(), {keepComposites, shapeAssertions});
    // The export has infinities of its own, such as a maximum's start.
    if (!allowNonFinites)
      core::replaceInfinities(getOperation());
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
  Option<bool> dataDependentSizes{
      *this, "data-dependent-sizes",
      llvm::cl::desc("If false, refuse sizes that depend on data, as XLA does"),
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
    if (failed(checkContract(getOperation())))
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

/// MLIR prints a long literal in hexadecimal, where its versions disagree on
/// whether a bool takes a bit or a byte. So long ones are written as bytes.
static void widenBools(Operation *op) {
  constexpr int64_t kLongestInDecimal = 100;
  auto literal = op->getAttrOfType<DenseIntElementsAttr>("value");
  if (!literal || !isHlo(op) || !literal.getElementType().isInteger(1) ||
      literal.isSplat() || literal.size() <= kLongestInDecimal ||
      op->getNumResults() != 1)
    return;
  OpBuilder builder(op);
  builder.setInsertionPointAfter(op);
  DenseElementsAttr bytes = literal.mapValues(
      builder.getI8Type(), [](const APInt &bit) { return bit.zext(8); });
  Value result = op->getResult(0);
  Operation *convert =
      builder.create(op->getLoc(), builder.getStringAttr("stablehlo.convert"),
                     result, result.getType());
  result.replaceAllUsesExcept(convert->getResult(0), convert);
  result.setType(bytes.getType());
  op->setAttr("value", bytes);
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
  root->walk(widenBools);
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

} // namespace taper::stablehlo
