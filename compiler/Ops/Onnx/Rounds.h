// What Loop and Scan share: rounds that carry values on, and that each give a
// row of some results.
#pragma once

#include "compiler/Ops/Operand.h"

namespace taper::ops::onnx {

struct Round {
  Scalar goesOn;
  Operands carried;
  /// Each keeps its shape from round to round.
  Tensors rows;
};

struct Rounds {
  /// Nothing if only `Round::goesOn` ends them.
  std::optional<Size> most;
  Scalar starts;
  Operands carried;
  /// For each of a round's rows, whether anything reads its stack.
  std::vector<bool> isUsed;
  /// Takes the round's number, and what the round before has carried on.
  std::function<Round(const Size &, const Operands &)> body;
};

/// Gives the last carried values, then the stack of each result's rows, or None
/// for one that is not used.
///
/// This is a run-time loop if it can be. It is unrolled where a round changes a
/// sequence's length or a rank, or needs its number as a constant.
Operands run(const Rounds &rounds);

} // namespace taper::ops::onnx
