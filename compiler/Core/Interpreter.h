// The core dialect's reference semantics. It is written to be read, and is
// thousands of times slower than compiled code.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinOps.h"

#include <vector>

namespace taper::core {

/// A row-major tensor. A bool takes one byte, and a scalar is 0-d.
struct HostTensor {
  /// A core element type. An `i64` or `index` scalar has `si64`.
  mlir::Type element;
  std::vector<int64_t> shape;
  std::vector<char> bytes;
};

/// Runs the one function of a verified core module. Arguments and results are
/// row-major whatever their `taper.order`, and those with `taper.updates` are
/// returned like any other.
///
/// An argument of the wrong type, a failed assert or guard and an op whose
/// constraints the sizes break are reported as errors at the op's location.
mlir::FailureOr<std::vector<HostTensor>>
interpret(mlir::ModuleOp module, llvm::ArrayRef<HostTensor> arguments);

} // namespace taper::core
