// The disk cache of compiled programs and kernels.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace taper::driver {

/// Any number of threads and processes may share a folder. Nothing here fails:
/// an entry that cannot be written, or is damaged, is simply not found.
class DiskCache {
public:
  static constexpr uint64_t kDefaultBytes = uint64_t(2) << 30;

  /// An entry's name. The parts stay apart: ("ab", "c") is not ("a", "bc").
  class Key {
  public:
    Key(std::initializer_list<std::string_view> parts);
    std::string digest;
  };

  /// Without a folder, nothing is kept.
  explicit DiskCache(std::string folder, uint64_t mostBytes = kDefaultBytes)
      : folder(std::move(folder)), mostBytes(mostBytes) {}

  /// `$TAPER_CACHE_DIR`, `$XDG_CACHE_HOME/taper` or `~/.cache/taper`.
  static std::string getDefaultFolder();

  std::optional<std::string> find(const Key &key) const;
  /// May drop the entries that were used longest ago.
  void store(const Key &key, std::string_view contents) const;

private:
  std::string getPath(const Key &key) const;

  std::string folder;
  uint64_t mostBytes;
};

/// The linker's build ID of the loaded program or library that holds `address`,
/// or nothing if it has none.
std::optional<std::string> findBuildId(const void *address);

} // namespace taper::driver
