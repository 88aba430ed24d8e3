#include "compiler/Codegen/Common/Schedule.h"

#include "compiler/Codegen/Common/Contraction.h"
#include "compiler/Core/Core.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace taper::codegen {

/// With fewer channels than this, a convolution gains nothing from having them
/// innermost, and moving them there is slow.
static constexpr int64_t kFewChannels = 8;

static bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

static bool isConstantPad(Operation *op) {
  return isa<core::PadOp>(op) && !isView(op);
}

class Scheduler {
public:
  Scheduler(Schedule &schedule, FunctionOpInterface function,
            ArrayRef<ElementsAttr> weights, unsigned fusionDivisor);

private:
  Value insertCopy(Value tensor, Operation *before);
  void overwrite(OpOperand &result, Value argument);
  void bindSignature(FunctionOpInterface function);
  void arrangeConvolution(core::ConvolutionOp convolution);
  void keepForMain(OpOperand &use);
  void allocate(Value tensor, Buffer::Role role, int64_t number);
  void place(Operation *op);
  bool isPlainCopy(Operation *op) const;
  SmallVector<std::pair<Value, View>> partsOf(Operation *op) const;
  void arrangeLeftOperand(Operation *op);
  void addSteps(Value tensor);
  void addStep(Step::Kind kind, Stage stage, Value tensor, View destination);

  Schedule &schedule;
  SizeAnalysis &sizes;
  Staging &staging;
  Layout &layout;
  DenseSet<Value> required;
  DenseMap<Value, int64_t> resultNumbers;
  DenseMap<Value, Value> weightCopies;
  DenseMap<Attribute, int64_t> weightNumbers;
  Fusion fusion;
};

/// A new name for `tensor`, which can be stored in a layout of its own.
Value Scheduler::insertCopy(Value tensor, Operation *before) {
  // A profile names a kernel after the op that it ends with.
  ImplicitLocOpBuilder b(
      tensor.getDefiningOp() ? tensor.getLoc() : before->getLoc(), before);
  RankedTensorType type = core::getTensorType(tensor);
  SmallVector<Value> dynamic;
  for (int64_t axis : llvm::seq(type.getRank()))
    if (type.isDynamicDim(axis)) {
      auto dim = core::DimOp::create(b, b.getIndexType(), tensor, axis);
      sizes.visit(dim);
      dynamic.push_back(dim);
    }
  auto copy = core::RefineOp::create(b, type, tensor, dynamic);
  sizes.visit(copy);
  required.insert(copy);
  return copy;
}

static Order statedOrder(Value tensor, Attribute attribute) {
  if (auto dense = dyn_cast_if_present<DenseI64ArrayAttr>(attribute))
    return Order(dense.asArrayRef());
  return rowMajor(core::getTensorType(tensor).getRank());
}

void Scheduler::overwrite(OpOperand &result, Value argument) {
  SmallVector<Operation *> scatters = findOverwrites(result.get(), argument);
  for (Operation *scatter : scatters) {
    Value tensor = scatter->getResult(0);
    layout.fix(tensor, layout.orderOf(argument));
    schedule.views[tensor] =
        std::make_unique<View>(View(*schedule.viewOf(argument)));
  }
  result.set(scatters.front()->getResult(0));
}

void Scheduler::bindSignature(FunctionOpInterface function) {
  for (BlockArgument argument : schedule.body.getArguments()) {
    if (!isTensor(argument))
      continue;
    unsigned number = argument.getArgNumber();
    layout.fix(argument, statedOrder(argument, function.getArgAttr(
                                                   number, core::kOrderAttr)));
    allocate(argument, Buffer::Role::Input, number);
  }
  // A result's copy joins the kernel that computes it, where there is one.
  Operation *terminator = schedule.body.getTerminator();
  for (OpOperand &result : terminator->getOpOperands()) {
    if (!isTensor(result.get()))
      continue;
    unsigned number = result.getOperandNumber();
    if (auto updates = function.getResultAttrOfType<IntegerAttr>(
            number, core::kUpdatesAttr)) {
      overwrite(result, schedule.body.getArgument(updates.getInt()));
      continue;
    }
    // What others read too is stored anyway, and can be so in the result.
    Operation *producer = result.get().getDefiningOp();
    if (producer && isPointwise(producer) && !result.get().hasOneUse() &&
        staging.stageOf(result.get()) == Stage::Main)
      required.insert(result.get());
    // The kernel runs where its last op stands, while its operands are cached.
    Value copy = insertCopy(result.get(),
                            producer ? producer->getNextNode() : terminator);
    layout.fix(copy, statedOrder(copy, function.getResultAttr(
                                           number, core::kOrderAttr)));
    resultNumbers[copy] = number;
    result.set(copy);
  }
}

