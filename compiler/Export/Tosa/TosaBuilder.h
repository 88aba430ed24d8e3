// Builds TOSA ops, and keeps track of where each core tensor is held.
#pragma once

#include "compiler/Core/Core.h"

namespace taper::lowering {

using Ints = llvm::SmallVector<int64_t>;

/// A core tensor as a TOSA one. Transposes and broadcasts only relabel axes, so
/// data stays channels-last between convolutions and is seldom repeated.
struct View {
  mlir::Value value;
  /// The core axis that each axis of `value` holds, or -1. A core axis that is
  /// missing, or has size 1 here, is broadcast.
  Ints axes;
};

inline llvm::ArrayRef<int64_t> getShape(mlir::Value tensor) {
  return core::getTensorType(tensor).getShape();
}
inline mlir::Type getElement(mlir::Value tensor) {
  return core::getTensorType(tensor).getElementType();
}
inline Ints getAxes(mlir::Value tensor) {
  return llvm::to_vector(llvm::seq<int64_t>(getShape(tensor).size()));
}

/// The TOSA type for a core element in a signature or a constant.
mlir::Type getStoredType(mlir::Type element);
/// The TOSA type in which a core element is computed: few ops take an integer
/// other than i32.
mlir::Type getHeldType(mlir::Type element);

/// Ops are built by name, because TOSA's header is slow to compile.
class TosaBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Attributes = llvm::ArrayRef<mlir::NamedAttribute>;

  mlir::Value op(llvm::StringRef name, llvm::ArrayRef<int64_t> shape,
                 mlir::Type element, mlir::ValueRange operands,
                 Attributes attributes = {});
  /// An elementwise op, whose operands have one rank and broadcast.
  mlir::Value map(llvm::StringRef name, mlir::ValueRange operands);

  mlir::Value constant(mlir::ElementsAttr values);
  mlir::Value splat(double number, mlir::Type element,
                    llvm::ArrayRef<int64_t> shape = {1});
  /// A constant that broadcasts against `x`.
  mlir::Value like(mlir::Value x, double number);
  mlir::Value shape(llvm::ArrayRef<int64_t> sizes);

  mlir::Value castTo(mlir::Value x, mlir::Type element);
  /// In f32, if it is a half.
  mlir::Value widen(mlir::Value x);
  /// Brings an i32 into the range of a narrower core integer.
  mlir::Value wrap(mlir::Value x, mlir::Type element);
  /// From the stored type of a core element to the held one.
  mlir::Value load(mlir::Value x, mlir::Type element);

  mlir::Value reshape(mlir::Value x, llvm::ArrayRef<int64_t> sizes);
  mlir::Value slice(mlir::Value x, llvm::ArrayRef<int64_t> starts,
                    llvm::ArrayRef<int64_t> sizes);
  mlir::Value pad(mlir::Value x, llvm::ArrayRef<int64_t> low,
                  llvm::ArrayRef<int64_t> sizes, mlir::Value filler);

  /// The order of a core tensor's axes that costs no transpose.
  Ints getOrder(mlir::Value tensor);
  /// That of the tensor that holds the most data.
  Ints getCommonOrder(mlir::ValueRange tensors);
  /// A core tensor with its axes in `order`, and size 1 where it is broadcast.
  mlir::Value getCompact(mlir::Value tensor, llvm::ArrayRef<int64_t> order);
  /// The same at its full size.
  mlir::Value get(mlir::Value tensor, llvm::ArrayRef<int64_t> order);
  mlir::Value get(mlir::Value tensor) { return get(tensor, getAxes(tensor)); }

  llvm::DenseMap<mlir::Value, View> views;

private:
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
};

// Each gives nothing for an op of another family.
std::optional<View> lowerElementwise(TosaBuilder &b, mlir::Operation *op);
std::optional<View> lowerMovement(TosaBuilder &b, mlir::Operation *op);
std::optional<View> lowerReduction(TosaBuilder &b, mlir::Operation *op);

} // namespace taper::lowering
