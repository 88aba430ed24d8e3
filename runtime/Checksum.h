// Detects damage to files.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace taper::runtime {

/// XXH64 with seed 0, which keeps up with reading weights from the page cache.
class Checksum {
public:
  Checksum();
  /// Takes whole stripes of 32 bytes, and leaves the rest in `bytes`.
  void add(std::string_view &bytes);
  uint64_t finish(std::string_view bytes);

private:
  std::array<uint64_t, 4> lanes;
  uint64_t length = 0;
};

uint64_t checksum(std::string_view bytes);

} // namespace taper::runtime
