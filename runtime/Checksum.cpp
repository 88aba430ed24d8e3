#include "runtime/Checksum.h"

#include <bit>
#include <cstring>

namespace taper::runtime {

static constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87;
static constexpr uint64_t kPrime2 = 0xC2B2AE3D27D4EB4F;
static constexpr uint64_t kPrime3 = 0x165667B19E3779F9;
static constexpr uint64_t kPrime4 = 0x85EBCA77C2B2AE63;
static constexpr uint64_t kPrime5 = 0x27D4EB2F165667C5;

template <typename Word>
static uint64_t consume(std::string_view &bytes) {
  Word word;
  std::memcpy(&word, &bytes.front(), sizeof word);
  bytes.remove_prefix(sizeof word);
  return word;
}

static uint64_t mix(uint64_t lane, uint64_t word) {
  return std::rotl(lane + word * kPrime2, 31) * kPrime1;
}

Checksum::Checksum() : lanes{kPrime1 + kPrime2, kPrime2, 0, -kPrime1} {}

void Checksum::add(std::string_view &bytes) {
  // Copies cannot alias the bytes, so they stay in registers.
  std::array<uint64_t, 4> sums = lanes;
  std::string_view rest = bytes;
  while (rest.size() >= sizeof sums)
    for (uint64_t &lane : sums)
      lane = mix(lane, consume<uint64_t>(rest));
  lanes = sums;
  length += bytes.size() - rest.size();
  bytes = rest;
}

uint64_t Checksum::finish(std::string_view bytes) {
  add(bytes);
  uint64_t hash = kPrime5;
  if (length) {
    hash = std::rotl(lanes[0], 1) + std::rotl(lanes[1], 7) +
           std::rotl(lanes[2], 12) + std::rotl(lanes[3], 18);
    for (uint64_t lane : lanes)
      hash = (hash ^ mix(0, lane)) * kPrime1 + kPrime4;
  }
  hash += length + bytes.size();

  while (bytes.size() >= 8)
    hash = std::rotl(hash ^ mix(0, consume<uint64_t>(bytes)), 27) * kPrime1 +
           kPrime4;
  if (bytes.size() >= 4)
    hash = std::rotl(hash ^ consume<uint32_t>(bytes) * kPrime1, 23) * kPrime2 +
           kPrime3;
  while (!bytes.empty())
    hash = std::rotl(hash ^ consume<uint8_t>(bytes) * kPrime5, 11) * kPrime1;

  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

uint64_t checksum(std::string_view bytes) { return Checksum().finish(bytes); }

} // namespace taper::runtime
