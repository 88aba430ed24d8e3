// Builds StableHLO ops in generic form, for static and dynamic shapes alike.
#pragma once

#include "compiler/Core/Core.h"
#include "compiler/Export/StableHlo/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace taper::stablehlo {

/// A constant, or else a `tensor<i64>`.
struct Size {
  Size(int64_t known) : known(known) {}
  Size(mlir::Value value) : value(value) {}

  bool is(int64_t number) const { return known == number; }

  int64_t known = mlir::ShapedType::kDynamic;
  mlir::Value value;
};
using Sizes = llvm::SmallVector<Size>;
using Axes = llvm::SmallVector<int64_t>;

bool isStatic(llvm::ArrayRef<Size> sizes);
Axes getShape(llvm::ArrayRef<Size> sizes);

/// The axes below `rank` that are not in `axes`.
Axes otherAxes(int64_t rank, llvm::ArrayRef<int64_t> axes);

/// Signed integers become signless, `index` becomes `i64`, and a scalar becomes
/// a 0-d tensor.
mlir::RankedTensorType convertType(mlir::Type type);

inline mlir::Type elementOf(mlir::Value tensor) {
  return core::getTensorType(tensor).getElementType();
}

inline int64_t rankOf(mlir::Value tensor) {
  return core::getTensorType(tensor).getRank();
}

/// Values are StableHLO's, except where a parameter is named `source`.
class HloBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Attributes = llvm::ArrayRef<mlir::NamedAttribute>;
  using Values = llvm::SmallVector<mlir::Value>;

  HloBuilder(mlir::Location loc, const ExportOptions &options)
      : ImplicitLocOpBuilder(loc, loc.getContext()), options(options) {}

  mlir::Value operator[](mlir::Value source) { return lowered.lookup(source); }
  Values operator[](mlir::ValueRange sources);

  /// A name without a dialect is StableHLO's.
  mlir::Operation *createOp(llvm::StringRef name, mlir::ValueRange operands,
                            mlir::TypeRange types, Attributes attributes = {},
                            unsigned regions = 0);
  mlir::Value op(llvm::StringRef name, mlir::ValueRange operands,
                 mlir::Type type, Attributes attributes = {});
  /// An op whose result has the type of its last operand.
  mlir::Value op(llvm::StringRef name, mlir::ValueRange operands);

  /// Gives `region` a block that returns what `body` makes of its arguments.
  void fill(mlir::Region &region, mlir::TypeRange arguments,
            llvm::function_ref<Values(mlir::ValueRange)> body);
  mlir::ValueRange loop(mlir::ValueRange initial,
                        llvm::function_ref<mlir::Value(mlir::ValueRange)> test,
                        llvm::function_ref<Values(mlir::ValueRange)> body);

  /// `#stablehlo<text>`.
  mlir::Attribute opaque(const llvm::Twine &text);
  /// `#stablehlo.name<field = [1, 2], ..., last>`, without the empty fields.
  mlir::Attribute
  dimensionNumbers(llvm::StringRef name,
                   llvm::ArrayRef<std::pair<llvm::StringRef, Axes>> fields,
                   llvm::StringRef last = {});
  mlir::NamedAttribute ints(llvm::StringRef name,
                            llvm::ArrayRef<int64_t> values);

  mlir::Value constant(mlir::ElementsAttr value);
  mlir::Value scalar(mlir::TypedAttr value);
  mlir::Value scalar(double value, mlir::Type element);
  /// A tensor of the type of `tensor`, filled with one value.
  mlir::Value like(mlir::Value tensor, double value);
  mlir::Value like(mlir::Value tensor, const llvm::APInt &value);
  mlir::Value iota(llvm::ArrayRef<Size> sizes, int64_t axis);

  Size sizeOf(mlir::Value tensor, int64_t axis);
  Sizes sizesOf(mlir::Value tensor);
  /// The sizes of a result of a core op whose operands are lowered.
  Sizes resultSizes(mlir::Operation *source);
  /// `known`, with each dynamic entry taken from `sources`.
  Sizes mix(llvm::ArrayRef<int64_t> known, mlir::ValueRange sources);
  mlir::Value valueOf(Size size);
  /// The sizes as a 1-d tensor.
  mlir::Value pack(llvm::ArrayRef<Size> sizes);
  Size add(Size x, Size y);
  Size subtract(Size x, Size y);
  Size multiply(Size x, Size y);
  Size minimum(Size x, Size y);
  Size maximum(Size x, Size y);

  mlir::Value compare(llvm::StringRef direction, mlir::Value x, mlir::Value y);
  mlir::Value select(mlir::Value condition, mlir::Value x, mlir::Value y);
  mlir::Value convert(mlir::Value x, mlir::Type element);
  /// Converts halves to `f32`.
  mlir::Value widen(mlir::Value x);

  /// The same tensor, with sizes static or `?` as in `type`.
  mlir::Value castTo(mlir::Value x, mlir::RankedTensorType type);
  mlir::Value reshape(mlir::Value x, llvm::ArrayRef<Size> sizes);
  mlir::Value broadcast(mlir::Value x, llvm::ArrayRef<Size> sizes,
                        llvm::ArrayRef<int64_t> axes = {});
  mlir::Value concatenate(mlir::ValueRange parts, int64_t axis);

  const ExportOptions &options;
  mlir::IRMapping lowered;
};

/// As core's op of that kind, for operands of one type.
mlir::Value emitElementwise(HloBuilder &b, core::Elementwise kind,
                            mlir::ValueRange operands);

/// Fills the region of a reduction or a scatter.
void fillCombiner(HloBuilder &b, mlir::Region &region, core::Combiner combiner,
                  mlir::Type element);

/// As `core.gather`.
mlir::Value emitGather(HloBuilder &b, mlir::Value input,
                       mlir::ValueRange indices, llvm::ArrayRef<int64_t> axes,
                       int64_t position);

/// Whether `op` is an `arith` or `math` op that `lowerScalar` takes.
bool canLowerScalar(mlir::Operation *op);
mlir::Value lowerScalar(HloBuilder &b, mlir::Operation *op);

/// Each gives null for a core op of another family.
mlir::Value lowerElementwise(HloBuilder &b, mlir::Operation *op);
mlir::Value lowerMovement(HloBuilder &b, mlir::Operation *op);
mlir::Value lowerReduction(HloBuilder &b, mlir::Operation *op);

} // namespace taper::stablehlo
