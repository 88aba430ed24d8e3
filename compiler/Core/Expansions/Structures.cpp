#include "compiler/Core/Expansions/Expansions.h"
#include "compiler/Core/Expansions/Term.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::core {

using Ints = SmallVector<int64_t>;

//===-- Notation ----------------------------------------------------------===//

Term reshape(Term x, ArrayRef<int64_t> shape) {
  return x.create<ReshapeOp>(x.type().clone(shape), x.value, x.batch(shape));
}

Term transpose(Term x, ArrayRef<int64_t> order) {
  return x.create<TransposeOp>(
      x.type().clone(applyPermutation(x.shape(), order)), x.value, order);
}

Term broadcast(Term x, ArrayRef<int64_t> axes, ArrayRef<int64_t> shape) {
  return x.create<BroadcastOp>(x.type().clone(shape), x.value, axes,
                               x.batch(shape));
}

Term slice(Term x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Ints shape = x.shape(), starts(shape.size(), 0), steps(shape.size(), 1);
  shape[axis] = count;
  starts[axis] = start;
  steps[axis] = step;
  return x.create<SliceOp>(x.type().clone(shape), x.value, ValueRange(), starts,
                           steps, x.batch(shape));
}

Term concat(ArrayRef<Term> parts, int64_t axis) {
  Ints shape = parts[0].shape();
  shape[axis] = 0;
  SmallVector<Value> values;
  for (const Term &part : parts) {
    shape[axis] += part.shape()[axis];
    if (part.shape()[axis])
      values.push_back(part.value);
  }
  return parts[0].create<ConcatOp>(parts[0].type().clone(shape), values, axis,
                                   parts[0].batch(shape));
}

Term reduce(Combiner combiner, Term x, int64_t axis) {
  Ints shape = x.shape();
  shape.erase(shape.begin() + axis);
  return x.create<ReduceOp>(x.type().clone(shape), combiner, x.value,
                            Ints{axis});
}

static Term identity(Combiner combiner, Term x, ArrayRef<int64_t> shape) {
  return x.splat(getIdentity(combiner, x.element()), shape);
}

static Term combine(Combiner combiner, Term x, Term y) {
  return x.apply(toElementwise(combiner), y);
}

static Term padSpatial(Combiner combiner, Term x, ArrayRef<int64_t> low,
                       ArrayRef<int64_t> high) {
  Ints shape = x.shape(), offsets = {0, 0};
  llvm::append_range(offsets, low);
  for (size_t i = 0; i < low.size(); ++i)
    shape[i + 2] += low[i] + high[i];
  return x.create<PadOp>(x.type().clone(shape), PadMode::Constant, x.value,
                         identity(combiner, x, {}).value, ValueRange(), offsets,
                         x.batch(shape));
}

//===-- Expansions --------------------------------------------------------===//

static Term expand(PadOp op) {
  Term x = Term::operand(op, 0);
  for (auto [axis, low] : llvm::enumerate(op.getStaticLow())) {
    int64_t size = x.shape()[axis];
    int64_t high = op.getType().getDimSize(axis) - size - low;
    auto border = [&](int64_t count, bool isLow) {
      if (op.getMode() == PadMode::Circular || count == 0)
        return slice(x, axis, isLow ? size - count : 0, count);
      if (op.getMode() == PadMode::Reflect) {
        Term part = slice(x, axis, isLow ? 1 : size - 1 - count, count);
        return x.create<ReverseOp>(part.type(), part.value,
                                   Ints(1, static_cast<int64_t>(axis)));
      }
      Ints shape = x.shape();
      shape[axis] = count;
      return broadcast(slice(x, axis, isLow ? 0 : size - 1, 1),
                       llvm::to_vector(llvm::seq(x.type().getRank())), shape);
    };
    if (low || high)
      x = concat({border(low, true), x, border(high, false)}, axis);
  }
  return x;
}

