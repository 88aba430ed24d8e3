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

} // namespace taper::ops
