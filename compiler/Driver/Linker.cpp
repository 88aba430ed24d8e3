#include "compiler/Driver/Linker.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Object/ELF.h"

#include <map>

namespace taper::driver {

using namespace llvm::ELF;
using llvm::createStringError;
using llvm::StringRef;
using ElfFile = llvm::object::ELF64LEFile;

namespace {

/// An object whose sections have their places in the image.
struct Object {
  ElfFile file;
  ElfFile::Elf_Shdr_Range sections;
  /// Nothing for a section that is left out.
  std::vector<std::optional<uint64_t>> offsets;
  ElfFile::Elf_Sym_Range symbols;
  StringRef symbolNames;
};

/// `offset` bytes into an import, or into the image if `import` is empty.
struct Address {
  StringRef import;
  uint64_t offset;

  bool operator<(const Address &other) const {
    return std::tie(import, offset) < std::tie(other.import, other.offset);
  }
};

class Linker {
public:
  llvm::Error add(StringRef bytes);
  llvm::Expected<runtime::Image> finish();

private:
  llvm::Error placeSections(Object &object);
  llvm::Error defineSymbols(Object &object);
  llvm::Error relocate(const Object &object, const ElfFile::Elf_Shdr &section);
  llvm::Expected<Address> resolve(const Object &object, uint32_t index) const;
  llvm::Error apply(uint32_t type, uint64_t place, Address target,
                    int64_t addend);

  uint64_t append(StringRef bytes, uint64_t alignment);
  template <typename Word>
  void write(uint64_t place, uint64_t value) {
    llvm::support::endian::write<Word, llvm::endianness::little>(
        &image.bytes[place], Word(value));
  }
  void writePointer(uint64_t place, Address target);
  /// A word of the image that will hold `target`.
  uint64_t getSlot(Address target);
  /// Code in the image that leads to `target`.
  uint64_t getEntry(Address target);

