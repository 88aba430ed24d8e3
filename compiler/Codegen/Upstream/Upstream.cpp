#include "compiler/Codegen/Upstream/Upstream.h"

#include "compiler/Codegen/Host/ObjectEmitter.h"
#include "compiler/Codegen/Upstream/Boundary.h"
#include "compiler/Core/Element.h"
#include "compiler/Export/Linalg/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Affine/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferViewFlowOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/AllocationOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace taper::codegen {

static bool isSignlessTensor(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor && tensor.getElementType().isSignlessInteger() &&
         tensor.getElementTypeBitWidth() > 1;
}

bool isLinalgModule(ModuleOp module) {
  bool hasCore = false, hasLinalg = false;
  module.walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    hasCore |= dialect == "core";
    hasLinalg |= llvm::is_contained({"linalg", "tensor", "cf"}, dialect);
    if (auto function = dyn_cast<func::FuncOp>(op))
      hasLinalg |= llvm::any_of(function.getArgumentTypes(), isSignlessTensor);
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      hasLinalg |= isa<TensorType>(constant.getType());
  });
  return hasLinalg && !hasCore;
}

std::vector<ElementsAttr> collectLinalgWeights(ModuleOp module) {
  llvm::SetVector<ElementsAttr, std::vector<ElementsAttr>> weights;
  module.walk([&](arith::ConstantOp constant) {
    auto value = dyn_cast<ElementsAttr>(constant.getValue());
    if (value && !isa<SplatElementsAttr>(value))
      weights.insert(value);
  });
  return weights.takeVector();
}

static void loadDialects(MLIRContext &context) {
  DialectRegistry registry;
  affine::registerValueBoundsOpInterfaceExternalModels(registry);
  arith::registerBufferDeallocationOpInterfaceExternalModels(registry);
  arith::registerBufferViewFlowOpInterfaceExternalModels(registry);
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  arith::registerValueBoundsOpInterfaceExternalModels(registry);
  linalg::registerBufferizableOpInterfaceExternalModels(registry);
  linalg::registerSubsetOpInterfaceExternalModels(registry);
  memref::registerAllocationOpInterfaceExternalModels(registry);
  scf::registerBufferDeallocationOpInterfaceExternalModels(registry);
  scf::registerBufferizableOpInterfaceExternalModels(registry);
  scf::registerValueBoundsOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
  tensor::registerValueBoundsOpInterfaceExternalModels(registry);
  context.appendDialectRegistry(registry);
  context.loadDialect<bufferization::BufferizationDialect,
                      linalg::LinalgDialect, memref::MemRefDialect>();
  loadCodeDialects(context);
}

/// A formula is hundreds of ops, and LLVM's time is quadratic in the number of
/// a function's loops. Nothing is computed twice, and every check stays.
static void fuseLoops(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseOpsFusionPatterns(patterns, [](OpOperand *use) {
    auto consumer = cast<linalg::LinalgOp>(use->getOwner());
    Operation *producer = use->get().getDefiningOp();
    return producer && producer->hasOneUse() && isMemoryEffectFree(producer) &&
           isMemoryEffectFree(consumer) &&
           consumer.getMatchingIndexingMap(use).isIdentity();
  });
  (void)applyPatternsGreedily(module, std::move(patterns),
                              GreedyRewriteConfig().setUseTopDownTraversal());
}

/// Upstream's analysis takes cubic time in the number of ops that share a
/// destination, and CSE leaves one `tensor.empty` for each type.
static void unshareDestinations(ModuleOp module) {
  SmallVector<tensor::EmptyOp> empties;
  module.walk([&](tensor::EmptyOp empty) { empties.push_back(empty); });
  for (tensor::EmptyOp empty : empties) {
    while (!empty->use_empty()) {
      OpOperand &use = *empty->use_begin();
      use.set(OpBuilder(use.getOwner()).clone(*empty)->getResult(0));
    }
    empty.erase();
  }
}

static LogicalResult bufferize(ModuleOp module) {
  fuseLoops(module);
  unshareDestinations(module);
  PassManager passes(module.getContext());
  passes.addPass(bufferization::createOneShotBufferizePass(
      {.allowReturnAllocsFromLoops = true}));
  bufferization::buildBufferDeallocationPipeline(passes);
  passes.addPass(createConvertBufferizationToMemRefPass());
  return passes.run(module);
}

/// MLIR 22's `expand-strided-metadata` crashes on these. The export has none.
static LogicalResult checkExpansions(ModuleOp module) {
  WalkResult walk = module.walk([](memref::ExpandShapeOp op) -> WalkResult {
    for (const ReassociationIndices &group : op.getReassociationIndices())
      if (llvm::count_if(group, [&](int64_t axis) {
            return op.getResultType().isDynamicDim(axis);
          }) > 1)
        return emitError(op.getLoc(), "unsupported expansion of one axis to "
                                      "two dynamic ones; use tensor.reshape");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

/// Puts the loop over columns innermost, where it reads memory in order. Each
/// sum keeps the order of its terms.
static void interchangeMatmuls(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](linalg::LinalgOp op) {
    if (!isa<linalg::MatmulOp, linalg::BatchMatmulOp>(op))
      return;
    auto order = llvm::to_vector(llvm::seq(op.getNumLoops()));
    std::swap(order.back(), order[order.size() - 2]);
    rewriter.setInsertionPoint(op);
    if (auto generic = linalg::generalizeNamedOp(rewriter, op);
        succeeded(generic))
      (void)linalg::interchangeGenericOp(rewriter, *generic, order);
  });
}

static LogicalResult lowerToBranches(ModuleOp module) {
  if (failed(checkExpansions(module)))
    return failure();
  interchangeMatmuls(module);
  // A strided `memref.copy` would call MLIR's own runtime library.
  module.walk([](memref::CopyOp copy) {
    OpBuilder builder(copy);
    linalg::CopyOp::create(builder, copy.getLoc(), copy.getSource(),
                           copy.getTarget());
    copy.erase();
  });
  PassManager passes(module.getContext());
  passes.addPass(createConvertLinalgToLoopsPass());
  passes.addPass(memref::createExpandStridedMetadataPass());
  passes.addPass(createLowerAffinePass());
  passes.addPass(createSCFToControlFlowPass());
  passes.addPass(
      createFinalizeMemRefToLLVMConversionPass({.useGenericFunctions = true}));
  return passes.run(module);
}

FailureOr<Artifact> compileThroughUpstream(ModuleOp module,
                                           const CpuTarget &target) {
  auto function = llvm::hasSingleElement(*module.getBody())
                      ? dyn_cast<func::FuncOp>(module.getBody()->front())
                      : nullptr;
  if (!function || !function.getBody().hasOneBlock())
    return emitError(module.getLoc(),
                     "a Linalg module must hold one function of one block");
  PassManager contract(module.getContext());
  contract.addPass(lowering::createVerifyLinalgContractPass());
  if (failed(contract.run(module)))
    return failure();

  Artifact artifact;
  std::vector<ElementsAttr> weights = collectLinalgWeights(module);
  for (ElementsAttr weight : weights)
    artifact.constantBytes.push_back(
        weight.getNumElements() * core::getByteWidth(weight.getElementType()));
  loadDialects(*module.getContext());
  bindTensors(function, weights);
  if (failed(bufferize(module)) || failed(lowerToBranches(module)) ||
      failed(addEntryPoints(function, artifact)) || failed(lowerToLlvm(module)))
    return failure();
  FailureOr<std::string> object = emitObject(module, target);
  if (failed(object))
    return failure();
  artifact.objects.push_back(std::move(*object));
  return artifact;
}

} // namespace taper::codegen
