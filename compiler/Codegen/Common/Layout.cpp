#include "compiler/Codegen/Common/Layout.h"

#include "compiler/Codegen/Common/Indexing.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

Order rowMajor(size_t rank) {
  return llvm::to_vector_of<int64_t>(llvm::seq(rank));
}

Shape permute(const Shape &byAxis, const Order &order) {
  Shape inOrder;
  for (int64_t axis : order)
    inOrder.push_back(byAxis[axis]);
  return inOrder;
}

Shape unpermute(const Shape &inOrder, const Order &order) {
  Shape byAxis(order.size());
  for (auto [axis, entry] : llvm::zip_equal(order, inOrder))
    byAxis[axis] = entry;
  return byAxis;
}

Order byFallingStride(const Shape &strides) {
  Order order = rowMajor(strides.size());
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::pair(-estimate(strides[axis]), axis);
  });
  return order;
}

Order channelsLast(size_t rank) {
  Order order = rowMajor(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape stridesOf(const Shape &shape, const Order &order) {
  Shape strides(shape.size());
  Size stride = 1;
  for (int64_t axis : llvm::reverse(order)) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Layout::Strides Layout::dense(Value tensor, const Order &order) const {
  Strides strides(order.size());
  double stride = 1;
  for (int64_t axis : llvm::reverse(order)) {
    strides[axis] = stride;
    stride *= estimate(sizes.shapeOf(tensor)[axis]);
  }
  return strides;
}

void Layout::fix(Value tensor, const Order &order) {
  fixed[tensor] = order;
  hints[tensor] = dense(tensor, order);
}

/// Whether the hints rank every axis that matters.
bool Layout::isComplete(Value tensor) const {
  return llvm::all_of(
      llvm::zip_equal(sizes.shapeOf(tensor), hints.at(tensor)),
      [](auto axis) { return get<0>(axis).equals(1) || get<1>(axis) > 0; });
}

Order Layout::orderOf(Value tensor) const {
  if (auto found = fixed.find(tensor); found != fixed.end())
    return found->second;
  const Shape &shape = sizes.shapeOf(tensor);
  Order order = rowMajor(shape.size());
  if (!isComplete(tensor))
    return order;
  const Strides &strides = hints.at(tensor);
  // An axis of 1 has the stride of the axis outside it.
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::tuple(-strides[axis], shape[axis].equals(1), axis);
  });
  return order;
}

void Layout::visit(Operation *op) {
  Value result = op->getResult(0);
  if (fixed.contains(result))
    return;
  Strides strides = infer(op);
  hints[result] = std::move(strides);
  if (!isView(op) && isComplete(result)) {
    strides = dense(result, orderOf(result));
    hints[result] = std::move(strides);
  }
}

/// The strides of the reshape as a view of its input, if there is such a view.
Layout::Strides Layout::inferReshape(Value input, Value result) const {
  const Shape &from = sizes.shapeOf(input), &to = sizes.shapeOf(result);
  Strides strides(to.size());
  for (ReshapeGroup group : groupReshape(from, to)) {
    std::optional<double> innermost, expected;
    for (size_t axis = group.inputEnd; axis-- > group.inputBegin;) {
      if (from[axis].equals(1))
        continue;
      double stride = hints.at(input)[axis];
      if (expected && *expected != stride)
        return dense(result, rowMajor(to.size()));
      innermost = innermost.value_or(stride);
      expected = stride * estimate(from[axis]);
    }
    double stride = innermost.value_or(1);
    for (size_t axis = group.resultEnd; axis-- > group.resultBegin;) {
      strides[axis] = stride;
      stride *= estimate(to[axis]);
    }
  }
  return strides;
}

Layout::Strides Layout::infer(Operation *op) const {
  Value result = op->getResult(0);
  size_t rank = sizes.shapeOf(result).size();
  if (auto constant = dyn_cast<core::ConstantOp>(op);
      constant && isa<SplatElementsAttr>(constant.getValue()))
    return Strides(rank, 0);
  if (isa<core::ConstantOp, core::IotaOp, core::FromScalarOp, core::MatmulOp,
          core::CompositeOp>(op))
    return dense(result, rowMajor(rank));
  if (isa<core::ConvolutionOp>(op))
    return dense(result, channelsLast(rank));
  if (isa<core::ReshapeOp>(op))
    return inferReshape(op->getOperand(0), result);

  if (isPointwise(op) || isa<core::ConcatOp>(op)) {
    // The largest operand with an order of its own decides.
    Value best = op->getOperand(0);
    auto merit = [&](Value tensor) {
      return std::pair(isComplete(tensor),
                       estimate(product(sizes.shapeOf(tensor))));
    };
    for (Value operand : op->getOperands())
      if (isa<RankedTensorType>(operand.getType()) &&
          merit(operand) > merit(best))
        best = operand;
    return hints.at(best);
  }

  Strides input = hints.at(op->getOperand(0)), strides;
  if (auto transpose = dyn_cast<core::TransposeOp>(op)) {
    for (int64_t axis : transpose.getPermutation())
      strides.push_back(input[axis]);
    return strides;
  }
  if (auto broadcast = dyn_cast<core::BroadcastOp>(op)) {
    strides.assign(rank, 0);
    for (auto [size, stride, axis] : llvm::zip_equal(
             sizes.shapeOf(broadcast.getInput()), input, broadcast.getAxes()))
      strides[axis] = size.equals(1) ? 0 : stride;
    return strides;
  }
  if (auto reduce = dyn_cast<core::ReduceOp>(op)) {
    for (int64_t axis : llvm::reverse(reduce.getAxes()))
      input.erase(input.begin() + axis);
  } else if (auto gather = dyn_cast<core::GatherOp>(op)) {
    // The indices' axes take the place of the innermost axis they look up.
    double stride = std::numeric_limits<double>::infinity();
    for (int64_t axis : llvm::reverse(gather.getAxes())) {
      stride = std::min(stride, std::max(input[axis], 1.0));
      input.erase(input.begin() + axis);
    }
    for (; input.size() < rank; stride *= 1.01)
      input.insert(input.begin() + gather.getPosition(), stride);
  }
  return input;
}

} // namespace taper::codegen
