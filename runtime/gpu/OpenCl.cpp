// Devices of OpenCL 2.1 or later that take SPIR-V.
#include "runtime/Abi.h"
#include "runtime/Memory.h"
#include "runtime/gpu/Gpu.h"
#include "runtime/gpu/Library.h"

#define CL_TARGET_OPENCL_VERSION 210
#include <CL/cl.h>

#include <algorithm>
#include <bit>
#include <shared_mutex>

// clang-format off
#define TAPER_OPENCL_FUNCTIONS(X)                                              \
  X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueueWithProperties)    \
  X(clCreateContext) X(clCreateKernel) X(clCreateProgramWithBinary)            \
  X(clCreateProgramWithIL) X(clEnqueueCopyBuffer) X(clEnqueueFillBuffer)       \
  X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer)     \
  X(clFinish) X(clFlush) X(clGetDeviceIDs) X(clGetDeviceInfo)                  \
  X(clGetPlatformIDs) X(clGetProgramBuildInfo) X(clGetProgramInfo)             \
  X(clReleaseKernel) X(clReleaseMemObject) X(clReleaseProgram)                 \
  X(clSetKernelArg)
// clang-format on

namespace taper::runtime {

namespace {

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator.
#define TAPER_DECLARE(NAME) decltype(::NAME) *NAME = nullptr;
  TAPER_OPENCL_FUNCTIONS(TAPER_DECLARE)
#undef TAPER_DECLARE
} cl;

struct ProgramReleaser {
  void operator()(cl_program program) const {
    if (!hasLostDrivers())
      cl.clReleaseProgram(program);
  }
};
using ClProgram = std::unique_ptr<_cl_program, ProgramReleaser>;

/// Buffers have no addresses, so it makes some up that no host memory can have.
class OpenClDriver final : public Driver {
public:
  explicit OpenClDriver(cl_device_id device);

  /// Why Taper cannot use it, or else empty.
  std::string findObstacle() const;

  Status open() override;
  Expected<void *> allocate(uint64_t bytes) override;
  void free(void *data) override;
  Expected<uint64_t> getFreeBytes() override {
    return info.memoryBytes - allocatedBytes;
  }
  Status upload(Stream, void *to, const void *from, uint64_t bytes) override;
  Status download(Stream, void *to, const void *from, uint64_t bytes) override;
  Status copy(Stream, void *to, const void *from, uint64_t bytes) override;
  Status setWord(Stream, void *to, uint32_t word) override;
  Status submit(Stream) override { return check(cl.clFlush(queue), "clFlush"); }
  Status synchronize() override {
    return check(cl.clFinish(queue), "clFinish");
  }
  Expected<std::string> build(const GpuModuleCode &code) override;
  Expected<std::unique_ptr<LoadedModule>>
  load(const GpuModuleCode &code) override;

  struct Place {
    cl_mem buffer = nullptr;
    size_t offset = 0;
  };
  /// An empty tensor may lie anywhere, and then has no buffer.
  Place locate(const void *address);
  Status check(cl_int result, const char *function) const;

  cl_command_queue queue = nullptr;

private:
  template <typename T>
  T ask(cl_device_info name) const {
    T value = {};
    cl.clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
    return value;
  }
  /// The bytes of an answer whose size varies.
  std::string askBytes(cl_device_info name) const;
  std::string askText(cl_device_info name) const {
    std::string bytes = askBytes(name);
    return bytes.substr(0, bytes.find('\0'));
  }
  Status compile(cl_program program) const;

  cl_device_id device;
  cl_context context = nullptr;

  std::shared_mutex mutex;
  /// By address, each buffer and its size.
  std::map<uintptr_t, std::pair<cl_mem, uint64_t>> buffers;
  uintptr_t nextAddress = uintptr_t{1} << 60;
  std::atomic<uint64_t> allocatedBytes = 0;
};

class OpenClModule final : public LoadedModule {
public:
  OpenClModule(OpenClDriver &driver, ClProgram program,
               std::vector<GpuKernel> kernels)
      : driver(driver), program(std::move(program)),
        kernels(std::move(kernels)) {}
  ~OpenClModule() override;

