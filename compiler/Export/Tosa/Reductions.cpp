#include "compiler/Export/Tosa/Analyses.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::lowering {

using core::Combiner;

static StringRef getReduction(Combiner combiner, bool isBool) {
  switch (combiner) {
    // clang-format off
  case Combiner::Sum: return "reduce_sum";
  case Combiner::Product: return "reduce_product";
  case Combiner::Max: return isBool ? "reduce_any" : "reduce_max";
  case Combiner::Min: return isBool ? "reduce_all" : "reduce_min";
    // clang-format on
  }
  llvm_unreachable("unknown combiner");
}

/// Adds up runs of a long axis, since one running total would drop small terms.
static Value shortenSum(TosaBuilder &b, Value x, int64_t axis) {
  constexpr int64_t kLongest = 4096, kRun = 512;
  Ints sizes(getShape(x));
  int64_t outer = multiply(ArrayRef(sizes).take_front(axis));
  int64_t inner = multiply(ArrayRef(sizes).drop_front(axis + 1));
  int64_t size = sizes[axis];
  if (size <= kLongest || (isDynamic(outer) && isDynamic(inner)))
    return x;
  int64_t runs = sizes[axis] = llvm::divideCeilSigned(size, kRun);
  x = b.pad(b.reshape(x, {outer, size, inner}), {0, 0, 0},
            {outer, runs * kRun, inner}, b.splat(0, getElement(x)));
  x = b.op("reduce_sum", {outer, runs, 1, inner}, getElement(x),
           b.reshape(x, {outer, runs, kRun, inner}),
           b.getNamedAttr("axis", b.getI32IntegerAttr(2)));
  return shortenSum(b, b.reshape(x, sizes), axis);
}

static View lower(TosaBuilder &b, core::ReduceOp op) {
  Ints axes = b.getOrder(op.getInput());
  Value x = b.widen(b.get(op.getInput(), axes));
  Ints sizes(getShape(x));
  for (int64_t place = std::ssize(axes) - 1; place >= 0; --place) {
    int64_t &axis = axes[place];
    if (!llvm::is_contained(op.getAxes(), axis)) {
      axis -= llvm::lower_bound(op.getAxes(), axis) - op.getAxes().begin();
      continue;
    }
    axis = -1;
    if (op.getCombiner() == Combiner::Sum && getElement(x).isFloat())
      x = shortenSum(b, x, place);
    if (std::exchange(sizes[place], 1) != 1)
      x = b.op(getReduction(op.getCombiner(), getElement(x).isInteger(1)),
               sizes, getElement(x), x,
               b.getNamedAttr("axis", b.getI32IntegerAttr(place)));
  }
  return {b.wrap(x, getElement(op)), axes};
}

static View lower(TosaBuilder &b, core::MatmulOp op) {
  Value lhs = b.get(op.getLhs());
  int64_t depth = getShape(lhs).back(), columns = getShape(op).back();
  int64_t rows = multiply(getShape(op).drop_back()), batch = 1;
  // One matrix for the whole batch need not be repeated.
  Value rhs = b.getCompact(op.getRhs(), getAxes(op));
  if (getShape(rhs).take_back(2) != ArrayRef<int64_t>{depth, columns} ||
      multiply(getShape(rhs).drop_back(2)) != 1) {
    rhs = b.get(op.getRhs());
    batch = multiply(getShape(op).drop_back(2));
    rows = getShape(op).drop_back().back();
  }
  Value zero = b.splat(0, getElement(lhs));
  Value product = b.op("matmul", {batch, rows, columns}, b.getF32Type(),
                       {b.reshape(lhs, {batch, rows, depth}),
                        b.reshape(rhs, {batch, depth, columns}), zero, zero});
  return {b.reshape(product, getShape(op)), getAxes(op)};
}

