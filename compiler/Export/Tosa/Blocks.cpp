// Lowers the ops of a block in turn, and those that hold blocks themselves.
#include "compiler/Core/Calls.h"
#include "compiler/Core/Exported.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace taper::lowering {

using Values = SmallVector<Value>;

static void bindStored(TosaBuilder &b, ValueRange sources, ValueRange stored) {
  for (auto [source, x] : llvm::zip_equal(sources, stored))
    b.bind(source, {b.load(x, getElementTypeOrSelf(source)), getAxes(x)});
}

static Values getStored(TosaBuilder &b, ValueRange sources) {
  Values values;
  for (Value source : sources) {
    RankedTensorType type = b.target.getBoundary(source.getType());
    Value x = isa<RankedTensorType>(source.getType())
                  ? b.get(source)
                  : b.views.at(source).value;
    values.push_back(
        b.castTo(b.reshape(x, type.getShape()), type.getElementType()));
  }
  return values;
}

static SmallVector<Type> getStoredTypes(TosaBuilder &b, TypeRange types) {
  return llvm::map_to_vector(
      types, [&](Type type) -> Type { return b.target.getBoundary(type); });
}

static void lowerConstant(TosaBuilder &b, Value result, ElementsAttr value) {
  value = shrinkSplat(value);
  // A literal needs no cast, which would keep it from being a pad's constant.
  Type element = value.getElementType();
  if (auto literal = dyn_cast<DenseIntElementsAttr>(value);
      literal && (element.isInteger(8) || element.isInteger(16))) {
    Value held =
        b.constant(literal.mapValues(b.getI32Type(), [&](const APInt &bits) {
          return element.isUnsignedInteger() ? bits.zext(32) : bits.sext(32);
        }));
    b.bind(result, {held, getAxes(held)});
    return;
  }
  Value stored = b.constant(b.target.convert(value));
  // The narrowed data is a resource of its own, under another key.
  if (auto weight = dyn_cast<DenseResourceElementsAttr>(value);
      weight && b.target.narrows(element))
    stored.getDefiningOp()->setAttr(
        core::kWeightAttr, b.getStringAttr(weight.getRawHandle().getKey()));
  bindStored(b, result, stored);
}

static void lowerCall(TosaBuilder &b, func::CallOp call) {
  std::optional<core::OperatorCall> kept =
      core::getOperatorCall(call, b.getBlock()->getParentOp());
  StringRef name = kept ? kept->name.getValue() : call.getCallee();
  std::string attributes;
  if (kept)
    llvm::raw_string_ostream(attributes) << kept->arguments;
  Operation *custom = b.create(
      b.getLoc(), b.getStringAttr("tosa.custom"),
      getStored(b, call.getOperands()),
      getStoredTypes(b, call.getResultTypes()),
      {b.getNamedAttr("operator_name", b.getStringAttr(name)),
       b.getNamedAttr("domain_name", b.getStringAttr("torch")),
       b.getNamedAttr("implementation_attrs", b.getStringAttr(attributes))});
  bindStored(b, call.getResults(), custom->getResults());
}

static void lowerOp(TosaBuilder &b, Operation *op);