  Status createKernels();
  Status launch(Stream, size_t kernel, std::span<int64_t> arguments,
                int64_t groups) override;

private:
  OpenClDriver &driver;
  ClProgram program;
  std::vector<GpuKernel> kernels;
  std::vector<cl_kernel> handles;
  /// A kernel holds its arguments from their setting until it is enqueued.
  std::mutex mutex;
};

} // namespace

//===-- Devices -----------------------------------------------------------===//

std::string OpenClDriver::askBytes(cl_device_info name) const {
  size_t size = 0;
  if (cl.clGetDeviceInfo(device, name, 0, nullptr, &size) != CL_SUCCESS)
    return {};
  std::string bytes(size, '\0');
  cl.clGetDeviceInfo(device, name, size, bytes.data(), nullptr);
  return bytes;
}

OpenClDriver::OpenClDriver(cl_device_id device) : device(device) {
  info.name = askText(CL_DEVICE_NAME);
  info.identity = info.name + "\n" + askText(CL_DEVICE_VERSION) + "\n" +
                  askText(CL_DRIVER_VERSION);
  size_t sides[2] = {};
  askBytes(CL_DEVICE_MAX_WORK_ITEM_SIZES)
      .copy(reinterpret_cast<char *>(sides), sizeof sides);
  info.groupThreads = int64_t(std::min(
      {ask<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE), sides[0], sides[1]}));
  info.groupBytes = int64_t(ask<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE));
  info.argumentBytes = int64_t(ask<size_t>(CL_DEVICE_MAX_PARAMETER_SIZE));
  info.units = ask<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS);
  std::string extensions = " " + askText(CL_DEVICE_EXTENSIONS) + " ";
  info.hasFloat16 = extensions.find(" cl_khr_fp16 ") != std::string::npos;
  info.hasFloat64 = extensions.find(" cl_khr_fp64 ") != std::string::npos;
  info.isProcessor = ask<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
  // Drivers may count a launch's threads in 32 bits.
  info.mostGroups = 1 << 22;
  info.memoryBytes = ask<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE);
}

std::string OpenClDriver::findObstacle() const {
  if (askText(CL_DEVICE_IL_VERSION).find("SPIR-V") == std::string::npos)
    return "takes no SPIR-V";
  if (ask<cl_uint>(CL_DEVICE_ADDRESS_BITS) != 64)
    return "has no 64-bit addresses";
  if (!ask<cl_bool>(CL_DEVICE_AVAILABLE) ||
      !ask<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE))
    return "is not available";
  return {};
}

Status OpenClDriver::check(cl_int result, const char *function) const {
  if (result == CL_SUCCESS)
    return {};
  std::string cause = std::string(function) + " gave error " +
                      std::to_string(result) + " on '" + info.name + "'";
  // A driver may put off allocating until a buffer is first used.
  if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
      result == CL_OUT_OF_HOST_MEMORY)
    return Error{"out of memory: " + cause};
  return Error{result == CL_OUT_OF_RESOURCES
                   ? "out of memory or other resources: " + cause
                   : "OpenCL's " + cause};
}

Status OpenClDriver::open() {
  cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, ask<cl_context_properties>(CL_DEVICE_PLATFORM), 0};
  cl_int result;
  context =
      cl.clCreateContext(properties, 1, &device, nullptr, nullptr, &result);
  if (!context)
    return check(result, "clCreateContext");
  queue =
      cl.clCreateCommandQueueWithProperties(context, device, nullptr, &result);
  if (!queue)
    return check(result, "clCreateCommandQueueWithProperties");

  // A processor's driver must not unload its code under running kernels.
  static std::mutex registering;
  static auto &queues = *new std::vector<cl_command_queue>;
  std::scoped_lock lock(registering);
  queues.push_back(queue);
  std::atexit([] {
    for (cl_command_queue each : queues)
      if (!hasLostDrivers())
        cl.clFinish(each);
  });
  return {};
}

