#include "runtime/Program.h"

#include "runtime/Call.h"

namespace taper::runtime {

Expected<std::shared_ptr<Program>> Program::create(ProgramCode code,
                                                   std::string_view target) {
  if (Status status = checkCpu(code.cpu); status.failed())
    return status.error();
  if (Status status = code.signature.verify(); status.failed())
    return status.error();
  Expected<Pages> executable = loadImage(code.image);
  if (executable.failed())
    return executable.error();

  int64_t total = 0;
  for (int64_t bytes : code.constantBytes) {
    if (bytes < 0 ||
        __builtin_add_overflow(total, alignUp(bytes, kCacheLine), &total))
      return Error{"the program's constants are larger than any memory"};
  }

  std::shared_ptr<Program> program(new Program);
  program->code = std::move(code);
  program->executable = std::move(*executable);
  program->constantBytes = total;
  Status status;
  if (!program->code.gpu.api.empty())
    status = program->loadOnGpu(target);
  else if (!target.empty() && target != "cpu")
    status = Error{"the program is for the CPU, and cannot run on " +
                   std::string(target)};
  else if (Expected<Pages> memory = Pages::allocate(total); memory.failed())
    status = memory.error();
  else
    status = program->placeConstants(std::move(*memory), 0);
  if (status.failed())
    return status.error();
  return program;
}

Status Program::loadOnGpu(std::string_view target) {
  if (target == "cpu")
    return Error{"the program is for " + code.gpu.api +
                 ", and cannot run on the CPU"};
  Expected<Gpu *> device = Gpu::open(target.empty() ? code.gpu.api : target);
  if (device.failed())
    return device;
  gpu = *device;
  Expected<std::unique_ptr<LoadedModule>> module = gpu->load(code.gpu);
  if (module.failed())
    return module.error();
  kernels = std::move(*module);
  for (int64_t bytes : code.constantBytes) {
    Expected<Buffer> buffer = gpu->allocate(bytes, nullptr);
    if (buffer.failed())
      return buffer.error();
    constants.push_back(gpuConstants.emplace_back(std::move(*buffer)).get());
  }
  return {};
}

Status Program::transferConstants(char *host, bool uploads) const {
  for (size_t i = 0; i < constants.size(); ++i) {
    int64_t bytes = code.constantBytes[i];
    Queue queue{gpu};
    if (Status status =
            uploads ? queue.copyBytes(host, nullptr, constants[i], gpu, bytes)
                    : queue.copyBytes(constants[i], gpu, host, nullptr, bytes);
        status.failed())
      return status;
    host += alignUp(bytes, kCacheLine);
  }
  // Calls may come on any stream.
  return gpu->synchronize();
}

Status Program::placeConstants(Pages pages, size_t offset) {
  Status status = borrowConstants(pages.data() + offset);
  if (!gpu)
    memory = std::move(pages);
  return status;
}

Status Program::placeConstants(std::unique_ptr<MappedWeights> weights) {
  Status status = borrowConstants(weights->data());
  if (!gpu)
    mapped = std::move(weights);
  return status;
}

Status Program::borrowConstants(const char *bytes) {
  // Only `prepare` writes to constants.
  char *next = const_cast<char *>(bytes);
  if (gpu)
    return transferConstants(next, /*uploads=*/true);
  memory = Pages();
  constants.clear();
  for (int64_t bytes : code.constantBytes)
    constants.push_back(std::exchange(next, next + alignUp(bytes, kCacheLine)));
  return {};
}

Expected<std::string_view> Program::readConstants(Pages &storage) const {
  if (!constantBytes)
    return std::string_view();
  // A new file's checksum would vouch for the damage.
  if (mapped && !mapped->areIntact())
    return mapped->describeChange();
  if (!gpu)
    return std::string_view(static_cast<char *>(constants[0]), constantBytes);
  Status status = storage.reserve(constantBytes);
  if (!status.failed())
    status = transferConstants(storage.data(), /*uploads=*/false);
  if (status.failed())
    return status.error();
  return std::string_view(storage.data(), constantBytes);
}

Program::~Program() {
  // They may have grown for this program's sake. The others regrow them.
  releaseIdleWorkspaces();
  releaseIdleBuffers();
  if (!gpu)
    return;
  // Its kernels may still be running, on any stream.
  (void)gpu->synchronize();
  gpuConstants.clear();
  gpu->releaseCache();
}

Status Program::prepare(std::span<const std::string_view> weights, int threads,
                        ReleaseWeight release) {
  Queue queue{gpu};
  std::vector<const void *> pointers;
  std::vector<Buffer> uploaded;
  for (std::string_view weight : weights) {
    pointers.push_back(weight.data());
    if (!gpu)
      continue;
    Expected<Buffer> buffer = queue.allocate(weight.size());
    if (buffer.failed())
      return buffer.error();
    void *data = uploaded.emplace_back(std::move(*buffer)).get();
    if (Status status = queue.copyBytes(weight.data(), nullptr, data, gpu,
                                        std::ssize(weight));
        status.failed())
      return status;
    pointers.back() = data;
  }

  Status status;
  {
    Team team(gpu ? 1 : threads);
    GpuCall onGpu(queue, code.gpu.module, kernels.get());
    TaperCall call(code, team, gpu ? &onGpu : nullptr);
    call.release = std::move(release);
    auto *entry = reinterpret_cast<TaperPrepare *>(executable.data() +
                                                   code.image.prepareOffset);
    team.borrowOpenMp([&] { entry(&call, pointers.data(), constants.data()); });
    call.collectFailure();
    status = call.getStatus();
  }
  // Rearranging weights can take far more room than any call.
  releaseIdleWorkspaces();
  if (!gpu || (weights.empty() && constants.empty()))
    return status;
  // Calls may come on any stream.
  if (!status.failed())
    status = gpu->synchronize();
  uploaded.clear();
  gpu->releaseCache();
  return status;
}

} // namespace taper::runtime
