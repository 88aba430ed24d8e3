// Autocast, with the lists of operators that PyTorch keeps for CUDA.
#include "device/Registration.h"

#include <ATen/autocast_mode.h>

namespace taper::device {

// PyTorch's lists name these without their namespace.
using at::IntArrayRef;
using at::Scalar;
using at::ScalarType;
using at::Tensor;

void registerAutocast() {
  constexpr auto key = c10::DispatchKey::AutocastPrivateUse1;
  openLibrary("_", key).fallback(torch::CppFunction::makeFallthrough());
  // PyTorch's macros need this name.
  torch::Library &m = openLibrary("aten", key);

#define NARROW(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define WIDEN(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define WIDEN_RESULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define PROMOTE(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
  AT_FORALL_LOWER_PRECISION_FP(NARROW)
  AT_FORALL_FP32(WIDEN)
  AT_FORALL_FP32_SET_OPT_DTYPE(WIDEN_RESULT)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(
      KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(PROMOTE)
  // CUDA refuses this one, and the CPU does as here.
  WIDEN(binary_cross_entropy)
}

} // namespace taper::device