Expected<Drivers> findOpenClDevices() {
  Library library("libOpenCL.so.1", "TAPER_OPENCL_LIBRARY");
#define TAPER_BIND(NAME) library.bind(cl.NAME, #NAME);
  TAPER_OPENCL_FUNCTIONS(TAPER_BIND)
#undef TAPER_BIND
  if (library.status.failed())
    return Error{"no OpenCL driver was found: " +
                 library.status.error().message};

  cl_uint count = 0;
  if (cl.clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || !count)
    return Error{"no OpenCL driver was found: the loader lists no platform; "
                 "install one for the device, such as Intel's compute runtime"};
  std::vector<cl_platform_id> platforms(count);
  cl.clGetPlatformIDs(count, platforms.data(), nullptr);
  Drivers gpus, processors;
  std::string obstacles;
  for (cl_platform_id platform : platforms) {
    if (cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) !=
        CL_SUCCESS)
      continue;
    std::vector<cl_device_id> devices(count);
    cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(),
                      nullptr);
    for (cl_device_id device : devices) {
      auto driver = std::make_unique<OpenClDriver>(device);
      if (std::string obstacle = driver->findObstacle(); !obstacle.empty())
        obstacles += "; '" + driver->info.name + "' " + obstacle;
      else
        (driver->info.isProcessor ? processors : gpus)
            .push_back(std::move(driver));
    }
  }
  std::ranges::move(processors, std::back_inserter(gpus));
  if (gpus.empty())
    return Error{"no OpenCL driver has a device that Taper can use" +
                 obstacles};
  return gpus;
}

//===-- Memory ------------------------------------------------------------===//

Expected<void *> OpenClDriver::allocate(uint64_t bytes) {
  if (auto most = ask<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE); bytes > most)
    return Error{"out of memory: its driver allows " + std::to_string(most) +
                 " in one piece"};
  std::scoped_lock lock(mutex);
  if (bytes > info.memoryBytes - allocatedBytes)
    return Error{"out of memory: it has " + std::to_string(info.memoryBytes)};
  cl_int result;
  cl_mem buffer =
      cl.clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, &result);
  if (!buffer)
    return check(result, "clCreateBuffer").error();
  allocatedBytes += bytes;
  buffers[nextAddress] = {buffer, bytes};
  // The gap keeps a buffer's end from being the next one's start.
  return std::bit_cast<void *>(
      std::exchange(nextAddress, nextAddress + alignUp(bytes + 1, 4096)));
}

void OpenClDriver::free(void *data) {
  std::scoped_lock lock(mutex);
  auto [buffer, bytes] =
      buffers.extract(reinterpret_cast<uintptr_t>(data)).mapped();
  allocatedBytes -= bytes;
  cl.clReleaseMemObject(buffer);
}

OpenClDriver::Place OpenClDriver::locate(const void *data) {
  auto address = reinterpret_cast<uintptr_t>(data);
  std::shared_lock lock(mutex);
  auto after = buffers.upper_bound(address);
  if (after == buffers.begin())
    return {};
  const auto &[start, found] = *std::prev(after);
  return address - start > found.second ? Place()
                                        : Place{found.first, address - start};
}

Status OpenClDriver::upload(Stream, void *to, const void *from,
                            uint64_t bytes) {
  Place place = locate(to);
  return check(cl.clEnqueueWriteBuffer(queue, place.buffer, CL_TRUE,
                                       place.offset, bytes, from, 0, nullptr,
                                       nullptr),
               "clEnqueueWriteBuffer");
}

Status OpenClDriver::download(Stream, void *to, const void *from,
                              uint64_t bytes) {
  Place place = locate(from);
  return check(cl.clEnqueueReadBuffer(queue, place.buffer, CL_TRUE,
                                      place.offset, bytes, to, 0, nullptr,
                                      nullptr),
               "clEnqueueReadBuffer");
}

Status OpenClDriver::copy(Stream, void *to, const void *from, uint64_t bytes) {
  Place source = locate(from), target = locate(to);
  return check(cl.clEnqueueCopyBuffer(queue, source.buffer, target.buffer,
                                      source.offset, target.offset, bytes, 0,
                                      nullptr, nullptr),
               "clEnqueueCopyBuffer");
}

Status OpenClDriver::setWord(Stream, void *to, uint32_t word) {
  Place place = locate(to);
  return check(cl.clEnqueueFillBuffer(queue, place.buffer, &word, sizeof word,
                                      place.offset, sizeof word, 0, nullptr,
                                      nullptr),
               "clEnqueueFillBuffer");
}

//===-- Kernels -----------------------------------------------------------===//

