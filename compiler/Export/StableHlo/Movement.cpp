// Sources, and the ops that move elements without computing.
#include "compiler/Export/StableHlo/HloBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::stablehlo {

static Value lowerConstant(HloBuilder &b, core::ConstantOp op) {
  auto dense = dyn_cast<DenseElementsAttr>(op.getValue());
  if (!dense || !dense.isSplat())
    return b.constant(op.getValue());
  return b.broadcast(b.scalar(dense.getSplatValue<TypedAttr>()),
                     b.resultSizes(op));
}

//===-- Slices and padding ------------------------------------------------===//

static Value slice(HloBuilder &b, Value x, Sizes starts, ArrayRef<Size> sizes,
                   ArrayRef<int64_t> steps) {
  Sizes limits;
  for (auto [axis, start, size, step] : llvm::enumerate(starts, sizes, steps)) {
    // An empty slice may start anywhere in core, but not in StableHLO.
    if (size.value)
      start = b.minimum(b.maximum(start, 0), b.sizeOf(x, axis));
    Size span = b.subtract(b.multiply(size, step), step - 1);
    limits.push_back(b.add(start, step == 1 ? span : b.maximum(span, 0)));
  }
  auto type = RankedTensorType::get(getShape(sizes), elementOf(x));
  if (isStatic(starts) && isStatic(limits))
    return b.op("slice", x, type,
                {b.ints("start_indices", getShape(starts)),
                 b.ints("limit_indices", getShape(limits)),
                 b.ints("strides", steps)});
  if (isStatic(sizes) &&
      llvm::all_of(steps, [](int64_t n) { return n == 1; })) {
    HloBuilder::Values operands{x};
    for (Size start : starts)
      operands.push_back(b.valueOf(start));
    return b.op("dynamic_slice", operands, type,
                b.ints("slice_sizes", getShape(sizes)));
  }
  return b.op("real_dynamic_slice",
              {x, b.pack(starts), b.pack(limits),
               b.pack(Sizes(steps.begin(), steps.end()))},
              type);
}

static Value reverse(HloBuilder &b, Value x, ArrayRef<int64_t> axes) {
  if (axes.empty())
    return x;
  return b.op("reverse", x, x.getType(), b.ints("dimensions", axes));
}

/// Pads one axis with elements of `x`.
static Value padAxis(HloBuilder &b, core::PadMode mode, Value x, int64_t axis,
                     Size low, Size high) {
  Sizes whole = b.sizesOf(x);
  Size length = whole[axis];
  auto take = [&](Size start, Size count) {
    Sizes starts(whole.size(), 0), sizes = whole;
    starts[axis] = start;
    sizes[axis] = count;
    return slice(b, x, starts, sizes, Axes(whole.size(), 1));
  };
  auto border = [&](Size count, bool isLow) {
    if (mode == core::PadMode::Circular)
      return take(isLow ? b.subtract(length, count) : 0, count);
    Size last = b.subtract(length, 1);
    if (mode == core::PadMode::Reflect)
      return reverse(b, take(isLow ? 1 : b.subtract(last, count), count), axis);
    Sizes sizes = whole;
    sizes[axis] = count;
    return b.broadcast(take(isLow ? 0 : last, b.minimum(length, 1)), sizes,
                       otherAxes(whole.size(), {}));
  };
  HloBuilder::Values parts;
  if (!low.is(0))
    parts.push_back(border(low, /*isLow=*/true));
  parts.push_back(x);
  if (!high.is(0))
    parts.push_back(border(high, /*isLow=*/false));
  return b.concatenate(parts, axis);
}

