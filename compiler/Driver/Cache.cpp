#include "compiler/Driver/Cache.h"

#include "runtime/Checksum.h"
#include "runtime/File.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

namespace taper::driver {

namespace fs = llvm::sys::fs;

/// Entries are spread over subfolders by their first two digits. Each subfolder
/// gets an equal part of the space, so a store lists only one of them.
static constexpr uint64_t kSubfolders = 256;
static constexpr llvm::StringLiteral kExtension = ".taper-cache";

DiskCache::Key::Key(std::initializer_list<std::string_view> parts) {
  llvm::BLAKE3 hash;
  for (std::string_view part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(llvm::StringRef(part));
  }
  digest = llvm::toHex(hash.final(), /*LowerCase=*/true);
}

std::string DiskCache::getDefaultFolder() {
  auto getVariable = [](const char *name) {
    const char *value = std::getenv(name);
    return std::string(value ? value : "");
  };
  if (std::string folder = getVariable("TAPER_CACHE_DIR"); !folder.empty())
    return folder;
  // The XDG specification says to ignore a relative path.
  if (std::string base = getVariable("XDG_CACHE_HOME"); base.starts_with('/'))
    return base + "/taper";
  llvm::SmallString<128> home;
  if (!llvm::sys::path::home_directory(home) || home.empty())
    return "";
  return (home + "/.cache/taper").str();
}

std::string DiskCache::getPath(const Key &key) const {
  return folder + "/" + key.digest.substr(0, 2) + "/" + key.digest +
         kExtension.str();
}

/// An entry's first line, which ties the contents to the key.
static std::string getSeal(const DiskCache::Key &key,
                           std::string_view contents) {
  return key.digest + " " + llvm::utohexstr(runtime::checksum(contents)) + "\n";
}

std::optional<std::string> DiskCache::find(const Key &key) const {
  if (folder.empty())
    return std::nullopt;
  std::string path = getPath(key);
  runtime::Expected<std::string> entry = runtime::readFile(path);
  if (entry.failed())
    return std::nullopt;
  size_t start = entry->find('\n') + 1;
  std::string contents = entry->substr(start);
  if (entry->substr(0, start) != getSeal(key, contents))
    return std::nullopt;
  // The time of modification records the last use.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return contents;
}

/// Removes the oldest entries, among them any that a killed process left half
/// written. Other files are not ours to remove.
static void shrink(llvm::StringRef subfolder, uint64_t mostBytes,
                   llvm::StringRef spared) {
  struct Entry {
    llvm::sys::TimePoint<> used;
    uint64_t bytes;
    std::string path;
  };
  std::vector<Entry> entries;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(subfolder, error), end;
       !error && file != end; file.increment(error)) {
    llvm::StringRef name = llvm::sys::path::filename(file->path());
    fs::file_status status;
    if (!name.contains(kExtension) || fs::status(file->path(), status))
      continue;
    total += status.getSize();
    if (name != spared)
      entries.push_back(
          {status.getLastModificationTime(), status.getSize(), file->path()});
  }

  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry &entry : entries)
    if (total > mostBytes && !fs::remove(entry.path))
      total -= entry.bytes;
}

void DiskCache::store(const Key &key, std::string_view contents) const {
  if (folder.empty())
    return;
  std::string path = getPath(key);
  llvm::StringRef subfolder = llvm::sys::path::parent_path(path);
  // Entries are machine code that will be run, so nobody else may write them.
  if (fs::create_directories(subfolder, /*IgnoreExisting=*/true, fs::owner_all))
    return;
  std::string seal = getSeal(key, contents);
  std::string_view pieces[] = {seal, contents};
  if (!runtime::writeFileAtomically(path, pieces, runtime::Durability::Unsynced)
           .failed())
    shrink(subfolder, mostBytes / kSubfolders, llvm::sys::path::filename(path));
}

static std::optional<std::string> readBuildId(const char *notes, size_t size,
                                              size_t alignment) {
  for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= size;) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes + offset);
    size_t name = offset + sizeof *note;
    size_t value = llvm::alignTo(name + note->n_namesz, alignment);
    if (note->n_type == NT_GNU_BUILD_ID &&
        llvm::StringRef(notes + name) == ELF_NOTE_GNU)
      return std::string(notes + value, note->n_descsz);
    offset = llvm::alignTo(value + note->n_descsz, alignment);
  }
  return std::nullopt;
}

std::optional<std::string> findBuildId(const void *address) {
  struct Search {
    uintptr_t address;
    std::optional<std::string> id;
  } search = {reinterpret_cast<uintptr_t>(address), {}};
  dl_iterate_phdr(
      [](dl_phdr_info *library, size_t, void *pointer) {
        auto &state = *static_cast<Search *>(pointer);
        llvm::ArrayRef segments(library->dlpi_phdr, library->dlpi_phnum);
        if (llvm::none_of(segments, [&](const ElfW(Phdr) & segment) {
              return segment.p_type == PT_LOAD &&
                     state.address - library->dlpi_addr - segment.p_vaddr <
                         segment.p_memsz;
            }))
          return 0;
        for (const ElfW(Phdr) &segment : segments)
          if (segment.p_type == PT_NOTE && !state.id)
            state.id = readBuildId(reinterpret_cast<const char *>(
                                       library->dlpi_addr + segment.p_vaddr),
                                   segment.p_memsz,
                                   std::max<size_t>(segment.p_align, 4));
        return 1;
      },
      &search);
  return search.id;
}

} // namespace taper::driver
