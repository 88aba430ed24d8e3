#include "compiler/Codegen/Common/Segments.h"

#include "compiler/Codegen/Common/Indexing.h"
#include "compiler/Codegen/Common/Staging.h"
#include "compiler/Core/Core.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace taper::codegen {

namespace {

/// The ops that only one segment runs, and what it gives to the others.
struct Draft {
  SmallVector<Operation *> ops;
  SmallVector<Value> results;
  std::vector<Port> outputs;
  /// By result, the tensor whose memory it takes over.
  DenseMap<size_t, Value> overwritten;

  /// A scalar lies in memory as the 0-d tensor that it was read from.
  void give(Value value, Port port) {
    auto read = value.getDefiningOp<core::ToScalarOp>();
    results.push_back(read && llvm::is_contained(ops, read) ? read.getInput()
                                                            : value);
    outputs.push_back(port);
  }
};

/// The walk through one block.
struct Cursor {
  std::vector<Action> actions;
  /// The segment that is still growing.
  std::optional<size_t> open;
  /// What cannot be known until that segment has run.
  DenseSet<Value> awaited;

  bool awaits(ValueRange values) const {
    return llvm::any_of(values,
                        [&](Value value) { return awaited.contains(value); });
  }
  void close() {
    open.reset();
    awaited.clear();
  }
};

class Partitioner {
public:
  Partitioner(func::FuncOp function, Partition &partition);

private:
  bool isRepeatable(Operation *op) const;
  Port addCell() { return {Port::Kind::Cell, partition.cellCount++}; }
  SmallVector<Port> addCells(ValueRange values);
  Draft &draftFor(Cursor &cursor, ValueRange needed);
  void copy(Cursor &cursor, ValueRange values, ArrayRef<Port> targets);
  Value findOverwritten(const Cursor &cursor, OpOperand &result);
  std::vector<Action> walk(Block &block, ArrayRef<Port> targets);
  void addBranch(Cursor &cursor, scf::IfOp op);
  void addLoop(Cursor &cursor, scf::WhileOp op);
  Port portOf(Value value);
  Segment build(const Draft &draft);

  func::FuncOp function;
  Partition &partition;
  Staging staging;
  std::vector<Draft> drafts;
  DenseMap<Operation *, size_t> positions, homes;
  DenseMap<Value, Port> ports;
};

} // namespace

/// Each segment makes its own copy of these, so that it knows how its sizes
/// relate, fuses its views and prepares its weights.
bool Partitioner::isRepeatable(Operation *op) const {
  if (op->getNumRegions() || isa<core::AssertOp, core::ToScalarOp>(op))
    return false;
  return !makesTensor(op) || isView(op) ||
         isa<core::IotaOp, core::FromScalarOp>(op) ||
         staging.stageOf(op->getResult(0)) == Stage::Prepare;
}

SmallVector<Port> Partitioner::addCells(ValueRange values) {
  return llvm::map_to_vector(
      values, [&](Value value) { return ports[value] = addCell(); });
}

Draft &Partitioner::draftFor(Cursor &cursor, ValueRange needed) {
  if (cursor.awaits(needed))
    cursor.close();
  if (!cursor.open) {
    cursor.open = drafts.size();
    cursor.actions.push_back({Action::Kind::Run, int64_t(drafts.size())});
    drafts.emplace_back();
  }
  return drafts[*cursor.open];
}

void Partitioner::copy(Cursor &cursor, ValueRange values,
                       ArrayRef<Port> targets) {
  for (auto [value, target] : llvm::zip_equal(values, targets)) {
    bool isRead = value.getDefiningOp<core::ToScalarOp>();
    draftFor(cursor, isRead ? ValueRange() : value).give(value, target);
  }
}

void Partitioner::addBranch(Cursor &cursor, scf::IfOp op) {
  Port condition = addCell();
  copy(cursor, op.getCondition(), condition);
  cursor.close();
  SmallVector<Port> results = addCells(op.getResults());
  Action branch{Action::Kind::Branch, condition.number};
  branch.first = walk(*op.thenBlock(), results);
  if (op.elseBlock())
    branch.second = walk(*op.elseBlock(), results);
  cursor.actions.push_back(std::move(branch));
}

void Partitioner::addLoop(Cursor &cursor, scf::WhileOp op) {
  SmallVector<Port> carried = addCells(op.getBeforeArguments());
  copy(cursor, op.getInits(), carried);
  cursor.close();
  SmallVector<Port> tested = addCells(op.getAfterArguments());
  for (auto [result, port] : llvm::zip_equal(op.getResults(), tested))
    ports[result] = port;
  tested.insert(tested.begin(), addCell());
  Action loop{Action::Kind::Loop, tested.front().number};
  loop.first = walk(*op.getBeforeBody(), tested);
  loop.second = walk(*op.getAfterBody(), carried);
  cursor.actions.push_back(std::move(loop));
}

/// The argument that an operand of a terminator can be made in, or null.
Value Partitioner::findOverwritten(const Cursor &cursor, OpOperand &result) {
  Block *block = result.getOwner()->getBlock();
  ArrayRef<BlockArgument> candidates = block->getArguments();
  if (unsigned number = result.getOperandNumber(); block == &function.front()) {
    auto updates =
        function.getResultAttrOfType<IntegerAttr>(number, core::kUpdatesAttr);
    if (!updates || function.getResultAttr(number, core::kOrderAttr) !=
                        function.getArgAttr(updates.getInt(), core::kOrderAttr))
      return {};
    candidates = candidates.slice(updates.getInt(), 1);
  }
  for (Value argument : candidates) {
    SmallVector<Operation *> scatters = findOverwrites(result.get(), argument);
    if (!scatters.empty() && homes.at(scatters.back()) == cursor.open &&
        !cursor.awaits(result.get()))
      return argument;
  }
  return {};
}

