// CUDA's driver API. Work waits in its stream until something synchronises, so
// a missing wait gives wrong numbers. cuInit reads these settings:
//
//   SIMULATED_CUDA_DEVICES     how many there are (2)
//   SIMULATED_CUDA_CAPABILITY  ten times the compute capability (80)
//   SIMULATED_CUDA_MEMORY      the bytes on each (4 GiB)
//   SIMULATED_CUDA_UNITS       the multiprocessors on each (4)
//   SIMULATED_CUDA_GRID        the widest grid (2^31 - 1)
#include "tests/gpu/simulator/Simulator.h"

#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>

using namespace simulator;

struct CUstream_st {
  std::deque<std::function<void()>> work;
  /// It is only reported: no graph is made.
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
};

struct CUfunc_st {
  /// Queued launches share it, and so outlast the module.
  std::shared_ptr<Program> program;
  const Function *kernel;
};

struct CUmod_st {
  std::shared_ptr<Program> program = std::make_shared<Program>();
};

struct CUlinkState_st {
  std::string text;
  char *log = nullptr;
  size_t logBytes = 0;
};

/// A device's primary context, which owns the handles made in it.
struct CUctx_st {
  int device;
  bool retained = false;
  uint64_t usedBytes = 0;
  /// A kernel's fault, which every later call returns.
  CUresult fault = CUDA_SUCCESS;
  /// The default stream is the last.
  std::list<CUstream_st> streams{1};
  std::list<CUmod_st> modules;
  std::list<CUfunc_st> functions;
  std::list<CUlinkState_st> links;
};

namespace {
struct Driver {
  std::mutex mutex;
  std::deque<CUctx_st> contexts;
  long capability, memoryBytes, units, gridWidth;
  GlobalMemory memory;
  std::map<std::string, long> counts = {
      {"queued", 0},      {"launches", 0}, {"uploads", 0}, {"downloads", 0},
      {"allocations", 0}, {"links", 0},    {"mma", 0}};
};
} // namespace

// Never destroyed, since clients free memory while the process exits.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
static Driver &driver = *new Driver;
static thread_local struct {
  CUcontext entries[16];
  int depth;
} stack;

static constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;

