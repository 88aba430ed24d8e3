// Writes a core body, with the marks of CallMarks.h, in the torch dialect. It
// knows each core op, and no operator that definitions give a meaning.
#pragma once

#include "compiler/Core/Core.h"
#include "compiler/Ops/CallWriter.h"
#include "compiler/Ops/Raise/CallMarks.h"

namespace taper::ops {

class Raiser final : CallWriter {
public:
  Raiser(const CallMarks &marks, mlir::Location loc)
      : CallWriter(loc), marks(marks) {}

  /// Appends to `target`, whose arguments stand for those of `body`. Results
  /// have the types that were computed, not those that the function declares.
  mlir::LogicalResult run(mlir::Block &body, mlir::Block &target);

  /// `value` as a `type`, or null if it cannot be one.
  static mlir::Value convert(mlir::OpBuilder &builder, mlir::Value value,
                             mlir::Type type);

private:
  using Value = mlir::Value;
  using Values = llvm::SmallVector<Value>;

  /// An argument of `call`.
  struct Argument {
    Argument(Value value) : value(value) {}
    Argument(const Values &members) : members(members) {}
    Argument(llvm::ArrayRef<int64_t> integers) : constant(integers.vec()) {}
    template <std::convertible_to<Operand> T>
    Argument(const T &constant) : constant(constant) {}

    Value value;
    std::optional<Values> members;
    Operand constant;
  };

  //===-- Raiser.cpp ------------------------------------------------------===//

  Value call(llvm::StringRef name, mlir::Type result,
             std::initializer_list<Argument> arguments);
  /// An operator on two ints that gives an int.
  Value compute(llvm::StringRef name, const Argument &lhs, const Argument &rhs);
  Value writeElement(mlir::Attribute element, mlir::Type type);
  Value writeTensor(const Tensor &tensor) override;
  Value writeRunTimeNumber(const Scalar &number) override;

  Value get(Value core) const { return raised.at(core); }
  Values get(mlir::ValueRange core) const;
  void bind(mlir::ValueRange core, mlir::ValueRange values);
  mlir::Type raiseType(mlir::Type core);

  void raiseBlock(mlir::Block &block);
  Values raise(mlir::Operation *op);
  Values raiseMark(mlir::Operation *op, const CallMarks::Call &marked);
  Values raiseLoop(mlir::Operation *op);
  Values createBranch(Value condition, mlir::TypeRange results,
                      llvm::function_ref<Values(unsigned)> side);
  void createAssert(Value condition, llvm::StringRef message);
  Value raiseNumber(mlir::Operation *op);

  //===-- Tensors.cpp -----------------------------------------------------===//

  Value getSize(Value tensor, int64_t axis);
  Values getSizes(Value tensor);
  /// The sizes of the result of a core op that states them.
  Values getStatedSizes(mlir::Operation *op);
  Value multiplyAll(mlir::ValueRange sizes);
  Value reshape(Value tensor, const Values &sizes);
  Value permute(Value tensor, const Ints &order);
  Value padWith(Value tensor, const Values &low, const Values &high,
                Value filler);
  Value padSpatial(Value tensor, llvm::ArrayRef<int64_t> low,
                   llvm::ArrayRef<int64_t> high, Value filler);
  Value getIdentity(core::Combiner combiner, Value tensor);
  Values clampIndices(Value tensor, mlir::ValueRange indices,
                      llvm::ArrayRef<int64_t> axes);

  /// Null if `op` is no core op on tensors.
  Value raiseTensor(mlir::Operation *op);
  Value raiseElementwise(mlir::Operation *op, core::Elementwise kind);
  Value raiseBroadcast(core::BroadcastOp op);
  Value raiseSlice(core::SliceOp op);
  Value raisePad(core::PadOp op);
  Value raiseGather(core::GatherOp op);
  Value raiseScatter(core::ScatterOp op);
  Value raiseReduce(core::ReduceOp op);
  Value raiseScan(core::ScanOp op);
  Value raiseWindowSum(core::WindowReduceOp op);
  Value raiseWindowExtreme(core::WindowReduceOp op);
  Value raiseConvolution(core::ConvolutionOp op);

  const CallMarks &marks;
  llvm::DenseMap<Value, Value> raised;
  /// The operands of the current mark that are yet to be written.
  mlir::ValueRange pending;
};

} // namespace taper::ops
