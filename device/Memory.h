// Tensors in the device's memory.
#pragma once

#include "runtime/Device.h"

#include <ATen/core/Tensor.h>

namespace taper::device {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

inline runtime::Device &getHardware() { return *runtime::getEagerDevice(); }
/// As `taper.compile` takes it.
std::string getTarget();
/// Tensors and kernels are tied to their target, so it can change only before
/// there are any. Gives why it cannot, or else nothing.
std::string setTarget(const std::string &target);
/// Throws if it is a failure.
void check(const runtime::Status &status);

inline c10::Device getDevice() { return {kDeviceType, 0}; }
inline bool isOnDevice(const at::Tensor &tensor) {
  return tensor.is_privateuseone();
}

/// Refuses any index but the one device's.
void checkIndex(c10::DeviceIndex index);

c10::Allocator &getAllocator();

/// Makes a tensor of a result.
at::Tensor adopt(runtime::Result result, const runtime::TensorSpec &spec);
at::Tensor allocate(at::IntArrayRef sizes, at::IntArrayRef strides,
                    at::ScalarType dtype);

/// Nothing for a dtype that programs do not take from PyTorch.
std::optional<runtime::DType> toRuntime(at::ScalarType dtype);
at::ScalarType fromRuntime(runtime::DType dtype);

/// Whose memory holds a tensor, or null for the host's.
inline runtime::Gpu *getGpu(const at::Tensor &tensor) {
  return isOnDevice(tensor) ? getHardware().getGpu() : nullptr;
}

/// Copies the elements as they are stored, whatever the dtype. The two have one
/// dtype and shape, and one of them may be on the CPU.
void copyElements(const at::Tensor &from, const at::Tensor &to);

} // namespace taper::device
