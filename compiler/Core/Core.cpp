#include "compiler/Core/Core.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::core {

bool isTensorOf(Type type, ElementKinds kinds) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding())
    return false;
  Type element = tensor.getElementType();
  if (element.isSignlessInteger(1))
    return kinds & BoolKind;
  if (auto integer = dyn_cast<IntegerType>(element))
    return (kinds & IntegerKinds) && !integer.isSignless() &&
           llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth());
  return (kinds & FloatKind) &&
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element);
}

Type getBoolsLike(Type tensor) {
  auto ranked = dyn_cast<RankedTensorType>(tensor);
  return ranked ? ranked.clone(IntegerType::get(tensor.getContext(), 1))
                : tensor;
}

std::optional<Elementwise> getElementwiseKind(Operation *op) {
#define ELEMENTWISE(Name, arity)                                               \
  if (isa<Name##Op>(op))                                                       \
    return Elementwise::Name;
#include "compiler/Core/Elementwise.def"
  return std::nullopt;
}

Value createElementwise(OpBuilder &builder, Location loc, Elementwise kind,
                        ValueRange operands) {
  static constexpr StringLiteral names[] = {
#define ELEMENTWISE(Name, arity) Name##Op::getOperationName(),
#include "compiler/Core/Elementwise.def"
  };
  Type type = operands.back().getType();
  if (llvm::is_contained(
          {Elementwise::Eq, Elementwise::Ne, Elementwise::Lt, Elementwise::Le},
          kind))
    type = getBoolsLike(type);
  OperationState state(loc, names[static_cast<int>(kind)], operands, type);
  return builder.create(state)->getResult(0);
}

std::optional<ValueRange> getSizeOperands(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<ValueRange>>(op)
      .Case<IotaOp, RefineOp, ReshapeOp, BroadcastOp, SliceOp, PadOp, ConcatOp,
            WindowReduceOp, ConvolutionOp>(
          [](auto sized) { return ValueRange(sized.getSizes()); })
      .Default([](Operation *) { return std::nullopt; });
}

/// The `n`th axis that is not in the increasing list `skipped`.
static int64_t nthOtherAxis(int64_t n, ArrayRef<int64_t> skipped) {
  for (int64_t axis : skipped)
    n += axis <= n;
  return n;
}

std::optional<AxisRef> getSizeSource(Operation *op, int64_t axis) {
  if (getElementwiseKind(op) ||
      isa<CastOp, BitcastOp, GuardOp, ReverseOp, ScanOp, ArgsortOp, ScatterOp>(
          op))
    return AxisRef{op->getOperand(0), axis};
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return AxisRef{transpose.getInput(), transpose.getPermutation()[axis]};
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return AxisRef{reduce.getInput(), nthOtherAxis(axis, reduce.getAxes())};
  if (auto matmul = dyn_cast<MatmulOp>(op)) {
    bool isColumns = axis == matmul.getType().getRank() - 1;
    return AxisRef{isColumns ? matmul.getRhs() : matmul.getLhs(), axis};
  }
  if (auto gather = dyn_cast<GatherOp>(op)) {
    Value indices = gather.getIndices().front();
    int64_t begin = gather.getPosition();
    int64_t count = getTensorType(indices).getRank();
    if (axis >= begin && axis < begin + count)
      return AxisRef{indices, axis - begin};
    return AxisRef{
        gather.getInput(),
        nthOtherAxis(axis < begin ? axis : axis - count, gather.getAxes())};
  }
  return std::nullopt;
}

TypedAttr getIdentity(Combiner combiner, Type type) {
  bool isMax = combiner == Combiner::Max;
  bool isExtreme = isMax || combiner == Combiner::Min;
  int unit = combiner == Combiner::Product;
  if (auto real = dyn_cast<FloatType>(type))
    return isExtreme
               ? FloatAttr::get(
                     type, APFloat::getInf(real.getFloatSemantics(), isMax))
               : FloatAttr::get(type, unit);
  unsigned width = type.getIntOrFloatBitWidth();
  if (!isExtreme)
    return IntegerAttr::get(type, APInt(width, unit));
  if (type.isSignedInteger())
    return IntegerAttr::get(type, isMax ? APInt::getSignedMinValue(width)
                                        : APInt::getSignedMaxValue(width));
  return IntegerAttr::get(type, isMax ? APInt::getMinValue(width)
                                      : APInt::getMaxValue(width));
}

Elementwise toElementwise(Combiner combiner) {
  switch (combiner) {
  case Combiner::Sum:
    return Elementwise::Add;
  case Combiner::Product:
    return Elementwise::Mul;
  case Combiner::Max:
    return Elementwise::Max;
  case Combiner::Min:
    return Elementwise::Min;
  }
  llvm_unreachable("unknown combiner");
}

void inlineComposites(Operation *root, function_ref<bool(Operation *)> stays) {
  // The walk is post-order, so inner composites are gone before their parent.
  root->walk([&](CompositeOp composite) {
    if (stays && stays(composite))
      return;
    Block &body = composite.getBody().front();
    for (auto [argument, input] :
         llvm::zip_equal(body.getArguments(), composite.getInputs()))
      argument.replaceAllUsesWith(input);
    Operation *yield = body.getTerminator();
    composite->replaceAllUsesWith(yield->getOperands());
    yield->erase();
    composite->getBlock()->getOperations().splice(composite->getIterator(),
                                                  body.getOperations());
    composite.erase();
  });
}

} // namespace taper::core
