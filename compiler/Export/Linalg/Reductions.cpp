// Lowers reductions and contractions, to named ops wherever Linalg has one.
#include "compiler/Export/Linalg/LinalgBuilder.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::lowering {

using core::Combiner;

/// The type in which products are added up.
static Type widenHalf(Type element) {
  return element.isF16() || element.isBF16()
             ? Float32Type::get(element.getContext())
             : element;
}

/// The type in which to combine as many elements as `extents` span. Loops add
/// in order, and an f32 total soon outgrows its terms. Short sums stay in f32,
/// which every target has.
static Type getAccumulatorType(Combiner combiner, Type element,
                               ArrayRef<int64_t> extents) {
  constexpr double kLongestF32Sum = 4096;
  if (combiner == Combiner::Max || combiner == Combiner::Min ||
      !isa<FloatType>(element))
    return element;
  double count = 1;
  for (int64_t extent : extents)
    count *= ShapedType::isStatic(extent) ? extent : kLongestF32Sum + 1;
  return combiner == Combiner::Sum && count > kLongestF32Sum
             ? Float64Type::get(element.getContext())
             : widenHalf(element);
}

static Value getIdentity(LinalgBuilder &b, Combiner combiner, Type element) {
  return b.constant(core::getIdentity(combiner, element));
}

static Value accumulate(LinalgBuilder &b, Combiner combiner, Value total,
                        Type wide, Value x, Type element) {
  return emitElementwise(b, b.getLoc(), core::toElementwise(combiner), wide,
                         {total, emitCast(b, b.getLoc(), x, element, wide)});
}

/// Rounds the totals of a wider accumulator to the core result's type.
static Value narrow(LinalgBuilder &b, Value totals, Value core) {
  Type wide = getElementTypeOrSelf(totals), to = getElementTypeOrSelf(core);
  if (wide == toSignless(to))
    return totals;
  return b.map(b.whole(totals), b.sizesOf(core), to, [&](ValueRange x) {
    return emitCast(b, b.getLoc(), x[0], wide, to);
  });
}

static Value lower(LinalgBuilder &b, core::ReduceOp op) {
  RankedTensorType type = op.getInput().getType();
  auto extents = llvm::map_to_vector(
      op.getAxes(), [&](int64_t axis) { return type.getDimSize(axis); });
  Type element = type.getElementType();
  Type wide = getAccumulatorType(op.getCombiner(), element, extents);
  Value init = b.filled(b.sizesOf(op), getIdentity(b, op.getCombiner(), wide));
  Access input = b.whole(b.get(op.getInput()));
  Value totals = b.generic(
      input, {init, input.map.dropResults(op.getAxes())}, [&](ValueRange x) {
        return accumulate(b, op.getCombiner(), x[1], wide, x[0], element);
      });
  return narrow(b, totals, op);
}

/// Linalg has no scan: an iteration may not read what another wrote.
static Value lower(LinalgBuilder &b, core::ScanOp op) {
  int64_t axis = op.getAxis();
  Type element = op.getType().getElementType();
  Type wide = getAccumulatorType(op.getCombiner(), element,
                                 op.getType().getDimSize(axis));
  Sizes sizes = b.sizesOf(op), lines = sizes;
  lines.erase(lines.begin() + axis);
  auto scanLine = [&](ValueRange line, Value tensor) -> Value {
    auto step = [&](OpBuilder &, Location loc, Value i, ValueRange carried) {
      Values at(line);
      at.insert(at.begin() + axis, i);
      Value x = tensor::ExtractOp::create(b, b.get(op.getInput()), at);
      Value total =
          accumulate(b, op.getCombiner(), carried[1], wide, x, element);
      Value next = tensor::InsertOp::create(
          b, emitCast(b, loc, total, wide, element), carried[0], at);
      scf::YieldOp::create(b, ValueRange{next, total});
    };
    Values carried{tensor, getIdentity(b, op.getCombiner(), wide)};
    return scf::ForOp::create(b, b.index(0), b.index(sizes[axis]), b.index(1),
                              carried, step)
        .getResult(0);
  };
  return b.loop(lines, b.empty(sizes, element), scanLine);
}

static Value zeros(LinalgBuilder &b, const Sizes &sizes, Type element) {
  return b.filled(sizes, getIdentity(b, Combiner::Sum, widenHalf(element)));
}

