// Replaces mutable tensors by the values that they hold at each use.
#include "compiler/Torch/Passes.h"
#include "compiler/Torch/Torch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace taper::torch {

static constexpr StringLiteral kTypeBoundAttr = "torch.type_bound";

static Type toValueType(Type type) {
  if (auto list = dyn_cast<ListType>(type))
    return ListType::get(toValueType(list.getElementType()));
  if (auto optional = dyn_cast<OptionalType>(type))
    return OptionalType::get(toValueType(optional.getElementType()));
  if (auto tuple = dyn_cast<TupleType>(type))
    return TupleType::get(type.getContext(),
                          llvm::map_to_vector(tuple.getMembers(), toValueType));
  return getValueTwin(type);
}

/// `aten.add.Tensor` for `aten.add_.Tensor`; null if there is none.
static const Schema *findFunctionalTwin(const Schema &schema) {
  StringRef base = schema.baseName;
  if (!base.consume_back("_"))
    return nullptr;
  for (const Schema *twin : getOverloads(base))
    if (llvm::equal(twin->arguments, schema.arguments,
                    [](const Argument &a, const Argument &b) {
                      return a.type == b.type && !a.written;
                    }) &&
        twin->returns.size() == 1 && twin->overload == schema.overload)
      return twin;
  return nullptr;
}

namespace {

/// Follows one function in order. It fails at a write whose readers it cannot
/// all find.
class Functionalization {
public:
  LogicalResult run(func::FuncOp function);

private:
  void declare(ValueRange values);
  LogicalResult visit(Operation *op);
  LogicalResult visitInPlace(AtenOp op, Value destination);
  LogicalResult write(Operation *op, Value destination, Value contents);
  Value getRoot(Value value) const { return roots.lookup_or(value, value); }

  /// The values that were mutable, or held mutable tensors.
  DenseSet<Value> mutables;
  /// Tensors that are other ones under a new name.
  DenseMap<Value, Value> roots;
  /// What each written tensor now holds.
  DenseMap<Value, Value> contents;
  /// Tensors whose memory something else may see.
  DenseSet<Value> shared;
  SmallVector<Operation *> replaced;
};

} // namespace

void Functionalization::declare(ValueRange values) {
  for (Value value : values)
    if (Type type = toValueType(value.getType()); type != value.getType()) {
      mutables.insert(value);
      value.setType(type);
    }
}

LogicalResult Functionalization::write(Operation *op, Value destination,
                                       Value value) {
  Value root = getRoot(destination);
  StringRef obstacle = isa<BlockArgument>(root) ? "an argument"
                       : shared.contains(root)
                           ? "a tensor that a view or a list shares"
                       : root.getParentBlock() != op->getBlock()
                           ? "a tensor from outside its branch or loop"
                           : "";
  if (!obstacle.empty())
    return emitError(op->getLoc())
           << "unsupported write by " << op->getName() << " to " << obstacle
           << ", which the torch contract cannot express";
  contents[root] = value;
  replaced.push_back(op);
  return success();
}

LogicalResult Functionalization::visitInPlace(AtenOp op, Value destination) {
  const Schema *twin = findFunctionalTwin(op.getSchema());
  Value self = op->getOperand(0);
  auto type = dyn_cast<BaseTensorType>(self.getType());
  if (!twin || !type || op->getNumResults() != 1)
    return emitError(op.getLoc())
           << "unsupported write by " << op->getName()
           << ", which has no twin that returns its result";
  OpBuilder builder(op);
  Type unknown = ValueTensorType::get(op.getContext(), false, {}, Type());
  Value value = AtenOp::create(builder, op.getLoc(), twin->name, unknown,
                               op->getOperands())
                    ->getResult(0);
  // In place, the result keeps the destination's dtype.
  value = AtenOp::create(builder, op.getLoc(), "aten.type_as", unknown,
                         {value, self})
              ->getResult(0);
  roots[op->getResult(0)] = getRoot(destination);
  return write(op, destination, value);
}

