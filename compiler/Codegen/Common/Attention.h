// The composite `attention`, which back ends compute without storing its
// scores.
#pragma once

#include "compiler/Codegen/Common/Indexing.h"
#include "compiler/Core/Core.h"

namespace taper::codegen {

/// `softmax(query @ key.mT * scale + bias) @ value`, in f32.
struct Attention {
  /// What becomes of a row whose softmax is NaN, as docs/core.md has it.
  enum class LostRows : uint8_t { Masked, Nan, Zero };

  /// Nothing if `op` is another op, or is better run as its body.
  static std::optional<Attention> of(mlir::Operation *op);

  /// The element of `bias` for the score at `index`.
  Index biasIndex(const Index &index, const SizeAnalysis &sizes) const;

  /// These have the result's batch axes.
  mlir::Value query, key, value;
  /// Null if there is none. It broadcasts to the scores.
  mlir::Value bias;
  double scale;
  bool isCausal;
  LostRows lostRows;
};

} // namespace taper::codegen
