#include "device/Memory.h"

#include "device/Kernels.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CachingDeviceAllocator.h>

namespace taper::device {

using runtime::DType;

void checkIndex(c10::DeviceIndex index) {
  TORCH_CHECK(index <= 0, "there is no device taper:", int(index),
              "; the only one is taper:0");
}

static std::atomic<bool> hasAllocated = false;

std::string getTarget() {
  runtime::Gpu *gpu = getHardware().getGpu();
  return gpu ? gpu->getTarget() : "cpu";
}

std::string setTarget(const std::string &target) {
  if (target == getTarget())
    return {};
  if (hasAllocated || countKernels())
    return "the device has been used on " + getTarget() +
           ", and cannot move to " + target +
           "; call set_target before making a tensor there";
  if (target == "cpu") {
    runtime::getEagerDevice() = &runtime::getCpuDevice();
    return {};
  }
  // The runtime takes its kernels for strided copies from any program.
  std::string error = getCompiler()->loadEmptyProgram(target);
  if (error.empty())
    runtime::getEagerDevice() =
        runtime::createGpuDevice(**runtime::Gpu::open(target)).release();
  return error;
}

void check(const runtime::Status &status) {
  if (!status.failed())
    return;
  const std::string &message = status.error().message;
  TORCH_CHECK_WITH(OutOfMemoryError,
                   !message.starts_with(runtime::kOutOfMemory), message);
  TORCH_CHECK(false, message);
}

static c10::DataPtr toDataPtr(runtime::Buffer buffer) {
  void *data = buffer.release();
  return {
      data, data,
      [](void *data) { runtime::BufferDeleter{getHardware().getGpu()}(data); },
      getDevice()};
}

namespace {

class Allocator final : public c10::DeviceAllocator {
public:
  c10::DataPtr allocate(size_t bytes) override {
    runtime::Expected<runtime::Buffer> buffer = getHardware().allocate(bytes);
    check(buffer);
    hasAllocated.store(true, std::memory_order_relaxed);
    return toDataPtr(std::move(*buffer));
  }

  void copy_data(void *to, const void *from, size_t bytes) const override {
    runtime::Gpu *gpu = getHardware().getGpu();
    check(runtime::Queue{gpu}.copyBytes(from, gpu, to, gpu, int64_t(bytes)));
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override { getHardware().releaseCache(); }
  void recordStream(const c10::DataPtr &, c10::Stream) override {}

  c10::CachingDeviceAllocator::DeviceStats
  getDeviceStats(c10::DeviceIndex index) override {
    checkIndex(index);
    auto read = [](const runtime::Tally &tally) {
      int64_t current = tally.current, added = tally.added;
      return c10::CachingAllocator::Stat{current, tally.peak, added,
                                         added - current + tally.start};
    };
    const runtime::MemoryUsage &usage = getHardware().getUsage();
    c10::CachingDeviceAllocator::DeviceStats stats;
    // The first of each is for all pools.
    stats.allocation[0] = stats.active[0] = read(usage.buffers);
    stats.allocated_bytes[0] = stats.active_bytes[0] =
        stats.requested_bytes[0] = read(usage.bytes);
    auto &reserved = stats.reserved_bytes[0];
    reserved.current =
        usage.bytes.current + int64_t(getHardware().getCachedBytes());
    reserved.peak = std::max(reserved.current, usage.peakReserved.load());
    return stats;
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    checkIndex(index);
    return getHardware().getFreeAndTotalBytes();
  }

  void resetAccumulatedStats(c10::DeviceIndex index) override {
    checkIndex(index);
    getHardware().getUsage().resetTotals();
  }
  void resetPeakStats(c10::DeviceIndex index) override {
    checkIndex(index);
    getHardware().getUsage().resetPeaks();
  }
};

} // namespace

c10::Allocator &getAllocator() {
  static Allocator &allocator = *new Allocator;
  return allocator;
}

at::Tensor adopt(runtime::Result result, const runtime::TensorSpec &spec) {
  c10::Storage storage(c10::Storage::use_byte_size_t(),
                       *getDenseBytes(spec.dtype, result.sizes),
                       toDataPtr(std::move(result.data)), &getAllocator(),
                       /*resizable=*/true);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      c10::scalarTypeToTypeMeta(fromRuntime(spec.dtype)));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      at::IntArrayRef(result.sizes),
      at::IntArrayRef(runtime::getDenseStrides(result.sizes, spec.order, 1)));
  return tensor;
}

at::Tensor allocate(at::IntArrayRef sizes, at::IntArrayRef strides,
                    at::ScalarType dtype) {
  return at::detail::empty_strided_generic(
      sizes, strides, &getAllocator(),
      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), dtype);
}

/// In the order of `runtime::DType`.
static constexpr at::ScalarType kDTypes[] = {
    at::kBool,   at::kChar,        at::kShort,        at::kInt,
    at::kLong,   at::kByte,        at::kUInt16,       at::kUInt32,
    at::kUInt64, at::kHalf,        at::kBFloat16,     at::kFloat,
    at::kDouble, at::kComplexHalf, at::kComplexFloat, at::kComplexDouble};
static_assert(std::size(kDTypes) == size_t(DType::Complex128) + 1);

std::optional<DType> toRuntime(at::ScalarType dtype) {
  const auto *found = std::ranges::find(kDTypes, dtype);
  if (found == std::end(kDTypes))
    return std::nullopt;
  return DType(found - kDTypes);
}

at::ScalarType fromRuntime(DType dtype) { return kDTypes[size_t(dtype)]; }

void copyElements(const at::Tensor &from, const at::Tensor &to) {
  // Every dtype that programs lack has one byte.
  DType dtype = toRuntime(to.scalar_type()).value_or(DType::UInt8);
  int64_t bytes = to.element_size();
  TORCH_CHECK_NOT_IMPLEMENTED(bytes == getElementBytes(dtype),
                              "Taper cannot copy tensors of ",
                              to.scalar_type());
  at::DimVector fromStrides(from.strides()), toStrides(to.strides());
  for (size_t axis = 0; axis < toStrides.size(); ++axis) {
    fromStrides[axis] *= bytes;
    toStrides[axis] *= bytes;
  }
  std::span sizes(to.sizes().data(), to.sizes().size());
  runtime::TensorView target = {dtype, sizes, toStrides.data(),
                                to.mutable_data_ptr()};
  runtime::TensorView source = {dtype, sizes, fromStrides.data(),
                                const_cast<void *>(from.const_data_ptr())};
  source.gpu = getGpu(from);
  target.gpu = getGpu(to);
  check(getHardware().copy(source, target));
}

} // namespace taper::device
