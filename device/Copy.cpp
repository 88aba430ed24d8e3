// Copies to the device, from it and within it.
#include "device/Call.h"
#include "device/Registration.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_local_scalar_dense.h>
#include <ATen/ops/empty_like.h>

namespace taper::device {

/// The same memory, without the flags that conjugate or negate it.
static at::Tensor asStored(const at::Tensor &tensor) {
  at::Tensor stored = tensor.is_conj() ? tensor.conj() : tensor;
  return stored.is_neg() ? stored._neg_view() : stored;
}

static at::Tensor toHost(const at::Tensor &tensor) {
  at::Tensor copy = at::empty_like(tensor, tensor.options().device(at::kCPU));
  copyElements(tensor, copy);
  return copy;
}

/// A kernel has threads and vectors, but must be compiled.
static bool isWorthKernel(const at::Tensor &to, const at::Tensor &from) {
  constexpr int64_t fewElements = 16 << 10;
  return to.numel() > fewElements && to.is_non_overlapping_and_dense() &&
         from.is_non_overlapping_and_dense() && toRuntime(to.scalar_type());
}

/// False if the definition lacks these dtypes.
static bool copyByKernel(const at::Tensor &to, const at::Tensor &from) {
  static const Operator &op = *new Operator(
      "aten.copy_",
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", ""));
  c10::Stack stack = {to, from, false};
  try {
    runCall(op, stack);
  } catch (const Unsupported &) {
    return false;
  }
  return true;
}

/// Neither has flags, and they have one shape.
static void copyStored(const at::Tensor &to, const at::Tensor &from) {
  bool converts = to.scalar_type() != from.scalar_type();
  if (isOnDevice(to) && isOnDevice(from) &&
      (converts || isWorthKernel(to, from)) && copyByKernel(to, from))
    return;
  auto isReachable = [](const at::Tensor &tensor) {
    return isOnDevice(tensor) || tensor.is_cpu();
  };
  if (!converts && isReachable(to) && isReachable(from)) {
    // PyTorch cannot tell whether tensors with gaps overlap.
    copyElements(to.is_alias_of(from) ? from.clone() : from, to);
    return;
  }
  // The host converts what passes through it anyway.
  at::Tensor host = isOnDevice(from) ? toHost(from) : from.cpu();
  if (isOnDevice(to))
    copyElements(host.to(to.scalar_type()), to);
  else
    to.copy_(host);
}

static at::Tensor &copy(at::Tensor &self, const at::Tensor &source, bool) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      !source.is_meta() || self.is_meta(),
      "cannot copy out of a meta tensor: it has no data");
  if (self.is_same(source) || self.is_meta())
    return self;
  if (source._is_zerotensor())
    return self.zero_();
  at::assert_no_internal_overlap(self);
  at::assert_no_partial_overlap(self, source);
  if (source.is_complex() && !self.is_complex() &&
      self.scalar_type() != at::kBool) {
    TORCH_WARN_ONCE("Copying complex values to real ones drops their imaginary "
                    "parts");
  }
  at::Tensor from = asStored(source);
  if (from.is_complex() && source.is_conj() != self.is_conj())
    from = from.conj_physical();
  if (source.is_neg() != self.is_neg())
    from = from.neg();
  if (from.sizes() != self.sizes())
    from = from.expand(self.sizes());
  copyStored(asStored(self), from);
  return self;
}

static at::Scalar readItem(const at::Tensor &self) {
  return at::_local_scalar_dense(toHost(self));
}

void registerCopy(torch::Library &library) {
  library.impl("copy_", TORCH_FN(copy));
  library.impl("_local_scalar_dense", TORCH_FN(readItem));
  // PyTorch's fallback to the CPU writes its results back by this.
  library.impl("_copy_from_and_resize",
               [](const at::Tensor &from, const at::Tensor &to) -> at::Tensor {
                 return to.resize_(from.sizes()).copy_(from);
               });
  library.impl("_copy_from",
               [](const at::Tensor &from, const at::Tensor &to,
                  bool) -> at::Tensor { return to.copy_(from); });
}

} // namespace taper::device
