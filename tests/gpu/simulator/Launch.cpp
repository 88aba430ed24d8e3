// Runs a grid: one block at a time, and each thread until it must wait.
#include "tests/gpu/simulator/Numbers.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstring>
#include <span>

namespace simulator {

static constexpr CUresult kFailed = CUDA_ERROR_LAUNCH_FAILED;

static void call(Thread &thread, const Function::Call &site);

/// Stops after a return, a barrier or an mma.
static void advance(Thread &thread, const Function &function) {
  const uint64_t *slots = thread.slots;
  const Instruction *next = thread.next;
  try {
    for (;;) {
      const Instruction &now = *next++;
      if ((slots[now.guard] & 1) == now.negated)
        continue;
      if (now.run)
        now.run(thread, now);
      else if (now.control == Instruction::Branch)
        next = &function.code[now.offset];
      else if (now.control == Instruction::Call)
        call(thread, function.calls[now.offset]);
      else
        break;
    }
  } catch (Failure &failure) {
    failure.detail += "\n  at line " + std::to_string(next[-1].line) + " in " +
                      function.name + ", block " +
                      std::to_string(slots[kBlockId]) + ", thread " +
                      std::to_string(thread.number);
    throw;
  }
  thread.next = next;
}

static bool stoppedAt(const Thread &thread, Instruction::Control control) {
  return thread.next[-1].control == control;
}

static void call(Thread &thread, const Function::Call &site) {
  const Block &block = *thread.block;
  auto pass = [&](const std::vector<size_t> &to,
                  const std::vector<size_t> &from) {
    for (size_t n = 0; n < to.size(); ++n)
      std::memcpy(&thread.privateMemory[block.offsets[to[n]]],
                  &thread.privateMemory[block.offsets[from[n]]],
                  block.program.variables[to[n]].size);
  };
  const Function &callee = *site.callee;
  std::vector<uint64_t> frame = callee.slots;
  uint64_t *caller = thread.slots;
  std::copy_n(caller, kFixedSlots, frame.begin());
  pass(callee.signature.parameters, site.variables.parameters);
  thread.slots = frame.data();
  thread.next = callee.code.data();
  advance(thread, callee);
  require(stoppedAt(thread, Instruction::Return), CUDA_ERROR_NOT_SUPPORTED,
          "only kernels may wait for other threads, not their callees");
  thread.slots = caller;
  pass(site.variables.results, callee.signature.results);
}

/// See "Matrix Fragments for mma.m16n8k16 with floating point type".
static void multiply(std::span<Thread> warp) {
  const Instruction &mma = warp[0].next[-1];
  double a[16][16], b[16][8];
  for (int lane = 0; lane < 32; ++lane) {
    int group = lane >> 2, pair = lane % 4 * 2;
    auto element = [&](int first, int i) {
      uint64_t both = warp[lane].slots[mma.operands[first + i / 2]];
      return toDouble(both >> (i % 2 * 16), mma.source);
    };
    for (int i = 0; i < 8; ++i)
      a[group + (i & 2 ? 8 : 0)][pair + (i & 1) + (i < 4 ? 0 : 8)] =
          element(4, i);
    for (int i = 0; i < 4; ++i)
      b[pair + (i & 1) + (i < 2 ? 0 : 8)][group] = element(8, i);
  }
  for (int lane = 0; lane < 32; ++lane) {
    uint64_t *slots = warp[lane].slots;
    double sums[4];
    for (int i = 0; i < 4; ++i) {
      int row = (lane >> 2) + (i < 2 ? 0 : 8), column = lane % 4 * 2 + (i & 1);
      sums[i] = toDouble(slots[mma.operands[10 + i]], mma.type);
      for (int k = 0; k < 16; ++k)
        sums[i] += a[row][k] * b[k][column];
    }
    for (int i = 0; i < 4; ++i)
      slots[mma.operands[i]] = std::bit_cast<uint32_t>(float(sums[i]));
  }
}

[[noreturn]] static void diverged(const Thread &one, const Thread &other) {
  auto describe = [](const Thread &thread) {
    return "thread " + std::to_string(thread.number) + " is at line " +
           std::to_string(thread.next[-1].line);
  };
  throw Failure{kFailed, "not all threads reach a barrier or mma: " +
                             describe(one) + ", but " + describe(other)};
}

/// Runs until each thread has returned or is at a barrier. Counts the mmas.
static long runWarp(std::span<Thread> warp, const Function &kernel) {
  for (long count = 0;; ++count) {
    const Thread *waiting = nullptr;
    for (Thread &thread : warp) {
      if (thread.next == kernel.code.data() ||
          !stoppedAt(thread, Instruction::Return))
        advance(thread, kernel);
      if (stoppedAt(thread, Instruction::Mma))
        waiting = &thread;
    }
    if (!waiting)
      return count;
    require(warp.size() == 32, kFailed, "mma needs a whole warp");
    for (const Thread &thread : warp)
      if (thread.next != waiting->next)
        diverged(*waiting, thread);
    multiply(warp);
  }
}

static long runBlock(std::span<Thread> threads, const Function &kernel) {
  for (long count = 0;; ++threads[0].block->phase) {
    for (size_t n = 0; n < threads.size(); n += 32)
      count += runWarp(
          threads.subspan(n, std::min<size_t>(32, threads.size() - n)), kernel);
    const Thread *waiting = nullptr;
    for (const Thread &thread : threads) {
      if (stoppedAt(thread, Instruction::Return))
        continue;
      if (waiting && waiting->next != thread.next)
        diverged(*waiting, thread);
      waiting = &thread;
    }
    if (!waiting)
      return count;
  }
}

static void setPosition(uint64_t *slots, uint64_t number, Dimensions size) {
  for (int axis = 0; axis < 3; number /= size[axis++]) {
    slots[axis] = number % size[axis];
    slots[3 + axis] = size[axis];
  }
}

long launch(Block block, const Function &kernel, Dimensions grid,
            Dimensions size, const std::vector<Bytes> &arguments) {
  // The host may be flushing subnormals.
  struct Environment {
    Environment() {
      std::fegetenv(&saved);
      std::fesetenv(FE_DFL_ENV);
    }
    ~Environment() { std::fesetenv(&saved); }
    std::fenv_t saved;
  } environment;

  Bytes privateMemory;
  for (const Variable &variable : block.program.variables) {
    const Function *owner = variable.owner;
    bool visible = !owner || owner == &kernel || !owner->isKernel;
    Bytes &area =
        variable.space == Space::Shared ? block.shared : privateMemory;
    block.offsets.push_back(visible ? int64_t(area.size()) : -1);
    if (visible && variable.space >= Space::Shared)
      area.resize(area.size() + variable.size, kPoison);
  }
  block.history.resize(block.shared.size());
  for (size_t n = 0; n < arguments.size(); ++n)
    std::ranges::copy(
        arguments[n],
        &privateMemory[block.offsets[kernel.signature.parameters[n]]]);

  std::vector<Thread> threads(size[0] * size[1] * size[2]);
  std::vector<std::vector<uint64_t>> frames(threads.size(), kernel.slots);
  for (size_t n = 0; n < threads.size(); ++n) {
    threads[n] = {&block,           uint16_t(n), false,
                  frames[n].data(), nullptr,     privateMemory};
    frames[n][kLane] = n % 32;
    setPosition(&frames[n][kThreadId], n, size);
  }
  // Backwards, to expose kernels that count on the order of blocks.
  long count = 0;
  for (uint64_t n = uint64_t(grid[0]) * grid[1] * grid[2]; n--;) {
    uint64_t position[6];
    setPosition(position, n, grid);
    for (Thread &thread : threads) {
      std::copy_n(position, 6, thread.slots + kBlockId);
      thread.next = kernel.code.data();
    }
    block.firstPhase = ++block.phase;
    count += runBlock(threads, kernel);
  }
  return count;
}

} // namespace simulator
