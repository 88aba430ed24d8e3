// The rules that give an overload a definition from that of another.
#pragma once

#include "compiler/Ops/OpTable.h"

namespace taper::ops {

using VariantRule = std::optional<Definition> (*)(const OpTable &table,
                                                  const torch::Schema &schema);

/// A rule may build on the results of those before it.
std::span<const VariantRule> getVariantRules();

/// The defined overload of `baseName` with the types of `schema`, or null.
const Definition *findTwin(const OpTable &table, std::string_view baseName,
                           const torch::Schema &schema);

} // namespace taper::ops