template <typename Body>
static CUresult guarded(Body body) {
  std::lock_guard lock(driver.mutex);
  try {
    require(!driver.contexts.empty(), CUDA_ERROR_NOT_INITIALIZED,
            "cuInit has not succeeded");
    body();
    return CUDA_SUCCESS;
  } catch (const Failure &failure) {
    if (!failure.detail.empty())
      std::fprintf(stderr, "simulated CUDA: %s\n", failure.detail.c_str());
    return failure.result;
  } catch (const std::bad_alloc &) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

static CUctx_st &current() {
  require(stack.depth, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  CUctx_st &context = *stack.entries[stack.depth - 1];
  require(!context.fault, context.fault, "");
  return context;
}

static CUctx_st &contextOf(CUdevice device) {
  require(size_t(device) < driver.contexts.size(), CUDA_ERROR_INVALID_DEVICE,
          "no such device");
  return driver.contexts[device];
}

template <typename Object>
static auto findHandle(std::list<Object> &objects, Object *handle) {
  for (auto object = objects.begin(); object != objects.end(); ++object)
    if (&*object == handle)
      return object;
  throw Failure{CUDA_ERROR_INVALID_HANDLE,
                "the handle is not a live one of the current context"};
}

static CUstream_st &findStream(CUstream stream) {
  std::list<CUstream_st> &streams = current().streams;
  return !stream || stream == CU_STREAM_LEGACY ? streams.back()
                                               : *findHandle(streams, stream);
}

static uint8_t *findBytes(CUdeviceptr address, size_t bytes) {
  return driver.memory.find(current().device, address, bytes, kInvalid);
}

static void enqueue(CUstream stream, std::function<void()> operation) {
  findStream(stream).work.push_back(std::move(operation));
  ++driver.counts["queued"];
}

/// The device's bytes outlive the copy, since cuMemFree first runs what is
/// queued.
static void enqueueCopy(CUstream stream, void *to, const void *from,
                        size_t bytes) {
  require(to && from, kInvalid, "null host memory");
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

static void drain(CUstream_st &stream) {
  CUctx_st &context = current();
  try {
    for (; !stream.work.empty(); --driver.counts["queued"]) {
      stream.work.front()();
      stream.work.pop_front();
    }
  } catch (const Failure &failure) {
    context.fault = failure.result;
    for (CUstream_st &each : context.streams) {
      driver.counts["queued"] -= each.work.size();
      each.work.clear();
    }
    throw;
  }
}

static void drainAll() {
  for (CUstream_st &stream : current().streams)
    drain(stream);
}

/// -1 for an unknown name.
extern "C" [[gnu::visibility("default")]] long
simulatedCudaCount(const char *what) {
  std::lock_guard lock(driver.mutex);
  return driver.counts.contains(what) ? driver.counts[what] : -1;
}

CUresult cuInit(unsigned flags) {
  auto setting = [](const std::string &name, long otherwise) {
    const char *text = std::getenv(("SIMULATED_CUDA_" + name).c_str());
    return text && *text ? std::strtol(text, nullptr, 0) : otherwise;
  };
  std::lock_guard lock(driver.mutex);
  if (flags)
    return kInvalid;
  if (driver.contexts.empty()) {
    driver.capability = setting("CAPABILITY", 80);
    driver.memoryBytes = setting("MEMORY", 4L << 30);
    driver.units = setting("UNITS", 4);
    driver.gridWidth = setting("GRID", INT32_MAX);
    for (int device = 0; device < setting("DEVICES", 2); ++device)
      driver.contexts.push_back({device});
  }
  return driver.contexts.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  static constexpr std::pair<CUresult, const char *> kTexts[] = {
      {CUDA_SUCCESS, "no error"},
      {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
      {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
      {CUDA_ERROR_NOT_INITIALIZED, "not initialised"},
      {CUDA_ERROR_NO_DEVICE, "no device"},
      {CUDA_ERROR_INVALID_DEVICE, "invalid device"},
      {CUDA_ERROR_INVALID_CONTEXT, "invalid context"},
      {CUDA_ERROR_INVALID_PTX, "invalid PTX"},
      {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "unsupported PTX version"},
      {CUDA_ERROR_INVALID_HANDLE, "invalid handle"},
      {CUDA_ERROR_NOT_FOUND, "symbol not found"},
      {CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"},
      {CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"},
      {CUDA_ERROR_LAUNCH_FAILED, "launch failure"},
      {CUDA_ERROR_NOT_SUPPORTED, "not supported"}};
  *text = nullptr;
  for (auto [known, description] : kTexts)
    if (known == error)
      *text = description;
  return *text ? CUDA_SUCCESS : kInvalid;
}

CUresult cuDeviceGetCount(int *count) {
  return guarded([&] { *count = driver.contexts.size(); });
}

CUresult cuDeviceGet(CUdevice *device, int number) {
  return guarded([&] { *device = contextOf(number).device; });
}

CUresult cuDeviceGetName(char *name, int bytes, CUdevice device) {
  return guarded([&] {
    std::snprintf(name, bytes, "Simulated GPU %d", contextOf(device).device);
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return guarded([&] {
    contextOf(device);
    std::map<CUdevice_attribute, long> values = {
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kMostThreads},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, driver.gridWidth},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kMostSharedBytes},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, driver.units},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, driver.capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, driver.capability % 10}};
    require(values.contains(attribute), kInvalid, "unknown attribute");
    *value = values[attribute];
  });
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  return guarded([&] {
    contextOf(device);
    *bytes = driver.memoryBytes;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return guarded([&] { (*context = &contextOf(device))->retained = true; });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return guarded([&] {
    require(context && context->retained, CUDA_ERROR_INVALID_CONTEXT,
            "the context has not been retained");
    require(stack.depth < std::ssize(stack.entries), kInvalid,
            "contexts are pushed and not popped");
    stack.entries[stack.depth++] = context;
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  return guarded([&] {
    require(stack.depth, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    --stack.depth;
    if (context)
      *context = stack.entries[stack.depth];
  });
}

CUresult cuCtxSynchronize() { return guarded(drainAll); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return guarded([&] { *stream = &current().streams.emplace_front(); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return guarded([&] { drain(findStream(stream)); });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode) {
  return guarded(
      [&] { findStream(stream).capture = CU_STREAM_CAPTURE_STATUS_ACTIVE; });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return guarded([&] { *status = findStream(stream).capture; });
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  return guarded([&] {
    CUctx_st &context = current();
    require(bytes, kInvalid, "an allocation of no bytes");
    require(bytes <= driver.memoryBytes - context.usedBytes,
            CUDA_ERROR_OUT_OF_MEMORY, "");
    *address = driver.memory.allocate(context.device, bytes);
    context.usedBytes += bytes;
    ++driver.counts["allocations"];
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return guarded([&] {
    drainAll();
    current().usedBytes -= driver.memory.free(current().device, address);
    --driver.counts["allocations"];
  });
}

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
  return guarded([&] {
    *free = driver.memoryBytes - current().usedBytes;
    *total = driver.memoryBytes;
  });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes,
                              CUstream stream) {
  return guarded([&] {
    enqueueCopy(stream, findBytes(to, bytes), from, bytes);
    driver.counts["uploads"] += bytes;
  });
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes,
                              CUstream stream) {
  return guarded([&] {
    enqueueCopy(stream, to, findBytes(from, bytes), bytes);
    driver.counts["downloads"] += bytes;
  });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                              CUstream stream) {
  return guarded([&] {
    require(to + bytes <= from || from + bytes <= to, kInvalid,
            "the copy overlaps itself");
    enqueueCopy(stream, findBytes(to, bytes), findBytes(from, bytes), bytes);
  });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count,
                          CUstream stream) {
  return guarded([&] {
    require(to % 4 == 0, kInvalid, "misaligned words");
    enqueue(stream, [=, bytes = findBytes(to, 4 * count)] {
      for (size_t n = 0; n < count; ++n)
        std::memcpy(bytes + 4 * n, &word, 4);
    });
  });
}

CUresult cuLinkCreate_v2(unsigned count, CUjit_option *options, void **values,
                         CUlinkState *link) {
  return guarded([&] {
    CUlinkState_st made;
    for (unsigned n = 0; n < count; ++n)
      if (options[n] == CU_JIT_ERROR_LOG_BUFFER)
        made.log = static_cast<char *>(values[n]);
      else if (options[n] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        made.logBytes = unsigned(reinterpret_cast<uintptr_t>(values[n]));
      else
        throw Failure{kInvalid, "unknown option"};
    *link = &current().links.emplace_back(made);
  });
}

CUresult cuLinkAddData_v2(CUlinkState link, CUjitInputType type, void *data,
                          size_t bytes, const char *name, unsigned count,
                          CUjit_option *options, void **values) {
  return guarded([&] {
    findHandle(current().links, link);
    require(type == CU_JIT_INPUT_PTX && !count && link->text.empty(),
            CUDA_ERROR_NOT_SUPPORTED, "a link takes one PTX, without options");
    require(std::memchr(data, 0, bytes), kInvalid, "the PTX lacks its null");
    try {
      Program program;
      parse(static_cast<char *>(data), driver.capability, program);
    } catch (const Failure &failure) {
      if (link->log)
        std::snprintf(link->log, link->logBytes, "%s", failure.detail.c_str());
      throw;
    }
    link->text = static_cast<char *>(data);
  });
}

CUresult cuLinkComplete(CUlinkState link, void **binary, size_t *bytes) {
  return guarded([&] {
    *binary = findHandle(current().links, link)->text.data();
    if (bytes)
      *bytes = link->text.size() + 1;
    ++driver.counts["links"];
  });
}

CUresult cuLinkDestroy(CUlinkState link) {
  return guarded(
      [&] { current().links.erase(findHandle(current().links, link)); });
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  return guarded([&] {
    CUctx_st &context = current();
    CUmod_st made;
    parse(static_cast<const char *>(image), driver.capability, *made.program);
    *module = &context.modules.emplace_back(made);
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return guarded([&] {
    auto found = findHandle(current().modules, module);
    current().functions.remove_if(
        [&](const CUfunc_st &each) { return each.program == found->program; });
    current().modules.erase(found);
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return guarded([&] {
    auto program = findHandle(current().modules, module)->program;
    auto found = program->functions.find(name);
    require(found != program->functions.end() && found->second.isKernel,
            CUDA_ERROR_NOT_FOUND, "no such kernel");
    *function = &current().functions.emplace_front(program, &found->second);
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **parameters, void **extra) {
  return guarded([&] {
    CUfunc_st target = *findHandle(current().functions, function);
    Dimensions grid = {gridX, gridY, gridZ}, size = {blockX, blockY, blockZ},
               required = target.kernel->requiredBlock;
    require(gridX && gridY && gridZ && gridX <= driver.gridWidth &&
                gridY <= 65535 && gridZ <= 65535,
            kInvalid, "the grid is empty or too large");
    double threads = double(blockX) * blockY * blockZ;
    require(threads >= 1 && threads <= kMostThreads && blockZ <= 64, kInvalid,
            "the block is empty or too large");
    require(!required[0] || size == required, kInvalid,
            "the block differs from .reqntid");
    require(!sharedBytes && !extra, CUDA_ERROR_NOT_SUPPORTED,
            "dynamic shared memory and `extra` are not simulated");
    std::vector<Bytes> arguments;
    size_t total = 0;
    for (size_t variable : target.kernel->signature.parameters) {
      auto *value = static_cast<uint8_t *>(*parameters++);
      arguments.emplace_back(value,
                             value + target.program->variables[variable].size);
      total += arguments.back().size();
    }
    require(total <= 4096, kInvalid, "the parameters exceed 4096 bytes");
    enqueue(stream, [=, device = current().device] {
      driver.counts["mma"] += launch({*target.program, driver.memory, device},
                                     *target.kernel, grid, size, arguments);
    });
    ++driver.counts["launches"];
  });
}
