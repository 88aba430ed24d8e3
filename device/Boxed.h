// The kernels that PyTorch's dispatcher calls for defined operators.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace taper::device {

/// `name` is as "aten.add.Tensor".
torch::CppFunction makeDefinedKernel(const std::string &name);

/// Nothing if neither the operator nor its functional twin is among the
/// `defined` ones, which are sorted.
std::optional<torch::CppFunction>
makeKernel(const c10::OperatorHandle &handle,
           const std::vector<std::string> &defined);

} // namespace taper::device
