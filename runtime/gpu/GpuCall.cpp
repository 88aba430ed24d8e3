#include "runtime/gpu/GpuCall.h"

#include <algorithm>

namespace taper::runtime {

Expected<void *> GpuCall::allocateArena(int64_t bytes) {
  arena.reset();
  Expected<Buffer> buffer = queue.allocate(bytes);
  if (buffer.failed())
    return buffer.error();
  arena = std::move(*buffer);
  return arena.get();
}

Status GpuCall::enqueue(size_t kernel, const int64_t *arguments,
                        int64_t groups) {
  const std::string &parameters = code.kernels[kernel].parameters;
  words.assign(1, 0);
  words.insert(words.end(), arguments, arguments + parameters.size());
  if (size_t at = parameters.find(TaperStatusParameter);
      at != std::string::npos) {
    if (!status) {
      Expected<Buffer> buffer = queue.allocate(sizeof(Report));
      if (buffer.failed())
        return buffer.error();
      if (Status cleared = (*queue.gpu->getDriver())
                               ->setWord(queue.stream, buffer->get(), 0);
          cleared.failed())
        return cleared;
      status = std::move(*buffer);
    }
    words[at + 1] = reinterpret_cast<int64_t>(status.get());
    mayHaveFailed = true;
  }
  return queue.gpu->launch(*module, queue.stream, kernel, words, groups);
}

Status GpuCall::read(void *to, const void *from, uint64_t bytes) const {
  return queue.copyBytes(from, queue.gpu, to, nullptr, int64_t(bytes));
}

Expected<GpuCall::Report> GpuCall::readStatus() {
  Report report = {};
  if (!std::exchange(mayHaveFailed, false))
    return report;
  if (Status outcome = read(report.data(), status.get(), sizeof report);
      outcome.failed())
    return outcome.error();
  // Only its first half was cleared.
  report[0] = uint32_t(report[0]);
  return report;
}

Status GpuCall::record(std::span<char> place) {
  if (std::ranges::any_of(originals, [&](const auto &original) {
        return original.first.data() == place.data();
      }))
    return {};
  Expected<Buffer> buffer = queue.allocate(place.size());
  if (buffer.failed())
    return buffer.error();
  Status outcome = queue.copyBytes(place.data(), queue.gpu, buffer->get(),
                                   queue.gpu, std::ssize(place));
  if (!outcome.failed())
    originals.emplace_back(place, std::move(*buffer));
  return outcome;
}

void GpuCall::undo() {
  // The call has failed already, and a device that cannot copy has lost all.
  for (const auto &[place, original] : originals)
    (void)queue.copyBytes(original.get(), queue.gpu, place.data(), queue.gpu,
                          std::ssize(place));
}

} // namespace taper::runtime