void Scheduler::arrangeConvolution(core::ConvolutionOp convolution) {
  Value input = convolution.getInput();
  size_t rank = sizes.shapeOf(input).size();
  bool depthwise = isDepthwise(convolution);
  if (input.getDefiningOp() && isConstantPad(input.getDefiningOp()) &&
      (depthwise || estimate(sizes.shapeOf(input)[1]) >= kFewChannels))
    layout.fix(input, channelsLast(rank));
  if (!depthwise || convolution.getFilter().getType().getDimSize(1) != 1)
    return;
  Value filter = insertCopy(convolution.getFilter(), convolution);
  staging.visit(filter.getDefiningOp());
  Order featuresLast = rowMajor(rank);
  std::rotate(featuresLast.begin(), featuresLast.begin() + 1,
              featuresLast.end());
  layout.fix(filter, featuresLast);
  convolution.getFilterMutable().assign(filter);
}

/// The weights are gone after loading, so what a call reads of them is stored.
void Scheduler::keepForMain(OpOperand &use) {
  Value tensor = use.get();
  if (!staging.readsWeights(tensor) || required.contains(tensor))
    return;
  Operation *op = tensor.getDefiningOp();
  if (isWeight(op)) {
    Value &copy = weightCopies[tensor];
    if (!copy) {
      copy = insertCopy(tensor, op->getNextNode());
      staging.visit(copy.getDefiningOp());
    }
    use.set(copy);
  } else if (staging.isWorthKeeping(tensor) || !isFusible(op)) {
    required.insert(tensor);
  } else if (weightCopies.try_emplace(tensor).second) {
    for (OpOperand &operand : op->getOpOperands())
      keepForMain(operand);
  }
}

void Scheduler::allocate(Value tensor, Buffer::Role role, int64_t number) {
  const Shape &shape = sizes.shapeOf(tensor);
  size_t buffer =
      schedule.addBuffer({role, number, staging.stageOf(tensor),
                          core::getTensorType(tensor).getElementType(), shape});
  schedule.views[tensor] = std::make_unique<View>(
      View{buffer, 0, stridesOf(shape, layout.orderOf(tensor))});
}

/// Whether `op` makes a result of a stored tensor that has the same layout.
bool Scheduler::isPlainCopy(Operation *op) const {
  if (!resultNumbers.contains(op->getResult(0)))
    return false;
  Value source = op->getOperand(0), copy = op->getResult(0);
  const Shape &shape = sizes.shapeOf(copy);
  return fusion.stored.contains(source) && !source.hasOneUse() &&
         equals(sizes.shapeOf(source), shape) &&
         layout.orderOf(source) == layout.orderOf(copy);
}

/// The operands of a concatenation, a pad or a plain copy, and their places in
/// its result.
SmallVector<std::pair<Value, View>> Scheduler::partsOf(Operation *op) const {
  View view = *schedule.viewOf(op->getResult(0));
  SmallVector<std::pair<Value, View>> parts;
  if (auto concat = dyn_cast<core::ConcatOp>(op)) {
    for (Value input : concat.getInputs()) {
      parts.emplace_back(input, view);
      view.offset += sizes.shapeOf(input)[concat.getAxis()] *
                     view.strides[concat.getAxis()];
    }
  } else if (isConstantPad(op)) {
    auto pad = cast<core::PadOp>(op);
    view.offset +=
        view.distanceTo(sizes.sizesOf(pad.getStaticLow(), pad.getLow()));
    parts.emplace_back(pad.getInput(), view);
  } else if (isPlainCopy(op)) {
    parts.emplace_back(op->getOperand(0), view);
  }
  return parts;
}

/// Gives a stored tensor its memory, after its users have theirs. What goes
/// into a concatenation, a pad or a result is written there in the first place.
void Scheduler::place(Operation *op) {
  Value tensor = op->getResult(0);
  if (isWeight(op))
    allocate(tensor, Buffer::Role::Weight,
             weightNumbers.at(cast<core::ConstantOp>(op).getValue()));
  else if (resultNumbers.contains(tensor))
    allocate(tensor, Buffer::Role::Result, resultNumbers.at(tensor));
  else if (!schedule.viewOf(tensor))
    allocate(tensor, Buffer::Role::Temporary, 0);

  auto innermost = [&](Value of, const Order &order) {
    for (int64_t axis : llvm::reverse(order))
      if (!sizes.shapeOf(of)[axis].equals(1))
        return axis;
    return int64_t{0};
  };
  for (const auto &[part, view] : partsOf(op)) {
    Operation *producer = part.getDefiningOp();
    if (producer && !isWeight(producer) && !isConstantPad(producer) &&
        fusion.stored.contains(part) && !schedule.viewOf(part) &&
        staging.stageOf(part) == staging.stageOf(tensor) &&
        innermost(part, layout.orderOf(part)) ==
            innermost(part, layout.orderOf(tensor)))
      schedule.views[part] = std::make_unique<View>(view);
  }
}

