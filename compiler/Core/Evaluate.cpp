#include "compiler/Core/Evaluate.h"

#include "compiler/Core/Core.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::core {

using Index = ArrayRef<int64_t>;
using Operands = ArrayRef<const Array *>;

std::optional<Array> Array::load(ArrayRef<char> bytes, Type element,
                                 ArrayRef<int64_t> shape) {
  int64_t count = ShapedType::getNumElements(shape);
  int64_t width = getByteWidth(element);
  if (count < 0 || bytes.size() / width < count)
    return std::nullopt;
  Array array{element, Indices(shape), std::vector<Element>(count)};
  for (int64_t i = 0; i < count; ++i)
    array.data[i] = Element::load(&bytes[i * width], element);
  return array;
}

std::optional<Array> Array::of(ElementsAttr value) {
  Index shape = value.getShapedType().getShape();
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return load(resource.getData(), value.getElementType(), shape);
  auto values = value.tryGetValues<Attribute>();
  if (!values)
    return std::nullopt;
  Array array{value.getElementType(), Indices(shape), {}};
  for (Attribute scalar : *values)
    array.data.push_back(Element::of(scalar));
  return array;
}

int64_t Array::offsetOf(Index index) const {
  int64_t offset = 0;
  for (auto [position, size] : llvm::zip_equal(index, shape))
    offset = offset * size + position;
  return offset;
}

/// Visits in row-major order.
static void forEachIndex(Index shape, function_ref<void(Index)> visit) {
  Indices index(shape.size(), 0);
  for (int64_t left = ShapedType::getNumElements(shape); left > 0; --left) {
    visit(index);
    for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
      if (++index[axis] < shape[axis])
        break;
      index[axis] = 0;
    }
  }
}

static Array generate(Operation *op, function_ref<Element(Index)> element) {
  RankedTensorType type = getTensorType(op->getResult(0));
  Array result{type.getElementType(), Indices(type.getShape()), {}};
  result.data.reserve(type.getNumElements());
  forEachIndex(type.getShape(),
               [&](Index index) { result.data.push_back(element(index)); });
  return result;
}

//===-- Elementwise and sources -------------------------------------------===//

static Array compute(Operation *op, Elementwise kind, Operands operands) {
  return generate(op, [&](Index index) {
    auto elements = llvm::map_to_vector<3>(
        operands, [&](const Array *operand) { return operand->at(index); });
    return computeElementwise(kind, operands.back()->element, elements);
  });
}

static Array compute(CastOp op, Operands operands) {
  return generate(op, [&](Index index) {
    return computeCast(operands[0]->at(index), operands[0]->element,
                       op.getType().getElementType());
  });
}

static Array compute(BitcastOp op, Operands operands) {
  return generate(op, [&](Index index) {
    char bytes[sizeof(int64_t)];
    operands[0]->at(index).store(bytes, operands[0]->element);
    return Element::load(bytes, op.getType().getElementType());
  });
}

static Array compute(IotaOp op, Operands) {
  return generate(op, [&](Index index) {
    return Element::ofInteger(index[0], op.getType().getElementType());
  });
}

//===-- Data movement -----------------------------------------------------===//

static Array relabel(Operation *op, const Array &input) {
  RankedTensorType type = getTensorType(op->getResult(0));
  return {type.getElementType(), Indices(type.getShape()), input.data};
}

/// Result element `index` is the input's at `source(axis, index)` on each axis.
static Array rearrange(Operation *op, const Array &input,
                       function_ref<int64_t(int64_t, Index)> source) {
  Indices from(input.shape.size());
  return generate(op, [&](Index index) {
    for (auto [axis, position] : llvm::enumerate(from))
      position = source(axis, index);
    return input.at(from);
  });
}

static Array compute(TransposeOp op, Operands operands) {
  Index order = op.getPermutation();
  return rearrange(op, *operands[0], [&](int64_t axis, Index index) {
    return index[llvm::find(order, axis) - order.begin()];
  });
}

static Array compute(BroadcastOp op, Operands operands) {
  return rearrange(op, *operands[0], [&](int64_t axis, Index index) {
    return operands[0]->shape[axis] == 1 ? 0 : index[op.getAxes()[axis]];
  });
}

static Array compute(SliceOp op, Operands operands) {
  return rearrange(op, *operands[0], [&](int64_t axis, Index index) {
    return op.getStaticStarts()[axis] + index[axis] * op.getSteps()[axis];
  });
}

static Array compute(ReverseOp op, Operands operands) {
  return rearrange(op, *operands[0], [&](int64_t axis, Index index) {
    return llvm::is_contained(op.getAxes(), axis)
               ? operands[0]->shape[axis] - 1 - index[axis]
               : index[axis];
  });
}