static Value lowerPad(HloBuilder &b, core::PadOp op) {
  Value x = b[op.getInput()];
  Sizes low = b.mix(op.getStaticLow(), op.getLow()), high = b.resultSizes(op);
  for (auto [size, before, length] : llvm::zip_equal(high, low, b.sizesOf(x)))
    size = b.subtract(b.subtract(size, length), before);
  if (op.getMode() != core::PadMode::Constant) {
    for (auto [axis, before, after] : llvm::enumerate(low, high))
      x = padAxis(b, op.getMode(), x, axis, before, after);
    return x;
  }
  Type type = convertType(op.getType());
  Value value = b[op.getValue()];
  Sizes interior(low.size(), 0);
  if (!isStatic(low) || !isStatic(high))
    return b.op("dynamic_pad",
                {x, value, b.pack(low), b.pack(high), b.pack(interior)}, type);
  return b.op("pad", {x, value}, type,
              {b.ints("edge_padding_low", getShape(low)),
               b.ints("edge_padding_high", getShape(high)),
               b.ints("interior_padding", getShape(interior))});
}

//===-- Gather and scatter ------------------------------------------------===//

/// One index tensor stays as it is; more are stacked along a new last axis.
static Value stack(HloBuilder &b, ValueRange indices) {
  if (indices.size() == 1)
    return indices.front();
  Sizes sizes = b.sizesOf(indices.front());
  sizes.push_back(1);
  HloBuilder::Values parts;
  for (Value index : indices)
    parts.push_back(b.reshape(index, sizes));
  return b.concatenate(parts, sizes.size() - 1);
}

/// The axes of a gather's result that come from its input.
static Axes getWindowAxes(int64_t count, int64_t position, int64_t indexRank) {
  Axes axes;
  for (int64_t axis = 0; axis < count; ++axis)
    axes.push_back(axis < position ? axis : axis + indexRank);
  return axes;
}

Value emitGather(HloBuilder &b, Value input, ValueRange indices,
                 ArrayRef<int64_t> axes, int64_t position) {
  ArrayRef<int64_t> indexShape = core::getTensorType(indices[0]).getShape();
  Sizes window = b.sizesOf(input);
  Axes shape;
  for (int64_t axis : otherAxes(rankOf(input), axes))
    shape.push_back(window[axis].known);
  Axes offsets = getWindowAxes(shape.size(), position, indexShape.size());
  shape.insert(shape.begin() + position, indexShape.begin(), indexShape.end());
  for (int64_t axis : axes)
    window[axis] = b.minimum(window[axis], 1);
  auto type = RankedTensorType::get(shape, elementOf(input));
  NamedAttribute numbers(
      "dimension_numbers",
      b.dimensionNumbers("gather",
                         {{"offset_dims", offsets},
                          {"collapsed_slice_dims", Axes(axes)},
                          {"start_index_map", Axes(axes)}},
                         "index_vector_dim = " +
                             std::to_string(indexShape.size())));
  Value starts = stack(b, indices);
  if (!isStatic(window))
    return b.op("dynamic_gather", {input, starts, b.pack(window)}, type,
                numbers);
  return b.op("gather", {input, starts}, type,
              {numbers, b.ints("slice_sizes", getShape(window))});
}

static Value lowerGather(HloBuilder &b, core::GatherOp op) {
  Value input = b[op.getInput()];
  if (llvm::is_contained(op.getInput().getType().getShape(), 0))
    return b.broadcast(b.scalar(0, elementOf(input)), b.resultSizes(op));
  return emitGather(b, input, b[op.getIndices()], op.getAxes(),
                    op.getPosition());
}

