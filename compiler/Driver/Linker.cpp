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
  llvm::Error applyX86(uint32_t type, uint64_t place, Address target,
                       int64_t addend);
  llvm::Error applyAArch64(uint32_t type, uint64_t place, Address target,
                           int64_t addend);
  llvm::Error refuse(uint32_t type) const;

  uint64_t append(StringRef bytes, uint64_t alignment);
  template <typename Word>
  void write(uint64_t place, uint64_t value) {
    llvm::support::endian::write<Word, llvm::endianness::little>(
        &image.bytes[place], Word(value));
  }
  void writePointer(uint64_t place, Address target);
  /// Sets `width` bits of an AArch64 instruction, from bit `first` up.
  void writeField(uint64_t place, int first, int width, uint64_t value);
  /// Points an ADRP at the 4 KiB page of the image that holds `offset`.
  void writePage(uint64_t place, uint64_t offset);
  /// Completes an ADRP, in an instruction that counts units of `bytes`.
  void writePageOffset(uint64_t place, uint64_t offset, uint64_t bytes);
  /// A word of the image that will hold `target`.
  uint64_t getSlot(Address target);
  /// Code in the image that leads to `target`.
  uint64_t getEntry(Address target);

  uint16_t machine = EM_NONE;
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
  if (!objects.empty() && file->getHeader().e_machine != machine)
    return createStringError("generated code is for two kinds of processor");
  machine = file->getHeader().e_machine;
  if (machine != EM_X86_64 && machine != EM_AARCH64)
    return createStringError(
        "unsupported processor: Taper links code for x86-64 and AArch64 only");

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

void Linker::writeField(uint64_t place, int first, int width, uint64_t value) {
  uint64_t mask = llvm::maskTrailingOnes<uint64_t>(width) << first;
  uint32_t instruction = llvm::support::endian::read32le(&image.bytes[place]);
  write<uint32_t>(place, (instruction & ~mask) | (value << first & mask));
}

void Linker::writePage(uint64_t place, uint64_t offset) {
  // The image starts on a page, so its pages are the processor's.
  uint64_t pages = (offset >> 12) - (place >> 12);
  writeField(place, 29, 2, pages);
  writeField(place, 5, 19, pages >> 2);
}

void Linker::writePageOffset(uint64_t place, uint64_t offset, uint64_t bytes) {
  writeField(place, 10, 12, (offset & 0xFFF) / bytes);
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
  if (!isNew)
    return stub->second;
  uint64_t slot = getSlot(target);
  if (machine == EM_AARCH64) {
    // A call may clobber x16 on its way, by the procedure call standard.
    stub->second = append(std::string(12, '\0'), 4);
    write<uint32_t>(stub->second, 0x90000010);     // adrp x16, slot
    write<uint32_t>(stub->second + 4, 0xF9400210); // ldr x16, [x16, :lo12:slot]
    write<uint32_t>(stub->second + 8, 0xD61F0200); // br x16
    writePage(stub->second, slot);
    writePageOffset(stub->second + 4, slot, 8);
  } else {
    // jmp *slot(%rip)
    stub->second = append(StringRef("\xff\x25\0\0\0\0", 6), 8);
    write<uint32_t>(stub->second + 2, slot - (stub->second + 6));
  }
  return stub->second;
}

llvm::Error Linker::refuse(uint32_t type) const {
  return createStringError(
      "unsupported relocation in generated code: " +
      llvm::object::getELFRelocationTypeName(machine, type));
}

llvm::Error Linker::applyX86(uint32_t type, uint64_t place, Address target,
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
    return refuse(type);
  }
  return llvm::Error::success();
}

/// The relocations of the small code model, from "ELF for the Arm 64-bit
/// Architecture". The limit on the image's size keeps all but branches in
/// range.
llvm::Error Linker::applyAArch64(uint32_t type, uint64_t place, Address target,
                                 int64_t addend) {
  Address sum = {target.import, target.offset + addend};
  auto offsetInUnits = [&](uint64_t bytes) -> llvm::Error {
    uint64_t offset = getEntry(target) + addend;
    if (offset % bytes)
      return createStringError("generated code reads a misaligned constant");
    writePageOffset(place, offset, bytes);
    return llvm::Error::success();
  };
  switch (type) {
  case R_AARCH64_ABS64:
    writePointer(place, sum);
    break;
  case R_AARCH64_PREL32:
  case R_AARCH64_PLT32:
    write<uint32_t>(place, getEntry(target) + addend - place);
    break;
  case R_AARCH64_CALL26:
  case R_AARCH64_JUMP26: {
    auto distance = int64_t(getEntry(target) + addend - place);
    if (!llvm::isInt<28>(distance))
      return createStringError("unsupported program: its code exceeds 128 MiB");
    writeField(place, 0, 26, distance >> 2);
    break;
  }
  case R_AARCH64_ADR_PREL_PG_HI21:
    writePage(place, getEntry(target) + addend);
    break;
  case R_AARCH64_ADD_ABS_LO12_NC:
  case R_AARCH64_LDST8_ABS_LO12_NC:
    return offsetInUnits(1);
  case R_AARCH64_LDST16_ABS_LO12_NC:
    return offsetInUnits(2);
  case R_AARCH64_LDST32_ABS_LO12_NC:
    return offsetInUnits(4);
  case R_AARCH64_LDST64_ABS_LO12_NC:
    return offsetInUnits(8);
  case R_AARCH64_LDST128_ABS_LO12_NC:
    return offsetInUnits(16);
  case R_AARCH64_ADR_GOT_PAGE:
    writePage(place, getSlot(sum));
    break;
  case R_AARCH64_LD64_GOT_LO12_NC:
    writePageOffset(place, getSlot(sum), 8);
    break;
  default:
    return refuse(type);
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
    uint32_t type = relocation.getType(/*isMips64EL=*/false);
    uint64_t place = *object.offsets[patched] + relocation.r_offset;
    if (llvm::Error error =
            machine == EM_AARCH64
                ? applyAArch64(type, place, *target, relocation.r_addend)
                : applyX86(type, place, *target, relocation.r_addend))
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
