// What a location says about the user's program.
//
// An importer gives each op `"module.path"("file.py":41:12)`, leaving out what
// it does not know. Lowering an operator wraps that in `fused<"aten.name">[…]`.
#pragma once

#include "mlir/IR/Location.h"

#include <string>

namespace taper::core {

/// Each field is empty, or 0, where the location does not give it.
struct Origin {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
  std::string modulePath;
  std::string operatorName;

  static Origin of(mlir::Location loc);

  /// "model.py:41:12".
  std::string position() const;

  /// "model.py:41:12: aten.embedding in encoder.words: <message>".
  std::string describe(llvm::StringRef message) const;
};

/// The location for the core ops that `operatorName` at `loc` lowers to.
mlir::Location withOperator(mlir::Location loc, llvm::StringRef operatorName);

} // namespace taper::core
