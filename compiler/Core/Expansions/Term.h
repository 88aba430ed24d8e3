// A notation for building core ops.
#pragma once

#include "compiler/Core/Core.h"
#include "compiler/Core/Element.h"

namespace taper::core {

/// A tensor, and the op ahead of which whatever is computed from it goes.
struct Term {
  mlir::Operation *anchor;
  mlir::Value value;

  static Term operand(mlir::Operation *op, unsigned index) {
    return {op, op->getOperand(index)};
  }

  mlir::RankedTensorType type() const { return getTensorType(value); }
  mlir::Type element() const { return type().getElementType(); }
  llvm::SmallVector<int64_t> shape() const {
    return llvm::to_vector(type().getShape());
  }

  template <typename Op, typename... Arguments>
  Term create(Arguments &&...arguments) const {
    mlir::OpBuilder builder(anchor);
    return {anchor, Op::create(builder, anchor->getLoc(),
                               std::forward<Arguments>(arguments)...)};
  }

  Term apply(Elementwise kind, llvm::ArrayRef<Term> others = {}) const {
    llvm::SmallVector<mlir::Value> operands = {value};
    for (const Term &other : others)
      operands.push_back(other.value);
    mlir::OpBuilder builder(anchor);
    return {anchor,
            createElementwise(builder, anchor->getLoc(), kind, operands)};
  }

  /// The `sizes` for a shape whose `?` is the anchor's batch.
  llvm::SmallVector<mlir::Value> batch(llvm::ArrayRef<int64_t> sizes) const {
    if (mlir::ShapedType::isStaticShape(sizes))
      return {};
    return {operand(anchor, 0).dim(0)};
  }

  mlir::Value dim(int64_t axis) const {
    mlir::OpBuilder builder(anchor);
    return create<DimOp>(builder.getIndexType(), value, axis).value;
  }

  /// Each `?` is this tensor's size along the same axis.
  Term splat(mlir::Attribute scalar, llvm::ArrayRef<int64_t> sizes) const {
    auto filled = mlir::RankedTensorType::get(sizes, element());
    if (filled.hasStaticShape())
      return create<ConstantOp>(
          filled, mlir::cast<mlir::ElementsAttr>(
                      mlir::DenseElementsAttr::get(filled, scalar)));
    llvm::SmallVector<mlir::Value> open;
    for (int64_t axis : llvm::seq(filled.getRank()))
      if (filled.isDynamicDim(axis))
        open.push_back(dim(axis));
    return create<BroadcastOp>(filled, splat(scalar, {}).value,
                               llvm::ArrayRef<int64_t>(), open);
  }

  /// A constant of this type.
  Term like(double number) const {
    Element scalar =
        mlir::isa<mlir::FloatType>(element())
            ? Element::ofReal(number, element())
            : Element::ofInteger(static_cast<int64_t>(number), element());
    return splat(scalar.toAttribute(element()), shape());
  }

  Term to(mlir::Type other) const {
    return other == element() ? *this
                              : create<CastOp>(type().clone(other), value);
  }

  /// In f32, if it is a half.
  Term widened() const {
    bool isHalf = element().isF16() || element().isBF16();
    return isHalf ? to(mlir::Float32Type::get(value.getContext())) : *this;
  }
};

#define TAPER_TERM_OPERATOR(symbol, Kind)                                      \
  inline Term operator symbol(Term x, Term y) {                                \
    return x.apply(Elementwise::Kind, y);                                      \
  }                                                                            \
  inline Term operator symbol(Term x, double y) { return x symbol x.like(y); } \
  inline Term operator symbol(double x, Term y) { return y.like(x) symbol y; }
TAPER_TERM_OPERATOR(+, Add)
TAPER_TERM_OPERATOR(-, Sub)
TAPER_TERM_OPERATOR(*, Mul)
TAPER_TERM_OPERATOR(/, Div)
TAPER_TERM_OPERATOR(<, Lt)
TAPER_TERM_OPERATOR(<=, Le)
TAPER_TERM_OPERATOR(&, And)
TAPER_TERM_OPERATOR(<<, ShiftLeft)
TAPER_TERM_OPERATOR(>>, ShiftRight)
#undef TAPER_TERM_OPERATOR

inline Term operator-(Term x) { return x.apply(Elementwise::Neg); }
inline Term operator~(Term x) { return x.apply(Elementwise::Not); }
inline Term operator|(Term x, Term y) { return x.apply(Elementwise::Or, y); }
inline Term equal(Term x, Term y) { return x.apply(Elementwise::Eq, y); }
inline Term equal(Term x, double y) { return equal(x, x.like(y)); }
inline Term where(Term condition, Term x, Term y) {
  return condition.apply(Elementwise::Select, {x, y});
}

Term reshape(Term x, llvm::ArrayRef<int64_t> shape);
Term transpose(Term x, llvm::ArrayRef<int64_t> order);
Term broadcast(Term x, llvm::ArrayRef<int64_t> axes,
               llvm::ArrayRef<int64_t> shape);
Term slice(Term x, int64_t axis, int64_t start, int64_t count,
           int64_t step = 1);
/// Leaves out the empty parts. There is at least one other.
Term concat(llvm::ArrayRef<Term> parts, int64_t axis);
Term reduce(Combiner combiner, Term x, int64_t axis);

} // namespace taper::core