static Value lower(LinalgBuilder &b, core::MatmulOp op) {
  Type element = op.getType().getElementType();
  Sizes sizes = b.sizesOf(op);
  if (sizes.size() == 2) {
    Values inputs{b.get(op.getLhs()), b.get(op.getRhs())};
    auto product =
        linalg::MatmulOp::create(b, inputs, zeros(b, sizes, element));
    return narrow(b, product.getResult(0), op);
  }
  OpFoldResult batch = sizes[0];
  for (OpFoldResult size : ArrayRef(sizes).drop_front().drop_back(2))
    batch = b.multiply(batch, size);
  auto flatten = [&](const Sizes &all) {
    return Sizes{batch, all[all.size() - 2], all.back()};
  };
  Values inputs;
  for (Value operand : op->getOperands()) {
    Sizes all = b.sizesOf(operand);
    inputs.push_back(b.reshape(b.get(operand), all, flatten(all)));
  }
  auto product = linalg::BatchMatmulOp::create(
      b, inputs, zeros(b, flatten(sizes), element));
  return narrow(b, b.reshape(product.getResult(0), flatten(sizes), sizes), op);
}

//===-- Windows -----------------------------------------------------------===//

namespace {

/// The operands of a named convolution or pooling op.
struct Window {
  Value input, filter, init;
  SmallVector<int64_t> strides, dilations;
};

} // namespace

template <typename Op>
static Value slide(LinalgBuilder &b, const Window &w) {
  return Op::create(b, w.init.getType(), ValueRange{w.input, w.filter}, w.init,
                    b.getI64VectorAttr(w.strides),
                    b.getI64VectorAttr(w.dilations))
      .getResult(0);
}

/// Chooses the op by the number of spatial axes.
template <typename... Ops>
static Value slideByRank(LinalgBuilder &b, const Window &w) {
  return std::array{slide<Ops>...}[w.strides.size() - 1](b, w);
}

/// Pads the spatial axes as `op` says, and adds the padding to `sizes`.
template <typename Op>
static Value padSpatial(LinalgBuilder &b, Op op, Value input, Sizes &sizes,
                        Value scalar) {
  Sizes low(2, b.getIndexAttr(0)), high = low;
  llvm::append_range(low, b.mix(op.getLow(), {}));
  llvm::append_range(high, b.mix(op.getHigh(), {}));
  for (size_t axis = 2; axis < sizes.size(); ++axis)
    sizes[axis] = b.add(sizes[axis], b.add(low[axis], high[axis]));
  return b.pad(input, low, high, scalar);
}

/// Maps unsigned integers onto signed ones of the same order, and back.
static Value flipSignBit(LinalgBuilder &b, Value tensor, const Sizes &sizes,
                         Type signedType) {
  Value bit = getIdentity(b, Combiner::Max, signedType);
  return b.map(b.whole(tensor), sizes, signedType, [&](ValueRange x) {
    return arith::XOrIOp::create(b, x[0], bit);
  });
}

static Value poolChannelsLast(LinalgBuilder &b, Combiner combiner, Window w,
                              const Sizes &from, Sizes to, Value identity) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(to.size())), back = order;
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());
  std::rotate(to.begin() + 1, to.begin() + 2, to.end());
  w.input = b.transpose(w.input, from, order);
  w.init = b.filled(to, identity);
  Value pooled;
  if (combiner == Combiner::Min)
    pooled = slideByRank<linalg::PoolingNwcMinOp, linalg::PoolingNhwcMinOp,
                         linalg::PoolingNdhwcMinOp>(b, w);
  else if (combiner == Combiner::Max)
    pooled = slide<linalg::PoolingNdhwcMaxOp>(b, w);
  else
    pooled = slide<linalg::PoolingNdhwcSumOp>(b, w);
  return b.transpose(pooled, to, back);
}

static Value lower(LinalgBuilder &b, core::WindowReduceOp op) {
  Combiner combiner = op.getCombiner();
  Type element = op.getType().getElementType();
  Sizes from = b.sizesOf(op.getInput()), to = b.sizesOf(op);
  Value input = b.get(op.getInput());
  // The named ops compare as signed, and not all have an unsigned twin.
  bool flips = element.isUnsignedInteger() && combiner != Combiner::Sum;
  if (flips) {
    element = b.getIntegerType(element.getIntOrFloatBitWidth(), true);
    input = flipSignBit(b, input, from, element);
  }
  Window w{padSpatial(b, op, input, from, getIdentity(b, combiner, element)),
           b.empty(b.mix(op.getWindow(), {}), element), Value(),
           llvm::to_vector(op.getStrides()),
           llvm::to_vector(op.getDilations())};
  Value identity = getIdentity(
      b, combiner, getAccumulatorType(combiner, element, op.getWindow()));
  Value pooled;
  if (combiner == Combiner::Min || w.strides.size() == 3) {
    pooled = poolChannelsLast(b, combiner, w, from, to, identity);
  } else {
    w.init = b.filled(to, identity);
    pooled =
        combiner == Combiner::Max
            ? slideByRank<linalg::PoolingNcwMaxOp, linalg::PoolingNchwMaxOp>(b,
                                                                             w)
            : slideByRank<linalg::PoolingNcwSumOp, linalg::PoolingNchwSumOp>(b,
                                                                             w);
  }
  return flips ? flipSignBit(b, pooled, to, element) : narrow(b, pooled, op);
}

