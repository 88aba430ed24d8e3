// What a call keeps on a GPU.
#pragma once

#include "runtime/Abi.h"
#include "runtime/gpu/Queue.h"

#include <array>

namespace taper::runtime {

class GpuCall {
public:
  /// `module` is `code`, loaded. It is null if that has no kernels.
  GpuCall(Queue queue, const GpuModuleCode &code, LoadedModule *module)
      : queue(queue), code(code), module(module) {}

  Expected<void *> allocateArena(int64_t bytes);
  Status enqueue(size_t kernel, const int64_t *arguments, int64_t groups);
  /// Waits for the work so far.
  Status read(void *to, const void *from, uint64_t bytes) const;

  using Report = std::array<int64_t, kTaperStatusWords>;
  /// The status, as Abi.h has it. It waits only if a kernel that can fail has
  /// been launched since it last did.
  Expected<Report> readStatus();

  /// As those of `UndoLog`.
  Status record(std::span<char> place);
  void undo();

  const Queue queue;

private:
  const GpuModuleCode &code;
  LoadedModule *module;
  Buffer arena, status;
  bool mayHaveFailed = false;
  std::vector<int64_t> words;
  std::vector<std::pair<std::span<char>, Buffer>> originals;
};

} // namespace taper::runtime
