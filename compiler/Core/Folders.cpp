// Folds that keep every bit of a result, and every fact about its sizes.
#include "compiler/Core/AxisTrace.h"
#include "compiler/Core/Core.h"
#include "compiler/Core/Evaluate.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/FoldInterfaces.h"

using namespace mlir;

namespace taper::core {

static bool isSizeOf(Value size, AxisRef at) {
  at = traceAxis(at);
  if (getStatedSize(at) == size)
    return true;
  auto dim = size.getDefiningOp<DimOp>();
  if (!dim)
    return false;
  AxisRef other = traceAxis({dim.getInput(), dim.getAxisAttr().getInt()});
  return other.tensor == at.tensor && other.axis == at.axis;
}

/// Whether a sized op's result plainly has the type and the sizes of `input`.
static bool keepsShape(Operation *op, Value input) {
  Value result = op->getResult(0);
  return result.getType() == input.getType() &&
         llvm::all_of(llvm::seq(getTensorType(input).getRank()),
                      [&](int64_t axis) {
                        Value size = getStatedSize({result, axis});
                        return !size || isSizeOf(size, {input, axis});
                      });
}

static DenseElementsAttr getSplat(Attribute value) {
  return dyn_cast_if_present<SplatElementsAttr>(value);
}

/// The result of moving the elements of a splat about.
static OpFoldResult moveSplat(Attribute input, RankedTensorType result) {
  DenseElementsAttr splat = getSplat(input);
  if (!splat || !result.hasStaticShape())
    return {};
  return splat.resizeSplat(result);
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  DenseElementsAttr splat = getSplat(adaptor.getInput());
  if (!splat)
    return {};
  Type to = getType().getElementType();
  Element value = computeCast(Element::of(splat.getSplatValue<Attribute>()),
                              splat.getElementType(), to);
  return DenseElementsAttr::get(getType(), Attribute(value.toAttribute(to)));
}

OpFoldResult FromScalarOp::fold(FoldAdaptor adaptor) {
  if (!isa_and_present<IntegerAttr, FloatAttr>(adaptor.getInput()))
    return {};
  Attribute value =
      Element::of(adaptor.getInput()).toAttribute(getType().getElementType());
  return DenseElementsAttr::get(getType(), value);
}

OpFoldResult ToScalarOp::fold(FoldAdaptor adaptor) {
  if (auto wrap = getInput().getDefiningOp<FromScalarOp>();
      wrap && wrap.getInput().getType() == getType())
    return wrap.getInput();
  DenseElementsAttr splat = getSplat(adaptor.getInput());
  if (!splat)
    return {};
  return Element::of(splat.getSplatValue<Attribute>()).toAttribute(getType());
}

OpFoldResult DimOp::fold(FoldAdaptor) {
  AxisRef at = traceAxis({getInput(), getAxisAttr().getInt()});
  int64_t size = getTensorType(at.tensor).getDimSize(at.axis);
  if (ShapedType::isStatic(size))
    return IntegerAttr::get(getType(), size);
  if (Value stated = getStatedSize(at))
    return stated;
  if (at.tensor == getInput())
    return {};
  getInputMutable().assign(at.tensor);
  setAxis(at.axis);
  return getResult();
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  if (!matchPattern(op.getCondition(), m_One()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

OpFoldResult GuardOp::fold(FoldAdaptor adaptor) {
  DenseElementsAttr valid = getSplat(adaptor.getValid());
  if (valid && valid.getSplatValue<bool>())
    return getInput();
  return {};
}

OpFoldResult RefineOp::fold(FoldAdaptor adaptor) {
  if (keepsShape(*this, getInput()))
    return getInput();
  return moveSplat(adaptor.getInput(), getType());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (keepsShape(*this, getInput()))
    return getInput();
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner)
    return moveSplat(adaptor.getInput(), getType());
  // Behind an assert that always fails, the two ends may disagree.
  RankedTensorType source = inner.getInput().getType();
  if (source.hasStaticShape() && getType().hasStaticShape() &&
      source.getNumElements() != getType().getNumElements())
    return {};
  if (keepsShape(*this, inner.getInput()))
    return inner.getInput();
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (llvm::is_sorted(getPermutation()))
    return getInput();
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return moveSplat(adaptor.getInput(), getType());
  auto order = llvm::map_to_vector(getPermutation(), [&](int64_t axis) {
    return inner.getPermutation()[axis];
  });
  if (llvm::is_sorted(order))
    return inner.getInput();
  setPermutation(order);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  if (keepsShape(*this, getInput()))
    return getInput();
  auto inner = getInput().getDefiningOp<BroadcastOp>();
  if (!inner)
    return moveSplat(adaptor.getInput(), getType());
  SmallVector<int64_t> axes;
  for (auto [size, axis] : llvm::zip_equal(
           inner.getInput().getType().getShape(), inner.getAxes())) {
    // A size that the inner op states anew may stretch only after it.
    if (size != 1 && size != inner.getType().getDimSize(axis))
      return {};
    axes.push_back(getAxes()[axis]);
  }
  setAxes(axes);
  getInputMutable().assign(inner.getInput());
  return getResult();
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  // A slice that stays inside its input and is as large takes all of it.
  if (keepsShape(*this, getInput()))
    return getInput();
  return moveSplat(adaptor.getInput(), getType());
}

OpFoldResult PadOp::fold(FoldAdaptor adaptor) {
  if (keepsShape(*this, getInput()))
    return getInput();
  DenseElementsAttr input = getSplat(adaptor.getInput());
  if (input && getValue() &&
      input.resizeSplat(getValue().getType()) != adaptor.getValue())
    return {};
  return moveSplat(input, getType());
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  for (Value input : getInputs())
    if (keepsShape(*this, input))
      return input;
  return {};
}

/// Large literals would bloat the IR, and are better computed at load.
static bool isSmall(Type type) {
  constexpr int64_t kMostElements = 64;
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() &&
         llvm::all_of(tensor.getShape(),
                      [](int64_t size) { return size <= kMostElements; }) &&
         tensor.getNumElements() <= kMostElements;
}

static DenseElementsAttr foldSplats(Operation *op,
                                    ArrayRef<Attribute> operands) {
  std::optional<Elementwise> kind = getElementwiseKind(op);
  if (!kind || !llvm::all_of(operands, getSplat))
    return {};
  auto elements = llvm::map_to_vector(operands, [](Attribute operand) {
    return Element::of(getSplat(operand).getSplatValue<Attribute>());
  });
  Element value = computeElementwise(
      *kind, getSplat(operands.back()).getElementType(), elements);
  RankedTensorType type = getTensorType(op->getResult(0));
  return DenseElementsAttr::get(
      type, Attribute(value.toAttribute(type.getElementType())));
}

/// An iota stays, since back ends can reason about it.
static DenseElementsAttr foldLiterals(Operation *op,
                                      ArrayRef<Attribute> operands) {
  if (!canEvaluate(op) || operands.empty() ||
      !llvm::all_of(op->getOperandTypes(), isSmall) ||
      !isSmall(op->getResult(0).getType()))
    return {};
  SmallVector<Array> arrays;
  for (Attribute operand : operands) {
    auto literal = dyn_cast_if_present<DenseElementsAttr>(operand);
    if (!literal)
      return {};
    arrays.push_back(*Array::of(literal));
  }
  Array result = evaluate(
      op, llvm::map_to_vector(arrays, [](const Array &a) { return &a; }));
  auto elements = llvm::map_to_vector(result.data, [&](Element element) {
    return Attribute(element.toAttribute(result.element));
  });
  return DenseElementsAttr::get(getTensorType(op->getResult(0)), elements);
}

namespace {

/// MLIR asks this about an op that its own folder left alone.
struct ConstantFolding final : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;

  LogicalResult fold(Operation *op, ArrayRef<Attribute> operands,
                     SmallVectorImpl<OpFoldResult> &results) const override {
    DenseElementsAttr value = isa<ReverseOp>(op) ? getSplat(operands.front())
                                                 : foldSplats(op, operands);
    if (!value)
      value = foldLiterals(op, operands);
    if (value)
      results.push_back(value);
    return success(static_cast<bool>(value));
  }
};

} // namespace

void addConstantFolding(Dialect &dialect) {
  dialect.addInterface<ConstantFolding>();
}

} // namespace taper::core
