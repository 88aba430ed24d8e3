#include "compiler/Driver/Source.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

namespace taper::driver {

/// Empty if there is nothing to respell, which spares a copy of the weights.
static std::string respellFunctions(StringRef text) {
  std::string result;
  const char *copied = text.begin();
  for (StringRef rest = text; !rest.empty(); rest = rest.split('\n').second) {
    rest = rest.ltrim();
    StringRef name = rest;
    name.consume_front("builtin.");
    if (!name.starts_with("func @") && !name.starts_with("func private @"))
      continue;
    result.append(copied, rest.begin()).append("func.");
    copied = name.begin();
  }
  if (!result.empty())
    result.append(copied, text.end());
  return result;
}

std::unique_ptr<MemoryBuffer>
prepareSource(std::unique_ptr<MemoryBuffer> file) {
  if (mlir::isBytecode(*file))
    return file;
  StringRef text = file->getBuffer();
  // Windows PowerShell writes UTF-16 when it redirects a command's output.
  std::string decoded;
  ArrayRef bytes(text.data(), text.size());
  if (hasUTF16ByteOrderMark(bytes) && convertUTF16ToUTF8String(bytes, decoded))
    text = decoded;
  text.consume_front("\xEF\xBB\xBF");
  std::string respelt = respellFunctions(text);
  if (!respelt.empty())
    text = respelt;
  if (text.data() == file->getBufferStart())
    return file;
  return MemoryBuffer::getMemBufferCopy(text, file->getBufferIdentifier());
}

} // namespace taper::driver