/// Each round doubles the run of elements that every result covers.
static Term expand(ScanOp op) {
  Term x = Term::operand(op, 0).widened();
  int64_t axis = op.getAxis(), size = x.shape()[axis];
  for (int64_t run = 1; run < size; run *= 2)
    x = concat({slice(x, axis, 0, run),
                combine(op.getCombiner(), slice(x, axis, 0, size - run),
                        slice(x, axis, run, size - run))},
               axis);
  return x;
}

/// Combines the halves of each axis until one element is left.
static Term expand(ReduceOp op) {
  Term x = Term::operand(op, 0).widened();
  for (int64_t axis : op.getAxes())
    while (x.shape()[axis] > 1) {
      int64_t size = x.shape()[axis], half = size / 2;
      x = concat({combine(op.getCombiner(), slice(x, axis, 0, half),
                          slice(x, axis, half, half)),
                  slice(x, axis, 2 * half, size % 2)},
                 axis);
    }
  return reshape(x, op.getType().getShape());
}

/// Whether each of `places` is each of `targets`, and the number of the latter.
static std::pair<Term, Term> match(Term places, Term targets) {
  Ints shape = {places.shape()[0], targets.shape()[0]};
  return {equal(broadcast(places, {0}, shape), broadcast(targets, {1}, shape)),
          broadcast(targets.create<IotaOp>(targets.type(), ValueRange()), {1},
                    shape)};
}

static Term getLastHit(Term hits, Term which) {
  return reduce(Combiner::Max, where(hits, which, which.like(-1)), 1);
}

static Term combineHits(Combiner combiner, Term old, Term hits, Term rows) {
  Ints all = {old.shape()[0], rows.shape()[0], rows.shape()[1]};
  Term terms = where(broadcast(hits, {0, 1}, all), broadcast(rows, {1, 2}, all),
                     identity(combiner, rows, all));
  return combine(combiner, old, reduce(combiner, terms, 1));
}

static Term gatherRows(Term x, Term indices) {
  return x.create<GatherOp>(
      x.type().clone(Ints{indices.shape()[0], x.shape()[1]}), x.value,
      ValueRange(indices.value), Ints{0}, 0);
}

/// Compares every place with every index.
static Term scatterByPlace(std::optional<Combiner> combiner, Term old,
                           Term rows, Term targets) {
  auto [hits, which] =
      match(old.create<IotaOp>(targets.type().clone(Ints{old.shape()[0]}),
                               ValueRange()),
            targets);
  if (combiner)
    return combineHits(*combiner, old, hits, rows);
  Term last = getLastHit(hits, which);
  return where(broadcast(last < 0, {0}, old.shape()), old,
               gatherRows(rows, last));
}

/// Compares the indices with each other. The last of equal ones keeps its
/// place, and the others go to spare rows.
static Term scatterByIndex(std::optional<Combiner> combiner, Term old,
                           Term rows, Term targets) {
  auto [hits, which] = match(targets, targets);
  Term own = old.create<IotaOp>(targets.type(), ValueRange());
  int64_t places = old.shape()[0];
  Term distinct =
      where(equal(getLastHit(hits, which), own), targets, own + places);
  if (combiner)
    rows = combineHits(*combiner, gatherRows(old, targets), hits, rows);
  Term table = concat({old, rows}, 0);
  table = old.create<ScatterOp>(table.type(), table.value, rows.value,
                                ValueRange(distinct.value), Ints{0}, 0,
                                CombinerAttr());
  table.value.getDefiningOp()->setAttr(kDistinctAttr,
                                       UnitAttr::get(old.value.getContext()));
  return slice(table, 0, 0, places);
}

