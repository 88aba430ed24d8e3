// Builds TOSA ops, and keeps track of where each core tensor is held.
#pragma once

#include "compiler/Core/Core.h"
#include "compiler/Export/Tosa/Prepare.h"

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

inline bool isDynamic(int64_t size) {
  return mlir::ShapedType::isDynamic(size);
}
/// Dynamic if one of the sizes is.
int64_t multiply(llvm::ArrayRef<int64_t> sizes);

/// The value of a TOSA constant that is one float throughout.
std::optional<double> getNumber(mlir::Value x);

/// Where a dynamic size arises: an axis of a tensor, or -1 with a scalar. Sizes
/// with one key are equal.
using SizeKey = std::pair<mlir::Value, int64_t>;
SizeKey getSizeKey(mlir::Value tensor, int64_t axis);

/// What the builders of one function's blocks share.
struct FunctionState {
  Target target;
  /// The ops that need no lowering.
  llvm::DenseSet<mlir::Operation *> sizeOps;
  /// A line for each op that TOSA cannot state with its dynamic sizes.
  std::vector<std::string> refusals;
};

/// Ops are built by name, because TOSA's header is slow to compile.
class TosaBuilder : public mlir::ImplicitLocOpBuilder {
public:
  TosaBuilder(mlir::Location loc, FunctionState &state)
      : ImplicitLocOpBuilder(loc, loc.getContext()), state(state),
        target(state.target) {}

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

  /// Says where a core value is held.
  void bind(mlir::Value source, View view);
  /// The size of a core tensor's axis, as a 0-d index.
  mlir::Value getSize(mlir::Value tensor, int64_t axis);
  /// Records why the current op cannot be lowered, and gives a stand-in with
  /// which the search for other such ops goes on.
  mlir::Value refuse(llvm::StringRef reason, llvm::ArrayRef<int64_t> shape,
                     mlir::Type element);
  View refuse(llvm::StringRef reason, mlir::Value result);

  FunctionState &state;
  const Target &target;
  llvm::DenseMap<mlir::Value, View> views;

private:
  /// True along one axis, as long as that of a core tensor.
  mlir::Value getRuler(mlir::Value tensor, int64_t axis);

  /// A TOSA tensor, and its axis, with each dynamic size.
  llvm::DenseMap<SizeKey, core::AxisRef> measures;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
};

/// Fills the entry block of a function from its core body.
void lowerBody(TosaBuilder &b, mlir::Block &body);

// On f32. With `isExact`, they round as IEEE 754 does.
mlir::Value divideFloats(TosaBuilder &b, mlir::Value x, mlir::Value y,
                         bool isExact);
mlir::Value takeRoot(TosaBuilder &b, mlir::Value x, bool isExact);

// Each gives nothing for an op of another family.
std::optional<View> lowerElementwise(TosaBuilder &b, mlir::Operation *op);
std::optional<View> lowerMovement(TosaBuilder &b, mlir::Operation *op);
std::optional<View> lowerReduction(TosaBuilder &b, mlir::Operation *op);

} // namespace taper::lowering
