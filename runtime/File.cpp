#include "runtime/File.h"

#include <atomic>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace taper::runtime {

static Error cannot(const char *verb, const std::string &path,
                    const char *reason = std::strerror(errno)) {
  return {std::string("cannot ") + verb + " '" + path + "': " + reason};
}

/// By the time of the last change, which unlike that of the last write cannot
/// be set back, as `cp -p` would.
static uint64_t makeStamp(const struct stat &info) {
  return uint64_t(info.st_ctim.tv_sec) * 1'000'000'000 + info.st_ctim.tv_nsec +
         std::rotl(uint64_t(info.st_size), 32);
}

Expected<InputFile> InputFile::open(const std::string &path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    return cannot("read", path);
  InputFile file(path, descriptor);
  struct stat info;
  if (fstat(descriptor, &info) != 0)
    return cannot("read", path);
  if (!S_ISREG(info.st_mode))
    return cannot("read", path, "it is not a regular file");
  file.length = info.st_size;
  file.firstStamp = makeStamp(info);
  return file;
}

InputFile::~InputFile() {
  if (descriptor >= 0)
    close(descriptor);
}

uint64_t InputFile::getStamp() const {
  struct stat info;
  return fstat(descriptor, &info) == 0 ? makeStamp(info) : 0;
}

Expected<size_t> InputFile::read(uint64_t offset,
                                 std::span<char> buffer) const {
  size_t done = 0;
  while (done < buffer.size()) {
    ssize_t count = pread(descriptor, buffer.data() + done,
                          buffer.size() - done, off_t(offset + done));
    if (count == 0)
      break;
    if (count > 0)
      done += count;
    else if (errno != EINTR)
      return cannot("read", path);
  }
  return done;
}

Expected<std::string> readFile(const std::string &path) {
  Expected<InputFile> file = InputFile::open(path);
  if (file.failed())
    return file.error();
  // Files under /proc claim to be empty.
  std::string text;
  for (size_t room = file->size() + 4096;; room *= 2) {
    text.resize(room);
    Expected<size_t> count = file->read(0, text);
    if (count.failed())
      return count.error();
    if (*count < room) {
      text.resize(*count);
      return text;
    }
  }
}

static bool writeAll(int descriptor, std::span<const std::string_view> pieces) {
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      ssize_t count = write(descriptor, piece.data(), piece.size());
      if (count >= 0)
        piece.remove_prefix(count);
      else if (errno != EINTR)
        return false;
    }
  }
  return true;
}

Status writeFileAtomically(const std::string &path,
                           std::span<const std::string_view> pieces,
                           Durability durability) {
  // A rename would replace a link or a device, rather than write through it.
  char resolved[PATH_MAX];
  std::string target = realpath(path.c_str(), resolved) ? resolved : path;
  struct stat old;
  bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    return cannot("write", path, "it is not a regular file");

  static std::atomic<unsigned> attempts = 0;
  std::string temporary;
  int descriptor;
  do {
    temporary = target + ".tmp" + std::to_string(getpid()) + "-" +
                std::to_string(attempts++);
    descriptor =
        open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
             exists ? old.st_mode & 0777 : 0666);
  } while (descriptor < 0 && errno == EEXIST);
  if (descriptor < 0)
    return cannot("write", path);

  Status status;
  if (!writeAll(descriptor, pieces) ||
      (durability == Durability::Synced && fsync(descriptor) != 0))
    status = cannot("write", path);
  if (close(descriptor) != 0 && !status.failed())
    status = cannot("write", path);
  if (!status.failed() && std::rename(temporary.c_str(), target.c_str()) != 0)
    status = cannot("write", path);
  if (status.failed())
    unlink(temporary.c_str());
  return status;
}

} // namespace taper::runtime