/// As updates to the rows of a matrix.
static Term expand(ScatterOp op) {
  Term input = Term::operand(op, 0), updates = Term::operand(op, 1);
  std::optional<Term> target;
  int64_t places = 1;
  for (auto [axis, value] : llvm::zip_equal(op.getAxes(), op.getIndices())) {
    int64_t size = input.shape()[axis];
    Term index{op, value};
    index = index.apply(Elementwise::Max, index.like(0))
                .apply(Elementwise::Min, index.like(size - 1));
    target = target ? *target * size + index : index;
    places *= size;
  }
  int64_t count = target->type().getNumElements();
  int64_t width = input.type().getNumElements() / places;

  auto withFirst = [](Term x, ArrayRef<int64_t> axes) {
    Ints order(axes);
    for (int64_t axis : llvm::seq(x.type().getRank()))
      if (!llvm::is_contained(axes, axis))
        order.push_back(axis);
    return order;
  };
  int64_t position = op.getPosition();
  Ints order = withFirst(input, op.getAxes());
  Ints indexAxes =
      llvm::to_vector(llvm::seq(position, position + target->type().getRank()));
  Term old = reshape(transpose(input, order), {places, width});
  Term rows = reshape(transpose(updates, withFirst(updates, indexAxes)),
                      {count, width});

  constexpr int64_t kFewPairs = 1024;
  bool isSparse = count < places && count * places > kFewPairs;
  Term result = (isSparse ? scatterByIndex : scatterByPlace)(
      op.getCombiner(), old, rows, reshape(*target, {count}));
  return transpose(reshape(result, applyPermutation(input.shape(), order)),
                   invertPermutationVector(order));
}

/// One axis at a time, since a box is a product of intervals.
static Term expand(WindowReduceOp op) {
  Term x = padSpatial(op.getCombiner(), Term::operand(op, 0).widened(),
                      op.getLow(), op.getHigh());
  for (auto [i, window] : llvm::enumerate(op.getWindow())) {
    auto tap = [&](int64_t offset) {
      return slice(x, i + 2, offset * op.getDilations()[i],
                   op.getType().getDimSize(i + 2), op.getStrides()[i]);
    };
    Term total = tap(0);
    for (int64_t offset = 1; offset < window; ++offset)
      total = combine(op.getCombiner(), total, tap(offset));
    x = total;
  }
  return x;
}

static Term expand(MatmulOp op) {
  Term lhs = Term::operand(op, 0).widened();
  Term rhs = Term::operand(op, 1).widened();
  Ints all = lhs.shape();
  all.push_back(rhs.shape().back());
  int64_t rank = lhs.type().getRank();
  Ints lhsAxes = llvm::to_vector(llvm::seq(rank)), rhsAxes = lhsAxes;
  ++rhsAxes[rank - 1];
  ++rhsAxes[rank - 2];
  return reduce(Combiner::Sum,
                broadcast(lhs, lhsAxes, all) * broadcast(rhs, rhsAxes, all),
                rank - 1);
}

/// A product of matrices, one of which holds a copy of the input for each tap.
static Term expand(ConvolutionOp op) {
  Term x = padSpatial(Combiner::Sum, Term::operand(op, 0), op.getLow(),
                      op.getHigh());
  Term filter = Term::operand(op, 1);
  ArrayRef<int64_t> shape = op.getType().getShape();
  Ints window(filter.type().getShape().drop_front(2));
  int64_t batch = shape[0], groups = op.getGroups();
  int64_t points = computeProduct(shape.drop_front(2));
  SmallVector<Term> taps;
  for (int64_t tap : llvm::seq(computeProduct(window))) {
    Term part = x;
    for (auto [i, offset] :
         llvm::enumerate(delinearize(tap, computeStrides(window))))
      part = slice(part, i + 2, offset * op.getDilations()[i], shape[i + 2],
                   op.getStrides()[i]);
    taps.push_back(reshape(part, {batch, x.shape()[1], 1, points}));
  }
  int64_t rows = shape[1] / groups;
  int64_t depth = filter.type().getNumElements() / shape[1];
  Term lhs = broadcast(reshape(filter, {groups, rows, depth}), {1, 2, 3},
                       {batch, groups, rows, depth});
  Term rhs = reshape(concat(taps, 2), {batch, groups, depth, points});
  return reshape(
      x.create<MatmulOp>(x.type().clone(Ints{batch, groups, rows, points}),
                         lhs.value, rhs.value),
      shape);
}

