// Writes the calls that definitions have made as ops of the torch dialect.
#pragma once

#include "compiler/Ops/Recipe.h"
#include "compiler/Torch/Torch.h"

namespace taper::ops {

class CallWriter {
public:
  explicit CallWriter(mlir::Location loc)
      : builder(loc.getContext()), loc(loc) {}
  virtual ~CallWriter() = default;

protected:
  torch::AtenOp writeRecipe(const Recipe &recipe, mlir::TypeRange results);
  /// Trailing arguments take their defaults.
  torch::AtenOp writeCall(llvm::StringRef name, mlir::TypeRange results,
                          llvm::SmallVector<mlir::Value> operands);

  mlir::Value write(const Operand &operand);
  virtual mlir::Value writeTensor(const Tensor &tensor) = 0;
  virtual mlir::Value writeRunTimeNumber(const Scalar &number) = 0;
  virtual mlir::Value writeList(const Operands &members);

  /// Its members are numbers of one kind, or tensors and Nones.
  mlir::Value createList(mlir::ValueRange members);

  mlir::OpBuilder builder;
  mlir::Location loc;
};

} // namespace taper::ops
