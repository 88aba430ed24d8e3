#include "compiler/Driver/Cache.h"

#include "runtime/Checksum.h"
#include "runtime/File.h"
#include "tests/unit/Support.h"

#include "llvm/Support/xxhash.h"

#include <thread>

namespace taper::driver {
namespace {

namespace fs = std::filesystem;
using runtime::TemporaryFolder;

std::string getEntryName(const DiskCache::Key &key) {
  return key.digest.substr(0, 2) + "/" + key.digest + ".taper-cache";
}

TEST(Checksum, IsXxh64) {
  std::string bytes;
  for (int i = 0; i < 200; ++i) {
    ASSERT_EQ(runtime::checksum(bytes), llvm::xxHash64(bytes)) << i;
    bytes += char(i * 37);
  }
}

TEST(DiskCache, FindsOnlyWhatWasStoredIntact) {
  TemporaryFolder folder;
  DiskCache cache(folder.path);
  DiskCache::Key key = {"ab", "c"}, other = {"a", "bc"};
  cache.store(key, "two\nlines");
  EXPECT_EQ(cache.find(key), "two\nlines");
  EXPECT_FALSE(cache.find(other));

  std::string entry = *runtime::readFile(folder.path + "/" + getEntryName(key));
  folder.write(getEntryName(other), entry);
  EXPECT_FALSE(cache.find(other));
  for (size_t i = 0; i < entry.size(); ++i) {
    folder.write(getEntryName(key), entry.substr(0, i));
    ASSERT_FALSE(cache.find(key));
    folder.write(getEntryName(key), std::string(entry).replace(i, 1, "#"));
    ASSERT_FALSE(cache.find(key));
  }
  cache.store(key, "mended");
  EXPECT_EQ(cache.find(key), "mended");
}

TEST(DiskCache, DoesWithoutAFolderThatItCannotMake) {
  TemporaryFolder folder;
  DiskCache cache(folder.write("file", "") + "/cache");
  cache.store({"key"}, "value");
  EXPECT_FALSE(cache.find({"key"}));
}

TEST(DiskCache, DropsWhatWasUsedLongestAgo) {
  std::vector<DiskCache::Key> keys;
  for (int i = 0; keys.size() < 3; ++i)
    if (DiskCache::Key key = {std::to_string(i)}; key.digest.starts_with("00"))
      keys.push_back(key);
  TemporaryFolder folder;
  auto age = [&](const std::string &name, int hours) {
    fs::last_write_time(folder.path + "/" + name,
                        fs::file_time_type::clock::now() -
                            std::chrono::hours(hours));
  };
  std::string contents(1000, 'x');
  std::string foreign = folder.write("00/notes", contents);
  age("00/notes", 9);

  // Each subfolder has room for two.
  DiskCache cache(folder.path, 256 * 2500);
  cache.store(keys[0], contents);
  cache.store(keys[1], contents);
  age(getEntryName(keys[0]), 2);
  age(getEntryName(keys[1]), 1);
  EXPECT_TRUE(cache.find(keys[0]));
  cache.store(keys[2], contents);
  EXPECT_TRUE(cache.find(keys[0]) && cache.find(keys[2]));
  EXPECT_FALSE(cache.find(keys[1]));
  EXPECT_TRUE(fs::exists(foreign));
}

TEST(DiskCache, NeverShowsAnEntryHalfWritten) {
  TemporaryFolder folder;
  std::vector<std::jthread> users(3);
  for (int id = 0; id < 3; ++id)
    users[id] = std::jthread([&, id] {
      DiskCache cache(folder.path + "/new/cache");
      for (int round = 0; round < 30; ++round) {
        cache.store({"key"}, std::string(100000, char('a' + id)));
        EXPECT_EQ(cache.find({"key"}).value_or("").size(), 100000);
      }
    });
}

TEST(DiskCache, FollowsTheEnvironment) {
  setenv("HOME", "/home/user", 1);
  setenv("TAPER_CACHE_DIR", "", 1);
  setenv("XDG_CACHE_HOME", "relative", 1);
  EXPECT_EQ(DiskCache::getDefaultFolder(), "/home/user/.cache/taper");
  setenv("XDG_CACHE_HOME", "/xdg", 1);
  EXPECT_EQ(DiskCache::getDefaultFolder(), "/xdg/taper");
  setenv("TAPER_CACHE_DIR", "/chosen", 1);
  EXPECT_EQ(DiskCache::getDefaultFolder(), "/chosen");
}

TEST(BuildId, TellsLibrariesApart) {
  auto mine = findBuildId(reinterpret_cast<void *>(&getEntryName));
  auto other = findBuildId(reinterpret_cast<void *>(&runtime::checksum));
  ASSERT_TRUE(mine && other);
  EXPECT_EQ(mine->size(), 20);
  EXPECT_NE(mine, other);
  EXPECT_FALSE(findBuildId(&mine));
}

} // namespace
} // namespace taper::driver