Value expandStructure(Operation *op) {
  if (auto pad = dyn_cast<PadOp>(op);
      pad && (pad.getValue() || !pad.getLow().empty()))
    return {};
  return TypeSwitch<Operation *, Value>(op)
      .Case<PadOp, ScanOp, ReduceOp, ScatterOp, WindowReduceOp, MatmulOp,
            ConvolutionOp>([](auto typed) {
        return expand(typed).to(typed.getType().getElementType()).value;
      })
      .Default(Value());
}

Value expandToPlane(Operation *op) {
  RankedTensorType type = getTensorType(op->getResult(0));
  if (!isa<ConvolutionOp, WindowReduceOp>(op) || type.getRank() != 3)
    return {};
  auto widen = [](ArrayRef<int64_t> shape) {
    return Ints{shape[0], shape[1], 1, shape[2]};
  };
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(
        operand.getType().isIndex()
            ? operand
            : reshape({op, operand}, widen(getTensorType(operand).getShape()))
                  .value);
  OpBuilder builder(op);
  Operation *plane = builder.clone(*op);
  plane->setOperands(operands);
  plane->getResult(0).setType(type.clone(widen(type.getShape())));
  for (StringRef name : {"window", "strides", "dilations", "low", "high"})
    if (auto list = op->getAttrOfType<DenseI64ArrayAttr>(name))
      plane->setAttr(name, builder.getDenseI64ArrayAttr(
                               {name != "low" && name != "high", list[0]}));
  return reshape({op, plane->getResult(0)}, type.getShape()).value;
}

Value expandGroups(Operation *op) {
  auto whole = dyn_cast<ConvolutionOp>(op);
  if (!whole || whole.getGroups() == 1)
    return {};
  Term x = Term::operand(op, 0), filter = Term::operand(op, 1);
  int64_t groups = whole.getGroups(), channels = filter.shape()[1];
  Ints shape(whole.getType().getShape());
  shape[1] /= groups;
  SmallVector<Term> parts;
  for (int64_t group : llvm::seq(groups))
    parts.push_back(x.create<ConvolutionOp>(
        x.type().clone(shape), slice(x, 1, group * channels, channels).value,
        slice(filter, 0, group * shape[1], shape[1]).value, whole.getStrides(),
        whole.getDilations(), whole.getLow(), whole.getHigh(), 1,
        x.batch(shape)));
  return concat(parts, 1).value;
}

Value expandEmptyOperands(Operation *op) {
  auto isEmpty = [](Value value) {
    auto tensor = dyn_cast<RankedTensorType>(value.getType());
    return tensor && tensor.getNumElements() == 0;
  };
  if (llvm::none_of(op->getOperands(), isEmpty) || isEmpty(op->getResult(0)))
    return {};
  Term x = Term::operand(op, 0);
  ArrayRef<int64_t> shape = getTensorType(op->getResult(0)).getShape();
  if (auto joined = dyn_cast<ConcatOp>(op)) {
    SmallVector<Term> parts;
    for (Value input : joined.getInputs())
      parts.push_back({op, input});
    return concat(parts, joined.getAxis()).value;
  }
  if (auto pad = dyn_cast<PadOp>(op))
    return broadcast({op, pad.getValue()}, {}, shape).value;
  if (isa<ScatterOp>(op))
    return x.value;
  auto combiner = op->getAttrOfType<CombinerAttr>("combiner");
  return identity(combiner ? combiner.getValue() : Combiner::Sum, x, shape)
      .value;
}

} // namespace taper::core
