// Brings the operands of an elementwise call to as few axes as will do, so that
// one kernel serves most ranks and layouts.
#pragma once

#include <ATen/core/Tensor.h>

namespace taper::device {

/// A tensor as a kernel sees it. Strides count elements.
struct Geometry {
  at::DimVector sizes, strides;
};

class Broadcast {
public:
  /// The result takes the order of `destination`, if that has its shape.
  Broadcast(at::ArrayRef<at::Tensor> operands, const at::Tensor *destination);

  /// Whether `tensor` lies as the result does.
  bool fits(const at::Tensor &tensor) const;

  /// As PyTorch's own kernels would lay it out.
  Geometry result;
  /// Over axes in which the result is row-major. A 0-d operand stays 0-d, since
  /// it promotes otherwise.
  c10::SmallVector<Geometry, 3> merged;
  /// Each of them is 0-d, or a dense vector of the result's length.
  bool isFlat = false;

private:
  void flatten(at::ArrayRef<at::Tensor> operands);
  void merge(at::ArrayRef<at::Tensor> operands, at::IntArrayRef order);
};

} // namespace taper::device
