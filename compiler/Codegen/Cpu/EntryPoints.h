// The two functions that the runtime calls. They run the segments' functions.
#pragma once

#include "compiler/Codegen/Common/Segments.h"

#include "mlir/IR/BuiltinOps.h"

namespace taper::codegen {

/// Adds `taper_prepare` and `taper_main` to a module that has the host
/// functions of every segment.
void emitEntryPoints(mlir::ModuleOp host, const Partition &partition);

} // namespace taper::codegen