LogicalResult Functionalization::visit(Operation *op) {
  SmallVector<Value> names(op->getOperands());
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands())
    if (Value held = contents.lookup(getRoot(operand.get())))
      operand.set(castTo(builder, held, operand.get().getType()));
  declare(op->getResults());
  for (Region &region : op->getRegions())
    declare(region.getArguments());

  if (isa<OverwriteOp>(op))
    return write(op, names[1], op->getOperand(0));
  if (isa<CopyToTensorOp, CopyToValueTensorOp>(op)) {
    contents[op->getResult(0)] = op->getOperand(0);
    replaced.push_back(op);
    return success();
  }
  if (isa<StaticInfoCastOp>(op) && mutables.contains(names[0])) {
    roots[op->getResult(0)] = getRoot(names[0]);
    return success();
  }
  auto aten = dyn_cast<AtenOp>(op);
  if (aten)
    for (auto [argument, name] : llvm::zip(aten.getSchema().arguments, names))
      if (argument.written && mutables.contains(name))
        return visitInPlace(aten, name);
  if (aten && aten.getSchema().hiddenWrites) {
    std::optional<size_t> at = aten.getSchema().findArgument("training");
    auto trains = at ? names[*at].getDefiningOp<ConstantBoolOp>() : nullptr;
    if ((!trains || trains.getValue()) &&
        llvm::any_of(names, [&](Value x) { return mutables.contains(x); }))
      return emitError(op->getLoc())
             << "unsupported " << op->getName()
             << " on mutable tensors, whose statistics it may update";
  }
  if (!aten || aten.getSchema().isView() ||
      llvm::any_of(aten.getSchema().returns, [](const Argument &result) {
        return result.type.kind == Kind::Any;
      })) {
    for (Value name : names)
      shared.insert(getRoot(name));
    shared.insert_range(op->getResults());
  }
  return success();
}

LogicalResult Functionalization::run(func::FuncOp function) {
  declare(function.getArguments());
  WalkResult walk = function.getBody().walk<WalkOrder::PreOrder>(
      [&](Operation *op) { return WalkResult(visit(op)); });
  if (walk.wasInterrupted())
    return failure();
  for (Operation *op : llvm::reverse(replaced))
    op->erase();

  SmallVector<Type> inputs =
      llvm::map_to_vector(function.getArgumentTypes(), toValueType);
  for (BlockArgument argument : function.getArguments()) {
    unsigned position = argument.getArgNumber();
    auto bound = function.getArgAttrOfType<TypeAttr>(position, kTypeBoundAttr);
    if (!bound)
      continue;
    Type declared = argument.getType(), known = toValueType(bound.getValue());
    if (!isSubtype(known, declared))
      return function.emitError("argument ")
             << position << " is a " << declared << ", so its bound cannot be "
             << known;
    function.removeArgAttr(position, kTypeBoundAttr);
    argument.setType(inputs[position] = known);
    auto builder = OpBuilder::atBlockBegin(&function.front());
    Value cast = castTo(builder, argument, declared);
    argument.replaceAllUsesExcept(cast, cast.getDefiningOp());
  }
  function.setType(FunctionType::get(
      function.getContext(), inputs,
      llvm::map_to_vector(function.getResultTypes(), toValueType)));
  return success();
}

namespace {

struct ReduceOpVariants final
    : PassWrapper<ReduceOpVariants, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReduceOpVariants)

  StringRef getName() const override { return "ReduceOpVariants"; }
  StringRef getArgument() const override { return "torch-reduce-op-variants"; }
  StringRef getDescription() const override {
    return "Replace mutable tensors and in-place operators by values";
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      // A literal is a copy of a value, which is all that the walk knows.
      function.walk([](MutableLiteralOp op) {
        PatternRewriter rewriter(op.getContext());
        rewriter.setInsertionPoint(op);
        (void)MutableLiteralOp::canonicalize(op, rewriter);
      });
      if (failed(Functionalization().run(function)))
        return signalPassFailure();
    }
  }
};

} // namespace

std::unique_ptr<Pass> createReduceOpVariantsPass() {
  return std::make_unique<ReduceOpVariants>();
}

} // namespace taper::torch
