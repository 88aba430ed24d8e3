#pragma once

#include <memory>

namespace mlir {
class Pass;
} // namespace mlir

namespace taper::ops {

/// `convert-torch-onnx-to-torch`, on a module. It rewrites each function that
/// holds ONNX operators with ATen ones, and leaves the others alone.
std::unique_ptr<mlir::Pass> createConvertOnnxToTorchPass();

} // namespace taper::ops