static Ints getChannelsLast(Value tensor) {
  Ints order = getAxes(tensor);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// TOSA wants the last window to end where the padded input does. Crops `x` if
/// less padding does not achieve that, and gives the padding.
template <typename Op>
static Ints fitWindows(TosaBuilder &b, Op op, ArrayRef<int64_t> window,
                       Value &x) {
  Ints sizes(getShape(x)), padding;
  for (auto [i, low] : llvm::enumerate(op.getLow())) {
    if (isDynamic(sizes[i + 1])) {
      padding.append({low, op.getHigh()[i]});
      continue;
    }
    int64_t end = (getShape(op)[i + 2] - 1) * op.getStrides()[i] +
                  (window[i] - 1) * op.getDilations()[i] + 1;
    if (end <= low) {
      // Every window lies in the padding.
      Ints offsets(sizes.size(), 0), larger(getShape(x));
      offsets[i + 1] = low;
      larger[i + 1] += low;
      x = b.pad(x, offsets, larger, b.splat(0, getElement(x)));
      sizes[i + 1] = end;
      padding.append({0, 0});
      continue;
    }
    sizes[i + 1] = std::min(sizes[i + 1], end - low);
    padding.append({low, end - low - sizes[i + 1]});
  }
  x = b.slice(x, Ints(sizes.size(), 0), sizes);
  return padding;
}

template <typename Op>
static Value convolve(TosaBuilder &b, StringRef name, Op op,
                      ArrayRef<int64_t> sizes, Value x, Value filter,
                      ArrayRef<int64_t> padding) {
  Type element = getElement(x);
  Value zero = b.splat(0, element);
  return b.op(name, sizes, element,
              {x, filter, b.splat(0, element, {sizes.back()}), zero, zero},
              {b.getNamedAttr("pad", b.getDenseI64ArrayAttr(padding)),
               b.getNamedAttr("stride", op.getStridesAttr()),
               b.getNamedAttr("dilation", op.getDilationsAttr()),
               b.getNamedAttr("acc_type", TypeAttr::get(b.getF32Type()))});
}

static View lower(TosaBuilder &b, core::ConvolutionOp op) {
  Ints order = getChannelsLast(op);
  Value x = b.get(op.getInput(), order);
  ArrayRef<int64_t> from = getShape(op.getFilter());
  Ints padding = fitWindows(b, op, from.drop_front(2), x);
  StringRef name = order.size() == 4 ? "conv2d" : "conv3d";
  Value filter;
  if (int64_t groups = op.getGroups(); groups > 1) {
    name = "depthwise_conv2d";
    filter = b.reshape(b.get(op.getFilter(), {2, 3, 0, 1}),
                       {from[2], from[3], groups, from[0] / groups});
  } else {
    filter = b.get(op.getFilter(), order);
  }
  return {convolve(b, name, op, applyPermutation(getShape(op), order), x,
                   filter, padding),
          order};
}

static View lower(TosaBuilder &b, core::WindowReduceOp op) {
  Ints order = getChannelsLast(op);
  Ints sizes = applyPermutation(getShape(op), order);
  Value x = b.widen(b.get(op.getInput(), order));
  Type element = getElement(x);
  Ints padding = fitWindows(b, op, op.getWindow(), x);
  SmallVector<NamedAttribute> attributes = {
      b.getNamedAttr("kernel", op.getWindowAttr()),
      b.getNamedAttr("stride", op.getStridesAttr())};
  if (op.getCombiner() == Combiner::Max) {
    attributes.emplace_back("pad", b.getDenseI64ArrayAttr(padding));
    return {b.op("max_pool2d", sizes, element, x, attributes), order};
  }
  Value zero = b.splat(0, element);
  // An average times its count is not always the sum.
  int64_t count = computeProduct(op.getWindow());
  if (op->hasAttr(kExactAttr) && !llvm::isPowerOf2_64(count)) {
    Value ones = b.splat(1, element,
                         {op.getWindow()[0], op.getWindow()[1], sizes[3], 1});
    return {convolve(b, "depthwise_conv2d", op, sizes, x, ones, padding),
            order};
  }
  // TOSA's average leaves its own padding out of the count.
  Ints padded(getShape(x));
  padded[1] += padding[0] + padding[1];
  padded[2] += padding[2] + padding[3];
  x = b.pad(x, {0, padding[0], padding[2], 0}, padded, zero);
  attributes.emplace_back("pad", b.getDenseI64ArrayAttr({0, 0, 0, 0}));
  attributes.emplace_back("acc_type", TypeAttr::get(element));
  x = b.op("avg_pool2d", sizes, element, {x, zero, zero}, attributes);
  return {b.map("mul", {x, b.like(x, count)}), order};
}

std::optional<View> lowerReduction(TosaBuilder &b, Operation *op) {
  return TypeSwitch<Operation *, std::optional<View>>(op)
      .Case<core::ReduceOp, core::MatmulOp, core::ConvolutionOp,
            core::WindowReduceOp>([&](auto typed) {
        View view = lower(b, typed);
        view.value = b.castTo(view.value, b.target.getHeld(getElement(typed)));
        return view;
      })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace taper::lowering