/// The operands of the terminator go to `targets`, which the block cannot see.
std::vector<Action> Partitioner::walk(Block &block, ArrayRef<Port> targets) {
  Cursor cursor;
  for (Operation &op : block.without_terminator()) {
    positions.try_emplace(&op, positions.size());
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      addBranch(cursor, branch);
      continue;
    }
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      addLoop(cursor, loop);
      continue;
    }
    staging.visit(&op);
    if (!isRepeatable(&op)) {
      draftFor(cursor, op.getOperands()).ops.push_back(&op);
      homes[&op] = *cursor.open;
    }
    if (isa<core::ToScalarOp>(op) || cursor.awaits(op.getOperands()))
      cursor.awaited.insert_range(op.getResults());
  }

  // The block's own cells die with it, so their contents need no copy.
  std::vector<Action> swaps;
  DenseSet<Value> swapped;
  for (auto [result, target] :
       llvm::zip_equal(block.getTerminator()->getOpOperands(), targets)) {
    Value value = result.get();
    if (Value old = findOverwritten(cursor, result);
        old && !swapped.contains(old)) {
      Draft &draft = drafts[*cursor.open];
      draft.overwritten[draft.results.size()] = old;
      draft.give(value, target);
      value = old;
      if (target.kind == Port::Kind::Signature)
        continue;
    }
    if (target.kind == Port::Kind::Cell && value.getParentBlock() == &block &&
        ports.contains(value) && swapped.insert(value).second)
      swaps.push_back(
          {Action::Kind::Swap, ports.at(value).number, target.number});
    else
      copy(cursor, value, target);
  }
  llvm::append_range(cursor.actions, swaps);
  return std::move(cursor.actions);
}

Port Partitioner::portOf(Value value) {
  if (!ports.contains(value)) {
    Port cell = ports[value] = addCell();
    drafts[homes.at(value.getDefiningOp())].give(value, cell);
  }
  return ports.at(value);
}

Segment Partitioner::build(const Draft &draft) {
  llvm::SetVector<Operation *> ops;
  for (Operation *op : draft.ops)
    if (!isa<core::ToScalarOp>(op))
      ops.insert(op);
  llvm::SetVector<Value> arguments(llvm::from_range, function.getArguments());
  auto need = [&](ValueRange values) {
    for (Value value : values)
      if (Operation *op = value.getDefiningOp(); op && isRepeatable(op))
        ops.insert(op);
      else if (!ops.contains(op))
        arguments.insert(value);
  };
  need(draft.results);
  // NOLINTNEXTLINE(modernize-loop-convert): the set grows meanwhile.
  for (size_t next = 0; next < ops.size(); ++next)
    need(ops[next]->getOperands());

  OpBuilder b(function.getContext());
  auto made = func::FuncOp::create(
      function.getLoc(), function.getName(),
      b.getFunctionType(ValueRange(arguments.getArrayRef()).getTypes(),
                        ValueRange(draft.results).getTypes()));
  Segment segment{made.getOperation(), {}, draft.outputs};
  for (Value argument : arguments)
    segment.inputs.push_back(portOf(argument));
  for (unsigned number : llvm::seq(function.getNumArguments()))
    made.setArgAttrs(number, function.getArgAttrDict(number));
  for (auto [number, port] : llvm::enumerate(segment.outputs)) {
    if (port.kind == Port::Kind::Signature)
      made.setResultAttrs(number, function.getResultAttrDict(port.number));
    made.removeResultAttr(number, b.getStringAttr(core::kUpdatesAttr));
    if (Value old = draft.overwritten.lookup(number))
      made.setResultAttr(
          number, core::kUpdatesAttr,
          b.getI64IntegerAttr(llvm::find(arguments, old) - arguments.begin()));
  }

  b.setInsertionPointToEnd(made.addEntryBlock());
  IRMapping copies;
  copies.map(arguments, made.getArguments());
  SmallVector<Operation *, 0> ordered = ops.takeVector();
  std::ranges::sort(ordered, {},
                    [&](Operation *op) { return positions.at(op); });
  for (Operation *op : ordered)
    b.clone(*op, copies);
  func::ReturnOp::create(b, function.front().getTerminator()->getLoc(),
                         llvm::map_to_vector(draft.results, [&](Value result) {
                           return copies.lookup(result);
                         }));
  return segment;
}

Partitioner::Partitioner(func::FuncOp function, Partition &partition)
    : function(function), partition(partition) {
  for (BlockArgument argument : function.getArguments())
    ports[argument] = {Port::Kind::Signature, argument.getArgNumber()};
  SmallVector<Port> results;
  for (unsigned number : llvm::seq(function.getNumResults()))
    results.push_back({Port::Kind::Signature, number});
  partition.actions = walk(function.front(), results);

  // Building a segment adds to the results of earlier ones.
  partition.segments.resize(drafts.size());
  for (size_t number = drafts.size(); number-- > 0;)
    partition.segments[number] = build(drafts[number]);
}

Partition partition(Operation *function) {
  Partition result;
  Partitioner partitioner(cast<func::FuncOp>(function), result);
  return result;
}

} // namespace taper::codegen
