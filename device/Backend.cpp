// How PyTorch asks about the device itself. There is one, with one stream.
#include "device/Generator.h"
#include "device/Memory.h"
#include "device/Registration.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/AutogradState.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>

namespace taper::device {

/// Autograd would hand the device's work to a thread of its own, whose OpenMP
/// team would fight the caller's for the cores. Nor does it start that thread
/// if any backward pass came before the device was registered. It asks for the
/// stream before it chooses a thread, and again for each node.
static void keepBackwardOnThisThread() {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

namespace {

using Clock = std::chrono::steady_clock;

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kDeviceType; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device getDevice() const override { return device::getDevice(); }
  void setDevice(c10::Device to) const override { checkIndex(to.index()); }
  void uncheckedSetDevice(c10::Device) const noexcept override {}
  c10::Device exchangeDevice(c10::Device to) const override {
    setDevice(to);
    return getDevice();
  }
  void synchronizeDevice(c10::DeviceIndex index) const override {
    checkIndex(index);
    check(getHardware().synchronize());
  }

  c10::Stream getStream(c10::Device) const override {
    keepBackwardOnThisThread();
    return c10::Stream(c10::Stream::DEFAULT, getDevice());
  }
  c10::Stream getDefaultStream(c10::Device of) const override {
    return getStream(of);
  }
  c10::Stream getNewStream(c10::Device of, int) const override {
    return getStream(of);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device of, bool) const override {
    return getStream(of);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    keepBackwardOnThisThread();
    return stream;
  }
  bool queryStream(const c10::Stream &stream) const override {
    synchronizeStream(stream);
    return true;
  }
  void synchronizeStream(const c10::Stream &) const override {
    check(getHardware().synchronize());
  }

  /// An event is the time at which the work before it had ended.
  void record(void **event, const c10::Stream &stream, c10::DeviceIndex index,
              c10::EventFlag) const override {
    synchronizeStream(stream);
    destroyEvent(std::exchange(*event, new Clock::time_point(Clock::now())),
                 index);
  }
  void destroyEvent(void *event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Clock::time_point *>(event);
  }
  void block(void *, const c10::Stream &) const override {}
  bool queryEvent(void *) const override { return true; }
  void synchronizeEvent(void *) const override {}
  double elapsedTime(void *start, void *end, c10::DeviceIndex) const override {
    return std::chrono::duration<double, std::milli>(
               *static_cast<Clock::time_point *>(end) -
               *static_cast<Clock::time_point *>(start))
        .count();
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return 1; }
  c10::DeviceIndex getCurrentDevice() const override { return 0; }
  void setCurrentDevice(c10::DeviceIndex index) const override {
    checkIndex(index);
  }
  c10::Device getDeviceFromPtr(void *) const override { return getDevice(); }
  c10::Allocator *getPinnedMemoryAllocator() const override {
    return c10::GetCPUAllocator();
  }

  const at::Generator &
  getDefaultGenerator(c10::DeviceIndex index) const override {
    checkIndex(index);
    return device::getDefaultGenerator();
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    checkIndex(index);
    return makeGenerator();
  }

  void resizePrivateUse1Bytes(const c10::Storage &storage,
                              size_t bytes) const override {
    TORCH_CHECK(storage.resizable(),
                "this tensor's memory is borrowed, and cannot be resized");
    c10::DataPtr data = getAllocator().allocate(bytes);
    getAllocator().copy_data(data.mutable_get(), storage.data(),
                             std::min(bytes, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(data));
    storage.set_nbytes(bytes);
  }
};

} // namespace

void registerBackend() {
  runtime::getEagerDevice() = &runtime::getCpuDevice();
  c10::SetAllocator(kDeviceType, &getAllocator());
  c10::impl::registerDeviceGuard(kDeviceType, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
}

} // namespace taper::device
