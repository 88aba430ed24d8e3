// The messages of `core.assert` and `core.guard`.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace taper::core {

/// Replaces each `{N}` by `spell(N)`. Any other brace is plain text, and
/// becomes `brace`.
inline std::string expandMessage(llvm::StringRef message,
                                 llvm::function_ref<std::string(size_t)> spell,
                                 llvm::StringRef brace = "{") {
  std::string text;
  while (!message.empty()) {
    if (!message.consume_front("{")) {
      text += message.front();
      message = message.drop_front();
      continue;
    }
    llvm::StringRef rest = message;
    size_t index = 0;
    if (!rest.consumeInteger(10, index) && rest.consume_front("}")) {
      text += spell(index);
      message = rest;
    } else {
      text += brace;
    }
  }
  return text;
}

} // namespace taper::core
