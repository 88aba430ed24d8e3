#include "compiler/Core/Origin.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace taper::core {

Origin Origin::of(Location loc) {
  Origin origin;
  if (auto file = loc->findInstanceOf<FileLineColRange>()) {
    origin.file = file.getFilename().str();
    origin.line = file.getStartLine();
    origin.column = file.getStartColumn();
  }
  if (auto name = loc->findInstanceOf<NameLoc>())
    origin.modulePath = name.getName().str();
  loc->walk([&](Location inner) {
    auto fused = dyn_cast<FusedLoc>(inner);
    auto name =
        dyn_cast_or_null<StringAttr>(fused ? fused.getMetadata() : Attribute());
    if (!name)
      return WalkResult::advance();
    origin.operatorName = name.str();
    return WalkResult::interrupt();
  });
  return origin;
}

std::string Origin::position() const {
  std::string text = file;
  if (line)
    text += ":" + std::to_string(line);
  if (line && column)
    text += ":" + std::to_string(column);
  return text;
}

/// A model's name must not steer a terminal, nor pass for two in a list.
static std::string quote(StringRef name) {
  std::string text;
  for (char letter : name)
    if (uint8_t code = letter; code < ' ' || code == 0x7F || letter == ';')
      text += "\\x" + llvm::toHex(ArrayRef(code), /*LowerCase=*/true);
    else
      text += letter;
  return text;
}

std::string Origin::describe(StringRef message) const {
  std::string subject = operatorName;
  if (!modulePath.empty())
    subject += (subject.empty() ? "in " : " in ") + quote(modulePath);
  std::string text;
  for (const std::string &part : {position(), subject})
    if (!part.empty())
      text += part + ": ";
  return text + message.str();
}

Location withOperator(Location loc, StringRef operatorName) {
  MLIRContext *context = loc.getContext();
  return FusedLoc::get(context, {loc}, StringAttr::get(context, operatorName));
}

} // namespace taper::core