static Array compute(PadOp op, Operands operands) {
  const Array &input = *operands[0];
  Indices from(input.shape.size());
  return generate(op, [&](Index index) {
    for (auto [axis, size] : llvm::enumerate(input.shape)) {
      int64_t at = from[axis] = index[axis] - op.getStaticLow()[axis];
      if (at >= 0 && at < size)
        continue;
      switch (op.getMode()) {
      case PadMode::Constant:
        return operands[1]->data[0];
      case PadMode::Reflect:
        from[axis] = at < 0 ? -at : 2 * (size - 1) - at;
        break;
      case PadMode::Replicate:
        from[axis] = at < 0 ? 0 : size - 1;
        break;
      case PadMode::Circular:
        from[axis] = at < 0 ? at + size : at - size;
        break;
      }
    }
    return input.at(from);
  });
}

static Array compute(ConcatOp op, Operands operands) {
  int64_t axis = op.getAxis();
  return generate(op, [&](Index index) {
    Indices from(index);
    const Array *const *input = operands.begin();
    for (; from[axis] >= (*input)->shape[axis]; ++input)
      from[axis] -= (*input)->shape[axis];
    return (*input)->at(from);
  });
}

/// The offset in `input` of what a gather puts at `index`. An empty input has
/// none.
template <typename Op>
static int64_t lookUp(Op op, const Array &input, Operands indices,
                      Index index) {
  size_t begin = op.getPosition(), count = indices.front()->shape.size();
  Indices from(index.take_front(begin));
  llvm::append_range(from, index.drop_front(begin + count));
  for (auto [axis, positions] : llvm::zip_equal(op.getAxes(), indices)) {
    int64_t position = positions->at(index.slice(begin, count)).integer();
    from.insert(from.begin() + axis,
                std::clamp<int64_t>(position, 0, input.shape[axis] - 1));
  }
  return input.offsetOf(from);
}

static Array compute(GatherOp op, Operands operands) {
  const Array &input = *operands[0];
  return generate(op, [&](Index index) {
    return input.data.empty()
               ? Element()
               : input.data[lookUp(op, input, operands.drop_front(), index)];
  });
}

static Array compute(ScatterOp op, Operands operands) {
  Array result = *operands[0];
  if (result.data.empty())
    return result;
  const Array &updates = *operands[1];
  forEachIndex(updates.shape, [&](Index index) {
    Element &target =
        result.data[lookUp(op, result, operands.drop_front(2), index)];
    target =
        op.getCombiner()
            ? computeElementwise(toElementwise(*op.getCombiner()),
                                 result.element, {target, updates.at(index)})
            : updates.at(index);
  });
  return result;
}

//===-- Reductions and contractions ---------------------------------------===//

namespace {

/// Combines floats as doubles and rounds once, so that the reference is better
/// than any order that a back end may choose.
class Accumulator {
public:
  Accumulator(Combiner combiner, Type element)
      : kind(toElementwise(combiner)), element(element),
        wide(isa<FloatType>(element) ? Float64Type::get(element.getContext())
                                     : element),
        total(Element::of(getIdentity(combiner, wide))) {}

  void add(Element x) { total = computeElementwise(kind, wide, {total, x}); }
  void addProduct(Element x, Element y) {
    add(computeElementwise(Elementwise::Mul, wide, {x, y}));
  }
  Element result() const { return computeCast(total, wide, element); }

private:
  Elementwise kind;
  Type element, wide;
  Element total;
};

} // namespace

static Array compute(ReduceOp op, Operands operands) {
  const Array &input = *operands[0];
  const Accumulator empty(op.getCombiner(), input.element);
  Indices reduced;
  for (int64_t axis : op.getAxes())
    reduced.push_back(input.shape[axis]);
  return generate(op, [&](Index index) {
    Accumulator total = empty;
    forEachIndex(reduced, [&](Index inner) {
      Indices from(index);
      for (auto [axis, position] : llvm::zip_equal(op.getAxes(), inner))
        from.insert(from.begin() + axis, position);
      total.add(input.at(from));
    });
    return total.result();
  });
}

static Array compute(ScanOp op, Operands operands) {
  Array result = *operands[0];
  const Accumulator empty(op.getCombiner(), result.element);
  int64_t axis = op.getAxis();
  Indices lines = result.shape;
  lines[axis] = 1;
  forEachIndex(lines, [&](Index first) {
    Accumulator total = empty;
    for (Indices at(first); at[axis] < result.shape[axis]; ++at[axis]) {
      total.add(result.at(at));
      result.data[result.offsetOf(at)] = total.result();
    }
  });
  return result;
}

