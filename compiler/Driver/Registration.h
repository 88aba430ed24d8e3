// What Taper's tools know by name.
#pragma once

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace taper::driver {

/// Every dialect of a module that Taper reads or writes.
void registerDialects(mlir::DialectRegistry &registry);

/// All that the passes of `mlir-opt` need, for pipelines that users write.
void registerUpstreamDialects(mlir::DialectRegistry &registry);

/// Taper's passes and pipelines, and the upstream passes that they use.
void registerPasses();

} // namespace taper::driver
