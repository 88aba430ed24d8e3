// Which of equal elements PyTorch's CPU kernels point to.
//
// `topk`, `kthvalue` and `mode` partition each line as quicksort does, which
// shuffles equal elements. PyTorch does not promise the outcome, but programs
// are compared with it. Each function here replays the swaps on all lines at
// once, and gives an `argsort` whose ties are in the order that they leave.
#pragma once

#include "compiler/Ops/Builder.h"

namespace taper::ops {

/// As libstdc++'s `std::sort`.
Tensor orderAsSort(const Tensor &x, int64_t axis);

/// As libstdc++'s `std::nth_element`, up to and including `place`.
Tensor orderAsNthElement(const Tensor &x, int64_t axis, bool descending,
                         const Size &place);

/// As Sedgewick's quickselect, at `place`.
Tensor orderAsQuickselect(const Tensor &x, int64_t axis, const Size &place);

} // namespace taper::ops
