// The `_foreach_` operators. Their kernels are those of lists with one member,
// so that no list's length or shapes need another.
#pragma once

#include "device/Operator.h"

namespace taper::device {

/// As `runCall`. The members that share a kernel make one launch.
void runForeach(const Operator &op, c10::Stack &stack);

} // namespace taper::device
