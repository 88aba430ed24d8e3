// Removes the branches, loops and wrappers whose course is known.
#include "compiler/Torch/Rewrites.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace taper::torch {

/// Each of `values` has a subtype of its type in `types`.
static SmallVector<Value> castAll(OpBuilder &builder, ValueRange values,
                                  TypeRange types) {
  SmallVector<Value> casts;
  for (auto [value, type] : llvm::zip_equal(values, types))
    casts.push_back(castTo(builder, value, type));
  return casts;
}

static bool canReplace(Operation *op, Block &block) {
  return llvm::equal(block.getTerminator()->getOperandTypes(),
                     op->getResultTypes(), isSubtype);
}

static LogicalResult replaceByBlock(Operation *op, Block &block,
                                    PatternRewriter &rewriter) {
  Operation *yield = block.getTerminator();
  if (!canReplace(op, block))
    return failure();
  rewriter.inlineBlockBefore(&block, op);
  rewriter.setInsertionPoint(op);
  rewriter.replaceOp(
      op, castAll(rewriter, yield->getOperands(), op->getResultTypes()));
  rewriter.eraseOp(yield);
  return success();
}

/// The op that raises, if a branch always does.
static AtenOp findRaise(Region &branch) {
  for (AtenOp op : branch.getOps<AtenOp>())
    if (op.getSchema().name == "prim.RaiseException")
      return op;
  return {};
}

/// The text of an exception, or that of its format if it has arguments.
static StringRef getMessage(AtenOp raise) {
  Value message = raise->getOperand(0);
  if (auto format = message.getDefiningOp<FormatOp>();
      format && !format.getInputs().empty())
    message = format.getInputs()[0];
  return getConstantString(message).value_or("the program raised an exception");
}

LogicalResult IfOp::canonicalize(IfOp op, PatternRewriter &rewriter) {
  if (auto condition = op.getCondition().getDefiningOp<ConstantBoolOp>())
    return replaceByBlock(
        op, op->getRegion(condition.getValue() ? 0 : 1).front(), rewriter);
  // A branch that raises is a check ahead of the other branch.
  for (unsigned branch : {0, 1}) {
    AtenOp raise = findRaise(op->getRegion(branch));
    if (!raise || !canReplace(op, op->getRegion(1 - branch).front()))
      continue;
    Value holds = op.getCondition();
    if (branch == 0)
      holds = AtenOp::create(rewriter, op.getLoc(), "aten.__not__",
                             holds.getType(), holds)
                  ->getResult(0);
    AssertOp::create(rewriter, raise.getLoc(), holds, getMessage(raise));
    return replaceByBlock(op, op->getRegion(1 - branch).front(), rewriter);
  }
  return failure();
}

static constexpr int64_t kLongestLoop = 1024;

/// How many ops `block` has once its loops are unrolled.
static double countUnrolled(Block &block) {
  double count = 0;
  for (Operation &op : block) {
    auto loop = dyn_cast<LoopOp>(op);
    int64_t trips =
        loop ? getConstantInt(loop.getMaxTripCount()).value_or(1) : 1;
    count += 1;
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        count +=
            countUnrolled(inner) * std::clamp<int64_t>(trips, 1, kLongestLoop);
  }
  return count;
}

/// Unrolls a `for` loop of a constant length.
LogicalResult LoopOp::canonicalize(LoopOp op, PatternRewriter &rewriter) {
  constexpr double mostOps = 1 << 17;
  Block &body = op.getBody().front();
  auto next = cast<LoopConditionOp>(body.getTerminator());
  auto starts = op.getInitialCondition().getDefiningOp<ConstantBoolOp>();
  auto goesOn = next.getShouldContinue().getDefiningOp<ConstantBoolOp>();
  std::optional<int64_t> count = getConstantInt(op.getMaxTripCount());
  if (starts && !starts.getValue())
    count = 0;
  if (!count || (*count > 0 && (!starts || !goesOn)))
    return failure();
  if (*count > 0 && !goesOn.getValue())
    count = 1;
  if (*count > kLongestLoop ||
      (*count > 1 && *count * countUnrolled(body) > mostOps))
    return failure();

  SmallVector<Value> carried =
      castAll(rewriter, op.getInits(), op.getResultTypes());
  for (int64_t i = 0; i < *count; ++i) {
    IRMapping copies;
    copies.map(body.getArgument(0),
               ConstantIntOp::create(rewriter, op.getLoc(), i).getResult());
    copies.map(body.getArguments().drop_front(), carried);
    for (Operation &inner : body.without_terminator())
      rewriter.clone(inner, copies);
    for (auto [value, yielded] : llvm::zip_equal(carried, next.getValues()))
      value =
          castTo(rewriter, copies.lookupOrDefault(yielded), value.getType());
  }
  rewriter.replaceOp(op, carried);
  return success();
}

// An operator's definition gives its types, so the calculation is not needed.
LogicalResult ShapeCalculateOp::canonicalize(ShapeCalculateOp op,
                                             PatternRewriter &rewriter) {
  return replaceByBlock(op, op.getBody().front(), rewriter);
}

LogicalResult DtypeCalculateOp::canonicalize(DtypeCalculateOp op,
                                             PatternRewriter &rewriter) {
  return replaceByBlock(op, op.getBody().front(), rewriter);
}

} // namespace taper::torch
