// How ONNX names axes, and positions along them.
#pragma once

#include "compiler/Ops/Onnx/Node.h"

namespace taper::ops::onnx {

/// The axis that `dim` names among `rank` of them. Unlike in PyTorch, a 0-d
/// tensor has none.
inline int64_t toAxis(int64_t dim, int64_t rank) {
  require(dim >= -rank && dim < rank,
          "axis {0} is out of range for a tensor of rank {1}", dim, rank);
  return dim < 0 ? dim + rank : dim;
}

/// `toAxis` of each, in the order given. They must be distinct.
inline Ints toAxes(const Ints &dims, int64_t rank) {
  Ints axes;
  std::vector<bool> isNamed(rank);
  for (int64_t dim : dims) {
    axes.push_back(toAxis(dim, rank));
    require(!isNamed[axes.back()], "the axes {0} name one twice", dims);
    isNamed[axes.back()] = true;
  }
  return axes;
}

/// A list that is the attribute `name` in old opsets, and an input in new ones.
inline optional<Shape> findSizes(const Node &node, std::string_view name,
                                 size_t input) {
  if (optional<Ints> listed = node.find<Ints>(name))
    return Shape(listed->begin(), listed->end());
  optional<Tensor> given = node.find(input);
  return given ? optional(getSizes(*given)) : std::nullopt;
}

/// `findSizes` for the list "axes", which is specialised.
inline optional<Ints> findAxes(const Node &node, size_t input) {
  if (optional<Ints> listed = node.find<Ints>("axes"))
    return listed;
  optional<Tensor> given = node.find(input);
  return given ? optional(getInts(*given)) : std::nullopt;
}

/// This also knows the sizes that have been required not to be negative.
inline Size atLeastZero(const Size &size) {
  return (size >= 0).isTrue() ? size : max(size, 0);
}

/// True if `number` is computed from sizes alone, so that it is small and is
/// no code for something else. One that is read from data may be anything.
inline bool isMadeOfSizes(const Size &number) {
  bool holds = true;
  number.substitute([&](const Size &symbol) {
    holds = holds && !symbol.isAtMost(1) && (symbol >= 0).isTrue();
    return symbol;
  });
  return holds;
}

} // namespace taper::ops::onnx
