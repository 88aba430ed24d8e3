// The two functions that the runtime calls. They run the segments' functions.
#pragma once

#include "compiler/Codegen/Common/Segments.h"
#include "compiler/Codegen/Host/Generate.h"

namespace taper::codegen {

/// Adds `taper_prepare` and `taper_main` to a program that has the host
/// functions of every segment.
void emitEntryPoints(const Generated &program, const Partition &partition);

} // namespace taper::codegen
