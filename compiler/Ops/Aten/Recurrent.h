// The loop over time of a recurrent layer.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// Gives the next state, from a time, its gates and the state before.
using Step =
    std::function<Tensors(const Size &, const Tensor &, const Tensors &)>;

/// Takes `state` through (time, batch, gates), and gives the first part of each
/// step's state, which is (batch, features).
Tensor runSteps(const Tensor &projected, Tensors &state, bool isReversed,
                const Step &step);

} // namespace taper::ops
