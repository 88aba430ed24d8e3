// Checks every access to memory.
#include "tests/gpu/simulator/Simulator.h"

#include <utility>

namespace simulator {

// Each allocation has a window, and only the alignment that CUDA promises.
static constexpr int kWindowShift = 36;
static constexpr uint64_t kGlobalBase = (1ull << 60) + 256;

[[noreturn]] static void fault(CUresult result, const char *what,
                               uint64_t bytes, int64_t offset,
                               const std::string &place) {
  throw Failure{result, what + (": " + std::to_string(bytes)) + " bytes at " +
                            std::to_string(offset) + " in " + place};
}

uint64_t GlobalMemory::allocate(int device, uint64_t bytes) {
  allocations.push_back({device, Bytes(bytes, kPoison)});
  return kGlobalBase + ((allocations.size() - 1) << kWindowShift);
}

uint64_t GlobalMemory::free(int device, uint64_t address) {
  uint8_t *start = find(device, address, 1, CUDA_ERROR_INVALID_VALUE);
  Bytes &data = allocations[(address - kGlobalBase) >> kWindowShift].data;
  require(start == data.data(), CUDA_ERROR_INVALID_VALUE,
          "not the start of an allocation");
  return std::exchange(data, Bytes()).size();
}

uint8_t *GlobalMemory::find(int device, uint64_t address, uint64_t bytes,
                            CUresult error) {
  uint64_t number = (address - kGlobalBase) >> kWindowShift,
           offset = address - kGlobalBase - (number << kWindowShift);
  if (number >= allocations.size())
    fault(error, "wild address", bytes, address, "no allocation");
  auto &[owner, data] = allocations[number];
  require(!data.empty(), error, "the memory has been freed");
  require(owner == device, error, "the memory is another device's");
  if (bytes > data.size() || offset > data.size() - bytes)
    fault(error, "out of bounds", bytes, offset,
          "an allocation of " + std::to_string(data.size()));
  return data.data() + offset;
}

/// Records an access to a shared byte, and returns what is wrong with it.
static const char *track(const Block &block, Block::History &byte,
                         uint16_t thread, Access how) {
  constexpr uint16_t kSeveral = 0xffff;
  if (byte.written == block.phase && byte.writer != thread &&
      !(byte.atomic && how == Access::Atomic))
    return "race with another thread's write";
  if (how != Access::Write && byte.written < block.firstPhase)
    return "read of shared memory never written";
  bool othersRead = byte.read == block.phase && byte.reader != thread;
  if (how == Access::Read) {
    byte.reader = othersRead ? kSeveral : thread;
    byte.read = block.phase;
    return nullptr;
  }
  if (othersRead)
    return "race with another thread's read";
  bool othersWrote = byte.written == block.phase && byte.writer != thread;
  byte.writer = othersWrote ? kSeveral : thread;
  byte.written = block.phase;
  byte.atomic = how == Access::Atomic;
  return nullptr;
}

uint8_t *Thread::access(Space space, uint64_t address, unsigned bytes,
                        Access how) {
  constexpr CUresult kIllegal = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (address & (bytes - 1))
    fault(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", bytes, address,
          "the address space");
  uint64_t index = (address >> kVariableShift) - 1;
  if (index >= block->offsets.size()) {
    if (space > Space::Global)
      fault(kIllegal, "wild address", bytes, address, "no variable");
    return block->memory.find(block->device, address, bytes, kIllegal);
  }

  Variable &variable = block->program.variables[index];
  int64_t start = block->offsets[index], offset = address - variable.address;
  if (offset < 0 || offset + bytes > variable.size || start < 0)
    fault(kIllegal, "out of bounds", bytes, offset, variable.name);
  if ((space != Space::Generic && space != variable.space) ||
      (variable.space == Space::Const && how != Access::Read))
    fault(kIllegal, "wrong state space", bytes, offset, variable.name);
  if (variable.space < Space::Shared)
    return &variable.data[offset];
  if (variable.space > Space::Shared)
    return &privateMemory[start + offset];
  Block::History *history = &block->history[start + offset];
  for (unsigned n = 0; n < bytes; ++n)
    if (const char *wrong = track(*block, history[n], number, how))
      fault(CUDA_ERROR_LAUNCH_FAILED, wrong, bytes, offset, variable.name);
  return &block->shared[start + offset];
}

} // namespace simulator