static Array compute(ArgsortOp op, Operands operands) {
  const Array &input = *operands[0];
  auto holds = [&](Elementwise kind, Element lhs, Element rhs) {
    return computeElementwise(kind, input.element, {lhs, rhs}).integer() != 0;
  };
  auto isBelow = [&](Element lhs, Element rhs) {
    return holds(Elementwise::Lt, lhs, rhs) ||
           (holds(Elementwise::Ne, rhs, rhs) &&
            holds(Elementwise::Eq, lhs, lhs));
  };

  Array result{op.getType().getElementType(), input.shape, input.data};
  int64_t axis = op.getAxis();
  Indices lines = input.shape;
  lines[axis] = 1;
  forEachIndex(lines, [&](Index first) {
    std::vector<std::pair<Element, int64_t>> line;
    for (Indices at(first); at[axis] < input.shape[axis]; ++at[axis])
      line.emplace_back(input.at(at), at[axis]);
    llvm::stable_sort(line, [&](auto lhs, auto rhs) {
      return op.getDescending() ? isBelow(rhs.first, lhs.first)
                                : isBelow(lhs.first, rhs.first);
    });
    for (Indices at(first); at[axis] < input.shape[axis]; ++at[axis])
      result.data[result.offsetOf(at)] =
          Element::ofInteger(line[at[axis]].second, result.element);
  });
  return result;
}

/// The input element under `tap` of the window for spatial position `at`, or
/// nothing if that is padding.
template <typename Op>
static std::optional<Element> readWindow(Op op, const Array &input,
                                         int64_t batch, int64_t channel,
                                         Index at, Index tap) {
  Indices from{batch, channel};
  for (size_t axis = 0; axis < at.size(); ++axis) {
    int64_t position = at[axis] * op.getStrides()[axis] +
                       tap[axis] * op.getDilations()[axis] - op.getLow()[axis];
    if (position < 0 || position >= input.shape[axis + 2])
      return std::nullopt;
    from.push_back(position);
  }
  return input.at(from);
}

static Array compute(WindowReduceOp op, Operands operands) {
  const Array &input = *operands[0];
  const Accumulator empty(op.getCombiner(), input.element);
  return generate(op, [&](Index index) {
    Accumulator total = empty;
    forEachIndex(op.getWindow(), [&](Index tap) {
      if (auto x = readWindow(op, input, index[0], index[1],
                              index.drop_front(2), tap))
        total.add(*x);
    });
    return total.result();
  });
}

static Array compute(MatmulOp op, Operands operands) {
  const Array &lhs = *operands[0], &rhs = *operands[1];
  const Accumulator empty(Combiner::Sum, lhs.element);
  return generate(op, [&](Index index) {
    Accumulator total = empty;
    Indices left(index), right(index);
    for (int64_t k = 0; k < lhs.shape.back(); ++k) {
      left.back() = right[right.size() - 2] = k;
      total.addProduct(lhs.at(left), rhs.at(right));
    }
    return total.result();
  });
}

static Array compute(ConvolutionOp op, Operands operands) {
  const Array &input = *operands[0], &filter = *operands[1];
  const Accumulator empty(Combiner::Sum, input.element);
  Index taps = Index(filter.shape).drop_front();
  return generate(op, [&](Index index) {
    int64_t group = index[1] / (filter.shape[0] / op.getGroups());
    const Element *weight =
        filter.data.data() + index[1] * ShapedType::getNumElements(taps);
    Accumulator total = empty;
    forEachIndex(taps, [&](Index tap) {
      auto x = readWindow(op, input, index[0], group * taps[0] + tap[0],
                          index.drop_front(2), tap.drop_front());
      total.addProduct(x.value_or(Element()), *weight++);
    });
    return total.result();
  });
}

bool canEvaluate(Operation *op) {
  return isa_and_present<CoreDialect>(op->getDialect()) &&
         !isa<ConstantOp, DimOp, ToScalarOp, AssertOp, GuardOp, CompositeOp,
              YieldOp>(op);
}

Array evaluate(Operation *op, Operands operands) {
  if (std::optional<Elementwise> kind = getElementwiseKind(op))
    return compute(op, *kind, operands);
  return llvm::TypeSwitch<Operation *, Array>(op)
      .Case<FromScalarOp, RefineOp, ReshapeOp>(
          [&](auto) { return relabel(op, *operands[0]); })
      .Case<CastOp, BitcastOp, ArgsortOp, IotaOp, TransposeOp, BroadcastOp,
            SliceOp, ReverseOp, PadOp, ConcatOp, GatherOp, ScatterOp, ReduceOp,
            ScanOp, WindowReduceOp, MatmulOp, ConvolutionOp>(
          [&](auto known) { return compute(known, operands); })
      .DefaultUnreachable("the op cannot be evaluated");
}

} // namespace taper::core
