// Pipelines as people write them, in any of torch-mlir's past spellings.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <string>

namespace taper::driver {

/// Today's name of a pass or a pipeline. For one of torch-mlir's that Taper
/// lacks, an error that says what to do instead.
llvm::Expected<std::string> respellPass(llvm::StringRef name);

/// The pipeline under today's names, anchored on `builtin.module`.
llvm::Expected<std::string> respellPipeline(llvm::StringRef pipeline);

/// Runs a pipeline in any spelling on `module`, and reports errors as
/// diagnostics.
mlir::LogicalResult runPipeline(mlir::ModuleOp module,
                                llvm::StringRef pipeline);

} // namespace taper::driver
