// Operators that allocate a tensor, or change only how it sees its memory.
#include "device/Memory.h"
#include "device/Registration.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>

namespace taper::device {

using std::optional;

static at::ScalarType checkOptions(optional<at::ScalarType> dtype,
                                   optional<at::Layout> layout,
                                   optional<at::Device> device,
                                   optional<bool> isPinned) {
  TORCH_CHECK_NOT_IMPLEMENTED(layout.value_or(at::kStrided) == at::kStrided,
                              "Taper has only strided tensors, not ", *layout);
  TORCH_CHECK(!isPinned.value_or(false), "only CPU tensors can be pinned");
  checkIndex(device.value_or(getDevice()).index());
  return c10::dtype_or_default(dtype);
}

static at::Tensor empty(at::IntArrayRef sizes, optional<at::ScalarType> dtype,
                        optional<at::Layout> layout,
                        optional<at::Device> device, optional<bool> isPinned,
                        optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(
      sizes, &getAllocator(),
      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      checkOptions(dtype, layout, device, isPinned), format);
}

static at::Tensor emptyStrided(at::IntArrayRef sizes, at::IntArrayRef strides,
                               optional<at::ScalarType> dtype,
                               optional<at::Layout> layout,
                               optional<at::Device> device,
                               optional<bool> isPinned) {
  return allocate(sizes, strides,
                  checkOptions(dtype, layout, device, isPinned));
}

/// Grows the memory first, so that a failure leaves the tensor as it was.
static void reshapeMemory(const at::Tensor &self, at::IntArrayRef sizes,
                          at::IntArrayRef strides, int64_t offset) {
  at::detail::check_size_nonnegative(sizes);
  bool isDense = strides.data() == nullptr;
  size_t bytes = isDense ? at::detail::computeStorageNbytesContiguous(
                               sizes, self.itemsize(), offset)
                         : at::detail::computeStorageNbytes(
                               sizes, strides, self.itemsize(), offset);
  if (bytes > self.storage().nbytes() && c10::multiply_integers(sizes) != 0)
    at::detail::getPrivateUse1Hooks().resizePrivateUse1Bytes(self.storage(),
                                                             bytes);
  c10::TensorImpl &tensor = *self.unsafeGetTensorImpl();
  tensor.set_storage_offset(offset);
  if (isDense)
    tensor.set_sizes_contiguous(sizes);
  else
    tensor.set_sizes_and_strides(sizes, strides);
}

static const at::Tensor &resize(const at::Tensor &self, at::IntArrayRef sizes,
                                optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve,
              "resize_ cannot preserve a memory format");
  if (self.sizes() != sizes)
    reshapeMemory(self, sizes, {}, self.storage_offset());
  if (format)
    self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): ATen's signature.
  return self;
}

static at::Tensor &setStorage(at::Tensor &self, at::Storage storage,
                              int64_t offset, at::IntArrayRef sizes,
                              at::IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides,
                              /*check_offset_in_bounds=*/false);
  reshapeMemory(self, sizes, strides, offset);
  return self;
}

static at::Tensor &setEmpty(at::Tensor &self) {
  at::Storage none(at::Storage::use_byte_size_t(), 0, &getAllocator(),
                   /*resizable=*/true);
  return setStorage(self, std::move(none), 0, {0}, {});
}

/// These kernels of the CPU read no element, and keep a tensor's device.
static void runAsOnCpu(const c10::OperatorHandle &handle, c10::Stack *stack) {
  handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

/// `Module.to` keeps a parameter's identity, and so tied weights, only if this
/// lets it take the other tensor's memory.
static bool canShareIdentity(const at::Tensor &self, const at::Tensor &from) {
  const at::Tensor &other = isOnDevice(self) ? from : self;
  return isOnDevice(other) ||
         other.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(
             c10::DispatchKeySet(c10::DispatchKey::CPU));
}

void registerMetadata(torch::Library &library) {
  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(canShareIdentity));
  // There is one stream.
  library.impl("record_stream", [](at::Tensor &, c10::Stream) {});
  // `nn.TransformerEncoder` asks this to learn whether it may go on with nested
  // tensors, which the device lacks.
  library.impl("_nested_tensor_from_mask_left_aligned",
               [](const at::Tensor &, const at::Tensor &) { return false; });
  library.impl("empty.memory_format", TORCH_FN(empty));
  library.impl("empty_strided", TORCH_FN(emptyStrided));
  library.impl("resize_", TORCH_FN(resize));
  library.impl("set_", TORCH_FN(setEmpty));
  library.impl("set_.source_Storage_storage_offset", TORCH_FN(setStorage));
  library.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  library.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  library.impl("view", [](const at::Tensor &self, at::IntArrayRef sizes) {
    return at::native::view(self, sizes);
  });
  for (const char *name :
       {"is_set_to", "set_.source_Storage", "set_.source_Tensor", "unfold",
        "view_as_complex", "view_as_real"})
    library.impl(name,
                 torch::CppFunction::makeFromBoxedFunction<&runAsOnCpu>());
}

} // namespace taper::device
