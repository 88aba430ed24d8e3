#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::lowering {

/// The same data, with each core axis renamed.
static View relabel(View view, ArrayRef<int64_t> names) {
  for (int64_t &axis : view.axes)
    if (axis >= 0)
      axis = names[axis];
  return view;
}

static View lower(TosaBuilder &b, core::TransposeOp op) {
  return relabel(b.views.at(op.getInput()),
                 invertPermutationVector(op.getPermutation()));
}

static View lower(TosaBuilder &b, core::BroadcastOp op) {
  return relabel(b.views.at(op.getInput()), op.getAxes());
}

static View lower(TosaBuilder &b, core::ReshapeOp op) {
  ArrayRef<int64_t> from = getShape(op.getInput()), to = getShape(op);
  // Adding and dropping axes of size 1 keeps the layout.
  auto isLong = [](int64_t size) { return size != 1; };
  bool keepsAxes = llvm::equal(llvm::make_filter_range(from, isLong),
                               llvm::make_filter_range(to, isLong));
  // Of several dynamic sizes, one may grow at the cost of another.
  bool isAmbiguous = llvm::count_if(to, isDynamic) > 1;
  Ints names(from.size(), -1);
  size_t next = 0;
  if (!keepsAxes)
    return {b.reshape(b.get(op.getInput()), to), getAxes(op)};
  for (auto [axis, size] : llvm::enumerate(from)) {
    if (size == 1)
      continue;
    while (to[next] == 1)
      ++next;
    if (isAmbiguous && isDynamic(size) &&
        getSizeKey(op.getInput(), axis) != getSizeKey(op, next))
      return b.refuse("TOSA cannot reshape to more than one dynamic size", op);
    names[axis] = next++;
  }
  return relabel(b.views.at(op.getInput()), names);
}

static View lower(TosaBuilder &b, core::RefineOp op) {
  if (op.getType() == op.getInput().getType())
    return b.views.at(op.getInput());
  return {b.reshape(b.get(op.getInput()), getShape(op)), getAxes(op)};
}

/// Whether an op keeps the size of each axis that is dynamic in its result.
static bool keepsDynamicSizes(Operation *op) {
  Value input = op->getOperand(0), result = op->getResult(0);
  return llvm::all_of(getAxes(result), [&](int64_t axis) {
    return !isDynamic(getShape(result)[axis]) ||
           getSizeKey(input, axis) == getSizeKey(result, axis);
  });
}

/// A long run is the sum of a row and a column, which keeps the module small.
static Value countTo(TosaBuilder &b, int64_t count) {
  constexpr int64_t kLongestLiteral = 1 << 16;
  if (count <= kLongestLiteral)
    return b.constant(
        b.getI32TensorAttr(llvm::to_vector(llvm::seq<int32_t>(count))));
  int64_t columns = int64_t(1) << (llvm::Log2_64(count) / 2);
  int64_t rows = llvm::divideCeilSigned(count, columns);
  auto run = [&](int64_t length, ArrayRef<int64_t> sizes) {
    return b.reshape(countTo(b, length), sizes);
  };
  Value column = run(rows, {rows, 1}), row = run(columns, {1, columns});
  Value all =
      b.map("add", {b.map("mul", {column, b.like(column, columns)}), row});
  return b.slice(b.reshape(all, {rows * columns}), {0}, {count});
}

static View lower(TosaBuilder &b, core::IotaOp op) {
  if (!op.getType().hasStaticShape())
    return b.refuse("TOSA cannot count up to a dynamic size", op);
  return {
      b.castTo(countTo(b, getShape(op)[0]), b.target.getHeld(getElement(op))),
      {0}};
}

