// Machine code that is linked but for the addresses known only at load.
#pragma once

#include "runtime/Memory.h"

#include <string_view>
#include <vector>

namespace taper::runtime {

/// Code and read-only data, to be placed at the start of a page.
struct Image {
  /// At load, the address of `symbol` is added to the 64 bits at `offset`. An
  /// empty name stands for the image itself.
  struct Relocation {
    uint64_t offset;
    std::string symbol;
  };

  std::string bytes;
  std::vector<Relocation> relocations;
  uint64_t prepareOffset = 0;
  uint64_t mainOffset = 0;
};

/// Copies the image to executable memory and binds its imports.
Expected<Pages> loadImage(const Image &image);

/// A function that generated code may call, or null: one of Abi.h, a compiler
/// support routine, or one of the C and maths libraries.
void *findImport(const std::string &name);

} // namespace taper::runtime
