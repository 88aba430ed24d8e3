#include "runtime/ProgramFile.h"

#include "runtime/Checksum.h"
#include "runtime/Encoding.h"
#include "runtime/File.h"

#include <algorithm>
#include <array>

namespace taper::runtime {

/// A transfer that takes the file for text changes the first or last bytes.
static constexpr std::string_view kMagic = "\x89TAPER\r\n";
/// Rises only if an older reader would misread a file, rather than refuse it.
static constexpr uint32_t kVersion = 1;

namespace {

using Tag = std::array<char, 4>;

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t sectionCount;
  uint64_t fileBytes;
  /// Of the section table, which follows.
  uint64_t checksum;
};

struct Section {
  enum Flags : uint32_t {
    /// A reader that does not know the tag must refuse the file.
    Required = 1,
  };

  Tag tag;
  uint32_t flags;
  uint64_t offset;
  uint64_t bytes;
  uint64_t checksum;
};

static_assert(sizeof(Header) == 32 && sizeof(Section) == 32);

} // namespace

static constexpr Tag kCode = {'C', 'O', 'D', 'E'};
static constexpr Tag kConstants = {'D', 'A', 'T', 'A'};
static constexpr Tag kStructure = {'T', 'R', 'E', 'E'};
/// Empty. It turns away readers that would ignore `TensorSpec::needsOrder`.
static constexpr Tag kNeedsOrder = {'O', 'R', 'D', 'R'};
/// Empty. It turns away readers that would pass no seed.
static constexpr Tag kTakesSeed = {'S', 'E', 'E', 'D'};
/// Empty. It turns away readers that would give a GPU's program host memory.
static constexpr Tag kUsesGpu = {'G', 'P', 'U', 'K'};

template <typename T>
static std::span<char> asBytes(T *objects, size_t count = 1) {
  return {reinterpret_cast<char *>(objects), count * sizeof(T)};
}

static std::string_view asText(std::span<char> bytes) {
  return {bytes.data(), bytes.size()};
}

Status saveProgram(const Program &program, std::string_view structure,
                   const std::string &path, std::string_view otherCode) {
  std::string code = otherCode.empty() ? encodeCode(program.getCode())
                                       : std::string(otherCode);
  Pages storage;
  Expected<std::string_view> fetched = program.readConstants(storage);
  if (fetched.failed())
    return fetched.error();
  std::string_view constants = *fetched;
  std::vector<Tag> marks;
  if (std::ranges::any_of(program.getSignature().inputs,
                          &TensorSpec::needsOrder))
    marks.push_back(kNeedsOrder);
  if (program.getSignature().seedPosition)
    marks.push_back(kTakesSeed);
  if (program.getGpu())
    marks.push_back(kUsesGpu);
  std::vector<Section> table(3 + marks.size());
  uint64_t end = sizeof(Header) + table.size() * sizeof(Section);
  auto place = [&](Tag tag, uint32_t flags, std::string_view contents) {
    Section section = {tag, flags, end, contents.size(), checksum(contents)};
    end += contents.size();
    return section;
  };
  table[0] = place(kCode, Section::Required, code);
  table[1] = place(kStructure, 0, structure);
  // The constants start on a page, so that a reader can map them.
  std::string padding(alignUp(end, 4096) - end, '\0');
  end += padding.size();
  table[2] = place(kConstants, Section::Required, constants);
  for (size_t i = 0; i < marks.size(); ++i)
    table[3 + i] = place(marks[i], Section::Required, "");

  std::string_view tableBytes = asText(asBytes(table.data(), table.size()));
  Header header = {
      {}, kVersion, uint32_t(table.size()), end, checksum(tableBytes)};
  kMagic.copy(header.magic, sizeof header.magic);
  std::string_view pieces[] = {asText(asBytes(&header)),
                               tableBytes,
                               code,
                               structure,
                               padding,
                               constants};
  return writeFileAtomically(path, pieces, Durability::Synced);
}

namespace {

class Loader {
public:
  explicit Loader(InputFile file) : size(file.size()), file(std::move(file)) {}
  explicit Loader(std::string_view bytes) : size(bytes.size()), memory(bytes) {}

  Expected<SavedProgram> load(Weights weights, std::string_view target) {
    if (Status status = readTable(); status.failed())
      return status.error();
    const Section *codeSection = find(kCode), *constants = find(kConstants);
    if (!codeSection || !constants)
      return damaged("a section is missing");

    std::string bytes(codeSection->bytes, '\0');
    if (Status status = read(*codeSection, bytes, "code"); status.failed())
      return status.error();
    Expected<ProgramCode> code = decodeCode(bytes);
    if (code.failed())
      return code.error();
    Expected<std::shared_ptr<Program>> program =
        Program::create(std::move(*code), target);
    if (program.failed())
      return program.error();

    if ((*program)->countConstantBytes() != constants->bytes)
      return damaged("its weights do not fit its code");

    SavedProgram saved = {*program, {}};
    if (const Section *structure = find(kStructure)) {
      saved.structure.resize(structure->bytes);
      if (Status status = read(*structure, saved.structure, "structure");
          status.failed())
        return status.error();
    }
    // Small weights are not worth a mapping and an open file.
    constexpr uint64_t kLeastMapped = 1 << 20;
    if (Status status =
            weights == Weights::Copied || constants->bytes < kLeastMapped
                ? copy(*constants, **program)
                : map(*constants, **program, weights != Weights::Mapped);
        status.failed())
      return status.error();
    return saved;
  }

private:
  static Error damaged(const std::string &reason) {
    return {"the file is damaged: " + reason};
  }

