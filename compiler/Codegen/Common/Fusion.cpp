#include "compiler/Codegen/Common/Fusion.h"

#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Core/Core.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

#include <map>
#include <set>

using namespace mlir;

namespace taper::codegen {

/// Bounds the size of a kernel, and the recursion that emits it.
static constexpr unsigned kMaxFusedDepth = 96;

/// What `op` adds to the depth. Some views use their index twice, so that its
/// expression doubles with each of them.
static unsigned depthOf(Operation *op) {
  if (isa<core::PadOp>(op))
    return kMaxFusedDepth / 3;
  return isa<core::ReshapeOp>(op) ? kMaxFusedDepth / 8 : 1;
}

/// The rounds of a random generator keep two words alive, and a cut through
/// them would store every round before it. So the cut waits for their end.
static unsigned getMaxDepth(Value result, unsigned usual) {
  return getElementTypeOrSelf(result).isUnsignedInteger() ? 2 * usual : usual;
}

static bool isSource(Operation *op) {
  return isa<core::IotaOp, core::FromScalarOp>(op) ||
         (isa<core::ConstantOp>(op) && !isWeight(op));
}

bool isFusible(Operation *op) {
  return isSource(op) || isView(op) || isPointwise(op) ||
         isa<core::GatherOp>(op);
}

static bool takesEpilogue(Operation *op) {
  return isa<core::MatmulOp, core::ConvolutionOp, core::ReduceOp,
             core::WindowReduceOp, core::CompositeOp>(op);
}

namespace {

/// How a tensor's elements are read.
struct Demand {
  /// One for each kernel and each way of indexing within it.
  llvm::SmallSetVector<unsigned, 4> readers;
  /// Some reader takes an element many times.
  bool isRepeated = false;
  /// Some reader leaves elements out.
  bool isPartial = false;
  /// How many ops on the way to a reader are computed more than once.
  unsigned duplicates = 0;
  unsigned depth = 0;
};

class Fuser {
public:
  Fuser(const SizeAnalysis &sizes, const Staging &staging, const Layout &layout,
        unsigned maxDepth, Fusion &fusion)
      : sizes(sizes), staging(staging), layout(layout), maxDepth(maxDepth),
        fusion(fusion) {}

  void growChain(Operation *anchor);
  void decide(Operation *op);

private:
  std::optional<Index> follow(Operation *op,
                              const DenseMap<Value, Index> &members) const;
  bool scatters(Operation *anchor, Value tensor,
                const DenseMap<Value, Index> &members) const;
  bool repeats(OpOperand &operand) const;
  bool isCheapToRepeat(Operation *op, const Demand &demand) const;
  unsigned reindexed(unsigned reader, OpOperand &operand) {
    return readerIds.try_emplace({reader, &operand}, readerIds.size() + 1)
        .first->second;
  }

