#include "compiler/Codegen/Common/Indexing.h"

#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

bool equals(const Index &lhs, const Index &rhs) {
  return std::ranges::equal(lhs, rhs, &Size::equals);
}

Index anyIndex(const Shape &shape) {
  Index index;
  for (const Size &size : shape)
    index.push_back(Size::symbol(Size(0), size - 1));
  return index;
}

Index join(Index batch, const Size &row, const Size &column) {
  batch.insert(batch.end(), {row, column});
  return batch;
}

Size linearise(ArrayRef<Size> index, ArrayRef<Size> shape) {
  Size position;
  for (auto [at, size] : llvm::zip_equal(index, shape))
    position = position * size + at;
  return position;
}

Index delinearise(const Size &position, ArrayRef<Size> shape) {
  Index index;
  Size outer;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size.equals(1)) {
      index.emplace_back(0);
      continue;
    }
    Size quotient = floorDiv(position, product(shape.drop_front(axis + 1)));
    index.push_back(quotient - outer * size);
    outer = quotient;
  }
  return index;
}

std::vector<ReshapeGroup> groupReshape(const Shape &input,
                                       const Shape &result) {
  // Groups are split off the inner end, where sizes are most often static.
  std::vector<ReshapeGroup> groups;
  size_t inputEnd = input.size(), resultEnd = result.size();
  Size inputCount = 1;
  for (size_t i = input.size(); i-- > 1;) {
    inputCount *= input[i];
    Size resultCount = 1;
    for (size_t j = resultEnd; j-- > 1;) {
      resultCount *= result[j];
      if (!resultCount.equals(inputCount))
        continue;
      groups.push_back({i, inputEnd, j, resultEnd});
      inputEnd = i;
      resultEnd = j;
      inputCount = 1;
      break;
    }
  }
  groups.push_back({0, inputEnd, 0, resultEnd});
  std::ranges::reverse(groups);
  return groups;
}

static Index reshapeIndex(const Index &index, const Shape &from,
                          const Shape &to) {
  Index moved;
  for (ReshapeGroup group : groupReshape(from, to)) {
    size_t count = group.inputEnd - group.inputBegin;
    Size position = linearise(ArrayRef(index).slice(group.inputBegin, count),
                              ArrayRef(from).slice(group.inputBegin, count));
    llvm::append_range(
        moved, delinearise(position, ArrayRef(to).slice(
                                         group.resultBegin,
                                         group.resultEnd - group.resultBegin)));
  }
  return moved;
}

