// NVIDIA's GPUs, through CUDA's driver API.
#include "runtime/gpu/CudaApi.h"
#include "runtime/gpu/Gpu.h"
#include "runtime/gpu/Library.h"

#include <bit>

namespace taper::runtime {

namespace cuda {
struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): these are declarators.
#define TAPER_DECLARE(NAME, PARAMETERS) int(*NAME) PARAMETERS = nullptr;
  TAPER_CUDA_FUNCTIONS(TAPER_DECLARE)
#undef TAPER_DECLARE
};
} // namespace cuda

static cuda::Functions cu;

static Status check(int result, const char *doing) {
  if (!result)
    return {};
  const char *text = nullptr;
  cu.cuGetErrorString(result, &text);
  return Error{
      std::string(result == cuda::kOutOfMemory ? "out of memory: " : "") +
      "CUDA cannot " + doing + ": " + (text ? text : "unknown error") + " (" +
      std::to_string(result) + ")"};
}

static cuda::Address toAddress(const void *data) {
  return reinterpret_cast<cuda::Address>(data);
}

static cuda::Queue toQueue(Stream stream) {
  return static_cast<cuda::Queue>(stream);
}

namespace {

/// It uses the device's primary context, as PyTorch does, so that the two share
/// memory and streams.
class CudaDriver final : public Driver {
public:
  explicit CudaDriver(int device) : device(device) {}

  /// Fills in `info`. Gives 0, or the first error's number.
  int describe();

  /// Runs `call` with the context current, and leaves the thread as it was.
  template <typename Call>
  Status inContext(const char *doing, Call call) {
    int result = cu.cuCtxPushCurrent_v2(context);
    if (!result) {
      result = call();
      cuda::Context popped;
      cu.cuCtxPopCurrent_v2(&popped);
    }
    return check(result, doing);
  }

  Status open() override {
    return check(cu.cuDevicePrimaryCtxRetain(&context, device),
                 "open the device");
  }
  Expected<void *> allocate(uint64_t bytes) override;
  void free(void *data) override {
    (void)inContext("free memory",
                    [&] { return cu.cuMemFree_v2(toAddress(data)); });
  }
  Expected<uint64_t> getFreeBytes() override;
  Status upload(Stream stream, void *to, const void *from,
                uint64_t bytes) override;
  Status download(Stream stream, void *to, const void *from,
                  uint64_t bytes) override;
  Status copy(Stream stream, void *to, const void *from,
              uint64_t bytes) override {
    return inContext("copy memory", [&] {
      return cu.cuMemcpyDtoDAsync_v2(toAddress(to), toAddress(from), bytes,
                                     toQueue(stream));
    });
  }
  Status setWord(Stream stream, void *to, uint32_t word) override {
    return inContext("write memory", [&] {
      return cu.cuMemsetD32Async(toAddress(to), word, 1, toQueue(stream));
    });
  }
  Status checkStream(Stream stream) override;
  Status submit(Stream) override { return {}; }
  Status synchronize() override {
    return inContext("finish its work", cu.cuCtxSynchronize);
  }
  Expected<std::string> build(const GpuModuleCode &code) override;
  Expected<std::unique_ptr<LoadedModule>>
  load(const GpuModuleCode &code) override;

private:
  int device;
  cuda::Context context = nullptr;
};

struct CudaModule final : LoadedModule {
  explicit CudaModule(CudaDriver &driver) : driver(driver) {}
  ~CudaModule() override {
    if (module && !hasLostDrivers())
      (void)driver.inContext("unload kernels",
                             [&] { return cu.cuModuleUnload(module); });
  }
  Status launch(Stream stream, size_t kernel, std::span<int64_t> arguments,
                int64_t groups) override;

  struct Kernel {
    cuda::Function function;
    unsigned width, height;
  };

  CudaDriver &driver;
  cuda::Module module = nullptr;
  std::vector<Kernel> kernels;
};

} // namespace

int CudaDriver::describe() {
  int error = 0;
  auto note = [&](int result) { error = error ? error : result; };
  auto ask = [&](int attribute) {
    int value = 0;
    note(cu.cuDeviceGetAttribute(&value, attribute, device));
    return value;
  };
  char name[256] = {};
  note(cu.cuDeviceGetName(name, sizeof name - 1, device));
  int version = 0;
  note(cu.cuDriverGetVersion(&version));
  size_t bytes = 0;
  note(cu.cuDeviceTotalMem_v2(&bytes, device));
  info.name = name;
  info.capability =
      10 * ask(cuda::kCapabilityMajor) + ask(cuda::kCapabilityMinor);
  info.identity =
      "sm_" + std::to_string(info.capability) + " " + std::to_string(version);
  info.groupThreads = ask(cuda::kThreadsPerBlock);
  info.groupBytes = ask(cuda::kSharedMemoryPerBlock);
  // More needs a later PTX than Taper writes.
  info.argumentBytes = 4096;
  info.units = ask(cuda::kMultiprocessors);
  info.mostGroups = ask(cuda::kGridWidth);
  info.memoryBytes = bytes;
  return error;
}

