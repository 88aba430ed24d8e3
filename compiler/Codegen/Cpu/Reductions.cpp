// Kernels that combine many elements into each of their results.
//
// The lanes run either across results, each with a sum of its own, or along the
// elements of one result: whichever reads memory in order.
#include "compiler/Codegen/Cpu/Arithmetic.h"
#include "compiler/Codegen/Cpu/Evaluator.h"
#include "compiler/Codegen/Cpu/LoopNest.h"
#include "compiler/Codegen/Cpu/Templates.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::codegen {

namespace {

/// result[i] = the combination over k of the product of the factors at (i, k).
class Reduction {
public:
  Reduction(Operation *op, const SizeAnalysis &sizes);

  SmallVector<std::pair<Value, Index>, 2> factorsAt(const Index &result,
                                                    const Index &k) const;

  Operation *op;
  core::Combiner combiner = core::Combiner::Sum;
  Shape shape;
  /// The extents of `k`.
  Shape depth;

private:
  ArrayRef<int64_t> strides, dilations;
  Size featuresPerChannel = 1;
};

class ReductionKernel {
public:
  ReductionKernel(Plan &plan, const Step &step);

private:
  ReadPattern patternOf(const Index &result, const Index &k,
                        const Size &symbol) const;
  Order depthOrder() const;
  Type chooseSumType(const Size &terms) const;
  Value identity();
  Value accumulate(Value sum, const Index &result, const Index &k);
  Value combine(Value lhs, Value rhs);
  Values forOuterDepth(const Shape &shape, Index &k, Values sums,
                       function_ref<Values(const Index &, Values)> body);
  Value acrossResults(const Index &result);
  Value alongDepth(const Index &result, const LoopNest &nest);

  const Schedule &schedule;
  Reduction reduction;
  KernelBuilder code;
  Evaluator evaluator;
  Type element, sumType;
};

} // namespace

Reduction::Reduction(Operation *op, const SizeAnalysis &sizes)
    : op(op), shape(sizes.shapeOf(op->getResult(0))) {
  if (auto reduce = dyn_cast<core::ReduceOp>(op)) {
    combiner = reduce.getCombiner();
    for (int64_t axis : reduce.getAxes())
      depth.push_back(sizes.shapeOf(reduce.getInput())[axis]);
  } else if (auto window = dyn_cast<core::WindowReduceOp>(op)) {
    combiner = window.getCombiner();
    depth.assign(window.getWindow().begin(), window.getWindow().end());
    strides = window.getStrides();
    dilations = window.getDilations();
  } else {
    auto convolution = cast<core::ConvolutionOp>(op);
    ArrayRef<Size> filter = sizes.shapeOf(convolution.getFilter());
    depth = filter.drop_front(2);
    strides = convolution.getStrides();
    dilations = convolution.getDilations();
    featuresPerChannel =
        floorDiv(filter.front(), static_cast<int64_t>(convolution.getGroups()));
  }
}

SmallVector<std::pair<Value, Index>, 2>
Reduction::factorsAt(const Index &result, const Index &k) const {
  Index input = result;
  if (auto reduce = dyn_cast<core::ReduceOp>(op)) {
    for (auto [axis, at] : llvm::zip_equal(reduce.getAxes(), k))
      input.insert(input.begin() + axis, at);
    return {{reduce.getInput(), input}};
  }
  for (auto [axis, at] : llvm::enumerate(k))
    input[axis + 2] = result[axis + 2] * strides[axis] + at * dilations[axis];
  if (isa<core::WindowReduceOp>(op))
    return {{op->getOperand(0), input}};
  input[1] = floorDiv(result[1], featuresPerChannel);
  Index filter = {result[1], 0};
  llvm::append_range(filter, k);
  return {{op->getOperand(0), input}, {op->getOperand(1), filter}};
}

ReadPattern ReductionKernel::patternOf(const Index &result, const Index &k,
                                       const Size &symbol) const {
  ReadPattern total;
  for (const auto &[tensor, index] : reduction.factorsAt(result, k)) {
    ReadPattern pattern = schedule.readPattern(tensor, index, symbol);
    total.contiguous += pattern.contiguous;
    total.scattered += pattern.scattered;
  }
  return total;
}

Order ReductionKernel::depthOrder() const {
  auto reduce = dyn_cast<core::ReduceOp>(reduction.op);
  if (!reduce)
    return rowMajor(reduction.depth.size());
  Order order;
  ArrayRef<int64_t> axes = reduce.getAxes();
  for (int64_t axis : schedule.layout.orderOf(reduce.getInput()))
    if (const int64_t *found = llvm::find(axes, axis); found != axes.end())
      order.push_back(found - axes.begin());
  return order;
}

/// A long f32 sum would lose its later terms, so it is kept in f64.
Type ReductionKernel::chooseSumType(const Size &terms) const {
  constexpr int64_t shortSum = 256;
  if (!isa<FloatType>(element) || reduction.combiner != core::Combiner::Sum ||
      terms.isAtMost(shortSum))
    return widened(element);
  return Float64Type::get(element.getContext());
}

Value ReductionKernel::identity() {
  return emitConstant(code, core::getIdentity(reduction.combiner, sumType));
}

Value ReductionKernel::combine(Value lhs, Value rhs) {
  return emitArithmetic(code, core::toElementwise(reduction.combiner), sumType,
                        {lhs, rhs});
}

