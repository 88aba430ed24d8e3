// String attributes that name one of a few choices.
#pragma once

#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

/// The position of the attribute's value among `choices`, of which the first is
/// the default. `T` is an integer, or an enum that lists them in this order.
template <typename T>
T choose(const Node &node, std::string_view name,
         std::initializer_list<std::string_view> choices) {
  optional<std::string> value = node.find<std::string>(name);
  std::string list;
  size_t position = 0;
  for (std::string_view choice : choices) {
    if (!value || *value == choice)
      return static_cast<T>(position);
    list.append(position++ ? ", " : "").append(choice);
  }
  fail("'{0}' must be one of {1}, but is '{2}'", name, list, *value);
}

} // namespace taper::ops::onnx
