// A PTX interpreter. Its semantics come from NVIDIA's PTX ISA manual and not
// from Taper's kernel generator, which it is there to check.
#pragma once

// Exports the driver's functions, and leaves the rest of the library hidden.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace simulator {

/// Thrown, and turned into a result where it leaves the driver.
struct Failure {
  CUresult result;
  std::string detail;
};

inline void require(bool condition, CUresult result, const char *detail) {
  if (!condition)
    throw Failure{result, detail};
}

using Bytes = std::vector<uint8_t>;
using Dimensions = std::array<unsigned, 3>;

/// Fills fresh memory: a huge value, whether read as integer, f32, f64 or bf16,
/// and a NaN as f16.
inline constexpr uint8_t kPoison = 0x7d;

struct Type {
  enum Kind : uint8_t { Unsigned, Signed, Float, BFloat } kind = Unsigned;
  uint8_t bits = 0;
  /// Two halves in one register.
  bool paired = false;
  bool isFloat() const { return kind >= Float; }
};

enum class Space : uint8_t { Generic, Global, Const, Shared, Local, Param };

struct Function;
struct Thread;

struct Instruction {
  using Handler = void (*)(Thread &, const Instruction &);
  enum Control : uint8_t { Branch, Call, Return, Barrier, Mma };

  /// Null for the instructions that `control` describes.
  Handler run = nullptr;
  /// What `run` wraps when it sets a rounding mode.
  Handler rounded = nullptr;
  /// Slots in the order written, with vectors flattened.
  std::array<uint32_t, 14> operands = {};
  uint32_t guard = 0;
  bool negated = false, flushes = false, saturates = false;
  bool carriesIn = false, carriesOut = false;
  Control control = Return;
  Type type, source;
  Space space = Space::Generic;
  uint8_t count = 1, variant = 0;
  int rounding = 0, line = 0;
  /// An address's displacement, a branch's target or a call's number.
  int64_t offset = 0;
};

/// Registers and constants both live in a frame's slots, after these.
enum Slot : uint32_t {
  kTrue,
  kSink,
  kLane,
  kThreadId,
  kBlockSize = kThreadId + 3,
  kBlockId = kBlockSize + 3,
  kGridSize = kBlockId + 3,
  kFixedSlots = kGridSize + 3
};

struct Variable {
  std::string name;
  Space space;
  uint64_t address, size;
  /// The function that declares it, if any.
  const Function *owner;
  /// The contents of a global or constant.
  Bytes data;
};

/// Each variable has a window of addresses, so that an overrun misses its
/// neighbours. Generic addresses are the same as specific ones.
inline constexpr int kVariableShift = 20;

struct Function {
  /// Variables' numbers.
  struct Signature {
    std::vector<size_t> results, parameters;
  };
  struct Call {
    const Function *callee;
    Signature variables;
  };

  std::string name;
  bool isKernel = false;
  Signature signature;
  /// From .reqntid; zeros without it.
  Dimensions requiredBlock = {};
  std::vector<uint64_t> slots;
  std::vector<Instruction> code;
  std::vector<Call> calls;
};

struct Program {
  std::map<std::string, Function> functions;
  std::vector<Variable> variables;
};

inline constexpr int kMostThreads = 1024, kMostSharedBytes = 48 << 10;

/// The memory of all devices. No address is valid on the host or used twice.
class GlobalMemory {
public:
  uint64_t allocate(int device, uint64_t bytes);
  /// Returns the size it had.
  uint64_t free(int device, uint64_t address);
  /// Fails with `error` unless the range is in one of the device's allocations.
  uint8_t *find(int device, uint64_t address, uint64_t bytes, CUresult error);

private:
  struct Allocation {
    int device;
    Bytes data;
  };
  std::vector<Allocation> allocations;
};

/// The state of a launch, and of the one block that it is running.
struct Block {
  /// Who last touched a byte of shared memory, and in which phase.
  struct History {
    uint64_t written = 0, read = 0;
    uint16_t writer = 0, reader = 0;
    bool atomic = false;
  };

  Program &program;
  GlobalMemory &memory;
  int device;
  /// Where each variable is in shared or private memory; -1 if another
  /// kernel's.
  std::vector<int64_t> offsets;
  Bytes shared;
  std::vector<History> history;
  /// Barriers and new blocks start phases.
  uint64_t phase = 0, firstPhase = 0;
};

enum class Access : uint8_t { Read, Write, Atomic };

struct Thread {
  uint8_t *access(Space space, uint64_t address, unsigned bytes, Access how);

  Block *block;
  uint16_t number;
  bool carry = false;
  uint64_t *slots;
  const Instruction *next;
  /// Local variables and parameters. Without recursion, each needs one place.
  Bytes privateMemory;
};

// Parser.cpp
void parse(const char *text, int capability, Program &program);

// Instructions.cpp
/// Has no bits if `name` is not a type.
Type parseType(const std::string &name);
/// `shape` has a letter for each operand: r for a value, a for an address, or
/// for a vector the digit of its length. False if the instruction is unknown.
bool decode(const std::string &opcode, const std::string &shape,
            Instruction &instruction);

// Launch.cpp
/// Returns how many warp-level mma instructions ran.
long launch(Block block, const Function &kernel, Dimensions grid,
            Dimensions size, const std::vector<Bytes> &arguments);

} // namespace simulator
