// Attributes that hold long lists, as the operators of ai.onnx.ml have them.
#pragma once

#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

inline Tensor vectorOf(const Ints &values) {
  return tensorOf({values.begin(), values.end()});
}

inline Tensor vectorOf(const Reals &values) {
  return constantOf(values, {std::ssize(values)}, DType::Float32);
}

/// `T` is the attribute's kind: `Ints`, `Reals` or `Tensor`.
template <typename T>
optional<Tensor> findVector(const Node &node, std::string_view name) {
  optional<T> values = node.find<T>(name);
  if (!values)
    return std::nullopt;
  if constexpr (std::same_as<T, Tensor>)
    return reshape(*values, {values->numel()});
  else
    return vectorOf(*values);
}

inline void refuseStrings(const Node &node, std::string_view name) {
  if (!node.get<Strings>(name, {}).empty())
    unsupported("the strings in '{0}'", name);
}

} // namespace taper::ops::onnx
