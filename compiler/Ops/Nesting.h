// How the flat results of a function form the outputs of an ONNX graph.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace taper::ops {

/// On the function, if an output is a sequence or an absent optional. It is
/// JSON with the results' positions: "[0,[1,2],null]" is a tensor, a sequence
/// of two and nothing.
inline constexpr llvm::StringLiteral kNestingAttr = "taper.nesting";

} // namespace taper::ops
