// An MLIR context whose diagnostics become errors that a caller can pass on.
#pragma once

#include "mlir/IR/MLIRContext.h"

#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace taper::driver {

struct Failure {
  /// Every error, with its place in the user's program and its notes.
  std::string message;
  /// The input is valid, but Taper does not implement it.
  bool unsupported = false;
};

/// A context owns the weights of its modules for as long as it lives, so each
/// imported program gets a session of its own.
class Session {
public:
  Session();

  mlir::MLIRContext &getContext() { return context; }

  /// Runs `work`, one at a time. It has failed if it says so or reports an
  /// error. Its warnings are added to `warnings`, if that is given.
  std::optional<Failure> run(llvm::function_ref<mlir::LogicalResult()> work,
                             std::vector<std::string> *warnings = nullptr);

private:
  mlir::MLIRContext context;
  std::mutex running;
};

} // namespace taper::driver
