// A program's code as bytes, for program files and the compiler's cache.
// docs/programs.md gives the layout.
#pragma once

#include "runtime/Program.h"

namespace taper::runtime {

std::string encodeCode(const ProgramCode &code);

/// Fails if the bytes are malformed, or hold something that only a later
/// version knows.
Expected<ProgramCode> decodeCode(std::string_view bytes);

} // namespace taper::runtime
