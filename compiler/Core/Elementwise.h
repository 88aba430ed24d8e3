// Names the core's elementwise ops without including MLIR.
#pragma once

#include <cstdint>

namespace taper::core {

enum class Elementwise : uint8_t {
#define ELEMENTWISE(Name, arity) Name,
#include "compiler/Core/Elementwise.def"
};

} // namespace taper::core
