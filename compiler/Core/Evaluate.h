// What each core op computes, on tensors of known shape.
#pragma once

#include "compiler/Core/Element.h"

#include "mlir/IR/Operation.h"

#include <vector>

namespace taper::core {

using Indices = llvm::SmallVector<int64_t>;

/// A row-major tensor. A scalar is 0-d.
struct Array {
  mlir::Type element;
  Indices shape;
  std::vector<Element> data;

  static Array scalar(Element value, mlir::Type type) {
    return {type, {}, {value}};
  }
  /// Gives nothing if `bytes` are too few.
  static std::optional<Array> load(llvm::ArrayRef<char> bytes,
                                   mlir::Type element,
                                   llvm::ArrayRef<int64_t> shape);
  /// Gives nothing for a resource that has no data.
  static std::optional<Array> of(mlir::ElementsAttr value);

  int64_t offsetOf(llvm::ArrayRef<int64_t> index) const;
  Element at(llvm::ArrayRef<int64_t> index) const {
    return data[offsetOf(index)];
  }
};

/// Whether `evaluate` knows the op: every core op that computes a tensor from
/// its operands and cannot fail.
bool canEvaluate(mlir::Operation *op);

/// `op` is verified and has no `?` in its types, so every constraint holds.
Array evaluate(mlir::Operation *op, llvm::ArrayRef<const Array *> operands);

} // namespace taper::core
