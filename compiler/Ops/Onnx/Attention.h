// What the attention operators of all domains share. Queries, keys and values
// are (batch, heads, length, width) here, however an operator takes them.
#pragma once

#include "compiler/Ops/Onnx/Node.h"
#include "compiler/Ops/Onnx/OperandChecks.h"

namespace taper::ops::onnx {

/// These give `x`, which a message calls `name`. `withShape` leaves it the
/// sizes as they are written in `shape`, so that they are known to be equal.
Tensor withRank(const Tensor &x, int64_t rank, std::string_view name);
Tensor withShape(const Tensor &x, const Shape &shape, std::string_view name);

/// From (batch, length, heads * width), and back.
Tensor splitHeads(const Tensor &x, const Size &heads, std::string_view name);
Tensor mergeHeads(const Tensor &x);

/// `x`, after what `past` holds.
Tensor extendCache(const optional<Tensor> &past, const Tensor &x);

/// The cosines and sines of a rotary embedding: (batch or 1, length, pairs).
struct Rotation {
  Tensor cos, sin;

  /// The rows `positions`, (batch or 1, length), of two tables.
  static Rotation lookUp(const Tensor &cos, const Tensor &sin,
                         const Tensor &positions);

  /// Turns the first `pairs` pairs of each head, and keeps the rest. A pair is
  /// two neighbours if `isInterleaved`, and else lies `pairs` apart.
  Tensor apply(const Tensor &x, bool isInterleaved) const;
};

/// Set the options, then take the results of the stages that are needed. All
/// are in the dtype of the arithmetic. A row that sees no key gives zeros.
class Attention {
public:
  Attention(const Tensor &query, const Tensor &key, const Tensor &value,
            optional<double> scale);

  /// Queries by keys, for each batch and head.
  Shape getScoreShape() const;
  /// Each score's query and key, in shapes that broadcast to the scores'.
  Tensor getRows() const { return iota(getScoreShape(), 2); }
  Tensor getColumns() const { return iota(getScoreShape(), 3); }

  void addBias(const Tensor &term);
  /// Wherever `visible` is false, `fill` replaces the bias so far.
  void keepOnly(const Tensor &visible, double fill = -kInfinity);
  const optional<Tensor> &getBias() const { return bias; }

  /// Query i sees the keys up to i, whatever the bias.
  bool isCausal = false;
  /// Bounds the scores smoothly, if positive.
  double softcap = 0;
  /// For each head, the score of one more key, whose value is zero.
  optional<Tensor> sinks;
  /// The dtype of the softmax, if not that of the arithmetic.
  optional<DType> softmaxType;

  Tensor getScores() const;
  Tensor getCappedScores() const;
  Tensor getMaskedScores() const;
  Tensor getWeights() const;
  Tensor weighValues(const Tensor &weights) const;
  /// PyTorch's `attention` composite, wherever that has the options.
  Tensor getOutput() const;

private:
  Tensor query, key, value;
  Scalar scale;
  optional<Tensor> bias;
};

} // namespace taper::ops::onnx