static Value convolve(LinalgBuilder &b, const Window &w) {
  return slideByRank<linalg::Conv1DNcwFcwOp, linalg::Conv2DNchwFchwOp,
                     linalg::Conv3DNcdhwFcdhwOp>(b, w);
}

namespace {

/// The sizes of a convolution's padded input, its filter and its result.
struct ConvolutionSizes {
  Sizes input, filter, result;
};

} // namespace

/// Linalg's grouped convolution is 2-d, so a 1-d one gains a height of 1.
static Value convolveGroups(LinalgBuilder &b, Window w,
                            const ConvolutionSizes &sizes, int64_t groups,
                            OpFoldResult features) {
  auto split = [&](Sizes all, int axis, OpFoldResult perGroup) {
    all[axis] = perGroup;
    if (all.size() == 3)
      all.insert(all.begin() + 2, b.getIndexAttr(1));
    all.insert(all.begin() + axis, b.getIndexAttr(groups));
    return all;
  };
  if (w.strides.size() == 1) {
    w.strides.insert(w.strides.begin(), 1);
    w.dilations.insert(w.dilations.begin(), 1);
  }
  Sizes grouped = split(sizes.result, 1, features);
  w.input =
      b.reshape(w.input, sizes.input, split(sizes.input, 1, sizes.filter[1]));
  w.filter =
      b.reshape(w.filter, sizes.filter, split(sizes.filter, 0, features));
  w.init = zeros(b, grouped, getElementTypeOrSelf(w.init));
  return b.reshape(slide<linalg::Conv2DNgchwGfchwOp>(b, w), grouped,
                   sizes.result);
}

/// Linalg has no grouped 3-d convolution.
static Value convolveEachGroup(LinalgBuilder &b, const Window &w,
                               const ConvolutionSizes &sizes, int64_t groups,
                               OpFoldResult features) {
  Sizes steps(sizes.result.size(), b.getIndexAttr(1));
  return b.loop(
      {b.getIndexAttr(groups)}, w.init, [&](ValueRange group, Value all) {
        auto take = [&](Value tensor, Sizes part, int axis,
                        OpFoldResult count) {
          Sizes starts(part.size(), b.getIndexAttr(0));
          starts[axis] = b.multiply(group[0], count);
          part[axis] = count;
          return tensor::ExtractSliceOp::create(b, tensor, starts, part, steps);
        };
        tensor::ExtractSliceOp init = take(all, sizes.result, 1, features);
        Value part =
            convolve(b, {take(w.input, sizes.input, 1, sizes.filter[1]),
                         take(w.filter, sizes.filter, 0, features), init,
                         w.strides, w.dilations});
        return tensor::InsertSliceOp::create(
            b, part, all, init.getMixedOffsets(), init.getMixedSizes(), steps);
      });
}

static Value lower(LinalgBuilder &b, core::ConvolutionOp op) {
  Type element = op.getType().getElementType();
  int64_t groups = op.getGroups();
  ConvolutionSizes sizes{b.sizesOf(op.getInput()), b.sizesOf(op.getFilter()),
                         b.sizesOf(op)};
  Window w{padSpatial(b, op, b.get(op.getInput()), sizes.input,
                      getIdentity(b, Combiner::Sum, element)),
           b.get(op.getFilter()), zeros(b, sizes.result, element),
           llvm::to_vector(op.getStrides()),
           llvm::to_vector(op.getDilations())};
  if (isZeroInteger(sizes.filter[1]))
    return narrow(b, w.init, op);
  if (groups == 1)
    return narrow(b, convolve(b, w), op);

  OpFoldResult features = getAsOpFoldResult(b.createOrFold<arith::DivUIOp>(
      b.index(sizes.filter[0]), b.index(groups)));
  if (isOneInteger(features) && isOneInteger(sizes.filter[1])) {
    Sizes taps = sizes.filter;
    taps.erase(taps.begin() + 1);
    w.filter = b.reshape(w.filter, sizes.filter, taps);
    return narrow(b,
                  slideByRank<linalg::DepthwiseConv1DNcwCwOp,
                              linalg::DepthwiseConv2DNchwChwOp,
                              linalg::DepthwiseConv3DNcdhwCdhwOp>(b, w),
                  op);
  }
  auto grouped = w.strides.size() == 3
                     ? convolveEachGroup(b, w, sizes, groups, features)
                     : convolveGroups(b, w, sizes, groups, features);
  return narrow(b, grouped, op);
}

Value lowerReduction(LinalgBuilder &b, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<core::ReduceOp, core::ScanOp, core::MatmulOp, core::WindowReduceOp,
            core::ConvolutionOp>([&](auto known) { return lower(b, known); })
      .Default(Value());
}

} // namespace taper::lowering
