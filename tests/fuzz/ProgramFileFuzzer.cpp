// Loads program files, and never runs their code.

#include "runtime/Checksum.h"
#include "runtime/Encoding.h"
#include "runtime/ProgramFile.h"

#include <cstdlib>
#include <cstring>

using namespace taper::runtime;

/// Writes the size and the checksums, which a fuzzer would never guess. The
/// offsets are those of docs/programs.md.
static void seal(std::string &file) {
  constexpr size_t kHeader = 32, kEntry = 32;
  auto get = [&]<typename Word>(size_t at, Word word) {
    std::memcpy(&word, &file[at], sizeof word);
    return word;
  };
  auto put = [&](size_t at, uint64_t word) {
    std::memcpy(&file[at], &word, sizeof word);
  };
  if (file.size() < kHeader)
    return;
  std::string_view view = file;
  size_t count = get(12, uint32_t()), room = (file.size() - kHeader) / kEntry;
  for (size_t i = 0; i < std::min(count, room); ++i) {
    size_t entry = kHeader + i * kEntry, offset = get(entry + 8, uint64_t());
    if (offset <= file.size())
      put(entry + 24,
          checksum(view.substr(offset, get(entry + 16, uint64_t()))));
  }
  put(16, file.size());
  put(24, checksum(view.substr(kHeader, count * kEntry)));
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string file(reinterpret_cast<const char *>(data), size);
  (void)loadProgramFromMemory(file, Weights::Copied);
  seal(file);
  Expected<SavedProgram> saved = loadProgramFromMemory(file, Weights::Copied);
  if (saved.failed())
    return 0;
  // What loads can be saved again, and described in an error.
  std::string code = encodeCode(saved->program->getCode());
  Expected<ProgramCode> again = decodeCode(code);
  if (again.failed() || encodeCode(*again) != code)
    std::abort();
  (void)saved->program->getSignature().checkArgumentCount(SIZE_MAX);
  return 0;
}
