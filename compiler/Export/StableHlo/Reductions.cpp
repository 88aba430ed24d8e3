// Reductions, scans, sorts, windows and contractions. Halves accumulate in f32.
#include "compiler/Export/StableHlo/HloBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::stablehlo {

void fillCombiner(HloBuilder &b, Region &region, core::Combiner combiner,
                  Type element) {
  Type type = convertType(element);
  b.fill(region, {type, type}, [&](ValueRange pair) {
    return HloBuilder::Values{
        emitElementwise(b, core::toElementwise(combiner), pair)};
  });
}

/// The input of `source`, in the type that it accumulates in.
static Value getTerms(HloBuilder &b, Operation *source,
                      core::Combiner combiner) {
  Value x = b[source->getOperand(0)];
  bool rounds =
      combiner == core::Combiner::Sum || combiner == core::Combiner::Product;
  return rounds ? b.widen(x) : x;
}

/// Lowers `source` to a `reduce` or a `reduce_window`.
static Value combine(HloBuilder &b, StringRef name, Operation *source,
                     core::Combiner combiner,
                     HloBuilder::Attributes attributes) {
  Value x = getTerms(b, source, combiner);
  Type element = elementOf(x);
  RankedTensorType type = convertType(source->getResult(0).getType());
  // Only core's type says whether an integer is signed.
  Value identity = b.scalar(core::getIdentity(
      combiner,
      isa<FloatType>(element) ? element : elementOf(source->getOperand(0))));
  Operation *result = b.createOp(name, {x, identity}, type.clone(element),
                                 attributes, /*regions=*/1);
  fillCombiner(b, result->getRegion(0), combiner, element);
  return b.convert(result->getResult(0), type.getElementType());
}

static NamedAttribute getPadding(HloBuilder &b, ArrayRef<int64_t> low,
                                 ArrayRef<int64_t> high) {
  Axes pairs;
  for (auto [before, after] : llvm::zip_equal(low, high))
    pairs.append({before, after});
  auto type = RankedTensorType::get({std::ssize(low), 2}, b.getI64Type());
  return {"padding", DenseIntElementsAttr::get(type, pairs)};
}

/// A window's size must be static, so this doubles the reach of each element in
/// a loop.
static Value scanOpenAxis(HloBuilder &b, core::ScanOp op) {
  int64_t axis = op.getAxis();
  Value x = getTerms(b, op, op.getCombiner());
  Sizes sizes = b.sizesOf(x);
  Size length = sizes[axis];
  Value positions = b.iota(length, 0);
  ValueRange results = b.loop(
      {b.valueOf(1), x},
      [&](ValueRange state) { return b.compare("LT", state[0], length.value); },
      [&](ValueRange state) {
        Value reach = state[0], partial = state[1];
        Value earlier =
            b.op("subtract", {positions, b.broadcast(reach, length)});
        Value exists = b.compare("GE", earlier, b.like(earlier, 0));
        Value combined = emitElementwise(
            b, core::toElementwise(op.getCombiner()),
            {emitGather(b, partial, earlier, axis, axis), partial});
        return HloBuilder::Values{
            b.op("multiply", {reach, b.valueOf(2)}),
            b.select(b.broadcast(exists, sizes, axis), combined, partial)};
      });
  return b.convert(results[1], elementOf(b[op.getInput()]));
}

static Value lowerScan(HloBuilder &b, core::ScanOp op) {
  RankedTensorType type = op.getType();
  int64_t axis = op.getAxis();
  if (type.isDynamicDim(axis))
    return scanOpenAxis(b, op);
  // The form that XLA recognises, and computes in linear time.
  Axes window(type.getRank(), 1), low(type.getRank(), 0), high = low;
  window[axis] = type.getDimSize(axis);
  low[axis] = window[axis] - 1;
  return combine(
      b, "reduce_window", op, op.getCombiner(),
      {b.ints("window_dimensions", window), getPadding(b, low, high)});
}

