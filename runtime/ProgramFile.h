// Saved programs. docs/programs.md describes the format.
#pragma once

#include "runtime/Program.h"

namespace taper::runtime {

/// `structure` is text that the runtime keeps for a language binding. A failure
/// leaves any old file at `path` whole. `otherCode`, unless it is empty, is an
/// encoded `ProgramCode` that takes the same constants on another processor.
Status saveProgram(const Program &program, std::string_view structure,
                   const std::string &path, std::string_view otherCode = {});

struct SavedProgram {
  std::shared_ptr<const Program> program;
  std::string structure;
};

/// Weights that are copied are checked too. So are small ones, always.
enum class Weights : uint8_t {
  Copied,
  Mapped,
  MappedAndChecked,
};

/// `target` is as for `Program::create`.
Expected<SavedProgram> loadProgram(const std::string &path,
                                   Weights weights = Weights::Copied,
                                   std::string_view target = {});

/// Reads a file's `bytes`, which start on a cache line and outlive the program.
Expected<SavedProgram> loadProgramFromMemory(std::string_view bytes,
                                             Weights weights);

} // namespace taper::runtime
