// Detects damage to files.
#pragma once

#include <cstdint>
#include <string_view>

namespace taper::runtime {

/// XXH64 with seed 0, which keeps up with reading weights from the page cache.
uint64_t checksum(std::string_view bytes);

} // namespace taper::runtime