Value ReductionKernel::accumulate(Value sum, const Index &result,
                                  const Index &k) {
  Values factors;
  for (const auto &[tensor, index] : reduction.factorsAt(result, k))
    factors.push_back(
        emitConversion(code, evaluator.read(tensor, index), element, sumType));
  return factors.size() == 2 ? code.multiplyAdd(factors[0], factors[1], sum)
                             : combine(sum, factors[0]);
}

/// Loops over `shape`; `k` holds the index so far. Small windows are unrolled.
Values ReductionKernel::forOuterDepth(
    const Shape &shape, Index &k, Values sums,
    function_ref<Values(const Index &, Values)> body) {
  if (k.size() == shape.size())
    return body(k, std::move(sums));
  constexpr int64_t smallWindow = 9;
  bool isSmall =
      !isa<core::ReduceOp>(reduction.op) &&
      product(ArrayRef(shape).drop_front(k.size())).isAtMost(smallWindow);
  return code.loop(
      0, shape[k.size()], std::move(sums),
      [&](const Size &at, Values carried) {
        k.push_back(at);
        carried = forOuterDepth(shape, k, std::move(carried), body);
        k.pop_back();
        return carried;
      },
      isSmall ? smallWindow : 1);
}

Value ReductionKernel::acrossResults(const Index &result) {
  Order order = depthOrder();
  Shape shape;
  for (int64_t axis : order)
    shape.push_back(reduction.depth[axis]);
  Index outer;
  Value start = code.hasLanes() ? code.spread(identity()) : identity();
  return forOuterDepth(shape, outer, {start},
                       [&](const Index &at, const Values &sums) {
                         Index k(at.size());
                         for (auto [axis, position] :
                              llvm::zip_equal(order, at))
                           k[axis] = position;
                         return Values{accumulate(sums.front(), result, k)};
                       })
      .front();
}

Value ReductionKernel::alongDepth(const Index &result, const LoopNest &nest) {
  // Several sums hide the latency of each addition.
  int64_t chains = estimate(nest.innerSize) >= 8 * code.width ? 4 : 1;
  Size blocks = chains > 1 ? floorDiv(nest.innerSize, chains * code.width) : 0;
  auto sumRow = [&](const Index &outer, Values sums) {
    auto add = [&](Value sum, const Size &inner) {
      Value next = accumulate(sum, result, nest.indexAt(outer, inner));
      return code.laneMask()
                 ? emitArithmetic(code, core::Elementwise::Select, sumType,
                                  {code.laneMask(), next, sum})
                 : next;
    };
    sums = code.loop(
        0, blocks, std::move(sums), [&](const Size &block, Values carried) {
          code.withLanes(code.width, [&](const Size &lane) {
            for (int64_t chain = 0; chain < chains; ++chain)
              carried[chain] = add(
                  carried[chain], (block * chains + chain) * code.width + lane);
          });
          return carried;
        });
    Size first = blocks * chains;
    sums[0] = code.vectorLoop(nest.innerSize, first,
                              floorDiv(nest.innerSize, code.width) + 1 - first,
                              {sums[0]},
                              [&](const Size &inner, const Values &carried) {
                                return Values{add(carried[0], inner)};
                              })
                  .front();
    return sums;
  };
  Index outer;
  Values sums = forOuterDepth(nest.outerShape, outer,
                              Values(chains, code.spread(identity())), sumRow);

  while (sums.size() > 1) {
    Value rhs = sums.pop_back_val(), lhs = sums.pop_back_val();
    sums.insert(sums.begin(), combine(lhs, rhs));
  }
  Value sum = sums.front();
  for (int64_t distance = code.width / 2; distance; distance /= 2) {
    auto partners = llvm::map_to_vector(
        llvm::seq(code.width), [&](int64_t lane) { return lane ^ distance; });
    sum = combine(sum, code.shuffle(sum, sum, partners));
  }
  return code.extract(sum, code.index(0));
}

ReductionKernel::ReductionKernel(Plan &plan, const Step &step)
    : schedule(plan.schedule), reduction(step.chain.anchor, schedule.sizes),
      code(plan, step.stage, defaultWidth(plan)), evaluator(code),
      element(elementOf(reduction.op->getResult(0))) {
  Index anyResult = anyIndex(reduction.shape), anyK = anyIndex(reduction.depth);
  // The epilogue's accesses are not known here, so results never share a loop.
  LoopNest results(reduction.shape,
                   schedule.layout.orderOf(reduction.op->getResult(0)),
                   neverMerge);
  LoopNest depth(reduction.depth, depthOrder(),
                 [&](const Index &k, const Size &symbol) {
                   return patternOf(anyResult, k, symbol).scattered;
                 });

  Size inner = Size::symbol();
  ReadPattern across = patternOf(
      results.indexAt(anyIndex(results.outerShape), inner), anyK, inner);
  ReadPattern along = patternOf(
      anyResult, depth.indexAt(anyIndex(depth.outerShape), inner), inner);
  bool isAlong =
      isa<core::ReduceOp>(reduction.op) && depth.isWorthVectors() &&
      (!results.isWorthVectors() || along.scattered < across.scattered);

  Size terms = product(reduction.depth);
  if (isAlong)
    terms = product(depth.outerShape) * ceilDiv(depth.innerSize, code.width);
  sumType = chooseSumType(terms);
  results.launch(
      code, !isAlong && results.isWorthVectors(), 2 * terms + 16,
      [&](const Index &result) {
        Value sum = isAlong ? alongDepth(result, depth) : acrossResults(result);
        evaluator.finish(step, result,
                         emitConversion(code, sum, sumType, element));
      });
}

void emitReduction(Plan &plan, const Step &step) {
  ReductionKernel kernel(plan, step);
}

} // namespace taper::codegen
