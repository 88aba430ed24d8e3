// torch-mlir's conversions and pipelines, composed of Taper's passes.
#pragma once

namespace taper::driver {

/// The `convert-torch-to-*` passes, which leave signatures alone, and the
/// `torch-backend-to-*` pipelines, which take the same options.
void registerConversions();

/// The pipelines that lead to the torch contract.
void registerContractPipelines();

} // namespace taper::driver
