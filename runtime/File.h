// Reading and writing whole files.
#pragma once

#include "runtime/Memory.h"

#include <cstdint>
#include <span>
#include <string_view>

namespace taper::runtime {

/// A regular file that is open for reading.
class InputFile {
public:
  static Expected<InputFile> open(const std::string &path);
  InputFile(InputFile &&other) noexcept
      : path(std::move(other.path)),
        descriptor(std::exchange(other.descriptor, -1)), length(other.length),
        firstStamp(other.firstStamp) {}
  ~InputFile();

  const std::string &getPath() const { return path; }
  /// When it was opened.
  uint64_t size() const { return length; }
  /// A number that changes when the file is written to.
  uint64_t getStamp() const;
  uint64_t getStampWhenOpened() const { return firstStamp; }
  /// Fills `buffer` unless the file ends first, and returns the bytes read.
  Expected<size_t> read(uint64_t offset, std::span<char> buffer) const;
  Expected<Pages> map() const { return Pages::map(descriptor, length); }

private:
  InputFile(std::string path, int descriptor)
      : path(std::move(path)), descriptor(descriptor) {}

  std::string path;
  int descriptor;
  uint64_t length = 0, firstStamp = 0;
};

Expected<std::string> readFile(const std::string &path);

enum class Durability : uint8_t {
  /// For files whose readers tolerate damage after a power cut.
  Unsynced,
  Synced,
};

/// Replaces the file by `pieces`, joined. A reader sees the old file or the new
/// one, and a failure leaves the old one whole. The new one is written beside
/// it, under its name followed by ".tmp" and two numbers.
Status writeFileAtomically(const std::string &path,
                           std::span<const std::string_view> pieces,
                           Durability durability);

} // namespace taper::runtime
