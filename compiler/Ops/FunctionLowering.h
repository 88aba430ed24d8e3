// Runs each operator's definition, in order, to build a core body for a
// function. A pass says what becomes of calls, of the results and of the body.
#pragma once

#include "compiler/Ops/ArgumentSizes.h"
#include "compiler/Ops/MissingOperators.h"
#include "compiler/Ops/Onnx/Node.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace taper::ops {

class FunctionLowering {
public:
  FunctionLowering(mlir::func::FuncOp function, MissingOperators &missing);
  virtual ~FunctionLowering() = default;

protected:
  /// Both fail after reporting an error, but not for missing operators.
  mlir::LogicalResult lowerEntry();
  mlir::LogicalResult lowerBlock(mlir::Block &block);

  Operand read(mlir::Value value);
  Operands readAll(mlir::ValueRange values);

  mlir::func::FuncOp function;
  MissingOperators &missing;
  std::unique_ptr<mlir::Block> body;
  Emitter emitter;
  /// The mutable tensors that have been written.
  llvm::DenseSet<mlir::Value> written;

private:
  virtual Operands runDefinition(torch::AtenOp op, const Definition &definition,
                                 const Operands &operands) = 0;
  /// Whether `op` is left whole, for `lowerToCall`.
  virtual bool becomesCall(mlir::Operation *op) const = 0;
  virtual Operands lowerToCall(mlir::Operation *op) = 0;
  virtual void lowerReturn(mlir::Operation *op) = 0;

  void lowerArguments();
  mlir::LogicalResult lower(mlir::Operation *op);
  bool lowerStructural(mlir::Operation *op);
  void lowerControl(mlir::Operation *op);
  void lowerOnnx(mlir::Operation *op, const onnx::Table::Entry &definition);
  Operands lowerRegion(mlir::Block &block, const Operands &arguments);
  void lowerAten(torch::AtenOp op, const Definition &definition);
  void skip(mlir::Operation *op);

  mlir::Value getRoot(mlir::Value value) const;
  void markViewed(mlir::ValueRange values);
  void bind(mlir::Value value, const Operand &operand);
  void write(mlir::Value destination, const Operand &operand);

  /// The arguments' names, as messages give them.
  std::vector<std::string> names;
  Bindings bindings;
  /// Mutable tensors that are other ones under a new name.
  llvm::DenseMap<mlir::Value, mlir::Value> roots;
  /// Mutable tensors that share memory with a view.
  llvm::DenseSet<mlir::Value> viewed;
  /// The innermost run-time branch or loop, if any.
  mlir::Region *scope = nullptr;
  /// An operator counts again each time that its loop is unrolled.
  int64_t loweredOperators = 0;
};

} // namespace taper::ops
