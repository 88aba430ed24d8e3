// Folds lists, tuples and dicts, and replaces changes to a list by new lists.
#include "compiler/Torch/Rewrites.h"

#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;

namespace taper::torch {

bool changesContainer(Operation *op) {
  auto aten = dyn_cast<AtenOp>(op);
  if (!aten || op->getNumOperands() == 0)
    return false;
  const Argument &first = aten.getSchema().arguments[0];
  return first.written && first.type.kind != Kind::Tensor;
}

/// Whether `op` may give the list or dict that it takes another name.
static bool mayAlias(Operation *op) {
  auto aten = dyn_cast<AtenOp>(op);
  if (!aten)
    return !isa<OperatorOp>(op);
  return changesContainer(op) ||
         llvm::any_of(aten.getSchema().returns, [](const Argument &result) {
           return result.type.kind == Kind::Any && !result.type.list;
         });
}

static bool mayHoldContainer(Value value) {
  return isa<ListType, DictType, TupleType, OptionalType, UnionType, AnyType>(
      value.getType());
}

bool isChanged(Value container) {
  if (!mayHoldContainer(container))
    return false;
  SetVector<Value> names;
  names.insert(container);
  auto addNames = [&](ValueRange values) {
    names.insert_range(llvm::make_filter_range(values, mayHoldContainer));
  };
  for (size_t i = 0; i < names.size(); ++i)
    for (Operation *user : names[i].getUsers()) {
      // Inlining shows what a callee does.
      if (changesContainer(user) || isa<CallOpInterface>(user))
        return true;
      if (!mayAlias(user))
        continue;
      Operation *owner =
          user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user;
      addNames(owner->getResults());
      if (auto loop = dyn_cast<LoopOp>(owner))
        addNames(loop.getBody().getArguments());
    }
  return false;
}

std::optional<ValueRange> getMembers(Value list) {
  auto construct = list.getDefiningOp<ListConstructOp>();
  if (!construct || isChanged(list))
    return std::nullopt;
  return construct.getElements();
}

std::optional<size_t> getPosition(Value index, int64_t count) {
  std::optional<int64_t> position = getConstantInt(index);
  if (!position || *position < -count || *position >= count)
    return std::nullopt;
  return *position < 0 ? *position + count : *position;
}

namespace {

using Members = SmallVector<Value>;

bool fit(ValueRange members, Type type) {
  auto list = dyn_cast<ListType>(type);
  return list && llvm::all_of(members.getTypes(), [&](Type member) {
           return isSubtype(member, list.getElementType());
         });
}

Value createList(Rewrite &r, ValueRange members) {
  if (!fit(members, r.getResultType()))
    return {};
  return r.create<ListConstructOp>(r.getResultType(), members);
}

/// As Python does for a slice or an insertion.
int64_t clampPosition(int64_t position, int64_t count, int64_t lowest = 0) {
  return std::clamp(position < 0 ? position + count : position, lowest,
                    count + lowest);
}

Value slice(Rewrite &r, ValueRange members) {
  auto count = static_cast<int64_t>(members.size());
  int64_t step = getConstantInt(r[3]).value_or(0);
  auto getBound = [&](Value bound, int64_t absent) -> std::optional<int64_t> {
    if (isa<NoneType>(getRefined(bound).getType()))
      return absent;
    if (std::optional<int64_t> position = getConstantInt(bound))
      return clampPosition(*position, count, step < 0 ? -1 : 0);
    return std::nullopt;
  };
  std::optional<int64_t> start = getBound(r[1], step < 0 ? count - 1 : 0);
  std::optional<int64_t> end = getBound(r[2], step < 0 ? -1 : count);
  if (step == 0 || !start || !end)
    return {};
  step = std::clamp(step, -count - 1, count + 1);
  Members taken;
  for (int64_t i = *start; step < 0 ? i > *end : i < *end; i += step)
    taken.push_back(members[i]);
  return createList(r, taken);
}

Value repeat(Rewrite &r, ValueRange members) {
  constexpr int64_t longest = 1 << 16;
  std::optional<int64_t> times = getConstantInt(r[1]);
  auto length = std::max<int64_t>(members.size(), 1);
  if (!times || (*times > 1 && *times > longest / length))
    return {};
  Members repeated;
  for (int64_t i = 0; i < *times; ++i)
    llvm::append_range(repeated, members);
  return createList(r, repeated);
}

template <typename Result>
Value combine(Rewrite &r, StringRef name, Value first, ValueRange others) {
  for (Value other : others)
    first = r.call<Result>(name, {first, other});
  return first;
}

Value contains(Rewrite &r, ValueRange members, StringRef equality) {
  Members matches;
  for (Value member : members)
    matches.push_back(r.call<BoolType>(equality, {member, r[1]}));
  return combine<BoolType>(r, "aten.__or__.bool", r.flag(false), matches);
}

Value areEqual(Rewrite &r, ValueRange members) {
  std::optional<ValueRange> others = getMembers(r[1]);
  if (!others)
    return {};
  Members matches;
  for (auto [a, b] : llvm::zip(members, *others))
    matches.push_back(a == b ? r.flag(true)
                             : r.call<BoolType>("aten.eq.int", {a, b}));
  return combine<BoolType>(r, "aten.__and__.bool",
                           r.flag(members.size() == others->size()), matches);
}

void addListRules(RewritePatternSet &patterns) {
  auto add = [&](StringRef name, Value (*apply)(Rewrite &, ValueRange)) {
    addRule(patterns, name, [apply](Rewrite &r) {
      std::optional<ValueRange> members = getMembers(r[0]);
      return members ? apply(r, *members) : Value();
    });
  };
  add("aten.list.t", createList);
  add("aten.slice.t", slice);
  add("aten.mul.left_t", repeat);
  add("aten.eq.int_list", areEqual);
  add("aten.ne.int_list", [](Rewrite &r, ValueRange members) {
    Value equal = areEqual(r, members);
    return equal ? r.call<BoolType>("aten.__not__", equal) : Value();
  });
  add("aten.__getitem__.t", [](Rewrite &r, ValueRange members) {
    std::optional<size_t> position = getPosition(r[1], members.size());
    return position ? members[*position] : Value();
  });
  add("aten.add.t", [](Rewrite &r, ValueRange members) {
    std::optional<ValueRange> others = getMembers(r[1]);
    Members joined(members);
    llvm::append_range(joined, others.value_or(ValueRange()));
    return others ? createList(r, joined) : Value();
  });
  add("aten.__contains__.int_list", [](Rewrite &r, ValueRange members) {
    return contains(r, members, "aten.eq.int");
  });
  add("aten.__contains__.str_list", [](Rewrite &r, ValueRange members) {
    return contains(r, members, "aten.eq.str");
  });
  add("aten.all.bool", [](Rewrite &r, ValueRange members) {
    return combine<BoolType>(r, "aten.__and__.bool", r.flag(true), members);
  });
  add("aten.any.bool", [](Rewrite &r, ValueRange members) {
    return combine<BoolType>(r, "aten.__or__.bool", r.flag(false), members);
  });
  for (StringRef name : {"prim.max.self_int", "prim.min.self_int"})
    add(name, [](Rewrite &r, ValueRange members) {
      return members.empty()
                 ? Value()
                 : combine<IntType>(r, r.op.getSchema().baseName + ".int",
                                    members[0], members.drop_front());
    });

  addRule(patterns, "aten.size", [](Rewrite &r) -> Value {
    auto type = cast<BaseTensorType>(r[0].getType());
    if (!type.getRanked())
      return {};
    Members sizes;
    for (size_t axis = 0; axis < type.getSizes().size(); ++axis)
      sizes.push_back(
          r.call<IntType>("aten.size.int", {r[0], r.integer(axis)}));
    return createList(r, sizes);
  });
  addRule(patterns, "prim.TupleIndex", [](Rewrite &r) {
    auto tuple = r[0].getDefiningOp<TupleConstructOp>();
    auto position =
        tuple ? getPosition(r[1], tuple.getNumOperands()) : std::nullopt;
    return position ? tuple.getOperand(*position) : Value();
  });
}

void addDictRules(RewritePatternSet &patterns) {
  using Entries = llvm::MapVector<StringRef, std::pair<Value, Value>>;
  auto add = [&](StringRef name, Value (*apply)(Rewrite &, Entries &, Value)) {
    addRule(patterns, name, [apply](Rewrite &r) -> Value {
      auto dict = r[0].getDefiningOp<DictConstructOp>();
      std::optional<StringRef> wanted =
          r.op->getNumOperands() > 1 ? getConstantString(r[1]) : "";
      if (!dict || !wanted || isChanged(dict))
        return {};
      Entries entries;
      for (auto [key, value] : llvm::zip(dict.getKeys(), dict.getValues())) {
        std::optional<StringRef> text = getConstantString(key);
        if (!text)
          return {};
        entries[*text] = {key, value};
      }
      return apply(r, entries, entries.lookup(*wanted).second);
    });
  };
  add("aten.__getitem__.Dict_str",
      [](Rewrite &, Entries &, Value found) { return found; });
  add("aten.get.default_str",
      [](Rewrite &r, Entries &, Value found) { return found ? found : r[2]; });
  add("aten.__contains__.str", [](Rewrite &r, Entries &, Value found) {
    return r.flag(found != nullptr);
  });
  add("aten.keys.str", [](Rewrite &r, Entries &entries, Value) {
    Members keys;
    for (const auto &entry : entries)
      keys.push_back(entry.second.first);
    return createList(r, keys);
  });
}

/// False if the outcome is not known until the program runs.
bool applyChange(AtenOp op, Members &members) {
  StringRef name = op.getSchema().name;
  if (name == "aten.append.t") {
    members.push_back(op->getOperand(1));
  } else if (name == "aten._set_item.t") {
    auto position = getPosition(op->getOperand(1), members.size());
    if (!position)
      return false;
    members[*position] = op->getOperand(2);
  } else if (name == "aten.insert.t") {
    std::optional<int64_t> position = getConstantInt(op->getOperand(1));
    if (!position)
      return false;
    members.insert(members.begin() + clampPosition(*position, members.size()),
                   op->getOperand(2));
  } else {
    auto reverse = op->getOperand(1).getDefiningOp<ConstantBoolOp>();
    if (!reverse || !llvm::all_of(members, getConstantInt))
      return false;
    llvm::sort(members, [](Value a, Value b) {
      return getConstantInt(a) < getConstantInt(b);
    });
    if (reverse.getValue())
      std::ranges::reverse(members);
  }
  return true;
}

/// Replaces the first change to a list by a new list, which later ops read.
struct RebuildList final : RewritePattern {
  RebuildList(MLIRContext *context, StringRef name)
      : RewritePattern(name, /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    auto list = op->getOperand(0).getDefiningOp<ListConstructOp>();
    if (!list || list->getBlock() != op->getBlock())
      return rewriter.notifyMatchFailure(op, "the list is built elsewhere");
    auto isLater = [&](Operation *user) {
      return op->isBeforeInBlock(op->getBlock()->findAncestorOpInBlock(*user));
    };
    for (Operation *user : list->getUsers())
      if (!op->getBlock()->findAncestorOpInBlock(*user) ||
          (user != op && !isLater(user) && mayAlias(user) &&
           (changesContainer(user) || !isa<AtenOp>(user) ||
            llvm::any_of(user->getResults(), mayHoldContainer))))
        return rewriter.notifyMatchFailure(op, "the list has another name");
    Members members(list.getElements());
    if (!applyChange(cast<AtenOp>(op), members) ||
        !fit(members, list.getType()) ||
        (op->getNumResults() && op->getResult(0).getType() != list.getType()))
      return rewriter.notifyMatchFailure(op, "the new list is unknown");
    Value rebuilt = ListConstructOp::create(rewriter, op->getLoc(),
                                            list.getType(), members);
    rewriter.replaceUsesWithIf(list.getResult(), rebuilt, [&](OpOperand &use) {
      return isLater(use.getOwner());
    });
    rewriter.replaceOp(op, Members(op->getNumResults(), rebuilt));
    return success();
  }
};

} // namespace

void addContainerRewrites(RewritePatternSet &patterns) {
  addListRules(patterns);
  addDictRules(patterns);
  for (StringRef name : {"torch.aten.append.t", "torch.aten._set_item.t",
                         "torch.aten.insert.t", "torch.aten.sort.int"})
    patterns.add<RebuildList>(patterns.getContext(), name);
}

} // namespace taper::torch
