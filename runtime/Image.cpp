#include "runtime/Image.h"

#include <cerrno>
#include <cstring>
#include <sys/mman.h>

namespace taper::runtime {

Expected<Pages> loadImage(const Image &image) {
  uint64_t size = image.bytes.size();
  if (image.prepareOffset >= size || image.mainOffset >= size)
    return Error{"the program's entry points lie outside its code"};
  Expected<Pages> pages = Pages::allocate(size);
  if (pages.failed())
    return pages;
  char *base = pages->data();
  image.bytes.copy(base, size);

  for (const Image::Relocation &relocation : image.relocations) {
    uint64_t value;
    if (relocation.offset > size || size - relocation.offset < sizeof value)
      return Error{"a relocation lies outside the program's code"};
    void *address =
        relocation.symbol.empty() ? base : findImport(relocation.symbol);
    if (!address)
      return Error{"the program calls '" + relocation.symbol +
                   "', which this runtime does not provide"};
    std::memcpy(&value, base + relocation.offset, sizeof value);
    value += reinterpret_cast<uintptr_t>(address);
    std::memcpy(base + relocation.offset, &value, sizeof value);
  }

  if (mprotect(base, pages->size(), PROT_READ | PROT_EXEC) != 0)
    return Error{std::string("cannot make the program's code executable: ") +
                 std::strerror(errno)};
  __builtin___clear_cache(base, base + size);
  return pages;
}

} // namespace taper::runtime
