#include "compiler/Ops/Raise/CallMarks.h"

#include "compiler/Core/Core.h"
#include "compiler/Ops/Calls.h"
#include "compiler/Ops/Emitter.h"
#include "compiler/Ops/Marks.h"
#include "compiler/Torch/Torch.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace taper::ops {

using torch::Kind;

/// On a mark, and on the asserts of its call: the call's position in `calls`.
static constexpr StringLiteral kCallAttr = "taper.call";

static thread_local CallMarks *active = nullptr;

CallMarks::CallMarks() : outer(std::exchange(active, this)) {}

CallMarks::~CallMarks() { active = outer; }

//===-- Marks.h -----------------------------------------------------------===//

Operands markCall(std::string_view name, const Operands &arguments,
                  const std::function<Operands()> &build) {
  if (!active || !isPortable(name))
    return build();
  return active->mark(*torch::findSchema(name), arguments, build);
}

Tensor markTensor(std::string_view name, const Operands &arguments,
                  const std::function<Tensor()> &build) {
  if (!active)
    return build();
  return markCall(name, arguments, [&] { return Operands{build()}; })
      .front()
      .getTensor();
}

Tensor markPadding(const Tensor &x, const Shape &low, const Shape &high,
                   PadMode mode, const Scalar &value,
                   const std::function<Tensor()> &build) {
  if (!active || mode == PadMode::Circular)
    return build();
  int64_t first = 0;
  while (first < x.rank() && low[first].equals(0) && high[first].equals(0))
    ++first;
  // ATen's other modes leave out a batch and channels, or only the channels.
  if (mode != PadMode::Constant)
    first = std::min<int64_t>(first, 2);
  Shape amounts;
  for (int64_t axis = x.rank(); axis-- > first;)
    amounts.insert(amounts.end(), {low[axis], high[axis]});
  if (mode == PadMode::Constant)
    return surelyFits(value, x.dtype())
               ? markTensor("aten.constant_pad_nd", {x, amounts, value}, build)
               : build();
  std::string name =
      mode == PadMode::Reflect ? "aten.reflection_pad" : "aten.replication_pad";
  name += std::to_string(x.rank() - first) + "d";
  return first == 0 ? build() : markTensor(name, {x, amounts}, build);
}

//===-- Marking -----------------------------------------------------------===//

/// A number has no torch type that gives way in promotion, and a complex tensor
/// no core value.
static bool isPlainTensor(const Operand &operand) {
  return operand.isTensor() && !operand.getTensor().isNumber() &&
         !operand.getTensor().isComplex();
}

/// Definitions take an int for a float and the like, but the dialect does not.
static std::optional<Operand> fit(const Operand &operand,
                                  const torch::SchemaType &type) {
  auto keepIf = [&](bool fits) {
    return fits ? std::optional(operand) : std::optional<Operand>();
  };
  if (operand.isNone())
    return keepIf(type.optional);
  if (operand.isList() != type.list)
    return keepIf(false);
  if (type.list) {
    Operands members;
    for (const Operand &given : operand.getList()) {
      std::optional<Operand> member =
          fit(given, {.kind = type.kind, .optional = type.optionalElements});
      if (!member)
        return keepIf(false);
      members.push_back(*member);
    }
    if (type.kind == Kind::Scalar ||
        (members.empty() && type.kind != Kind::Int))
      return keepIf(false);
    return Operand(members);
  }
  if (!operand.isScalar())
    return keepIf(type.kind == Kind::Tensor
                      ? isPlainTensor(operand)
                      : type.kind == Kind::String && operand.isString());
  const Scalar &number = operand.getScalar();
  if (type.kind == Kind::Float)
    return Operand(number.toFloat());
  if (type.kind == Kind::Bool)
    return Operand(number.toBool());
  if (llvm::is_contained(
          {Kind::Int, Kind::ScalarType, Kind::Layout, Kind::MemoryFormat},
          type.kind))
    return keepIf(number.getKind() == Scalar::Kind::Int);
  return keepIf(type.kind == Kind::Scalar);
}

static std::optional<Operands> fit(const Operands &arguments,
                                   const torch::Schema &schema) {
  if (schema.returns.empty() ||
      llvm::any_of(schema.returns, [](const torch::Argument &result) {
        return result.type != torch::SchemaType{.kind = Kind::Tensor};
      }))
    return std::nullopt;
  Operands fitted;
  for (auto [given, declared] : llvm::zip(arguments, schema.arguments)) {
    std::optional<Operand> argument = fit(given, declared.type);
    if (!argument || declared.written)
      return std::nullopt;
    fitted.push_back(*argument);
  }
  return fitted;
}

static void collectValues(const Operands &operands,
                          SmallVectorImpl<Value> &values) {
  for (const Operand &operand : operands) {
    if (operand.isList())
      collectValues(operand.getList(), values);
    else if (operand.isTensor() ||
             (operand.isScalar() && !operand.getScalar().isConstant()))
      values.push_back(getBoundaryValue(operand));
  }
}

