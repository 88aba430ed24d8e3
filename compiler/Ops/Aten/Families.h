// Each file of this folder adds one family of definitions to the table.
#pragma once

#include "compiler/Ops/OpTable.h"

namespace taper::ops {

#define FAMILY(Name) void add##Name(OpTable &ops);
#include "compiler/Ops/Aten/Families.def"

using std::optional;
using std::tuple;

} // namespace taper::ops