  const SizeAnalysis &sizes;
  const Staging &staging;
  const Layout &layout;
  unsigned maxDepth;
  Fusion &fusion;
  /// The ops of each chain, and the tensor that it ends in.
  DenseMap<Operation *, Value> chainEnds;
  DenseMap<Value, Demand> demands;
  std::map<std::pair<unsigned, const void *>, unsigned> readerIds;
};

} // namespace

/// The element of `op`'s result that one element of the anchor decides.
std::optional<Index>
Fuser::follow(Operation *op, const DenseMap<Value, Index> &members) const {
  if (isRearrangement(op, sizes))
    return toResult(op, members.at(op->getOperand(0)), sizes);
  if (!isPointwise(op))
    return std::nullopt;
  std::optional<Index> index;
  for (Value operand : op->getOperands()) {
    auto member = members.find(operand);
    if (member == members.end())
      continue;
    if (index && !equals(*index, member->second))
      return std::nullopt;
    index = member->second;
  }
  return index;
}

/// Whether the lanes of a contraction would lie apart in `tensor`. A second
/// kernel that transposes costs less than such stores.
bool Fuser::scatters(Operation *anchor, Value tensor,
                     const DenseMap<Value, Index> &members) const {
  constexpr int64_t fewElements = 4096, fewColumns = 8;
  const Shape &shape = sizes.shapeOf(tensor);
  if (!layout.isFixed(tensor) || !isContraction(anchor, staging) ||
      estimate(product(shape)) < fewElements ||
      estimate(Contraction(anchor, sizes).columns) < fewColumns)
    return false;
  const Index &index = members.at(anchor->getResult(0));
  Size column = isa<core::MatmulOp>(anchor) ? index.back() : index[1];
  Order order = layout.orderOf(tensor);
  std::optional<Size> stride =
      linearise(permute(members.at(tensor), order), permute(shape, order))
          .coefficientOf(column);
  return stride && estimate(*stride) >= fewColumns;
}

/// Follows the anchor's users in program order, and ends the chain at the last
/// point where one tensor holds all that is still needed.
void Fuser::growChain(Operation *anchor) {
  auto isEarlier = [](Operation *a, Operation *b) {
    return a->isBeforeInBlock(b);
  };
  std::set<Operation *, decltype(isEarlier)> waiting(isEarlier);
  Value last = anchor->getResult(0), end = last;
  DenseMap<Value, Index> members = {{last, anyIndex(sizes.shapeOf(last))}};
  Chain chain{anchor, {}};
  size_t length = 0;
  unsigned depth = 0;
  while (!fusion.stored.contains(last) && depth < maxDepth) {
    for (Operation *user : last.getUsers())
      if (!isa<core::DimOp>(user))
        waiting.insert(user);
    if (waiting.empty())
      break;
    Operation *op = waiting.extract(waiting.begin()).value();
    if (!makesTensor(op) || chainEnds.contains(op) ||
        staging.stageOf(op->getResult(0)) != staging.stageOf(last))
      break;
    std::optional<Index> index = follow(op, members);
    if (!index)
      break;
    last = op->getResult(0);
    members[last] = std::move(*index);
    if (scatters(anchor, last, members))
      break;
    chain.epilogue.push_back(op);
    depth += depthOf(op);
    if (waiting.empty()) {
      end = last;
      length = chain.epilogue.size();
    }
  }
  chain.epilogue.truncate(length);
  chainEnds[anchor] = end;
  for (Operation *op : chain.epilogue)
    chainEnds[op] = end;
  fusion.stored.insert(end);
  fusion.chains[end] = std::move(chain);
}

bool Fuser::repeats(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  if (isDepthwise(op))
    return true;
  // A product reads its right operand once, to pack it, unless that is a
  // vector.
  if (isa<core::MatmulOp, core::ConvolutionOp>(op))
    return operand.getOperandNumber() == (hasOneColumn(op) ? 1 : 0);
  // Attention's heads share its bias.
  if (isa<core::CompositeOp>(op))
    return operand.getOperandNumber() > 2;
  if (auto window = dyn_cast<core::WindowReduceOp>(op))
    return window.getWindow() != window.getStrides();
  if (isa<core::BroadcastOp>(op))
    return !isRearrangement(op, sizes);
  return isa<core::GatherOp>(op) &&
         estimate(product(sizes.shapeOf(op->getResult(0)))) >
             estimate(product(sizes.shapeOf(operand.get())));
}

static bool skips(OpOperand &operand) {
  // An update that a later one replaces need not be read.
  if (auto scatter = dyn_cast<core::ScatterOp>(operand.getOwner()))
    return !scatter.getCombiner() && &operand == &scatter.getUpdatesMutable();
  return isa<core::SliceOp, core::GatherOp, core::WindowReduceOp>(
             operand.getOwner()) &&
         operand.getOperandNumber() == 0;
}

/// `(x - mean) * scale` costs less to compute again than to store and load.
bool Fuser::isCheapToRepeat(Operation *op, const Demand &demand) const {
  auto isFullSized = [](Value operand) {
    Operation *producer = operand.getDefiningOp();
    return !producer ||
           !(isSource(producer) || isa<core::BroadcastOp>(producer));
  };
  return demand.duplicates < 3 && demand.readers.size() <= 3 &&
         isa<core::AddOp, core::SubOp, core::MulOp, core::CastOp>(op) &&
         llvm::count_if(op->getOperands(), isFullSized) <= 1;
}

/// Runs on an op after all its users.
void Fuser::decide(Operation *op) {
  Value result = op->getResult(0);
  Demand demand = demands.lookup(result);
  Value end = chainEnds.lookup(op);
  bool computes = !isView(op) && !isSource(op);
  bool isShared = computes && demand.readers.size() > 1;
  // A guard checks every element, as PyTorch does, and not just those in use.
  bool missesChecks = isa<core::GuardOp>(op) && demand.isPartial;
  if (!end &&
      (!isFusible(op) || missesChecks || (computes && demand.isRepeated) ||
       (demand.depth > getMaxDepth(result, maxDepth) && !isSource(op)) ||
       (isShared && !isCheapToRepeat(op, demand))))
    fusion.stored.insert(result);

  if (end || fusion.stored.contains(result)) {
    const void *kernel = (end ? end : result).getAsOpaquePointer();
    demand = Demand();
    demand.readers.insert(
        readerIds.try_emplace({0, kernel}, readerIds.size() + 1).first->second);
  } else {
    demand.duplicates += isShared;
  }

  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    Demand &passed = demands[operand.get()];
    for (unsigned reader : demand.readers)
      if (passed.readers.size() < 4)
        passed.readers.insert(isPointwise(op) ? reader
                                              : reindexed(reader, operand));
    passed.isRepeated |= demand.isRepeated || repeats(operand);
    passed.isPartial |= demand.isPartial || skips(operand);
    passed.duplicates = std::max(passed.duplicates, demand.duplicates);
    passed.depth = std::max(passed.depth, demand.depth + depthOf(op));
  }
}

Fusion fuse(Block &body, DenseSet<Value> required, const SizeAnalysis &sizes,
            const Staging &staging, const Layout &layout, unsigned divisor) {
  Fusion fusion;
  fusion.stored = std::move(required);
  Fuser fuser(sizes, staging, layout, kMaxFusedDepth / divisor, fusion);
  // Where two chains meet, as in a residual sum, the later one goes on.
  for (Operation &op : llvm::reverse(body))
    if (takesEpilogue(&op))
      fuser.growChain(&op);
  for (Operation &op : llvm::reverse(body))
    if (makesTensor(&op))
      fuser.decide(&op);
  return fusion;
}

} // namespace taper::codegen
