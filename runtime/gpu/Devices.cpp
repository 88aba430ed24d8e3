// Finds and opens the GPUs, which a forked process loses.
#include "runtime/gpu/Gpu.h"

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
    return Error{"unknown target '" + std::string(target) + "'"};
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

Expected<Driver *> Gpu::getDriver() {
  if (isForked)
    return describeFork();
  return driver.get();
}

} // namespace taper::runtime