/// Takes stored values, and gives those that the block yields.
static Values lowerBlock(TosaBuilder &b, Block &block, ValueRange arguments) {
  bindStored(b, block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    if (!b.state.sizeOps.contains(&op))
      lowerOp(b, &op);
  return getStored(b, block.getTerminator()->getOperands());
}

//===-- Control flow ------------------------------------------------------===//

namespace {
/// Builds a TOSA op with two regions. Those see nothing outside, so whatever
/// the core op's regions use is passed in, after the op's own inputs.
class Isolated {
public:
  Isolated(TosaBuilder &b, Operation *source) : b(b) {
    SetVector<Value> used;
    getUsedValuesDefinedAbove(source->getRegions(), used);
    for (Value value : used) {
      Operation *producer = value.getDefiningOp();
      if (producer && b.state.sizeOps.contains(producer))
        continue;
      (producer && getConstant(producer) ? constants : captured)
          .push_back(value);
    }
  }

  void createIf(Value condition, TypeRange results) {
    Values operands = {condition};
    llvm::append_range(operands, getStored(b, captured));
    create("tosa.cond_if", operands, results);
    inputs = op->getOperands().drop_front();
  }

  void createLoop(Values carried) {
    llvm::append_range(carried, getStored(b, captured));
    create("tosa.while_loop", carried, ValueRange(carried).getTypes());
    inputs = op->getOperands();
  }

  /// `body` takes the op's own inputs. A loop's body also yields the others.
  void fill(unsigned index, bool passesOn,
            function_ref<Values(TosaBuilder &, ValueRange)> body) {
    TosaBuilder inner(op->getLoc(), b.state);
    ValueRange arguments =
        inner
            .createBlock(&op->getRegion(index), {}, inputs.getTypes(),
                         SmallVector<Location>(inputs.size(), op->getLoc()))
            ->getArguments();
    ValueRange passed = arguments.take_back(captured.size());
    bindStored(inner, captured, passed);
    for (Value constant : constants)
      lowerOp(inner, constant.getDefiningOp());
    Values results = body(inner, arguments.drop_back(captured.size()));
    if (passesOn)
      llvm::append_range(results, passed);
    inner.create(op->getLoc(), b.getStringAttr("tosa.yield"), results);
  }

  ValueRange getResults() const { return op->getResults(); }

private:
  void create(StringRef name, ValueRange operands, TypeRange results) {
    OperationState state(b.getLoc(), name, operands, results);
    state.addRegion();
    state.addRegion();
    op = b.create(state);
  }

  TosaBuilder &b;
  Values captured, constants;
  ValueRange inputs;
  Operation *op = nullptr;
};
} // namespace

static void lower(TosaBuilder &b, scf::IfOp op) {
  Isolated branches(b, op);
  branches.createIf(getStored(b, op.getCondition())[0],
                    getStoredTypes(b, op.getResultTypes()));
  for (unsigned index : {0, 1})
    branches.fill(index, false, [&](TosaBuilder &inner, ValueRange) {
      Region &branch = op->getRegion(index);
      return branch.empty() ? Values() : lowerBlock(inner, branch.front(), {});
    });
  bindStored(b, op.getResults(), branches.getResults());
}

/// Carries the bound, the step, the counter and then the loop's own values.
static void lower(TosaBuilder &b, scf::ForOp op) {
  Values carried = {op.getUpperBound(), op.getStep(), op.getLowerBound()};
  llvm::append_range(carried, op.getInitArgs());
  Isolated loop(b, op);
  loop.createLoop(getStored(b, carried));
  loop.fill(0, false, [](TosaBuilder &inner, ValueRange x) {
    return Values{inner.map("greater", {x[0], x[2]})};
  });
  loop.fill(1, true, [&](TosaBuilder &inner, ValueRange x) {
    Values next = {x[0], x[1], inner.map("add", {x[2], x[1]})};
    llvm::append_range(next, lowerBlock(inner, *op.getBody(), x.drop_front(2)));
    return next;
  });
  bindStored(b, op.getResults(),
             loop.getResults().slice(3, op.getNumResults()));
}

/// TOSA's condition hands nothing on to the body. So the first region runs once
/// ahead and then after each trip, and the loop carries all that it gives.
static void lower(TosaBuilder &b, scf::WhileOp op) {
  Block &before = *op.getBeforeBody();
  Values carried = lowerBlock(b, before, getStored(b, op.getInits()));
  b.setLoc(op.getLoc());
  Isolated loop(b, op);
  loop.createLoop(carried);
  loop.fill(0, false, [](TosaBuilder &, ValueRange x) { return Values{x[0]}; });
  loop.fill(1, true, [&](TosaBuilder &inner, ValueRange x) {
    return lowerBlock(inner, before,
                      lowerBlock(inner, *op.getAfterBody(), x.drop_front()));
  });
  bindStored(b, op.getResults(),
             loop.getResults().slice(1, op.getNumResults()));
}

static void lowerOp(TosaBuilder &b, Operation *op) {
  b.setLoc(op->getLoc());
  if (ElementsAttr value = getConstant(op))
    return lowerConstant(b, op->getResult(0), value);
  if (auto call = dyn_cast<func::CallOp>(op))
    return lowerCall(b, call);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return lower(b, branch);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return lower(b, loop);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return lower(b, loop);
  using Family = std::optional<View> (*)(TosaBuilder &, Operation *);
  for (Family family : {Family(lowerElementwise), Family(lowerMovement),
                        Family(lowerReduction)})
    if (std::optional<View> view = family(b, op))
      return b.bind(op->getResult(0), *view);
  llvm_unreachable("a core op has no lowering");
}

void lowerBody(TosaBuilder &b, Block &body) {
  Block *entry = b.getBlock();
  for (BlockArgument argument : body.getArguments())
    entry->addArgument(b.target.getBoundary(argument.getType()),
                       argument.getLoc());
  Values results = lowerBlock(b, body, entry->getArguments());
  func::ReturnOp::create(b, body.getTerminator()->getLoc(), results);
  eraseDeadOps(*entry);
}

} // namespace taper::lowering
