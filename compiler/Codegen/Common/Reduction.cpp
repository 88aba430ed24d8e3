#include "compiler/Codegen/Common/Reduction.h"

#include "compiler/Codegen/Common/Contraction.h"

using namespace mlir;

namespace taper::codegen {

Reduction::Reduction(Operation *op, const SizeAnalysis &sizes)
    : op(op), shape(sizes.shapeOf(op->getResult(0))) {
  if (auto reduce = dyn_cast<core::ReduceOp>(op)) {
    combiner = reduce.getCombiner();
    for (int64_t axis : reduce.getAxes())
      depth.push_back(sizes.shapeOf(reduce.getInput())[axis]);
  } else if (isa<core::MatmulOp>(op)) {
    depth = Contraction(op, sizes).depth;
  } else if (auto window = dyn_cast<core::WindowReduceOp>(op)) {
    combiner = window.getCombiner();
    depth.assign(window.getWindow().begin(), window.getWindow().end());
    strides = window.getStrides();
    dilations = window.getDilations();
  } else {
    auto convolution = cast<core::ConvolutionOp>(op);
    ArrayRef<Size> filter = sizes.shapeOf(convolution.getFilter());
    depth = filter.drop_front();
    strides = convolution.getStrides();
    dilations = convolution.getDilations();
    featuresPerGroup =
        floorDiv(filter.front(), static_cast<int64_t>(convolution.getGroups()));
  }
}

Order Reduction::orderDepth(const Layout &layout) const {
  auto reduce = dyn_cast<core::ReduceOp>(op);
  if (!reduce)
    return rowMajor(depth.size());
  Order order;
  ArrayRef<int64_t> axes = reduce.getAxes();
  for (int64_t axis : layout.orderOf(reduce.getInput()))
    if (const int64_t *found = llvm::find(axes, axis); found != axes.end())
      order.push_back(found - axes.begin());
  return order;
}

bool Reduction::slides() const {
  constexpr int64_t largestWindow = 256;
  return !strides.empty() && estimate(product(depth)) <= largestWindow;
}

Reduction::Factors Reduction::factorsAt(const Index &result,
                                        const Index &k) const {
  Index input = result;
  if (auto reduce = dyn_cast<core::ReduceOp>(op)) {
    for (auto [axis, at] : llvm::zip_equal(reduce.getAxes(), k))
      input.insert(input.begin() + axis, at);
    return {{reduce.getInput(), input}};
  }
  if (isa<core::MatmulOp>(op)) {
    Index rhs = result;
    input.back() = rhs.end()[-2] = k.front();
    return {{op->getOperand(0), input}, {op->getOperand(1), rhs}};
  }
  for (auto [axis, at] : llvm::enumerate(ArrayRef(k).take_back(strides.size())))
    input[axis + 2] = result[axis + 2] * strides[axis] + at * dilations[axis];
  if (isa<core::WindowReduceOp>(op))
    return {{op->getOperand(0), input}};
  input[1] = floorDiv(result[1], featuresPerGroup) * depth.front() + k.front();
  Index filter = {result[1]};
  llvm::append_range(filter, k);
  return {{op->getOperand(0), input}, {op->getOperand(1), filter}};
}

} // namespace taper::codegen
