#include "compiler/Driver/Source.h"

#include "compiler/Core/Limits.h"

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

/// From a string's opening quote to its closing one. Weights are long strings.
static size_t skipString(StringRef text, size_t at) {
  while ((at = text.find('"', at + 1)) != StringRef::npos) {
    StringRef before = text.take_front(at);
    if ((before.size() - before.rtrim('\\').size()) % 2 == 0)
      return at;
  }
  return text.size();
}

Error checkBrackets(const MemoryBuffer &file) {
  if (mlir::isBytecode(file))
    return Error::success();
  StringRef text = file.getBuffer();
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    StringRef rest = text.drop_front(at);
    if (rest.front() == '"')
      at = skipString(text, at);
    else if (rest.starts_with("//"))
      at = std::min(text.find_first_of("\n\r", at), text.size());
    else if (rest.starts_with("->") || rest.starts_with("<=") ||
             rest.starts_with(">="))
      ++at;
    else if (StringRef(")]}>").contains(rest.front()))
      depth = std::max<int64_t>(depth - 1, 0);
    else if (StringRef("([{<").contains(rest.front()) &&
             ++depth > core::kMostBrackets)
      return createStringError(
          file.getBufferIdentifier() + ":" +
          Twine(text.take_front(at).count('\n') + 1) +
          ": unsupported nesting: brackets go deeper than " +
          Twine(core::kMostBrackets) + " levels, which is the limit");
  }
  return Error::success();
}

} // namespace taper::driver