/// StableHLO's scatter: it drops an update that is out of bounds, and applies
/// the others in any order.
static Value scatter(HloBuilder &b, Value input, Value updates,
                     ValueRange indices, ArrayRef<int64_t> axes,
                     int64_t position, std::optional<core::Combiner> combiner) {
  int64_t indexRank = rankOf(indices.front());
  Axes window = getWindowAxes(rankOf(input) - axes.size(), position, indexRank);
  Attribute numbers =
      b.dimensionNumbers("scatter",
                         {{"update_window_dims", window},
                          {"inserted_window_dims", Axes(axes)},
                          {"scatter_dims_to_operand_dims", Axes(axes)}},
                         "index_vector_dim = " + std::to_string(indexRank));
  Operation *result = b.createOp(
      "scatter", {input, stack(b, indices), updates}, input.getType(),
      {{"scatter_dimension_numbers", numbers}}, /*regions=*/1);
  Type element = convertType(elementOf(input));
  if (combiner)
    fillCombiner(b, result->getRegion(0), *combiner, elementOf(input));
  else
    b.fill(result->getRegion(0), {element, element},
           [](ValueRange pair) { return HloBuilder::Values{pair[1]}; });
  return result->getResult(0);
}

/// Whether each entry of `indices` is the last to name its position in a tensor
/// of the sizes `bounds`.
static Value isLastUpdate(HloBuilder &b, ValueRange indices,
                          ArrayRef<Size> bounds) {
  Sizes sizes = b.sizesOf(indices.front());
  Size count = 1;
  for (Size size : sizes)
    count = b.multiply(count, size);
  Value order = b.reshape(b.iota(count, 0), sizes);
  Axes axes = otherAxes(bounds.size(), {});
  Value last = scatter(b, b.broadcast(b.valueOf(0), bounds), order, indices,
                       axes, 0, core::Combiner::Max);
  return b.compare("EQ", emitGather(b, last, indices, axes, 0), order);
}

static Value lowerScatter(HloBuilder &b, core::ScatterOp op) {
  Value input = b[op.getInput()];
  if (llvm::is_contained(op.getUpdates().getType().getShape(), 0))
    return input;
  HloBuilder::Values indices = b[op.getIndices()];
  Sizes bounds;
  for (auto [index, axis] : llvm::zip_equal(indices, op.getAxes())) {
    bounds.push_back(b.sizeOf(input, axis));
    index = b.op("clamp",
                 {b.valueOf(0), index, b.valueOf(b.subtract(bounds.back(), 1))},
                 index.getType());
  }
  Value &first = indices.front();
  RankedTensorType type = core::getTensorType(first);
  if (!op.getCombiner() &&
      (!type.hasStaticShape() || type.getNumElements() > 1))
    first = b.op("select",
                 {isLastUpdate(b, indices, bounds), first, b.like(first, -1)});
  return scatter(b, input, b[op.getUpdates()], indices, op.getAxes(),
                 op.getPosition(), op.getCombiner());
}

Value lowerMovement(HloBuilder &b, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](core::ConstantOp op) { return lowerConstant(b, op); })
      .Case([&](core::IotaOp op) { return b.iota(b.resultSizes(op), 0); })
      .Case([&](core::RefineOp op) { return b[op.getInput()]; })
      .Case([&](core::ReshapeOp op) {
        return b.reshape(b[op.getInput()], b.resultSizes(op));
      })
      .Case([&](core::TransposeOp op) {
        return b.op("transpose", b[op.getInput()], convertType(op.getType()),
                    b.ints("permutation", op.getPermutation()));
      })
      .Case([&](core::BroadcastOp op) {
        return b.broadcast(b[op.getInput()], b.resultSizes(op), op.getAxes());
      })
      .Case([&](core::SliceOp op) {
        Sizes starts = b.mix(op.getStaticStarts(), op.getStarts());
        return slice(b, b[op.getInput()], starts, b.resultSizes(op),
                     op.getSteps());
      })
      .Case([&](core::ReverseOp op) {
        return reverse(b, b[op.getInput()], op.getAxes());
      })
      .Case([&](core::PadOp op) { return lowerPad(b, op); })
      .Case([&](core::ConcatOp op) {
        return b.concatenate(b[op.getInputs()], op.getAxis());
      })
      .Case([&](core::GatherOp op) { return lowerGather(b, op); })
      .Case([&](core::ScatterOp op) { return lowerScatter(b, op); })
      .Default([](Operation *) { return Value(); });
}

} // namespace taper::stablehlo
