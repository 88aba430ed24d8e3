// Saved programs. docs/programs.md describes the format.
#pragma once

#include "runtime/Program.h"

namespace taper::runtime {

/// `structure` is text that the runtime keeps for a language binding. A failure
/// leaves any old file at `path` whole.
Status saveProgram(const Program &program, std::string_view structure,
                   const std::string &path);

struct SavedProgram {
  std::shared_ptr<const Program> program;
  std::string structure;
};

enum class Weights : uint8_t {
  Copied,
  /// The file must not be written to while the program lives.
  Mapped,
};

/// `target` is as for `Program::create`.
Expected<SavedProgram> loadProgram(const std::string &path,
                                   Weights weights = Weights::Copied,
                                   std::string_view target = {});

} // namespace taper::runtime
