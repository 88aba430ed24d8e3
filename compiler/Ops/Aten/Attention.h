// What flexible attention and ONNX's operators need from this family.
#pragma once

#include "compiler/Ops/Builder.h"

#include <tuple>

namespace taper::ops {

/// Gives each group of query heads a copy of the head that it shares.
Tensor shareHeads(const Tensor &x, const Size &heads);

/// From the scaled scores, (batch, heads, queries, keys), to those that count.
using ScoreModifier = std::function<Tensor(const Tensor &)>;

/// The output, and each row's log-sum-exp and greatest score, both to base 2.
/// `modify` may be empty.
std::tuple<Tensor, Tensor, Tensor>
flexAttention(const Tensor &query, const Tensor &key, const Tensor &value,
              const std::optional<Scalar> &scale, const ScoreModifier &modify);

/// What becomes of a row whose softmax is NaN.
enum class LostRows : uint8_t {
  /// Zeros if all its scores are -infinity, as in PyTorch; otherwise NaN.
  Masked,
  Nan,
  Zero,
};

/// `softmax(query @ key.mT * scale + bias) @ value`, of tensors with equal
/// batch axes.
Tensor attendAsSpelt(const Tensor &query, const Tensor &key,
                     const Tensor &value, const std::optional<Tensor> &bias,
                     double scale, LostRows lostRows);

} // namespace taper::ops
