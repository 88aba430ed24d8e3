// Compiles single calls for the eager device, which links no MLIR. So this
// header includes none, and the functions travel as pointers.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace taper::runtime {
class Program;
} // namespace taper::runtime

namespace taper::driver {

/// A program, or else the inputs to pin, or else why the call is refused.
struct EagerKernel {
  std::shared_ptr<const runtime::Program> program;
  /// As in `ops::SingleCall`.
  std::vector<int64_t> lengths;
  /// Only the last launch writes to a result. So an elementwise program may
  /// have its result in the memory of an input.
  bool writesLast = false;

  std::vector<size_t> deciding;

  std::string error;
  bool isUnsupported = false;
};

struct EagerCompiler {
  /// The overloads that have a definition, as "aten.add.Tensor", sorted.
  std::vector<std::string> (*listOperators)();
  /// Takes one of those, and words as Ops/CallCode.h says.
  EagerKernel (*compile)(std::string_view name, std::span<const int64_t> words,
                         std::string_view target);
  /// Gives why that failed, or else nothing.
  std::string (*loadEmptyProgram)(std::string_view target);
};

inline constexpr const char *kEagerCompilerCapsule = "taper.eager_compiler";

const EagerCompiler &getEagerCompiler();

} // namespace taper::driver
