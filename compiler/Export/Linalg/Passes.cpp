#include "compiler/Export/Linalg/Passes.h"

#include "compiler/Core/Calls.h"
#include "compiler/Core/Exported.h"
#include "compiler/Export/Linalg/LinalgBuilder.h"
#include "compiler/Export/Linalg/ScalarLowering.h"
#include "compiler/Export/Report.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace taper::lowering {

//===-- Conversion --------------------------------------------------------===//

static Value lowerTensorOp(LinalgBuilder &b, Operation *op) {
  RankedTensorType type = core::getTensorType(op->getResult(0));
  // Upstream's verifiers reject many ops on tensors without elements.
  if (llvm::is_contained(type.getShape(), 0))
    return b.empty(b.sizesOf(op->getResult(0)), type.getElementType());
  for (auto lowerFamily :
       {lowerElementwise, lowerMovement, lowerReduction, lowerSort})
    if (Value result = lowerFamily(b, op))
      return result;
  llvm_unreachable("a core op has no lowering");
}

static void lowerRegion(LinalgBuilder &b, Region &from, Region &to);

static void lowerOp(LinalgBuilder &b, Operation *op) {
  b.setLoc(op->getLoc());
  if (auto check = dyn_cast<core::AssertOp>(op))
    return lowerAssert(b, check);
  if (auto dim = dyn_cast<core::DimOp>(op))
    return b.lowered.map(dim.getResult(),
                         b.index(b.sizesOf(dim.getInput())[dim.getAxis()]));
  if (auto read = dyn_cast<core::ToScalarOp>(op)) {
    Value scalar = b.scalarOf(read.getInput());
    if (read.getType().isIndex())
      scalar = arith::IndexCastOp::create(b, read.getType(), scalar);
    return b.lowered.map(read.getResult(), scalar);
  }
  if (isa_and_present<core::CoreDialect>(op->getDialect())) {
    Value result = op->getResult(0);
    return b.lowered.map(
        result, b.castTo(lowerTensorOp(b, op), toSignless(result.getType())));
  }
  Operation *copy = b.cloneWithoutRegions(*op, b.lowered);
  for (Value result : copy->getResults())
    result.setType(toSignless(result.getType()));
  for (auto [from, to] : llvm::zip_equal(op->getRegions(), copy->getRegions()))
    lowerRegion(b, from, to);
}

/// `from` has at most one block.
static void lowerRegion(LinalgBuilder &b, Region &from, Region &to) {
  if (from.empty())
    return;
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&to);
  for (BlockArgument argument : from.getArguments())
    b.lowered.map(argument, block->addArgument(toSignless(argument.getType()),
                                               argument.getLoc()));
  for (Operation &op : from.front())
    lowerOp(b, &op);
}

static void lowerSignature(func::FuncOp function) {
  auto unit = UnitAttr::get(function.getContext());
  SmallVector<Type> inputs, results;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    inputs.push_back(toSignless(type));
    if (getElementTypeOrSelf(type).isUnsignedInteger())
      function.setArgAttr(index, core::kUnsignedAttr, unit);
  }
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    results.push_back(toSignless(type));
    if (getElementTypeOrSelf(type).isUnsignedInteger())
      function.setResultAttr(index, core::kUnsignedAttr, unit);
  }
  function.setType(FunctionType::get(function.getContext(), inputs, results));
}

/// Sizes are traced through the values ahead of an op, in program order.
static LogicalResult checkStructured(func::FuncOp function) {
  WalkResult walk = function.walk([](Region *region) {
    if (region->empty() || region->hasOneBlock())
      return WalkResult::advance();
    emitError(
        region->getLoc(),
        "unsupported branch in a core function; use scf for control flow");
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

static void lowerFunction(func::FuncOp function) {
  core::inlineComposites(function);
  Region core;
  core.takeBody(function.getBody());
  LinalgBuilder b(function.getLoc(), function.getContext());
  lowerRegion(b, core, function.getBody());
  lowerSignature(function);
  // Users read through broadcasts and splats, which leaves most of them dead.
  IRRewriter rewriter(function.getContext());
  if (!function.isExternal())
    (void)runRegionDCE(rewriter, function.getBody());
}

//===-- Contract ----------------------------------------------------------===//

static bool isAllowed(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return !tensor.getEncoding() && isAllowed(tensor.getElementType());
  return type.isSignlessIntOrIndexOrFloat() || isa<ComplexType>(type);
}

static bool hasNegativeCoefficient(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return false;
  return llvm::any_of(std::array{binary.getLHS(), binary.getRHS()},
                      [&](AffineExpr side) {
                        auto constant = dyn_cast<AffineConstantExpr>(side);
                        if (!constant)
                          return hasNegativeCoefficient(side);
                        return binary.getKind() != AffineExprKind::Add &&
                               constant.getValue() < 0;
                      });
}

/// How `op` breaks the contract, or nothing.
static StringRef findBreach(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  bool isScalar = llvm::is_contained({"arith", "math", "complex"}, dialect);
  if (!isScalar && !isa<ModuleOp, func::FuncOp, func::ReturnOp>(op) &&
      !core::getOperatorCall(op) &&
      !llvm::is_contained({"linalg", "tensor", "scf", "cf", "affine"}, dialect))
    return "is not an op that the export may hold";

  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  if (auto function = dyn_cast<func::FuncOp>(op)) {
    llvm::append_range(types, function.getArgumentTypes());
    llvm::append_range(types, function.getResultTypes());
  }
  if (!llvm::all_of(types, isAllowed))
    return "has a type other than a signless scalar or a ranked tensor of them";
  if (isScalar && !isa<arith::ConstantOp, arith::SelectOp>(op) &&
      llvm::any_of(types, llvm::IsaPred<TensorType>))
    return "works on tensors outside a Linalg op";
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    for (AffineMap map : structured.getIndexingMapsArray())
      if (llvm::any_of(map.getResults(), hasNegativeCoefficient))
        return "has an indexing map with a negative coefficient";
  return {};
}

namespace {

struct ConvertCoreToLinalg final
    : PassWrapper<ConvertCoreToLinalg, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertCoreToLinalg)

  StringRef getArgument() const override { return "convert-core-to-linalg"; }
  StringRef getDescription() const override {
    return "Lower core ops to Linalg on tensors";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                    linalg::LinalgDialect, math::MathDialect, scf::SCFDialect,
                    tensor::TensorDialect>();
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (failed(checkStructured(function)))
        return signalPassFailure();
      lowerFunction(function);
    }
  }
};

struct VerifyLinalgContract final
    : PassWrapper<VerifyLinalgContract, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(VerifyLinalgContract)

  StringRef getArgument() const override {
    return "torch-verify-linalg-on-tensors-backend-contract";
  }
  StringRef getDescription() const override {
    return "Check that a module holds only what the Linalg export promises";
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (failed(reportFaults(getOperation(),
                            "the module breaks the Linalg contract",
                            findBreach)))
      signalPassFailure();
  }
};

} // namespace

std::unique_ptr<Pass> createConvertCoreToLinalgPass() {
  return std::make_unique<ConvertCoreToLinalg>();
}

std::unique_ptr<Pass> createVerifyLinalgContractPass() {
  return std::make_unique<VerifyLinalgContract>();
}

void registerLinalgExportPasses() {
  registerPass(createConvertCoreToLinalgPass);
  registerPass(createVerifyLinalgContractPass);
}

} // namespace taper::lowering
