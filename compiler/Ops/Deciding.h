// Which arguments of a function decide its structure. A definition that needs a
// constant fails without one, and a caller may then compile the function again
// for each value or shape of these arguments.
#pragma once

#include "mlir/IR/Block.h"

#include <map>

namespace taper::ops {

/// On an argument of a function that failed to lower: "shape" or "value".
inline constexpr llvm::StringLiteral kDecidesAttr = "taper.decides";

class DecidingArguments {
public:
  explicit DecidingArguments(mlir::Block &body) : body(body) {}

  /// Notes the arguments of the body that `value` is computed from.
  void add(mlir::Value value);
  bool has(unsigned position) const { return needsValue.contains(position); }
  /// Puts `kDecidesAttr` on the same arguments of `function`.
  void mark(mlir::Operation *function) const;

private:
  mlir::Block &body;
  /// For each argument, whether its value decides, and not just its shape.
  std::map<unsigned, bool> needsValue;
};

} // namespace taper::ops
