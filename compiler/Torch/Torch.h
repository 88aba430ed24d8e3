// The torch dialect: its types, its structural ops and the op that stands for
// every operator of the schema table.
#pragma once

#include "compiler/Torch/Schema.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir {
class PatternRewriter;
} // namespace mlir

namespace taper::torch {

/// `!torch.vtensor` or `!torch.tensor`.
class BaseTensorType : public mlir::Type {
public:
  using Type::Type;
  static bool classof(mlir::Type type);

  bool getRanked() const;
  /// A `?` is `ShapedType::kDynamic`. Empty if the rank is unknown.
  llvm::ArrayRef<int64_t> getSizes() const;
  /// Signed or unsigned if an integer other than `i1`. Null if unknown.
  mlir::Type getDtype() const;

  /// The same kind of tensor, with other sizes.
  BaseTensorType withSizes(llvm::ArrayRef<int64_t> sizes) const;
};

bool isTorchType(mlir::Type type);
mlir::Type getValueTwin(mlir::Type tensor);
mlir::Type getMutableTwin(mlir::Type tensor);

/// Whether a `type` may stand, without a cast, where `bound` is expected.
bool isSubtype(mlir::Type type, mlir::Type bound);

/// Whether one tensor could have both types.
bool areCompatible(BaseTensorType lhs, BaseTensorType rhs);

} // namespace taper::torch

#include "compiler/Torch/TorchDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/Torch/TorchTypes.h.inc"
#define GET_OP_CLASSES
#include "compiler/Torch/TorchOps.h.inc"

namespace taper::torch {

/// Any operator of the schema table, such as `torch.aten.add.Tensor`. Its
/// operands are the schema's arguments, all of them, in order.
///
/// Value tensors never change: on them an in-place or `out=` overload only
/// returns what it would have written.
class AtenOp
    : public mlir::Op<
          AtenOp, mlir::OpTrait::ZeroRegions, mlir::OpTrait::VariadicResults,
          mlir::OpTrait::ZeroSuccessors, mlir::OpTrait::VariadicOperands,
          mlir::MemoryEffectOpInterface::Trait> {
public:
  using Op::Op;
  static bool classof(mlir::Operation *op);

  /// `name` is a schema's, such as "aten.add.Tensor", and must be in the table.
  static AtenOp create(mlir::OpBuilder &builder, mlir::Location loc,
                       llvm::StringRef name, mlir::TypeRange results,
                       mlir::ValueRange operands);

  const Schema &getSchema();

  // What `Op` and the registration look for.
  static llvm::StringRef getOperationName() { return "torch.aten"; }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
  static mlir::ParseResult parse(mlir::OpAsmParser &parser,
                                 mlir::OperationState &state);
  void print(mlir::OpAsmPrinter &printer);
  mlir::LogicalResult verify();
  mlir::LogicalResult fold(llvm::ArrayRef<mlir::Attribute> operands,
                           llvm::SmallVectorImpl<mlir::OpFoldResult> &results);
  void getEffects(
      llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects);
};

/// The value of a constant, seen through `derefine`.
std::optional<int64_t> getConstantInt(mlir::Value value);

/// Whether `op` changes the list or the dict that is its first operand.
bool changesContainer(mlir::Operation *op);

/// Whether anything may change this list or dict, under any of its names.
bool isChanged(mlir::Value container);

/// The members of a list that is built from them and never changed.
std::optional<mlir::ValueRange> getMembers(mlir::Value list);

/// `value` as a `type`, by a cast if it needs one. Null if no cast can do it.
mlir::Value castTo(mlir::OpBuilder &builder, mlir::Value value,
                   mlir::Type type);

/// `!torch.list<int>` of `elements`.
mlir::Value createIntList(mlir::OpBuilder &builder, mlir::Location loc,
                          mlir::ValueRange elements);

/// An argument's default, as a constant or a list of constants.
mlir::Value createDefault(mlir::OpBuilder &builder, mlir::Location loc,
                          const Argument &argument);

/// On a function: no `?` broadcasts, so two that meet are equal.
inline constexpr llvm::StringLiteral kStrictShapesAttr =
    "torch.assume_strict_symbolic_shapes";

} // namespace taper::torch

MLIR_DECLARE_EXPLICIT_TYPE_ID(taper::torch::AtenOp)