  runtime::Image image;
  std::vector<Object> objects;
  llvm::StringMap<uint64_t> definitions;
  std::map<Address, uint64_t> slots, stubs;
};

} // namespace

uint64_t Linker::append(StringRef bytes, uint64_t alignment) {
  uint64_t offset = llvm::alignTo(image.bytes.size(), alignment);
  image.bytes.resize(offset);
  image.bytes += bytes;
  return offset;
}

llvm::Error Linker::add(StringRef bytes) {
  llvm::Expected<ElfFile> file = ElfFile::create(bytes);
  if (!file)
    return file.takeError();
  if (!file->getHeader().checkMagic() || file->getHeader().e_type != ET_REL)
    return createStringError("generated code is not an ELF object");
  if (file->getHeader().e_machine != EM_X86_64)
    return createStringError(
        "unsupported processor: Taper links code for x86-64 only");

  Object &object = objects.emplace_back(Object{std::move(*file)});
  if (llvm::Error error = object.file.sections().moveInto(object.sections))
    return error;
  if (llvm::Error error = placeSections(object))
    return error;
  return defineSymbols(object);
}

llvm::Error Linker::placeSections(Object &object) {
  for (const ElfFile::Elf_Shdr &section : object.sections) {
    std::optional<uint64_t> &offset = object.offsets.emplace_back();
    StringRef name;
    if (llvm::Error error = object.file.getSectionName(section).moveInto(name))
      return error;
    // Nothing unwinds through generated code.
    if (!(section.sh_flags & SHF_ALLOC) || name == ".eh_frame")
      continue;
    if ((section.sh_flags & SHF_WRITE) && section.sh_size &&
        !name.starts_with(".data.rel.ro"))
      return createStringError("generated code has writable data in " + name);

    llvm::ArrayRef<uint8_t> contents;
    if (llvm::Error error =
            object.file.getSectionContents(section).moveInto(contents))
      return error;
    // On a cache line, a kernel's speed does not depend on its neighbours.
    uint64_t least = section.sh_flags & SHF_EXECINSTR ? runtime::kCacheLine : 1;
    offset = append(llvm::toStringRef(contents),
                    std::max<uint64_t>(section.sh_addralign, least));
  }
  return llvm::Error::success();
}

llvm::Error Linker::defineSymbols(Object &object) {
  const auto *table = llvm::find_if(object.sections, [](const auto &section) {
    return section.sh_type == SHT_SYMTAB;
  });
  if (table == object.sections.end())
    return llvm::Error::success();
  if (llvm::Error error = object.file.symbols(table).moveInto(object.symbols))
    return error;
  if (llvm::Error error = object.file.getStringTableForSymtab(*table).moveInto(
          object.symbolNames))
    return error;

  for (auto [index, symbol] : llvm::enumerate(object.symbols)) {
    if (!symbol.isExternal() || symbol.isUndefined())
      continue;
    StringRef name;
    if (llvm::Error error = symbol.getName(object.symbolNames).moveInto(name))
      return error;
    llvm::Expected<Address> address = resolve(object, index);
    if (!address)
      return address.takeError();
    if (!definitions.try_emplace(name, address->offset).second &&
        symbol.getBinding() != STB_WEAK)
      return createStringError("generated code defines '" + name + "' twice");
  }
  return llvm::Error::success();
}

llvm::Expected<Address> Linker::resolve(const Object &object,
                                        uint32_t index) const {
  if (index >= object.symbols.size())
    return createStringError("a relocation names no symbol");
  const ElfFile::Elf_Sym &symbol = object.symbols[index];
  StringRef name;
  if (llvm::Error error = symbol.getName(object.symbolNames).moveInto(name))
    return error;
  if (symbol.isUndefined()) {
    auto found = definitions.find(name);
    return found == definitions.end() ? Address{name, 0}
                                      : Address{{}, found->second};
  }
  uint16_t section = symbol.st_shndx;
  if (section >= object.offsets.size() || !object.offsets[section])
    return createStringError("'" + name + "' is neither code nor a constant");
  return Address{{}, *object.offsets[section] + symbol.st_value};
}

void Linker::writePointer(uint64_t place, Address target) {
  write<uint64_t>(place, target.offset);
  image.relocations.push_back({place, target.import.str()});
}

uint64_t Linker::getSlot(Address target) {
  auto [slot, isNew] = slots.try_emplace(target);
  if (isNew) {
    slot->second = append(std::string(8, '\0'), 8);
    writePointer(slot->second, target);
  }
  return slot->second;
}

uint64_t Linker::getEntry(Address target) {
  if (target.import.empty())
    return target.offset;
  auto [stub, isNew] = stubs.try_emplace(target);
  if (isNew) {
    // jmp *slot(%rip)
    uint64_t slot = getSlot(target);
    stub->second = append(StringRef("\xff\x25\0\0\0\0", 6), 8);
    write<uint32_t>(stub->second + 2, slot - (stub->second + 6));
  }
  return stub->second;
}

llvm::Error Linker::apply(uint32_t type, uint64_t place, Address target,
                          int64_t addend) {
  switch (type) {
  case R_X86_64_64:
    writePointer(place, {target.import, target.offset + addend});
    break;
  case R_X86_64_PC32:
  case R_X86_64_PLT32:
    write<uint32_t>(place, getEntry(target) + addend - place);
    break;
  case R_X86_64_GOTPCREL:
  case R_X86_64_GOTPCRELX:
  case R_X86_64_REX_GOTPCRELX:
  case R_X86_64_CODE_4_GOTPCRELX:
    write<uint32_t>(place, getSlot(target) + addend - place);
    break;
  default:
    return createStringError(
        "unsupported relocation in generated code: " +
        llvm::object::getELFRelocationTypeName(EM_X86_64, type));
  }
  return llvm::Error::success();
}

llvm::Error Linker::relocate(const Object &object,
                             const ElfFile::Elf_Shdr &section) {
  uint32_t patched = section.sh_info;
  if (patched >= object.offsets.size() || !object.offsets[patched])
    return llvm::Error::success();
  ElfFile::Elf_Rela_Range relocations;
  if (llvm::Error error = object.file.relas(section).moveInto(relocations))
    return error;
  for (const ElfFile::Elf_Rela &relocation : relocations) {
    llvm::Expected<Address> target =
        resolve(object, relocation.getSymbol(/*isMips64EL=*/false));
    if (!target)
      return target.takeError();
    if (llvm::Error error =
            apply(relocation.getType(/*isMips64EL=*/false),
                  *object.offsets[patched] + relocation.r_offset, *target,
                  relocation.r_addend))
      return error;
  }
  return llvm::Error::success();
}

llvm::Expected<runtime::Image> Linker::finish() {
  for (const Object &object : objects)
    for (const ElfFile::Elf_Shdr &section : object.sections)
      if (section.sh_type == SHT_RELA)
        if (llvm::Error error = relocate(object, section))
          return error;
  if (!llvm::isInt<32>(image.bytes.size()))
    return createStringError("unsupported program: its code exceeds 2 GiB");

  for (auto [name, offset] : {std::pair("taper_prepare", &image.prepareOffset),
                              std::pair("taper_main", &image.mainOffset)}) {
    if (!definitions.contains(name))
      return createStringError("generated code lacks " + StringRef(name));
    *offset = definitions.lookup(name);
  }
  return std::move(image);
}

llvm::Expected<runtime::Image> link(llvm::ArrayRef<std::string> objects) {
  Linker linker;
  for (const std::string &object : objects)
    if (llvm::Error error = linker.add(object))
      return error;
  return linker.finish();
}

} // namespace taper::driver