/// The matmul template steps through its left operand by fixed strides, many
/// times over. An operand that does not lie well for that is copied first.
void Scheduler::arrangeLeftOperand(Operation *op) {
  // A copy costs about as much as a pass over this many columns.
  constexpr int64_t fewColumns = 32;
  Contraction contraction(op, sizes);
  Index k = anyIndex(contraction.depth);
  // The gradient of a filter sums along windows that are whole images. If they
  // are dynamic, it is known by its result, whose positions are not.
  constexpr int64_t smallImage = 7 * 7;
  int64_t channels = estimate(contraction.depth.front());
  int64_t window = estimate(product(contraction.depth)) / channels;
  bool isWide = window >= smallImage && window > channels &&
                (contraction.depth.back().isConstant() ||
                 sizes.shapeOf(op->getResult(0)).back().isConstant());
  Index index = contraction.lhsIndex(anyIndex(contraction.batches),
                                     anyIndex({contraction.rows}).front(), k);
  if (std::optional<Schedule::Location> at =
          schedule.locate(contraction.lhs(), index)) {
    auto strideAlong = [&](const Size &symbol) {
      return at->distance.coefficientOf(symbol);
    };
    auto liesWell = [&] {
      if (isWide)
        return estimate(*strideAlong(k.back())) < kFewChannels;
      return strideAlong(k.front())->equals(1) || channels < kFewChannels;
    };
    if (llvm::all_of(k, strideAlong) &&
        (liesWell() || estimate(contraction.columns) <= fewColumns))
      return;
  }
  Value copy = insertCopy(contraction.lhs(), op);
  if (staging.stageOf(contraction.lhs()) == Stage::Prepare)
    staging.visit(copy.getDefiningOp());
  layout.fix(copy, isa<core::MatmulOp>(op) || isWide
                       ? rowMajor(index.size())
                       : channelsLast(index.size()));
  allocate(copy, Buffer::Role::Temporary, 0);
  addSteps(copy);
  op->setOperand(0, copy);
}

void Scheduler::addStep(Step::Kind kind, Stage stage, Value tensor,
                        View destination) {
  if (llvm::any_of(sizes.shapeOf(tensor),
                   [](const Size &size) { return size.equals(0); }))
    return;
  Chain chain =
      kind == Step::Kind::Compute ? fusion.chains.lookup(tensor) : Chain();
  if (chain.anchor && isContraction(chain.anchor, staging))
    arrangeLeftOperand(chain.anchor);
  schedule.steps.push_back(
      {kind, stage, tensor, std::move(destination), std::move(chain)});
}

void Scheduler::addSteps(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  Stage stage = staging.stageOf(tensor);
  const View &view = *schedule.viewOf(tensor);
  for (const auto &[part, place] : partsOf(op)) {
    const View *own = schedule.viewOf(part);
    if (!own || own->buffer != place.buffer ||
        !own->offset.equals(place.offset))
      addStep(Step::Kind::Copy, stage, part, place);
  }
  if (isa<core::ScatterOp>(op) &&
      schedule.buffers[view.buffer].role != Buffer::Role::Input)
    addStep(Step::Kind::Copy, stage, op->getOperand(0), view);
  if (isConstantPad(op))
    addStep(Step::Kind::Border, stage, tensor, view);
  else if (!isa<core::ConcatOp>(op) && !isWeight(op) && !isPlainCopy(op))
    addStep(Step::Kind::Compute, stage, tensor, view);
}

Scheduler::Scheduler(Schedule &schedule, FunctionOpInterface function,
                     ArrayRef<ElementsAttr> weights, unsigned fusionDivisor)
    : schedule(schedule), sizes(schedule.sizes), staging(schedule.staging),
      layout(schedule.layout) {
  Block &body = schedule.body;
  for (auto [number, weight] : llvm::enumerate(weights))
    weightNumbers[weight] = number;
  for (Operation &op : body)
    staging.visit(&op);
  bindSignature(function);
  for (auto convolution : body.getOps<core::ConvolutionOp>())
    arrangeConvolution(convolution);

  for (Operation &op : body) {
    if (!makesTensor(&op) || staging.stageOf(op.getResult(0)) != Stage::Main)
      continue;
    for (OpOperand &operand : op.getOpOperands()) {
      // The template packs such an operand at load, and keeps only that.
      bool isPacked = isContraction(&op, staging) &&
                      operand.getOperandNumber() == 1 &&
                      staging.isWorthKeeping(operand.get());
      if (!isPacked)
        keepForMain(operand);
    }
  }

  fusion = fuse(body, required, sizes, staging, layout, fusionDivisor);
  SmallVector<Operation *> stored;
  for (Operation &op : body) {
    if (!makesTensor(&op))
      continue;
    layout.visit(&op);
    if (!fusion.stored.contains(op.getResult(0)))
      continue;
    layout.fix(op.getResult(0), layout.orderOf(op.getResult(0)));
    stored.push_back(&op);
  }
  for (Operation *op : llvm::reverse(stored))
    place(op);
  for (Operation *op : stored)
    addSteps(op->getResult(0));
}

Schedule::Schedule(Operation *function, ArrayRef<ElementsAttr> weights,
                   unsigned fusionDivisor)
    : body(function->getRegion(0).front()), sizes(body), layout(sizes) {
  Scheduler scheduler(*this, cast<FunctionOpInterface>(function), weights,
                      fusionDivisor);
}

} // namespace taper::codegen
