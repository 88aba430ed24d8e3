#include "compiler/Codegen/Common/MemoryPlan.h"

namespace taper::codegen {

std::vector<Slot> planMemory(llvm::ArrayRef<Buffer> buffers,
                             llvm::ArrayRef<std::vector<size_t>> uses) {
  llvm::DenseMap<size_t, size_t> lastUse;
  for (auto [time, used] : llvm::enumerate(uses))
    for (size_t buffer : used)
      lastUse[buffer] = time;

  std::vector<Slot> slots;
  std::vector<double> slotBytes;
  llvm::DenseSet<size_t> placed;
  for (auto [time, used] : llvm::enumerate(uses))
    for (size_t buffer : used) {
      if (!placed.insert(buffer).second)
        continue;
      double bytes = byteWidth(buffers[buffer].element);
      for (const Size &size : buffers[buffer].shape)
        bytes *= estimate(size);
      // The slot that has to grow least, and then the one that wastes least.
      auto cost = [&](size_t slot) {
        return std::pair(std::max(bytes - slotBytes[slot], 0.0),
                         slotBytes[slot]);
      };
      std::optional<size_t> best;
      for (size_t slot = 0; slot < slots.size(); ++slot)
        if (lastUse[slots[slot].back()] < time &&
            (!best || cost(slot) < cost(*best)))
          best = slot;
      if (!best) {
        best = slots.size();
        slots.emplace_back();
        slotBytes.push_back(0);
      }
      slots[*best].push_back(buffer);
      slotBytes[*best] = std::max(slotBytes[*best], bytes);
    }
  return slots;
}

} // namespace taper::codegen