/// Keeps the first element and every `step`th after it, as the first column of
/// rows of that length.
static Value thin(TosaBuilder &b, Value x, int64_t axis, int64_t step) {
  Ints sizes(getShape(x));
  int64_t count = llvm::divideCeilSigned(sizes[axis], step);
  int64_t rows = multiply({multiply(ArrayRef(sizes).take_front(axis)), count});
  int64_t inner = multiply(ArrayRef(sizes).drop_front(axis + 1));
  sizes[axis] = count * step;
  x = b.pad(x, Ints(sizes.size(), 0), sizes, b.splat(0, getElement(x)));
  x = b.slice(b.reshape(x, {rows, step, inner}), {0, 0, 0}, {rows, 1, inner});
  sizes[axis] = count;
  return b.reshape(x, sizes);
}

static View lower(TosaBuilder &b, core::SliceOp op) {
  if (!keepsDynamicSizes(op))
    return b.refuse("TOSA cannot slice to a dynamic size", op);
  Ints order = b.getOrder(op.getInput());
  Ints sizes = applyPermutation(getShape(op), order), spans;
  Ints steps = applyPermutation(op.getSteps(), order);
  for (auto [size, step] : llvm::zip_equal(sizes, steps))
    spans.push_back(isDynamic(size) ? size : (size - 1) * step + 1);
  Value x = b.slice(b.get(op.getInput(), order),
                    applyPermutation(op.getStaticStarts(), order), spans);
  for (int64_t axis : getAxes(x))
    if (spans[axis] != sizes[axis])
      x = thin(b, x, axis, steps[axis]);
  return {x, order};
}

static View lower(TosaBuilder &b, core::ReverseOp op) {
  auto [x, axes] = b.views.at(op.getInput());
  for (auto [place, axis] : llvm::enumerate(axes))
    if (llvm::is_contained(op.getAxes(), axis))
      x = b.op("reverse", getShape(x), getElement(x), x,
               b.getNamedAttr("axis", b.getI32IntegerAttr(place)));
  return {x, axes};
}

static View lower(TosaBuilder &b, core::PadOp op) {
  for (auto [from, to] : llvm::zip_equal(getShape(op.getInput()), getShape(op)))
    if (isDynamic(from) != isDynamic(to) || !keepsDynamicSizes(op))
      return b.refuse("TOSA cannot pad an axis of dynamic size", op);
  Ints order = b.getOrder(op.getInput());
  Value x = b.get(op.getInput(), order), filler = b.get(op.getValue());
  Ints low = applyPermutation(op.getStaticLow(), order);
  Ints sizes = applyPermutation(getShape(op), order);
  if (matchPattern(op.getValue(), m_Constant()))
    return {b.pad(x, low, sizes, filler), order};
  // Without the dynamic extension, TOSA pads only with a constant.
  Ints inner(getShape(x)), outer(sizes);
  llvm::replace(inner, ShapedType::kDynamic, int64_t(1));
  llvm::replace(outer, ShapedType::kDynamic, int64_t(1));
  Value inside = b.pad(b.splat(1, b.getI1Type(), inner), low, outer,
                       b.splat(0, b.getI1Type()));
  Value padded = b.pad(x, low, sizes, b.splat(0, getElement(x)));
  return {b.map("select",
                {inside, padded, b.reshape(filler, Ints(sizes.size(), 1))}),
          order};
}

static Value concat(TosaBuilder &b, ArrayRef<Value> parts, int64_t axis) {
  constexpr size_t kLongestList = 64; // At level 8k.
  if (parts.size() == 1)
    return parts[0];
  if (size_t half = parts.size() / 2; parts.size() > kLongestList)
    return concat(b,
                  {concat(b, parts.take_front(half), axis),
                   concat(b, parts.drop_front(half), axis)},
                  axis);
  Ints sizes(getShape(parts[0]));
  for (Value part : parts.drop_front()) {
    int64_t size = getShape(part)[axis];
    sizes[axis] = isDynamic(size) || isDynamic(sizes[axis])
                      ? ShapedType::kDynamic
                      : sizes[axis] + size;
  }
  return b.op("concat", sizes, getElement(parts[0]), parts,
              b.getNamedAttr("axis", b.getI32IntegerAttr(axis)));
}

