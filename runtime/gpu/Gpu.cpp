#include "runtime/gpu/Gpu.h"

#include <algorithm>

namespace taper::runtime {

Gpu::Gpu(std::string api, int number, std::unique_ptr<Driver> driver)
    : api(std::move(api)), number(number), driver(std::move(driver)) {}

Status Gpu::synchronize() {
  Expected<Driver *> usable = getDriver();
  return usable.failed() ? usable.error() : driver->synchronize();
}

/// Empty if the device can run it.
static std::string findLack(const GpuCode &code, const GpuInfo &info) {
  auto spell = [](int64_t capability) {
    return std::to_string(capability / 10) + "." +
           std::to_string(capability % 10);
  };
  if (info.capability < code.capability)
    return "compute capability " + spell(code.capability) + ", rather than " +
           spell(info.capability);
  std::vector<GpuKernel> kernels = code.module.kernels;
  kernels.insert(kernels.end(), code.copier.kernels.begin(),
                 code.copier.kernels.end());
  for (const GpuKernel &kernel : kernels) {
    if (kernel.needsFloat64 && !info.hasFloat64)
      return "float64 (cl_khr_fp64)";
    if (kernel.needsFloat16 && !info.hasFloat16)
      return "float16 (cl_khr_fp16)";
    if (kernel.width * kernel.height > info.groupThreads)
      return "workgroups of " + std::to_string(kernel.width * kernel.height) +
             " threads";
    if (kernel.groupBytes > info.groupBytes)
      return std::to_string(kernel.groupBytes) + " bytes of workgroup memory";
  }
  return {};
}

Expected<std::unique_ptr<LoadedModule>> Gpu::loadModule(GpuModuleCode &code) {
  if (code.builder == getInfo().identity)
    if (auto module = driver->load(code); !module.failed())
      return module;
  Expected<std::string> binary = driver->build(code);
  if (binary.failed())
    return binary.error();
  code.binary = std::move(*binary);
  code.builder = getInfo().identity;
  return driver->load(code);
}

Expected<std::unique_ptr<LoadedModule>> Gpu::load(GpuCode &code) {
  if (Expected<Driver *> usable = getDriver(); usable.failed())
    return usable.error();
  if (code.api != api)
    return Error{"the program is for " + code.api + ", and cannot run on " +
                 getTarget()};
  constexpr size_t copyKernels = 4;
  if (code.copier.kernels.size() != copyKernels ||
      std::ranges::min(code.copier.kernels, {}, &GpuKernel::width).width < 1)
    return Error{"the program's description is malformed"};
  if (std::string lack = findLack(code, getInfo()); !lack.empty())
    return Error{"the program needs " + lack + ", which " + getTarget() + " (" +
                 getInfo().name + ") lacks; compile it for that device"};
  {
    std::scoped_lock lock(copierMutex);
    if (copierCode.kernels.empty())
      copierCode = code.copier;
  }
  if (code.module.kernels.empty())
    return std::unique_ptr<LoadedModule>();
  return loadModule(code.module);
}

Expected<LoadedModule *> Gpu::getCopier() {
  std::scoped_lock lock(copierMutex);
  if (copierCode.kernels.empty())
    return Error{"no program has brought kernels to copy tensors with"};
  if (!copier) {
    Expected<std::unique_ptr<LoadedModule>> module = loadModule(copierCode);
    if (module.failed())
      return module.error();
    copier = std::move(*module);
  }
  return copier.get();
}

Status Gpu::launch(LoadedModule &module, Stream stream, size_t kernel,
                   std::span<int64_t> arguments, int64_t groups) {
  if (Expected<Driver *> usable = getDriver(); usable.failed())
    return usable.error();
  int64_t most = getInfo().mostGroups;
  for (int64_t first = 0; first < groups; first += most) {
    arguments[0] = first;
    if (Status status = module.launch(stream, kernel, arguments,
                                      std::min(groups - first, most));
        status.failed())
      return status;
  }
  return {};
}

} // namespace taper::runtime
