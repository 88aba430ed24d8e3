#include "runtime/gpu/Gpu.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <pthread.h>

namespace taper::runtime {

static std::atomic<bool> isForked = false;

bool hasLostDrivers() { return isForked; }

static Error describeFork() {
  return {"a GPU's driver cannot be used in a process that was forked after "
          "loading it; start such processes with 'spawn'"};
}

namespace {

/// The devices of one kind.
struct Family {
  Family(const char *api, Expected<Drivers> found) {
    if (found.failed()) {
      status = found.error();
      return;
    }
    for (std::unique_ptr<Driver> &driver : *found)
      gpus.emplace_back(api, int(gpus.size()), std::move(driver));
    pthread_atfork(nullptr, nullptr, [] { isForked = true; });
  }

  Status status;
  std::deque<Gpu> gpus;
};

} // namespace

/// They are never destroyed, since tensors may outlive the globals.
static Family *findFamily(std::string_view api) {
  if (api == "opencl") {
    static Family &family = *new Family("opencl", findOpenClDevices());
    return &family;
  }
  if (api == "cuda") {
    static Family &family = *new Family("cuda", findCudaDevices());
    return &family;
  }
  return nullptr;
}

Expected<Gpu *> Gpu::open(std::string_view target) {
  size_t colon = target.find(':'), number = 0;
  bool isWellFormed = true;
  if (colon != std::string_view::npos) {
    const char *end = target.data() + target.size();
    auto [stop, error] = std::from_chars(&target[colon] + 1, end, number);
    isWellFormed = error == std::errc() && stop == end;
  }
  Family *family = isWellFormed ? findFamily(target.substr(0, colon)) : nullptr;
  if (!family)
    return Error{"unknown target '" + std::string(target) +
                 "'; Taper has 'cpu', 'opencl' and 'cuda', and numbers their "
                 "devices as in 'cuda:1'"};
  if (family->status.failed())
    return family->status.error();
  if (number >= family->gpus.size()) {
    std::string message = "there is no device '" + std::string(target) + "';";
    for (const Gpu &gpu : family->gpus)
      message += (gpu.number ? ", '" : " there is '") + gpu.getTarget() +
                 "' (" + gpu.getInfo().name + ")";
    return Error{message};
  }
  if (isForked)
    return describeFork();
  Gpu &gpu = family->gpus[number];
  std::call_once(gpu.opening, [&] { gpu.opened = gpu.driver->open(); });
  if (gpu.opened.failed())
    return gpu.opened.error();
  return &gpu;
}

std::vector<const Gpu *> Gpu::list() {
  std::vector<const Gpu *> all;
  for (const char *api : {"cuda", "opencl"})
    for (const Gpu &gpu : findFamily(api)->gpus)
      all.push_back(&gpu);
  return all;
}

Gpu::Gpu(std::string api, int number, std::unique_ptr<Driver> driver)
    : api(std::move(api)), number(number), driver(std::move(driver)) {}

Expected<Driver *> Gpu::getDriver() {
  if (isForked)
    return describeFork();
  return driver.get();
}

Status Gpu::synchronize() {
  return isForked ? describeFork() : driver->synchronize();
}

Status Queue::submit() const {
  Expected<Driver *> driver = gpu->getDriver();
  return driver.failed() ? driver.error() : (*driver)->submit(stream);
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
  for (const GpuKernel &kernel : code.module.kernels) {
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
  if (isForked)
    return describeFork();
  if (code.api != api)
    return Error{"the program is for " + code.api + ", and cannot run on " +
                 getTarget()};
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
  if (isForked)
    return describeFork();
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