Expected<Drivers> findCudaDevices() {
  Library library("libcuda.so.1", "TAPER_CUDA_LIBRARY");
#define TAPER_BIND(NAME, PARAMETERS) library.bind(cu.NAME, #NAME);
  TAPER_CUDA_FUNCTIONS(TAPER_BIND)
#undef TAPER_BIND
  if (library.status.failed())
    return Error{"no CUDA driver was found: " + library.status.error().message};
  int count = 0, result = cu.cuInit(0);
  if (!result)
    result = cu.cuDeviceGetCount(&count);
  if (result == cuda::kNoDevice || (!result && !count))
    return Error{"the CUDA driver finds no device"};
  Drivers drivers;
  for (int number = 0; number < count && !result; ++number) {
    int device = 0;
    result = cu.cuDeviceGet(&device, number);
    auto driver = std::make_unique<CudaDriver>(device);
    result = result ? result : driver->describe();
    drivers.push_back(std::move(driver));
  }
  if (result)
    return check(result, "start its driver").error();
  return drivers;
}

Expected<void *> CudaDriver::allocate(uint64_t bytes) {
  cuda::Address address = 0;
  Status status = inContext("allocate them",
                            [&] { return cu.cuMemAlloc_v2(&address, bytes); });
  if (status.failed())
    return status.error();
  return std::bit_cast<void *>(address);
}

Expected<uint64_t> CudaDriver::getFreeBytes() {
  size_t free = 0, total = 0;
  Status status = inContext("measure its memory",
                            [&] { return cu.cuMemGetInfo_v2(&free, &total); });
  if (status.failed())
    return status.error();
  return free;
}

Status CudaDriver::upload(Stream stream, void *to, const void *from,
                          uint64_t bytes) {
  return inContext("copy to the device", [&] {
    int result =
        cu.cuMemcpyHtoDAsync_v2(toAddress(to), from, bytes, toQueue(stream));
    return result ? result : cu.cuStreamSynchronize(toQueue(stream));
  });
}

Status CudaDriver::download(Stream stream, void *to, const void *from,
                            uint64_t bytes) {
  return inContext("copy from the device", [&] {
    int result =
        cu.cuMemcpyDtoHAsync_v2(to, toAddress(from), bytes, toQueue(stream));
    return result ? result : cu.cuStreamSynchronize(toQueue(stream));
  });
}

Status CudaDriver::checkStream(Stream stream) {
  int capture = 0;
  // The default stream cannot be captured.
  Status status = !stream ? Status() : inContext("inspect the stream", [&] {
    return cu.cuStreamIsCapturing(toQueue(stream), &capture);
  });
  if (capture)
    return Error{"a program cannot be captured in a CUDA graph, whose replays "
                 "would write to working memory that has been reused"};
  return status;
}

Expected<std::string> CudaDriver::build(const GpuModuleCode &code) {
  // The driver reads the text up to a null, and wants that in its size.
  std::string source = code.source, binary, log(4096, '\0');
  int options[] = {cuda::kErrorLog, cuda::kErrorLogBytes};
  void *values[] = {log.data(), std::bit_cast<void *>(log.size() - 1)};
  Status status = inContext("assemble the kernels", [&] {
    cuda::Link link;
    int result = cu.cuLinkCreate_v2(2, options, values, &link);
    if (result)
      return result;
    result =
        cu.cuLinkAddData_v2(link, cuda::kPtxInput, source.data(),
                            source.size() + 1, "taper", 0, nullptr, nullptr);
    void *data;
    size_t bytes;
    result = result ? result : cu.cuLinkComplete(link, &data, &bytes);
    if (!result)
      binary.assign(static_cast<char *>(data), bytes);
    cu.cuLinkDestroy(link);
    return result;
  });
  if (status.failed())
    return Error{status.error().message + " " + log.substr(0, log.find('\0'))};
  return binary;
}

Expected<std::unique_ptr<LoadedModule>>
CudaDriver::load(const GpuModuleCode &code) {
  auto loaded = std::make_unique<CudaModule>(*this);
  Status status = inContext("load the kernels", [&] {
    cuda::Module module;
    if (int result = cu.cuModuleLoadData(&module, code.binary.data()))
      return result;
    loaded->module = module;
    for (const GpuKernel &kernel : code.kernels) {
      cuda::Function function;
      if (int result =
              cu.cuModuleGetFunction(&function, module, kernel.name.c_str()))
        return result;
      loaded->kernels.push_back(
          {function, unsigned(kernel.width), unsigned(kernel.height)});
    }
    return 0;
  });
  if (status.failed())
    return status.error();
  return std::unique_ptr<LoadedModule>(std::move(loaded));
}

Status CudaModule::launch(Stream stream, size_t number,
                          std::span<int64_t> arguments, int64_t groups) {
  static thread_local std::vector<void *> parameters;
  parameters.clear();
  for (int64_t &argument : arguments)
    parameters.push_back(&argument);
  const Kernel &kernel = kernels[number];
  return driver.inContext("launch a kernel", [&] {
    return cu.cuLaunchKernel(kernel.function, unsigned(groups), 1, 1,
                             kernel.width, kernel.height, 1, 0, toQueue(stream),
                             parameters.data(), nullptr);
  });
}

} // namespace taper::runtime
