// A GPU, as an eager back end sees it.
#include "runtime/Device.h"

namespace taper::runtime {

namespace {

class GpuDevice final : public Device {
public:
  explicit GpuDevice(Gpu &gpu) : gpu(gpu) {}

  Gpu *getGpu() override { return &gpu; }
  Expected<Buffer> allocate(uint64_t bytes) override {
    return gpu.allocate(bytes, nullptr);
  }
  void releaseCache() override { gpu.releaseCache(); }
  MemoryUsage &getUsage() override { return gpu.usage; }
  uint64_t getCachedBytes() override { return gpu.getCachedBytes(); }
  std::pair<uint64_t, uint64_t> getFreeAndTotalBytes() override {
    Expected<Driver *> driver = gpu.getDriver();
    Expected<uint64_t> free =
        driver.failed() ? driver.error() : (*driver)->getFreeBytes();
    return {free.failed() ? 0 : *free, gpu.getInfo().memoryBytes};
  }
  Status copy(const TensorView &from, const TensorView &to) override {
    return Queue{&gpu}.copy(from, to);
  }
  Expected<std::vector<Result>> run(const Program &program,
                                    const Invocation &invocation) override {
    return program.run(invocation.inputs, 1, invocation.seed, invocation.places,
                       {.keepsResults = true});
  }
  Status runTogether(const Program &program,
                     std::span<const Invocation> invocations, bool) override {
    for (const Invocation &invocation : invocations)
      if (auto results = run(program, invocation); results.failed())
        return results.error();
    return {};
  }
  Status synchronize() override { return gpu.synchronize(); }

private:
  Gpu &gpu;
};

} // namespace

std::unique_ptr<Device> createGpuDevice(Gpu &gpu) {
  return std::make_unique<GpuDevice>(gpu);
}

} // namespace taper::runtime
