#include "compiler/Driver/ModuleText.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace mlir;

namespace taper::driver {

static std::string spellKey(StringRef key) {
  auto continues = [](char letter) {
    return llvm::isAlnum(letter) || StringRef("_$.").contains(letter);
  };
  if (!key.empty() && (llvm::isAlpha(key.front()) || key.front() == '_') &&
      llvm::all_of(key, continues))
    return key.str();
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printEscapedString(key, stream);
  return '"' + escaped + '"';
}

static bool hasLiteralBools(ModuleOp module) {
  WalkResult search = module.walk([](Operation *op) {
    for (NamedAttribute each : op->getAttrs())
      if (auto literal = dyn_cast<DenseIntElementsAttr>(each.getValue());
          literal && literal.getElementType().isInteger(1) &&
          !literal.isSplat() &&
          OpPrintingFlags().shouldPrintElementsAttrWithHex(literal))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return search.wasInterrupted();
}

ModuleText::ModuleText(ModuleOp module, bool withWeights, bool withLocations) {
  OpPrintingFlags flags;
  flags.enableDebugInfo(withLocations).assumeVerified();
  flags.elideLargeResourceString(0);
  // MLIR's versions disagree on whether a hexadecimal bool is a bit or a byte.
  if (hasLiteralBools(module))
    flags.printLargeElementsAttrWithHex(-1);
  AsmState state(module, flags);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, state);

  // MLIR ends with the section of the resources even if it left them all out.
  constexpr StringLiteral emptySection = "\n{-#\n\n#-}\n";
  if (withWeights && StringRef(text).ends_with(emptySection)) {
    text.resize(text.size() - emptySection.size());
    text += "\n{-#\n  dialect_resources: {\n    builtin: {\n";
    for (AsmDialectResourceHandle handle :
         state.getDialectResources()[module->getDialect()]) {
      auto weight = cast<DenseResourceElementsHandle>(handle);
      const AsmResourceBlob *blob = weight.getBlob();
      if (!blob)
        continue;
      char alignment[4];
      llvm::support::endian::write32le(alignment, blob->getDataAlignment());
      text += (parts.empty() ? "      " : "\",\n      ") +
              spellKey(weight.getKey()) + ": \"0x" +
              llvm::toHex(StringRef(alignment, sizeof(alignment)));
      parts.push_back({std::exchange(text, {}), blob->getData()});
    }
    text += parts.empty() ? "" : "\"\n";
    text += "    }\n  }\n#-}\n";
  }
  parts.push_back({std::move(text), {}});
}

size_t ModuleText::size() const {
  size_t total = 0;
  for (const Part &part : parts)
    total += part.text.size() + 2 * part.data.size();
  return total;
}

void ModuleText::write(function_ref<void(StringRef)> sink) const {
  using Digits = std::array<char, 2>;
  std::array<Digits, 256> spellings;
  for (auto [byte, digits] : llvm::enumerate(spellings))
    digits = {llvm::hexdigit(byte / 16), llvm::hexdigit(byte % 16)};

  std::vector<Digits> buffer(1 << 15);
  for (const Part &part : parts) {
    sink(part.text);
    for (ArrayRef<char> rest = part.data; !rest.empty();) {
      ArrayRef<char> bytes = rest.take_front(buffer.size());
      rest = rest.drop_front(bytes.size());
      Digits *next = buffer.data();
      for (unsigned char byte : bytes)
        *next++ = spellings[byte];
      sink({reinterpret_cast<const char *>(buffer.data()), 2 * bytes.size()});
    }
  }
}

} // namespace taper::driver
