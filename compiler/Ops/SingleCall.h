// Runs one operator's definition into a core function of its own.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <span>
#include <string>
#include <vector>

namespace taper::ops {

struct SingleCall {
  /// Null if the definition has rejected the call.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// How the function's results group into the definition's: for each of those
  /// a list's length, `kOneResult` or `kNoResult`.
  std::vector<int64_t> lengths;

  std::string rejection;
  bool isUnsupported = false;
  /// The inputs without a pin that may be why it was rejected.
  std::vector<size_t> deciding;
};

/// `name` has a definition, and `words` are as CallCode.h says.
SingleCall lowerSingleCall(mlir::MLIRContext &context, std::string_view name,
                           std::span<const int64_t> words);

} // namespace taper::ops
