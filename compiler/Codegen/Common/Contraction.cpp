#include "compiler/Codegen/Common/Contraction.h"

#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

bool isDepthwise(Operation *op) {
  auto convolution = dyn_cast<core::ConvolutionOp>(op);
  if (!convolution || convolution.getGroups() == 1)
    return false;
  ArrayRef<int64_t> filter = convolution.getFilter().getType().getShape();
  return filter[1] == 1 || std::cmp_equal(filter[0], convolution.getGroups());
}

/// `fromEnd` is 1 for the columns of the result, and 2 for its rows.
static bool isThin(Operation *op, int64_t fromEnd) {
  auto matmul = dyn_cast<core::MatmulOp>(op);
  return matmul && isa<FloatType>(matmul.getType().getElementType()) &&
         matmul.getType().getShape().end()[-fromEnd] == 1;
}

bool hasOneColumn(Operation *op) { return isThin(op, 1); }

bool isContraction(Operation *op, const Staging &staging) {
  if (!isa<core::MatmulOp, core::ConvolutionOp>(op) || isDepthwise(op) ||
      hasOneColumn(op))
    return false;
  return !isThin(op, 2) || staging.isWorthKeeping(op->getOperand(1));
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
