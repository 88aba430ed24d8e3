#include "device/Broadcast.h"

#include <ATen/ExpandUtils.h>

#include <numeric>

namespace taper::device {

/// Along an axis of `shape`; 0 where the tensor is broadcast.
static int64_t getStride(const at::Tensor &tensor, at::IntArrayRef shape,
                         int64_t axis) {
  int64_t own = axis - (std::ssize(shape) - tensor.dim());
  return own < 0 || tensor.sizes()[own] != shape[axis] ? 0
                                                       : tensor.strides()[own];
}

/// The axes from the innermost out. Of two, the first tensor that strides along
/// both decides.
static at::DimVector orderAxes(at::ArrayRef<at::Tensor> tensors,
                               at::IntArrayRef shape) {
  auto isOutside = [&](int64_t lhs, int64_t rhs) -> std::optional<bool> {
    for (const at::Tensor &tensor : tensors) {
      int64_t left = getStride(tensor, shape, lhs);
      int64_t right = getStride(tensor, shape, rhs);
      if (left && right && (left != right || shape[lhs] > shape[rhs]))
        return left >= right;
    }
    return std::nullopt;
  };
  at::DimVector order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (size_t next = 1; next < order.size(); ++next)
    for (size_t moving = next, other = next; other-- > 0;) {
      std::optional<bool> swaps = isOutside(order[other], order[moving]);
      if (swaps == false)
        break;
      if (swaps)
        std::swap(order[other], order[std::exchange(moving, other)]);
    }
  return order;
}

void Broadcast::flatten(at::ArrayRef<at::Tensor> operands) {
  isFlat = true;
  int64_t length = c10::multiply_integers(result.sizes);
  for (const at::Tensor &operand : operands)
    merged.push_back(operand.dim() ? Geometry{{length}, {1}} : Geometry());
}

void Broadcast::merge(at::ArrayRef<at::Tensor> operands,
                      at::IntArrayRef order) {
  // From the innermost out: the innermost axis of each group, and its length.
  at::DimVector axes, lengths;
  for (int64_t axis : order) {
    if (result.sizes[axis] == 1)
      continue;
    auto continues = [&](const at::Tensor &operand) {
      return getStride(operand, result.sizes, axis) ==
             getStride(operand, result.sizes, axes.back()) * lengths.back();
    };
    if (axes.empty() || !std::ranges::all_of(operands, continues)) {
      axes.push_back(axis);
      lengths.push_back(1);
    }
    lengths.back() *= result.sizes[axis];
  }

  merged.resize(operands.size());
  isFlat = axes.size() == 1;
  for (size_t group = axes.size(); group-- > 0;) {
    auto stridesAlong = [&](const at::Tensor &operand) {
      return getStride(operand, result.sizes, axes[group]);
    };
    // If all repeat an element, one must still give the result its length.
    bool lacksLength = std::ranges::none_of(operands, stridesAlong);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i].dim())
        continue;
      int64_t stride = stridesAlong(operands[i]);
      bool isLong = stride || std::exchange(lacksLength, false);
      merged[i].sizes.push_back(isLong ? lengths[group] : 1);
      merged[i].strides.push_back(stride);
      isFlat &= stride == 1;
    }
  }
}

Broadcast::Broadcast(at::ArrayRef<at::Tensor> operands,
                     const at::Tensor *destination) {
  const at::Tensor *first = nullptr;
  bool areAlike = true;
  for (const at::Tensor &operand : operands) {
    if (!operand.dim())
      continue;
    if (!first) {
      first = &operand;
      result.sizes = operand.sizes();
    } else if (operand.sizes() != at::IntArrayRef(result.sizes)) {
      result.sizes = at::infer_size_dimvector(result.sizes, operand.sizes());
      areAlike = false;
    }
    areAlike &= operand.is_contiguous();
  }
  if (destination && destination->sizes() != at::IntArrayRef(result.sizes))
    destination = nullptr;
  areAlike &= !destination || destination->is_contiguous();

  at::DimVector order(result.sizes.size());
  if (areAlike) {
    std::iota(order.rbegin(), order.rend(), 0);
  } else {
    c10::SmallVector<at::Tensor, 4> deciding(operands);
    if (destination)
      deciding.insert(deciding.begin(), *destination);
    order = orderAxes(deciding, result.sizes);
  }
  result.strides.resize(order.size());
  int64_t stride = 1;
  for (int64_t axis : order) {
    result.strides[axis] = stride;
    stride *= std::max<int64_t>(result.sizes[axis], 1);
  }
  if (areAlike || c10::multiply_integers(result.sizes) <= 1)
    flatten(operands);
  else
    merge(operands, order);
}

bool Broadcast::fits(const at::Tensor &tensor) const {
  if (tensor.sizes() != at::IntArrayRef(result.sizes))
    return false;
  for (size_t axis = 0; axis < result.sizes.size(); ++axis)
    if (result.sizes[axis] > 1 &&
        tensor.strides()[axis] != result.strides[axis])
      return false;
  return true;
}

} // namespace taper::device
