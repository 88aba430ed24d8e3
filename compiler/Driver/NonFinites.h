// What `allow-non-finites=false` does, for targets that have no infinity.
#pragma once

#include <memory>

namespace mlir {
class Operation;
class Pass;
} // namespace mlir

namespace taper::driver {

/// Replaces each infinite constant below `root` by the largest finite one. In
/// torch and core, a comparison with it takes both that and infinity as equal.
void replaceInfinities(mlir::Operation *root);

/// `torch-replace-infinities`, which does that.
std::unique_ptr<mlir::Pass> createReplaceInfinitiesPass();

} // namespace taper::driver
