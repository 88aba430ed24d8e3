// Each file of this folder adds one family of definitions to the table.
#pragma once

#include "compiler/Ops/OpTable.h"

namespace taper::ops {

using std::optional;
using std::tuple;

} // namespace taper::ops
