#include "runtime/MappedWeights.h"

#include "runtime/Checksum.h"

#include <algorithm>

namespace taper::runtime {

Expected<std::unique_ptr<MappedWeights>> MappedWeights::map(InputFile file,
                                                            Extent extent) {
  Expected<Pages> pages = file.map();
  if (pages.failed())
    return pages.error();
  return std::unique_ptr<MappedWeights>(
      new MappedWeights(std::move(file), std::move(*pages), extent));
}

/// They go through a small buffer, so that a file that has shrunk raises no
/// signal, and pages which no call reads never count as the process's.
bool MappedWeights::areIntact() const {
  std::string buffer(256 << 10, '\0');
  std::string_view rest;
  Checksum sum;
  for (uint64_t done = 0; done < extent.bytes; done += buffer.size()) {
    buffer.resize(std::min<uint64_t>(buffer.size(), extent.bytes - done));
    Expected<size_t> count = file.read(extent.offset + done, buffer);
    if (count.failed() || *count != buffer.size())
      return false;
    rest = buffer;
    sum.add(rest);
  }
  return sum.finish(rest) == extent.checksum;
}

Status MappedWeights::checkUnchanged() const {
  uint64_t now = file.getStamp();
  if (now == stamp.load(std::memory_order_relaxed))
    return {};
  if (!areIntact())
    return describeChange();
  stamp.store(now, std::memory_order_relaxed);
  return {};
}

Error MappedWeights::describeChange() const {
  return {"the weights in '" + file.getPath() +
          "' are damaged, or were overwritten after the program was loaded; "
          "to replace a file that is in use, rename another over it"};
}

} // namespace taper::runtime
