// A module's text, for a writer that wants to know its size first.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace taper::driver {

/// The same text as MLIR prints. But MLIR builds each weight's digits as a
/// string and copies it, which takes most of the time and memory of an export.
class ModuleText {
public:
  /// The module's weights must outlive this.
  ModuleText(mlir::ModuleOp module, bool withWeights, bool withLocations);

  size_t size() const;
  /// Gives `sink` the text, piece by piece.
  void write(llvm::function_ref<void(llvm::StringRef)> sink) const;

private:
  struct Part {
    std::string text;
    /// Follows the text, in hexadecimal.
    llvm::ArrayRef<char> data;
  };
  std::vector<Part> parts;
};

} // namespace taper::driver
