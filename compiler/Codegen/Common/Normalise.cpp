#include "compiler/Codegen/Common/Normalise.h"

#include "compiler/Codegen/Common/Attention.h"
#include "compiler/Core/Core.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace taper::codegen {

/// Kernels then slide their windows without testing for the edge.
template <typename Op>
static void splitPadding(Op op, core::Combiner combiner) {
  auto isZero = [](int64_t size) { return size == 0; };
  if (llvm::all_of(op.getLow(), isZero) && llvm::all_of(op.getHigh(), isZero))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  RankedTensorType type = op.getInput().getType();
  SmallVector<int64_t> low = {0, 0}, high = {0, 0};
  llvm::append_range(low, op.getLow());
  llvm::append_range(high, op.getHigh());

  SmallVector<int64_t> shape(type.getShape());
  SmallVector<Value> sizes;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    int64_t extra = low[axis] + high[axis];
    if (ShapedType::isStatic(size)) {
      size += extra;
      continue;
    }
    Value dim = core::DimOp::create(b, b.getIndexType(), op.getInput(), axis);
    sizes.push_back(arith::AddIOp::create(
        b, dim, arith::ConstantIndexOp::create(b, extra)));
  }
  RankedTensorType scalar = RankedTensorType::get({}, type.getElementType());
  Attribute identity = core::getIdentity(combiner, type.getElementType());
  Value value = core::ConstantOp::create(
      b, scalar, cast<ElementsAttr>(DenseElementsAttr::get(scalar, identity)));
  op.getInputMutable().assign(
      core::PadOp::create(b, type.clone(shape), core::PadMode::Constant,
                          op.getInput(), value, ValueRange(), low, sizes));
  SmallVector<int64_t> none(op.getLow().size(), 0);
  op.setLow(none);
  op.setHigh(none);
}

/// Upstream's pass for this also folds, which could make new weights.
static void convertToWhile(scf::ForOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> inits = {op.getLowerBound()};
  llvm::append_range(inits, op.getInitArgs());
  auto loop = scf::WhileOp::create(
      b, ValueRange(inits).getTypes(), inits,
      [&](OpBuilder &before, Location loc, ValueRange carried) {
        auto below = op.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                         : arith::CmpIPredicate::slt;
        Value goesOn = arith::CmpIOp::create(
            before, loc, below, carried.front(), op.getUpperBound());
        scf::ConditionOp::create(before, loc, goesOn, carried);
      },
      nullptr);
  Operation *yield = op.getBody()->getTerminator();
  b.setInsertionPoint(yield);
  Value next = arith::AddIOp::create(b, op.getInductionVar(), op.getStep());
  yield->insertOperands(0, next);
  loop.getAfter().takeBody(op.getRegion());
  op.replaceAllUsesWith(loop.getResults().drop_front());
  op.erase();
}

static bool isCovered(Operation &op) {
  if (!op.getDialect())
    return false;
  if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op)) {
    auto isCore = [](Type type) {
      return type.isIntOrIndexOrFloat() ||
             core::isTensorOf(type, core::AnyKind);
    };
    return llvm::all_of(op.getResultTypes(), isCore);
  }
  if (isa<core::CoreDialect>(op.getDialect()) ||
      op.hasTrait<OpTrait::IsTerminator>())
    return true;
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return llvm::is_contained({"arith", "math"},
                            op.getName().getDialectNamespace()) &&
         llvm::all_of(op.getResultTypes(), isScalar) &&
         llvm::all_of(op.getOperandTypes(), isScalar);
}

Operation *normalise(ModuleOp module) {
  Operation *function = llvm::hasSingleElement(*module.getBody())
                            ? &module.getBody()->front()
                            : nullptr;
  if (!function || function->getName().getStringRef() != "func.func" ||
      !function->getRegion(0).hasOneBlock()) {
    emitError(module.getLoc()) << "unsupported module: code is generated "
                                  "from exactly one function, of one block";
    return nullptr;
  }
  core::inlineComposites(
      function, [](Operation *op) { return Attention::of(op).has_value(); });
  Block &body = function->getRegion(0).front();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();

  WalkResult walk = body.walk([](Operation *op) -> WalkResult {
    if (!isCovered(*op))
      return emitError(op->getLoc())
             << "unsupported op '" << op->getName()
             << "': code is generated from core ops on tensors, arith and "
                "math ops on scalars, and scf.if, scf.for and scf.while";
    if (auto convolution = dyn_cast<core::ConvolutionOp>(op))
      splitPadding(convolution, core::Combiner::Sum);
    else if (auto window = dyn_cast<core::WindowReduceOp>(op))
      splitPadding(window, window.getCombiner());
    else if (auto loop = dyn_cast<scf::ForOp>(op))
      convertToWhile(loop);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return nullptr;

  IRRewriter rewriter(function->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  return function;
}

} // namespace taper::codegen