  static Error wrongChecksum(const std::string &what) {
    return damaged("the checksum of its " + what + " is wrong");
  }

  Expected<size_t> readBytes(uint64_t offset, std::span<char> buffer) const {
    if (file)
      return file->read(offset, buffer);
    return offset < size ? memory.copy(buffer.data(), buffer.size(), offset)
                         : 0;
  }

  Status readTable() {
    Header header = {};
    Expected<size_t> count = readBytes(0, asBytes(&header));
    if (count.failed())
      return count.error();
    if (std::string_view(header.magic, sizeof header.magic) != kMagic)
      return Error{"the file is not a Taper program"};
    if (*count < sizeof header)
      return Error{"the file is truncated inside its header"};
    if (header.version != kVersion)
      return Error{"the file has format version " +
                   std::to_string(header.version) + ", but this Taper reads " +
                   "version " + std::to_string(kVersion)};
    if (size != header.fileBytes)
      return Error{std::string("the file is ") +
                   (size < header.fileBytes ? "truncated" : "damaged") +
                   ": it has " + std::to_string(size) + " bytes instead of " +
                   std::to_string(header.fileBytes)};

    constexpr uint32_t kMostSections = 1 << 16;
    if (header.sectionCount > kMostSections)
      return damaged("it claims too many sections");
    table.resize(header.sectionCount);
    std::span<char> bytes = asBytes(table.data(), table.size());
    if (Status status = read({{}, 0, sizeof header, 0, header.checksum}, bytes,
                             "section table");
        status.failed())
      return status;

    for (const Section &section : table) {
      if (section.offset > size || section.bytes > size - section.offset)
        return damaged("a section lies beyond its end");
      bool isKnown = section.tag == kCode || section.tag == kConstants ||
                     section.tag == kStructure || section.tag == kNeedsOrder ||
                     section.tag == kTakesSeed || section.tag == kUsesGpu;
      if (!isKnown && (section.flags & Section::Required))
        return Error{"the file has a section '" +
                     std::string(section.tag.data(), section.tag.size()) +
                     "' that needs a newer Taper"};
    }
    return {};
  }

  const Section *find(Tag tag) const {
    auto section = std::ranges::find(table, tag, &Section::tag);
    return section == table.end() ? nullptr : &*section;
  }

  Status read(const Section &section, std::span<char> buffer,
              const char *what) const {
    Expected<size_t> count = readBytes(section.offset, buffer);
    if (count.failed())
      return count.error();
    if (*count != buffer.size() || checksum(asText(buffer)) != section.checksum)
      return wrongChecksum(what);
    return {};
  }

  Status copy(const Section &section, Program &program) const {
    Expected<Pages> pages = Pages::allocate(section.bytes);
    if (pages.failed())
      return pages.error();
    Status status = read(section, {pages->data(), section.bytes}, "weights");
    return status.failed() ? status
                           : program.placeConstants(std::move(*pages), 0);
  }

  /// Gives the file away.
  Status map(const Section &section, Program &program, bool checks) {
    if (section.offset % kCacheLine)
      return damaged("its weights are misaligned");
    if (!file) {
      const char *bytes = &memory[section.offset];
      if (checks && checksum({bytes, section.bytes}) != section.checksum)
        return wrongChecksum("weights");
      return program.borrowConstants(bytes);
    }
    Expected<std::unique_ptr<MappedWeights>> mapped = MappedWeights::map(
        std::move(*file), {section.offset, section.bytes, section.checksum});
    if (mapped.failed())
      return mapped.error();
    if (checks && !(*mapped)->areIntact())
      return wrongChecksum("weights");
    return program.placeConstants(std::move(*mapped));
  }

  uint64_t size;
  /// One of these holds the program.
  std::optional<InputFile> file;
  std::string_view memory;
  std::vector<Section> table;
};

} // namespace

Expected<SavedProgram> loadProgram(const std::string &path, Weights weights,
                                   std::string_view target) {
  Expected<InputFile> file = InputFile::open(path);
  if (file.failed())
    return file.error();
  Expected<SavedProgram> saved = Loader(std::move(*file)).load(weights, target);
  if (saved.failed())
    return Error{"cannot load '" + path + "': " + saved.error().message};
  return saved;
}

Expected<SavedProgram> loadProgramFromMemory(std::string_view bytes,
                                             Weights weights) {
  Expected<SavedProgram> saved = Loader(bytes).load(weights, {});
  if (saved.failed())
    return Error{"cannot load the program: " + saved.error().message};
  return saved;
}

} // namespace taper::runtime
