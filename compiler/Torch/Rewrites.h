// Canonicalization of the operators on Python's values, by name.
#pragma once

#include "compiler/Torch/Torch.h"

#include "mlir/IR/PatternMatch.h"

namespace taper::torch {

/// Builds the replacement of one operator.
class Rewrite {
public:
  Rewrite(AtenOp op, mlir::PatternRewriter &rewriter)
      : op(op), rewriter(rewriter) {}

  mlir::Value operator[](unsigned operand) { return op->getOperand(operand); }
  mlir::Type getResultType() { return op->getResult(0).getType(); }

  template <typename Op, typename... Arguments>
  Op create(const Arguments &...arguments) {
    return Op::create(rewriter, op.getLoc(), arguments...);
  }
  mlir::Value integer(int64_t value) { return create<ConstantIntOp>(value); }
  mlir::Value flag(bool value) { return create<ConstantBoolOp>(value); }

  /// Calls an operator that returns a `Result`.
  template <typename Result>
  mlir::Value call(llvm::StringRef name, mlir::ValueRange operands) {
    return create<AtenOp>(name, rewriter.getType<Result>(), operands)
        ->getResult(0);
  }

  AtenOp op;
  mlir::PatternRewriter &rewriter;
};

/// Gives the operator's one result, or null without having built anything.
using Rule = std::function<mlir::Value(Rewrite &)>;

/// The rule applies only if its value fits the result's type, for which
/// `addRule` inserts a cast.
void addRule(mlir::RewritePatternSet &patterns, llvm::StringRef name,
             Rule rule);

/// Counts a negative position from the end.
std::optional<size_t> getPosition(mlir::Value index, int64_t count);

/// The value under any `derefine`.
mlir::Value getRefined(mlir::Value value);

std::optional<llvm::StringRef> getConstantString(mlir::Value value);

void addContainerRewrites(mlir::RewritePatternSet &patterns);
void addScalarRewrites(mlir::RewritePatternSet &patterns);

} // namespace taper::torch
