// The sizes of a core function's tensors, as expressions over a few symbols.
#pragma once

#include "compiler/Core/Size.h"

#include "mlir/IR/ValueRange.h"
#include "llvm/ADT/DenseMap.h"

#include <deque>

namespace taper::codegen {

class SizeAnalysis {
public:
  /// A symbol is an axis of an argument, or a scalar that is no polynomial.
  struct Source {
    Size symbol;
    mlir::Value value;
    std::optional<int64_t> axis;
  };

  explicit SizeAnalysis(mlir::Block &body);

  /// Takes in an op that was made later, once its operands are known.
  void visit(mlir::Operation *op);

  const Shape &shapeOf(mlir::Value tensor) const { return *shapes.at(tensor); }
  /// `scalar` is an `index` or an `i64`.
  Size sizeOf(mlir::Value scalar) const { return scalars.at(scalar); }
  /// Merges an op's static list with the operands that fill its gaps.
  Shape sizesOf(llvm::ArrayRef<int64_t> fixed, mlir::ValueRange dynamic) const;

  const Source &sourceOf(const Size &symbol) const;

private:
  Size analyseScalar(mlir::Value scalar);
  Size addSymbol(mlir::Value value, std::optional<int64_t> axis);
  void setShape(mlir::Value tensor, Shape shape);

  /// Keeps references to shapes valid as ops are added.
  std::deque<Shape> storage;
  llvm::DenseMap<mlir::Value, const Shape *> shapes;
  llvm::DenseMap<mlir::Value, Size> scalars;
  std::vector<Source> sources;
};

/// A typical value of `size`, at least 1. It steers choices that affect only
/// speed.
int64_t estimate(const Size &size, int64_t each = 64);

} // namespace taper::codegen