static View lower(TosaBuilder &b, core::ConcatOp op) {
  Ints order = b.getCommonOrder(op.getInputs());
  SmallVector<Value> parts;
  for (Value input : op.getInputs())
    parts.push_back(b.get(input, order));
  Value joined = concat(b, parts, invertPermutationVector(order)[op.getAxis()]);
  return {b.reshape(joined, applyPermutation(getShape(op), order)), order};
}

/// TOSA gathers the rows of a matrix, so the indexed axes become one.
static View lower(TosaBuilder &b, core::GatherOp op) {
  ArrayRef<int64_t> from = getShape(op.getInput());
  Value row;
  int64_t rows = 1;
  for (auto [axis, tensor] : llvm::zip_equal(op.getAxes(), op.getIndices())) {
    Value index = b.get(tensor);
    Value size = b.reshape(b.getSize(op.getInput(), axis),
                           Ints(getShape(index).size(), 1));
    Value last = isDynamic(from[axis]) ? b.map("sub", {size, b.like(size, 1)})
                                       : b.like(size, from[axis] - 1);
    index =
        b.map("minimum", {b.map("maximum", {index, b.like(index, 0)}), last});
    row = row ? b.map("add", {b.map("mul", {row, size}), index}) : index;
    rows = multiply({rows, from[axis]});
  }

  int64_t position = op.getPosition(), indexRank = getShape(row).size();
  Ints order(op.getAxes());
  Ints axes = llvm::to_vector(llvm::seq(position, position + indexRank));
  int64_t kept = 0;
  for (int64_t axis : getAxes(op.getInput()))
    if (!llvm::is_contained(op.getAxes(), axis)) {
      order.push_back(axis);
      axes.push_back(kept < position ? kept : kept + indexRank);
      ++kept;
    }

  Value table = b.get(op.getInput(), order);
  Type element = getElement(table);
  if (element.isInteger(1))
    table = b.castTo(table, b.getI8Type());
  int64_t count = multiply(getShape(row));
  int64_t width = multiply(getShape(table).drop_front(op.getAxes().size()));
  Value result =
      b.op("gather", {1, count, width}, getElement(table),
           {b.reshape(table, {1, rows, width}), b.reshape(row, {1, count})});
  return {b.reshape(b.castTo(result, element),
                    applyPermutation(getShape(op), axes)),
          axes};
}

/// Only one with `kDistinctAttr` is left.
static View lower(TosaBuilder &b, core::ScatterOp op) {
  auto addBatch = [&](Value tensor) {
    Value x = b.get(tensor);
    Ints sizes = {1};
    llvm::append_range(sizes, getShape(x));
    return b.reshape(
        getElement(x).isInteger(1) ? b.castTo(x, b.getI8Type()) : x, sizes);
  };
  Value table = addBatch(op.getInput());
  Value result =
      b.op("scatter", getShape(table), getElement(table),
           {table, addBatch(op.getIndices()[0]), addBatch(op.getUpdates())});
  return {b.castTo(b.reshape(result, getShape(op)),
                   b.target.getHeld(getElement(op))),
          getAxes(op)};
}

static View lower(TosaBuilder &b, core::DimOp op) {
  return {b.getSize(op.getInput(), op.getAxis()), {}};
}

std::optional<View> lowerMovement(TosaBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, std::optional<View>>(op)
      .Case<core::TransposeOp, core::BroadcastOp, core::ReshapeOp, core::IotaOp,
            core::SliceOp, core::ReverseOp, core::PadOp, core::ConcatOp,
            core::GatherOp, core::ScatterOp, core::RefineOp, core::DimOp>(
          [&](auto typed) { return lower(b, typed); })
      .Case(
          [&](core::FromScalarOp from) { return b.views.at(from.getInput()); })
      .Case([&](core::ToScalarOp to) { return View{b.get(to.getInput()), {}}; })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace taper::lowering
