// What stands behind a tensor handle: its IR value and, while an operator is
// being decomposed, the ATen call that gives the same tensor.
#pragma once

#include "compiler/Ops/Operand.h"

namespace taper::ops {

struct Recipe {
  std::string name;
  /// Trailing arguments take their defaults.
  Operands arguments;
};

struct Tensor::Node {
  DType dtype;
  Shape shape;
  /// Null for a number, which is emitted in the dtype that its user wants.
  const void *handle = nullptr;
  /// The number that this is, or was cast from.
  std::optional<Scalar> number;
  /// Null if only core ops give this tensor.
  std::shared_ptr<const Recipe> recipe;
  /// A complex tensor has its real and imaginary parts instead of a handle.
  Tensors parts;
};

/// Whether `requireFits` is known to pass, without emitting anything.
bool surelyFits(const Scalar &number, DType dtype);

/// Runs `build`, and notes that its result is that of the ATen call.
Tensor record(std::string_view name, const Operands &arguments,
              const std::function<Tensor()> &build);

} // namespace taper::ops
