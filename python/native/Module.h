// A module as Python holds it.
#pragma once

#include "compiler/Driver/Pipelines.h"
#include "compiler/Driver/Session.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

namespace taper::python {

/// Raises `taper.Error` or `taper.UnsupportedError`.
[[noreturn]] void raise(const driver::Failure &failure);

/// What the modules of one imported program share.
struct Workspace {
  /// The arrays whose memory the session's weights point into.
  std::vector<nanobind::object> weights;
  driver::Session session;

  /// Runs `work` without the GIL, and raises what it reports.
  void run(llvm::function_ref<mlir::LogicalResult()> work);
};

/// Verified, and never changed.
struct Module {
  std::shared_ptr<Workspace> workspace;
  mlir::OwningOpRef<mlir::ModuleOp> op;
  driver::Stage stage = driver::Stage::Torch;
};

void bindEdits(nanobind::module_ &scope);
void bindFunctionBuilder(nanobind::module_ &scope);
void bindInspection(nanobind::module_ &scope);

} // namespace taper::python