/// Until `connect`, the values that the mark replaces are its last operands.
Operation *CallMarks::create(Call call, ValueRange replaced,
                             TypeRange results) {
  SmallVector<Value> operands;
  collectValues(call.recipe.arguments, operands);
  llvm::append_range(operands, replaced);
  Emitter &emitter = Emitter::get();
  Operation *mark = emitter.create<torch::OperatorOp>(
      results, call.recipe.name, operands, /*bodiesCount=*/0);
  mark->setAttr(kCallAttr, emitter.getBuilder().getI64IntegerAttr(
                               static_cast<int64_t>(calls.size())));
  calls.push_back(std::move(call));
  return mark;
}

Operands CallMarks::mark(const torch::Schema &schema, const Operands &arguments,
                         const std::function<Operands()> &build) {
  std::optional<Operands> fitted =
      isInCall ? std::nullopt : fit(arguments, schema);
  if (!fitted)
    return build();
  llvm::SaveAndRestore inside(isInCall, true);
  Emitter &emitter = Emitter::get();
  Operation *start = emitter.createOnHost<arith::ConstantIndexOp>(0);
  Operands results = build();
  if (!llvm::all_of(results, isPlainTensor))
    return results;

  SmallVector<Value> given, replaced, sizes;
  collectValues(arguments, given);
  collectValues(results, replaced);
  if (llvm::all_of(replaced,
                   [&](Value x) { return llvm::is_contained(given, x); }))
    return results;
  Call call{{schema.name, std::move(*fitted)}};
  for (auto [position, result] : llvm::enumerate(results)) {
    Tensor tensor = result.getTensor();
    for (int64_t axis : tensor.allAxes()) {
      if (tensor.size(axis).isConstant())
        continue;
      Value size = emitter.getIndex(tensor.size(axis));
      Operation *producer = size.getDefiningOp();
      if (producer && producer->getBlock() == start->getBlock() &&
          start->isBeforeInBlock(producer) &&
          !llvm::is_contained(replaced, size)) {
        replaced.push_back(size);
        call.sizes.emplace_back(position, axis);
      }
    }
  }
  Attribute id = create(std::move(call), replaced, ValueRange(replaced))
                     ->getAttr(kCallAttr);
  for (Operation *op = start; op; op = op->getNextNode())
    op->walk([&](core::AssertOp check) { check->setAttr(kCallAttr, id); });
  return results;
}

ValueRange CallMarks::keep(Operation *op, const Operands &operands,
                           TypeRange results) {
  return create({{"", operands}, op}, {}, results)->getResults();
}

const CallMarks::Call *CallMarks::find(Operation *op) const {
  if (!isa<torch::OperatorOp>(op))
    return nullptr;
  return &calls[op->getAttrOfType<IntegerAttr>(kCallAttr).getInt()];
}

//===-- Connecting --------------------------------------------------------===//

static bool isConstant(Value value) {
  return matchPattern(value, m_Constant());
}

/// No other fold is safe, since it might look into a call.
static void foldConstants(Operation *op) {
  if (!isa<core::CoreDialect>(op->getDialect()) || op->getNumResults() != 1 ||
      op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), isConstant))
    return;
  OpBuilder builder(op);
  SmallVector<Value> folded;
  if (succeeded(builder.tryFold(op, folded)) && !folded.empty())
    op->replaceAllUsesWith(folded);
}

static void replaceLaterUses(Operation *mark) {
  unsigned count = mark->getNumResults();
  unsigned first = mark->getNumOperands() - count;
  for (OpResult result : mark->getResults()) {
    Value old = mark->getOperand(first + result.getResultNumber());
    if (isConstant(old))
      continue;
    old.replaceUsesWithIf(result, [&](OpOperand &use) {
      Operation *user =
          mark->getBlock()->findAncestorOpInBlock(*use.getOwner());
      return user && mark->isBeforeInBlock(user);
    });
  }
  mark->eraseOperands(first, count);
}

void CallMarks::eraseUnused(Block &block, DenseSet<Attribute> &used) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    Attribute id = op.getAttr(kCallAttr);
    if (const Call *call = find(&op)) {
      if (call->original || !op.use_empty())
        used.insert(id);
      else
        op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      eraseUnused(region.front(), used);
    if (isOpTriviallyDead(&op) || (id && used.contains(id)))
      op.erase();
  }
}

void CallMarks::connect(Operation *root) {
  core::inlineComposites(root);
  root->walk(foldConstants);
  root->walk([&](Operation *op) {
    if (const Call *call = find(op); call && !call->original)
      replaceLaterUses(op);
  });
  DenseSet<Attribute> used;
  eraseUnused(root->getRegion(0).front(), used);
}

} // namespace taper::ops