bool makesTensor(Operation *op) {
  return op->getNumResults() == 1 &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

bool isPointwise(Operation *op) {
  return isa<core::CastOp, core::BitcastOp, core::GuardOp>(op) ||
         core::getElementwiseKind(op);
}

bool isView(Operation *op) {
  if (auto pad = dyn_cast<core::PadOp>(op))
    return pad.getMode() != core::PadMode::Constant;
  return isa<core::RefineOp, core::ReshapeOp, core::TransposeOp,
             core::BroadcastOp, core::SliceOp, core::ReverseOp>(op);
}

bool isRearrangement(Operation *op, const SizeAnalysis &sizes) {
  if (auto broadcast = dyn_cast<core::BroadcastOp>(op))
    return product(sizes.shapeOf(broadcast.getInput()))
        .equals(product(sizes.shapeOf(broadcast)));
  return isa<core::RefineOp, core::ReshapeOp, core::TransposeOp>(op);
}

SmallVector<Operation *> findOverwrites(Value result, Value original) {
  SmallVector<Operation *> scatters;
  auto readsElements = [](Operation *user) { return !isa<core::DimOp>(user); };
  while (result != original) {
    Operation *op = result.getDefiningOp();
    if (!isa_and_present<core::ScatterOp, core::RefineOp>(op))
      return {};
    if (isa<core::ScatterOp>(op))
      scatters.push_back(op);
    result = op->getOperand(0);
    if (!scatters.empty() &&
        llvm::count_if(result.getUsers(), readsElements) > 1)
      return {};
  }
  return scatters;
}

static Size unpad(core::PadMode mode, const Size &at, const Size &size) {
  if (mode == core::PadMode::Circular)
    return mod(at + size, size);
  if (mode == core::PadMode::Replicate)
    return min(max(at, 0), size - 1);
  Size distance = max(at, -at);
  return min(distance, 2 * (size - 1) - distance);
}

Index toInput(Operation *view, const Index &index, const SizeAnalysis &sizes) {
  const Shape &input = sizes.shapeOf(view->getOperand(0));
  const Shape &result = sizes.shapeOf(view->getResult(0));
  if (isa<core::ReshapeOp>(view))
    return reshapeIndex(index, result, input);

  Index moved = index;
  if (auto transpose = dyn_cast<core::TransposeOp>(view)) {
    for (auto [at, axis] : llvm::zip_equal(index, transpose.getPermutation()))
      moved[axis] = at;
  } else if (auto broadcast = dyn_cast<core::BroadcastOp>(view)) {
    moved.clear();
    for (auto [size, axis] : llvm::zip_equal(input, broadcast.getAxes()))
      moved.push_back(size.equals(1) ? Size(0) : index[axis]);
  } else if (auto slice = dyn_cast<core::SliceOp>(view)) {
    Shape starts = sizes.sizesOf(slice.getStaticStarts(), slice.getStarts());
    for (auto [at, start, step] :
         llvm::zip_equal(moved, starts, slice.getSteps()))
      at = start + at * step;
  } else if (auto reverse = dyn_cast<core::ReverseOp>(view)) {
    for (int64_t axis : reverse.getAxes())
      moved[axis] = input[axis] - 1 - index[axis];
  } else if (auto pad = dyn_cast<core::PadOp>(view)) {
    Shape low = sizes.sizesOf(pad.getStaticLow(), pad.getLow());
    for (size_t axis = 0; axis < index.size(); ++axis)
      if (!input[axis].equals(result[axis]))
        moved[axis] =
            unpad(pad.getMode(), index[axis] - low[axis], input[axis]);
  }
  return moved;
}

Index toResult(Operation *rearrangement, const Index &index,
               const SizeAnalysis &sizes) {
  if (isa<core::RefineOp>(rearrangement))
    return index;
  if (auto transpose = dyn_cast<core::TransposeOp>(rearrangement)) {
    Index moved;
    for (int64_t axis : transpose.getPermutation())
      moved.push_back(index[axis]);
    return moved;
  }
  return reshapeIndex(index, sizes.shapeOf(rearrangement->getOperand(0)),
                      sizes.shapeOf(rearrangement->getResult(0)));
}

namespace {

/// What gathers and scatters have in common.
struct Lookup {
  ArrayRef<int64_t> axes;
  int64_t position, rank;

  template <typename Op>
  static Lookup describe(Op op) {
    return {op.getAxes(), static_cast<int64_t>(op.getPosition()),
            core::getTensorType(op.getIndices().front()).getRank()};
  }

  static Lookup of(Operation *op) {
    auto gather = dyn_cast<core::GatherOp>(op);
    return gather ? describe(gather) : describe(cast<core::ScatterOp>(op));
  }
};

} // namespace

Index toIndices(Operation *op, const Index &index) {
  Lookup lookup = Lookup::of(op);
  return ArrayRef(index).slice(lookup.position, lookup.rank);
}

Index toIndexed(Operation *op, const Index &index, const Index &lookedUp) {
  Lookup lookup = Lookup::of(op);
  Index moved = index;
  auto first = moved.begin() + lookup.position;
  moved.erase(first, first + lookup.rank);
  for (auto [axis, at] : llvm::zip_equal(lookup.axes, lookedUp))
    moved.insert(moved.begin() + axis, at);
  return moved;
}

} // namespace taper::codegen
