#include "compiler/Codegen/Common/Contraction.h"

#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

bool isDepthwise(Operation *op) {
  auto convolution = dyn_cast<core::ConvolutionOp>(op);
  return convolution && convolution.getGroups() > 1 &&
         convolution.getFilter().getType().getDimSize(1) == 1;
}

bool isContraction(Operation *op) {
  return isa<core::MatmulOp, core::ConvolutionOp>(op) && !isDepthwise(op);
}

Contraction::Contraction(Operation *op, const SizeAnalysis &sizes) : op(op) {
  // Sizes come from the right operand where they can: a frozen one is packed
  // at load, when no dynamic size is known.
  ArrayRef<Size> right = sizes.shapeOf(rhs());
  const Shape &result = sizes.shapeOf(op->getResult(0));
  if (auto convolution = dyn_cast<core::ConvolutionOp>(op)) {
    batches = {static_cast<int64_t>(convolution.getGroups())};
    pixels = result;
    pixels.erase(pixels.begin() + 1);
    rows = product(pixels);
    columns = floorDiv(right.front(), batches.front());
    depth = right.drop_front();
    return;
  }
  batches = right.drop_back(2);
  rows = result[result.size() - 2];
  columns = right.back();
  depth = {right[right.size() - 2]};
}

static Index join(Index batch, const Size &row, const Size &column) {
  batch.insert(batch.end(), {row, column});
  return batch;
}

Index Contraction::lhsIndex(const Index &batch, const Size &row,
                            const Index &k) const {
  auto convolution = dyn_cast<core::ConvolutionOp>(op);
  if (!convolution)
    return join(batch, row, k.front());
  Index index = delinearise(row, pixels);
  for (size_t axis = 1; axis < index.size(); ++axis)
    index[axis] = index[axis] * convolution.getStrides()[axis - 1] +
                  k[axis] * convolution.getDilations()[axis - 1];
  index.insert(index.begin() + 1, batch.front() * depth.front() + k.front());
  return index;
}

Index Contraction::rhsIndex(const Index &batch, const Index &k,
                            const Size &column) const {
  if (isa<core::MatmulOp>(op))
    return join(batch, k.front(), column);
  Index index = k;
  index.insert(index.begin(), batch.front() * columns + column);
  return index;
}

Index Contraction::resultIndex(const Index &batch, const Size &row,
                               const Size &column) const {
  if (isa<core::MatmulOp>(op))
    return join(batch, row, column);
  Index index = delinearise(row, pixels);
  index.insert(index.begin() + 1, batch.front() * columns + column);
  return index;
}

} // namespace taper::codegen
