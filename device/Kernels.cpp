#include "device/Kernels.h"

#include "device/Memory.h"

#include <atomic>
#include <mutex>

namespace taper::device {

const driver::EagerCompiler *&getCompiler() {
  static const driver::EagerCompiler *compiler = nullptr;
  return compiler;
}

static std::atomic<int64_t> kernelCount = 0;

int64_t countKernels() { return kernelCount; }

const driver::EagerKernel &
Kernels::find(std::string_view name, std::span<const int64_t> words,
              std::optional<driver::EagerKernel> &refusal) {
  std::string_view key(reinterpret_cast<const char *>(words.data()),
                       words.size_bytes());
  {
    std::shared_lock lock(mutex);
    if (auto found = known.find(key); found != known.end())
      return found->second;
  }
  // No lock is held meanwhile, so two threads may both compile it.
  driver::EagerKernel kernel = getCompiler()->compile(name, words, getTarget());
  std::scoped_lock lock(mutex);
  // A refusal is for one set of sizes. Some are kept, to speed up the fallback.
  constexpr size_t mostRefusals = 256;
  if (!kernel.program && kernel.deciding.empty() &&
      (!kernel.isUnsupported || ++refusals > mostRefusals))
    return refusal.emplace(std::move(kernel));
  auto [entry, isNew] = known.try_emplace(std::string(key), std::move(kernel));
  kernelCount += isNew && entry->second.program;
  return entry->second;
}

} // namespace taper::device
