// The core dialect, and the queries that treat its ops alike.
#pragma once

#include "compiler/Core/Elementwise.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir {
class PatternRewriter;
} // namespace mlir

namespace taper::core {

/// Sets of element types, for the ops' type constraints.
enum ElementKinds : uint8_t {
  BoolKind = 1,
  IntegerKinds = 2,
  FloatKind = 4,
  BitKinds = BoolKind | IntegerKinds,
  NumberKinds = IntegerKinds | FloatKind,
  AnyKind = BoolKind | NumberKinds,
};

bool isTensorOf(mlir::Type type, ElementKinds kinds);
mlir::Type getBoolsLike(mlir::Type tensor);

} // namespace taper::core

#include "compiler/Core/CoreDialect.h.inc"
#include "compiler/Core/CoreEnums.h.inc"
#define GET_OP_CLASSES
#include "compiler/Core/CoreOps.h.inc"

namespace taper::core {

/// On a function's argument or result, a string: its name in messages.
inline constexpr llvm::StringLiteral kNameAttr = "taper.name";
/// On a function's argument or result, an i64 array: its axes from outermost to
/// innermost in memory. Without it the tensor is row-major.
inline constexpr llvm::StringLiteral kOrderAttr = "taper.order";
/// On a function's result, an i64: the argument that the caller overwrites with
/// this result.
inline constexpr llvm::StringLiteral kUpdatesAttr = "taper.updates";

inline mlir::RankedTensorType getTensorType(mlir::Value tensor) {
  return mlir::cast<mlir::RankedTensorType>(tensor.getType());
}

/// The kind of an op of Elementwise.def, which leaves out cast and guard.
std::optional<Elementwise> getElementwiseKind(mlir::Operation *op);

mlir::Value createElementwise(mlir::OpBuilder &builder, mlir::Location loc,
                              Elementwise kind, mlir::ValueRange operands);

/// The `sizes` operands of an op that has them.
std::optional<mlir::ValueRange> getSizeOperands(mlir::Operation *op);

/// An axis of another tensor whose size a result axis repeats.
struct AxisRef {
  mlir::Value tensor;
  int64_t axis;
};

/// Where a result's size comes from, for every op without `sizes` operands
/// other than constants and composites.
std::optional<AxisRef> getSizeSource(mlir::Operation *op, int64_t axis);

/// The value that leaves an element of `type` unchanged under `combiner`.
mlir::TypedAttr getIdentity(Combiner combiner, mlir::Type type);

Elementwise toElementwise(Combiner combiner);

/// Replaces every composite below `root` by its body.
void inlineComposites(mlir::Operation *root,
                      llvm::function_ref<bool(mlir::Operation *)> stays = {});

} // namespace taper::core
