// Gives patterns of small core ops their names back.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <memory>

namespace mlir {
class Pass;
} // namespace mlir

namespace taper::ops {

/// On a core function, a unit: it comes from ONNX. A PyTorch program is left as
/// it is written, so that it rounds as eager mode does.
inline constexpr llvm::StringLiteral kSpeltOutAttr = "taper.spelt_out";

/// `core-recognise-patterns`, on a function of canonical core. It replaces
/// GELU, layer and RMS norms, softmax and attention by their composites.
std::unique_ptr<mlir::Pass> createRecognisePatternsPass();

} // namespace taper::ops