/// StableHLO's total order would put a NaN with its sign set first, and tell
/// the zeros apart.
static Value lowerArgsort(HloBuilder &b, core::ArgsortOp op) {
  Value input = b[op.getInput()];
  Value positions = b.iota(b.sizesOf(input), op.getAxis());
  Operation *sort = b.createOp(
      "sort", {input, positions}, {input.getType(), positions.getType()},
      {{"dimension", op.getAxisAttr()}, {"is_stable", b.getBoolAttr(true)}},
      /*regions=*/1);
  Type key = convertType(elementOf(input)), index = convertType(b.getI64Type());
  b.fill(sort->getRegion(0), {key, key, index, index}, [&](ValueRange pair) {
    Value x = pair[op.getDescending()], y = pair[!op.getDescending()];
    Value isBelow = b.compare("LT", x, y);
    if (isa<FloatType>(elementOf(x))) {
      Value isBelowNan =
          b.op("and", {b.compare("EQ", x, x), b.compare("NE", y, y)});
      isBelow = b.op("or", {isBelow, isBelowNan});
    }
    return HloBuilder::Values{isBelow};
  });
  return sort->getResult(1);
}

static Value lowerWindowReduce(HloBuilder &b, core::WindowReduceOp op) {
  auto allAxes = [](int64_t neutral, ArrayRef<int64_t> spatial) {
    Axes values(2, neutral);
    llvm::append_range(values, spatial);
    return values;
  };
  return combine(
      b, "reduce_window", op, op.getCombiner(),
      {b.ints("window_dimensions", allAxes(1, op.getWindow())),
       b.ints("window_strides", allAxes(1, op.getStrides())),
       b.ints("window_dilations", allAxes(1, op.getDilations())),
       getPadding(b, allAxes(0, op.getLow()), allAxes(0, op.getHigh()))});
}

/// Lowers `source` to a `dot_general` or a `convolution`.
static Value contract(HloBuilder &b, StringRef name, Operation *source,
                      SmallVector<NamedAttribute> attributes) {
  Value lhs = b[source->getOperand(0)], rhs = b[source->getOperand(1)];
  RankedTensorType type = convertType(source->getResult(0).getType());
  Type element = type.getElementType();
  if (llvm::is_contained(core::getTensorType(lhs).getShape(), 0))
    return b.broadcast(b.scalar(0, element), b.resultSizes(source));
  // By default an accelerator may round the operands to fewer bits.
  Attribute exact = b.opaque("precision HIGHEST");
  attributes.emplace_back("precision_config", b.getArrayAttr({exact, exact}));
  if (isa<Float16Type, BFloat16Type>(element))
    type = type.clone(b.getF32Type());
  return b.convert(b.op(name, {lhs, rhs}, type, attributes), element);
}

static Value lowerMatmul(HloBuilder &b, core::MatmulOp op) {
  int64_t rank = op.getType().getRank();
  Axes batch = otherAxes(rank - 2, {});
  Attribute numbers =
      b.dimensionNumbers("dot", {{"lhs_batching_dimensions", batch},
                                 {"rhs_batching_dimensions", batch},
                                 {"lhs_contracting_dimensions", {rank - 1}},
                                 {"rhs_contracting_dimensions", {rank - 2}}});
  return contract(b, "dot_general", op, {{"dot_dimension_numbers", numbers}});
}

static Value lowerConvolution(HloBuilder &b, core::ConvolutionOp op) {
  std::string spatial;
  for (size_t axis = 0; axis < op.getStrides().size(); ++axis)
    spatial += ", " + std::to_string(axis);
  Attribute numbers = b.opaque("conv<[b, f" + spatial + "]x[o, i" + spatial +
                               "]->[b, f" + spatial + "]>");
  return contract(b, "convolution", op,
                  {{"dimension_numbers", numbers},
                   b.ints("window_strides", op.getStrides()),
                   b.ints("rhs_dilation", op.getDilations()),
                   getPadding(b, op.getLow(), op.getHigh()),
                   {"feature_group_count", op.getGroupsAttr()},
                   {"batch_group_count", b.getI64IntegerAttr(1)}});
}

Value lowerReduction(HloBuilder &b, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](core::ReduceOp op) {
        return combine(b, "reduce", op, op.getCombiner(),
                       b.ints("dimensions", op.getAxes()));
      })
      .Case([&](core::ScanOp op) { return lowerScan(b, op); })
      .Case([&](core::ArgsortOp op) { return lowerArgsort(b, op); })
      .Case([&](core::WindowReduceOp op) { return lowerWindowReduce(b, op); })
      .Case([&](core::MatmulOp op) { return lowerMatmul(b, op); })
      .Case([&](core::ConvolutionOp op) { return lowerConvolution(b, op); })
      .Default([](Operation *) { return Value(); });
}

} // namespace taper::stablehlo
