// Arithmetic on f32 scalars and vectors, for templates that spell out formulas.
#pragma once

#include "compiler/Codegen/Kernel/Arithmetic.h"

namespace taper::codegen {

class Formulas {
public:
  explicit Formulas(CodeBuilder &code) : code(code) {}

  mlir::Value operator()(core::Elementwise kind, Values operands) const {
    return emitArithmetic(code, kind, code.b.getF32Type(), std::move(operands));
  }
  mlir::Value number(double value) const {
    return emitConstant(code,
                        code.b.getF32FloatAttr(static_cast<float>(value)));
  }
  /// `factor * x + addend`.
  mlir::Value scale(double factor, mlir::Value x, mlir::Value addend) const {
    return code.multiplyAdd(number(factor), x, addend);
  }
  mlir::Value isFinite(mlir::Value x) const {
    return (*this)(core::Elementwise::Lt,
                   {(*this)(core::Elementwise::Abs, {x}), number(INFINITY)});
  }
  mlir::Value isNotFinite(mlir::Value x) const {
    return emitArithmetic(code, core::Elementwise::Not, code.b.getI1Type(),
                          {isFinite(x)});
  }

private:
  CodeBuilder &code;
};

} // namespace taper::codegen
