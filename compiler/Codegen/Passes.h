// Passes that show what the CPU back end makes of a core module.
#pragma once

namespace taper::codegen {

/// `print-schedule` lists the steps, and `convert-core-to-cpu-kernels` replaces
/// the function by its kernels and host functions.
void registerCodegenPasses();

} // namespace taper::codegen
