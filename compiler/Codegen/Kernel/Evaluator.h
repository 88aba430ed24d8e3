// Emits the code for one element of a tensor, and for all that is fused into
// it.
#pragma once

#include "compiler/Codegen/Kernel/Kernel.h"

namespace taper::codegen {

/// An element is a vector if its index varies between lanes. It may be a scalar
/// even so, when all lanes hold the same.
class Evaluator {
public:
  explicit Evaluator(KernelBuilder &code)
      : code(code), schedule(code.schedule) {}

  /// Loads the element if `tensor` is stored, and computes it otherwise.
  mlir::Value read(mlir::Value tensor, const Index &index);
  /// Computes an element of the result of a fusible op.
  mlir::Value compute(mlir::Operation *op, const Index &index);
  /// Takes an element of the step's anchor through its epilogue, and stores it.
  void finish(const Step &step, const Index &index, mlir::Value element);
  void write(const View &view, const Index &index, mlir::Value element);

  /// The element of a gather's or scatter's input that goes with `index`.
  Index lookUp(mlir::Operation *op, mlir::ValueRange indices,
               const Index &index);

private:
  mlir::Value gather(mlir::Operation *op, const Index &index);
  mlir::Value guard(mlir::Operation *op, const Index &index);

  struct Known {
    Index index;
    unsigned scope;
    mlir::Value element;
  };

  KernelBuilder &code;
  const Schedule &schedule;
  llvm::DenseMap<mlir::Value, std::vector<Known>> known;
  /// The elements of the chain that `finish` is working through.
  llvm::DenseMap<mlir::Value, mlir::Value> inChain;
};

/// Where an element of the anchor goes in each tensor of the step's chain.
llvm::DenseMap<mlir::Value, Index>
followChain(const Step &step, const Index &index, const SizeAnalysis &sizes);

/// The core element type of a tensor.
mlir::Type elementOf(mlir::Value tensor);

/// The product of the sizes of the axes that a lookup indexes: 0 if there is
/// nothing to look up.
Size countIndexed(llvm::ArrayRef<int64_t> axes, const Shape &input);

} // namespace taper::codegen