Status OpenClDriver::compile(cl_program program) const {
  // Without it, a quotient may be off by 2.5 ulp. Not every device has it.
  bool canRound = ask<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) &
                  CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  cl_int result = cl.clBuildProgram(
      program, 1, &device,
      canRound ? "-cl-fp32-correctly-rounded-divide-sqrt" : "", nullptr,
      nullptr);
  if (result != CL_BUILD_PROGRAM_FAILURE)
    return check(result, "clBuildProgram");
  size_t size = 0;
  cl.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr,
                           &size);
  std::string log(size, '\0');
  cl.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size,
                           log.data(), nullptr);
  return Error{"the driver of '" + info.name +
               "' cannot build the kernels: " + log.substr(0, log.find('\0'))};
}

Expected<std::string> OpenClDriver::build(const GpuModuleCode &code) {
  cl_int result;
  ClProgram program(cl.clCreateProgramWithIL(context, code.source.data(),
                                             code.source.size(), &result));
  if (!program)
    return check(result, "clCreateProgramWithIL").error();
  if (Status status = compile(program.get()); status.failed())
    return status.error();
  size_t size = 0;
  result = cl.clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES,
                               sizeof size, &size, nullptr);
  std::string binary(size, '\0');
  char *data = binary.data();
  if (result == CL_SUCCESS)
    result =
        cl.clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof data,
                            static_cast<void *>(&data), nullptr);
  if (result != CL_SUCCESS)
    return check(result, "clGetProgramInfo").error();
  return binary;
}

Expected<std::unique_ptr<LoadedModule>>
OpenClDriver::load(const GpuModuleCode &code) {
  cl_int result;
  size_t size = code.binary.size();
  const auto *data =
      reinterpret_cast<const unsigned char *>(code.binary.data());
  // A driver need not give out binaries.
  ClProgram program(
      size ? cl.clCreateProgramWithBinary(context, 1, &device, &size, &data,
                                          nullptr, &result)
           : cl.clCreateProgramWithIL(context, code.source.data(),
                                      code.source.size(), &result));
  if (!program)
    return check(result, "clCreateProgramWithBinary").error();
  if (Status status = compile(program.get()); status.failed())
    return status.error();
  auto module =
      std::make_unique<OpenClModule>(*this, std::move(program), code.kernels);
  if (Status status = module->createKernels(); status.failed())
    return status.error();
  return std::unique_ptr<LoadedModule>(std::move(module));
}

Status OpenClModule::createKernels() {
  for (const GpuKernel &kernel : kernels) {
    cl_int result;
    cl_kernel handle =
        cl.clCreateKernel(program.get(), kernel.name.c_str(), &result);
    if (!handle)
      return driver.check(result, "clCreateKernel");
    handles.push_back(handle);
  }
  return {};
}

OpenClModule::~OpenClModule() {
  for (cl_kernel handle : handles)
    if (!hasLostDrivers())
      cl.clReleaseKernel(handle);
}

Status OpenClModule::launch(Stream, size_t number, std::span<int64_t> arguments,
                            int64_t groups) {
  const GpuKernel &kernel = kernels[number];
  std::scoped_lock lock(mutex);
  cl_uint position = 0;
  cl_int result = CL_SUCCESS;
  auto pass = [&](const void *value) {
    if (result == CL_SUCCESS)
      result = cl.clSetKernelArg(handles[number], position++, 8, value);
  };
  static_assert(sizeof(cl_mem) == 8);
  pass(arguments.data());
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    char kind = kernel.parameters[i];
    if (kind == TaperWordParameter) {
      pass(&arguments[i + 1]);
      continue;
    }
    auto [buffer, offset] =
        driver.locate(std::bit_cast<void *>(arguments[i + 1]));
    offset /= kind == TaperStatusParameter ? sizeof(uint32_t) : kind - '0';
    pass(static_cast<const void *>(&buffer));
    pass(&offset);
  }
  if (result != CL_SUCCESS)
    return driver.check(result, "clSetKernelArg");
  size_t local[] = {size_t(kernel.width), size_t(kernel.height), 1};
  size_t global[] = {local[0] * groups, local[1], 1};
  return driver.check(cl.clEnqueueNDRangeKernel(driver.queue, handles[number],
                                                3, nullptr, global, local, 0,
                                                nullptr, nullptr),
                      "clEnqueueNDRangeKernel");
}

} // namespace taper::runtime
