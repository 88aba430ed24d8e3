// The vocabulary that the Linalg export is written in.
#pragma once

#include "compiler/Core/Core.h"

#include "mlir/IR/IRMapping.h"

namespace taper::lowering {

/// Each size is an index attribute or an index value.
using Sizes = llvm::SmallVector<mlir::OpFoldResult>;
using Values = llvm::SmallVector<mlir::Value>;

/// A tensor that a `linalg.generic` reads or writes, and how its loops index
/// it.
struct Access {
  mlir::Value tensor;
  mlir::AffineMap map;
};

/// Builds a Linalg function beside the core one. The core function stays whole
/// meanwhile, because only its types say which integers are unsigned.
///
/// Parameters named `core` are values of the core function. All others are
/// values of the new one.
class LinalgBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Body = llvm::function_ref<mlir::Value(mlir::ValueRange)>;
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  mlir::IRMapping lowered;

  mlir::Value get(mlir::Value core) const { return lowered.lookup(core); }

  /// Traces each size to where it arises, so that equal sizes are one value and
  /// no tensor is kept only for its shape.
  Sizes sizesOf(mlir::Value core);
  /// Merges a list of constants with the core operands that fill its gaps.
  Sizes mix(llvm::ArrayRef<int64_t> constants, mlir::ValueRange core);
  /// The one element of a splat or of a 0-d tensor.
  mlir::Value scalarOf(mlir::Value core);

  mlir::Value index(int64_t value);
  mlir::Value index(mlir::OpFoldResult size);
  mlir::OpFoldResult add(mlir::OpFoldResult lhs, mlir::OpFoldResult rhs);
  mlir::OpFoldResult subtract(mlir::OpFoldResult lhs, mlir::OpFoldResult rhs);
  mlir::OpFoldResult multiply(mlir::OpFoldResult lhs, mlir::OpFoldResult rhs);
  /// `scalar` may have a core element type.
  mlir::Value constant(mlir::TypedAttr scalar);

  mlir::Value empty(const Sizes &sizes, mlir::Type element);
  mlir::Value filled(const Sizes &sizes, mlir::Value scalar);
  mlir::Value castTo(mlir::Value tensor, mlir::Type type);
  mlir::Value reshape(mlir::Value tensor, const Sizes &from, const Sizes &to);
  mlir::Value transpose(mlir::Value tensor, const Sizes &from,
                        llvm::ArrayRef<int64_t> order);
  mlir::Value pad(mlir::Value tensor, const Sizes &low, const Sizes &high,
                  mlir::Value scalar);

  /// One `linalg.generic`, whose loops are reductions unless they index
  /// `output`. `body` gets the inputs' elements and then the output's.
  mlir::Value generic(llvm::ArrayRef<Access> inputs, Access output, Body body);
  /// A new tensor, computed element by element.
  mlir::Value map(llvm::ArrayRef<Access> inputs, const Sizes &sizes,
                  mlir::Type element, Body body);
  /// Access to the element at the loops' own position.
  Access whole(mlir::Value tensor);
  /// The loops' position, inside the body of a `linalg.generic`.
  Values position(size_t rank);

  /// Visits `sizes` in row-major order. `body` gets the position and the tensor
  /// so far, and gives the next one.
  mlir::Value
  loop(const Sizes &sizes, mlir::Value tensor,
       llvm::function_ref<mlir::Value(mlir::ValueRange, mlir::Value)> body);

private:
  mlir::OpFoldResult sizeOf(core::AxisRef at);

  llvm::DenseMap<std::pair<mlir::Value, int64_t>, mlir::Value> dims;
};

// Each lowers the ops of one family, and gives null for the others. The result
// may be more or less static than the op's.
mlir::Value lowerElementwise(LinalgBuilder &b, mlir::Operation *op);
mlir::Value lowerMovement(LinalgBuilder &b, mlir::Operation *op);
mlir::Value lowerReduction(LinalgBuilder &b, mlir::Operation *op);
mlir::Value lowerSort(LinalgBuilder &b, mlir::Operation *op);

void lowerAssert(LinalgBuilder &b, core::AssertOp op);

} // namespace taper::lowering
