#include "compiler/Driver/Limits.h"

#include "compiler/Core/Limits.h"
#include "compiler/Driver/Pipelines.h"
#include "compiler/Torch/Torch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace taper::driver {

static LogicalResult checkType(Type type, Location loc) {
  std::optional<ArrayRef<int64_t>> sizes;
  if (auto shaped = dyn_cast<ShapedType>(type); shaped && shaped.hasRank())
    sizes = shaped.getShape();
  else if (auto tensor = dyn_cast<torch::BaseTensorType>(type))
    sizes = tensor.getSizes();
  if (!sizes)
    return success();
  if (sizes->size() > core::kMostRank)
    return emitError(loc) << "unsupported rank of " << sizes->size()
                          << "; the limit is " << core::kMostRank;
  int64_t room = core::kMostElements;
  for (int64_t size : *sizes)
    room /= std::max<int64_t>(size, 1);
  if (!room)
    return emitError(loc) << type << " has too many elements; the limit is "
                          << core::kMostElements;
  return success();
}

/// These only spell out the operands of an operator.
static bool isNode(Operation *op) {
  return !op->hasTrait<OpTrait::ConstantLike>() &&
         !op->hasTrait<OpTrait::IsTerminator>() &&
         !isa<torch::ListConstructOp, torch::BindSymbolicShapeOp>(op);
}

namespace {

/// Of an op with all that it holds or calls.
struct Extent {
  int64_t nodes = 0, nesting = 0;
};

class Checker {
public:
  explicit Checker(int64_t mostNodes) : mostNodes(mostNodes) {}

  /// `depth` counts what is around `op`, which bounds this recursion.
  FailureOr<Extent> measure(Operation *op, int64_t depth) {
    if (depth > core::kMostNesting)
      return refuseNesting(op);
    auto function = dyn_cast<func::FuncOp>(op);
    // A function that calls itself finds the empty entry, and is never inlined.
    if (function && !functions.try_emplace(function).second)
      return functions[function];

    Extent extent = {!function && isNode(op), 0};
    auto include = [&](Operation *inner, int64_t levels) -> LogicalResult {
      FailureOr<Extent> part = measure(inner, depth + levels);
      if (failed(part))
        return failure();
      extent.nodes += part->nodes;
      extent.nesting = std::max(extent.nesting, part->nesting + levels);
      if (depth + extent.nesting > core::kMostNesting)
        return refuseNesting(op);
      if (extent.nodes > mostNodes)
        return emitError(op->getLoc())
               << "unsupported size: with its calls inlined, this has more "
                  "than "
               << mostNodes << " operators, which is the limit";
      return success();
    };
    for (Type type : op->getResultTypes())
      if (failed(checkType(type, op->getLoc())))
        return failure();
    if (auto call = dyn_cast<func::CallOp>(op))
      if (Operation *callee =
              symbols.lookupNearestSymbolFrom(call, call.getCalleeAttr());
          callee && failed(include(callee, 1)))
        return failure();
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        for (BlockArgument argument : block.getArguments())
          if (failed(checkType(argument.getType(), op->getLoc())))
            return failure();
        for (Operation &inner : block)
          if (failed(include(&inner, function ? 0 : 1)))
            return failure();
      }
    if (function)
      functions[function] = extent;
    return extent;
  }

private:
  static LogicalResult refuseNesting(Operation *op) {
    return emitError(op->getLoc())
           << "unsupported nesting: branches, loops and calls go deeper than "
           << core::kMostNesting << " levels, which is the limit";
  }

  int64_t mostNodes;
  SymbolTableCollection symbols;
  DenseMap<Operation *, Extent> functions;
};

} // namespace

LogicalResult checkLimits(ModuleOp module) {
  // One operator becomes many ops, so a lowered module may have more.
  constexpr int64_t kOpsPerOperator = 20;
  bool isTorch = getStage(module) == Stage::Torch;
  Checker checker(core::kMostNodes * (isTorch ? 1 : kOpsPerOperator));
  for (Operation &op : *module.getBody())
    if (failed(checker.measure(&op, 0)))
      return failure();
  return success();
}

} // namespace taper::driver
