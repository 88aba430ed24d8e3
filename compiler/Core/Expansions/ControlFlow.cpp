#include "compiler/Core/Expansions/Expansions.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace taper::core {

/// Copies a block ahead of `anchor`, and gives what it yields.
static SmallVector<Value> copy(Operation *anchor, Block &block,
                               ValueRange arguments) {
  OpBuilder builder(anchor);
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(
      block.getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// No core op traps, so the branch that is not taken may run too.
static void flatten(scf::IfOp op) {
  if (!llvm::all_of(op.getResultTypes(), canChoose) || !op.elseBlock())
    return;
  SmallVector<Value> results = copy(op, *op.thenBlock(), {});
  SmallVector<Value> others = copy(op, *op.elseBlock(), {});
  for (auto [result, other] : llvm::zip_equal(results, others))
    result = expandChoice(op, op.getCondition(), result, other);
  op.replaceAllUsesWith(results);
  op.erase();
}

static void flatten(scf::ForOp op) {
  constexpr int64_t kMostOps = 4096;
  std::optional<int64_t> first = getConstantIntValue(op.getLowerBound());
  std::optional<int64_t> step = getConstantIntValue(op.getStep());
  std::optional<APInt> trips = op.getStaticTripCount();
  if (!first || !step || !trips ||
      trips->ugt(kMostOps / op.getBody()->getOperations().size()))
    return;
  OpBuilder builder(op);
  SmallVector<Value> carried(op.getInitArgs());
  for (int64_t trip : llvm::seq<int64_t>(trips->getZExtValue())) {
    Value counter = arith::ConstantOp::create(
        builder, op.getLoc(),
        builder.getIntegerAttr(op.getStep().getType(), *first + trip * *step));
    carried.insert(carried.begin(), counter);
    carried = copy(op, *op.getBody(), carried);
  }
  op.replaceAllUsesWith(carried);
  op.erase();
}

void flattenControlFlow(Operation *root) {
  root->walk([](Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      flatten(branch);
    else if (auto loop = dyn_cast<scf::ForOp>(op))
      flatten(loop);
  });
}

} // namespace taper::core
