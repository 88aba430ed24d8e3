// The builder functions that create core ops.
#include "compiler/Ops/Primitives.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Element.h"
#include "compiler/Ops/Emitter.h"
#include "compiler/Ops/Marks.h"
#include "compiler/Ops/Pairs.h"

using namespace mlir;

namespace taper::ops {

using primitive::isSameShape;

static Value valueOf(const Tensor &x) { return Emitter::get().getValue(x); }

static SmallVector<Value> valuesOf(const Tensors &tensors) {
  return llvm::map_to_vector(tensors, valueOf);
}

static SmallVector<Value> dynamicPart(const Shape &sizes) {
  return Emitter::get().getDynamicSizes(sizes);
}

static Ints staticPart(const Shape &sizes) {
  Ints constants;
  for (const Size &size : sizes)
    constants.push_back(size.constant().value_or(ShapedType::kDynamic));
  return constants;
}

template <typename Op, typename... Args>
static Tensor emit(DType dtype, const Shape &shape, Args &&...args) {
  Emitter &emitter = Emitter::get();
  Value result = emitter.create<Op>(emitter.getType(dtype, shape),
                                    std::forward<Args>(args)...);
  return emitter.wrapTensor(result, shape);
}

/// Emits an op whose last operands are its result's sizes.
template <typename Op, typename... Args>
static Tensor emitSized(DType dtype, const Shape &shape, Args &&...args) {
  return emit<Op>(dtype, shape, std::forward<Args>(args)...,
                  dynamicPart(shape));
}

static core::Combiner toCore(Combiner combiner) {
  return static_cast<core::Combiner>(combiner);
}

static_assert(static_cast<int>(Combiner::Min) ==
              static_cast<int>(core::Combiner::Min));
static_assert(static_cast<int>(PadMode::Circular) ==
              static_cast<int>(core::PadMode::Circular));

static Shape withoutAxes(const Tensor &x, const Ints &axes) {
  Shape shape;
  for (int64_t axis : x.allAxes())
    if (!llvm::is_contained(axes, axis))
      shape.push_back(x.size(axis));
  return shape;
}

//===-- Sources and elementwise ops ---------------------------------------===//

Tensor primitive::constant(const Scalar &value, DType dtype) {
  Emitter &emitter = Emitter::get();
  DType natural = Tensor(value).dtype();
  if (!value.isConstant()) {
    Tensor x = emit<core::FromScalarOp>(natural, {}, emitter.getValue(value));
    // Several symbols may share the value, and only this one is meant.
    emitter.getKnownElements().try_emplace({valueOf(x), 0}, value);
    return x.to(dtype);
  }
  Type from = emitter.getType(natural), to = emitter.getType(dtype);
  core::Element element =
      value.isFloat()
          ? core::Element::ofReal(value.specialize<double>(), from)
          : core::Element::ofInteger(value.specialize<int64_t>(), from);
  Attribute converted = core::computeCast(element, from, to).toAttribute(to);
  return emit<core::ConstantOp>(
      dtype, {}, DenseElementsAttr::get(emitter.getType(dtype, {}), converted));
}

Tensor constantOf(const std::vector<double> &values, const Shape &shape,
                  DType dtype) {
  RankedTensorType type = Emitter::get().getType(dtype, shape);
  const llvm::fltSemantics &semantics =
      cast<FloatType>(type.getElementType()).getFloatSemantics();
  SmallVector<APFloat> elements(values.begin(), values.end());
  bool isInexact = false;
  for (APFloat &element : elements)
    element.convert(semantics, APFloat::rmNearestTiesToEven, &isInexact);
  return emit<core::ConstantOp>(dtype, shape,
                                DenseElementsAttr::get(type, elements));
}

Tensor iota(const Size &count) {
  return emitSized<core::IotaOp>(DType::Int64, {count});
}

Tensor primitive::cast(const Tensor &x, DType dtype) {
  return emit<core::CastOp>(dtype, x.shape(), valueOf(x));
}

Tensor bitcast(const Tensor &x, DType dtype) {
  if (dtype == x.dtype())
    return x;
  return emit<core::BitcastOp>(dtype, x.shape(), valueOf(x));
}

Tensor primitive::elementwise(core::Elementwise kind, const Tensors &operands) {
  Emitter &emitter = Emitter::get();
  Value result = core::createElementwise(
      emitter.getBuilder(), emitter.getLocation(), kind, valuesOf(operands));
  return emitter.wrapTensor(result, operands.front().shape());
}

//===-- Data movement -----------------------------------------------------===//

Tensor refine(const Tensor &x, const Shape &shape) {
  if (isSameShape(x.shape(), shape))
    return x;
  if (x.isComplex())
    return pairs::map(x,
                      [&](const Tensor &part) { return refine(part, shape); });
  return emitSized<core::RefineOp>(x.dtype(), shape, valueOf(x));
}

Tensor primitive::reshape(const Tensor &x, const Shape &shape) {
  if (x.isComplex())
    return pairs::map(
        x, [&](const Tensor &part) { return primitive::reshape(part, shape); });
  return emitSized<core::ReshapeOp>(x.dtype(), shape, valueOf(x));
}

Tensor primitive::transpose(const Tensor &x, const Ints &order) {
  if (x.isComplex())
    return pairs::map(
        x, [&](const Tensor &part) { return transpose(part, order); });
  Shape shape;
  for (int64_t axis : order)
    shape.push_back(x.size(axis));
  return emit<core::TransposeOp>(x.dtype(), shape, valueOf(x), order);
}

Tensor primitive::broadcast(const Tensor &x, const Ints &axes,
                            const Shape &shape) {
  if (x.isComplex())
    return pairs::map(
        x, [&](const Tensor &part) { return broadcast(part, axes, shape); });
  return emitSized<core::BroadcastOp>(x.dtype(), shape, valueOf(x), axes);
}

Tensor slice(const Tensor &x, int64_t axis, const Size &start,
             const Size &count, int64_t step) {
  if (count.equals(x.size(axis)))
    return x;
  if (x.isComplex())
    return pairs::map(x, [&](const Tensor &part) {
      return slice(part, axis, start, count, step);
    });
  Shape shape = x.shape(), starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  shape[axis] = count;
  starts[axis] = count.equals(0) ? 0 : start;
  steps[axis] = count.isAtMost(1) ? 1 : step;
  Size end = starts[axis] + count * steps[axis];
  return markTensor(
      "aten.slice.Tensor", {x, axis, starts[axis], end, steps[axis]}, [&] {
        return emitSized<core::SliceOp>(x.dtype(), shape, valueOf(x),
                                        dynamicPart(starts), staticPart(starts),
                                        steps);
      });
}

Tensor concat(const Tensors &parts, int64_t axis) {
  const Tensor &first = parts.front();
  Shape shape = first.shape();
  for (const Tensor &part : parts) {
    require(part.rank() == first.rank() && part.dtype() == first.dtype(),
            "cannot join {0} of {1} with {2} of {3}", first.shape(),
            first.dtype(), part.shape(), part.dtype());
    require(sameShape(withoutAxes(part, {axis}), withoutAxes(first, {axis})),
            "cannot join {0} with {1} along dim {2}; all other sizes must be "
            "equal",
            first.shape(), part.shape(), axis);
    for (auto [size, other] : llvm::zip_equal(shape, part.shape()))
      size = other.isConstant() ? other : size;
  }
  if (first.isComplex()) {
    Tensors reals, imags;
    for (const Tensor &part : parts) {
      reals.push_back(real(part));
      imags.push_back(imag(part));
    }
    return makeComplex(concat(reals, axis), concat(imags, axis));
  }
  Tensors inputs;
  Size total;
  for (const Tensor &part : parts) {
    total += shape[axis] = part.size(axis);
    if (!part.size(axis).equals(0))
      inputs.push_back(refine(part, shape));
  }
  shape[axis] = total;
  if (inputs.size() <= 1)
    return inputs.empty() ? refine(first, shape) : inputs.front();
  return emitSized<core::ConcatOp>(first.dtype(), shape, valuesOf(inputs),
                                   axis);
}

Tensor reverse(const Tensor &x, const Ints &axes) {
  if (axes.empty())
    return x;
  if (x.isComplex())
    return pairs::map(x,
                      [&](const Tensor &part) { return reverse(part, axes); });
  return emit<core::ReverseOp>(x.dtype(), x.shape(), valueOf(x), axes);
}

Tensor pad(const Tensor &x, const Shape &low, const Shape &high, PadMode mode,
           const Scalar &value) {
  Shape shape = x.shape();
  for (auto [size, before, after] : llvm::zip_equal(shape, low, high))
    size += before + after;
  if (isSameShape(shape, x.shape()))
    return x;
  if (x.isComplex())
    return makeComplex(pad(real(x), low, high, mode, value),
                       pad(imag(x), low, high, mode));
  return markPadding(x, low, high, mode, value, [&] {
    Value filler;
    if (mode == PadMode::Constant)
      filler = valueOf(Tensor(value).to(x.dtype()));
    return emitSized<core::PadOp>(x.dtype(), shape,
                                  static_cast<core::PadMode>(mode), valueOf(x),
                                  filler, dynamicPart(low), staticPart(low));
  });
}

namespace {

/// The indices of a gather or a scatter, and the shape of what they address.
struct Lookup {
  Lookup(const Tensor &x, const Tensors &given, const Ints &axes,
         int64_t position)
      : shape(withoutAxes(x, axes)) {
    Shape common;
    for (const Tensor &index : given)
      common = broadcastShapes(common, index.shape());
    for (const Tensor &index : given)
      indices.push_back(valueOf(broadcastTo(index.to(DType::Int64), common)));
    shape.insert(shape.begin() + position, common.begin(), common.end());
  }

  Shape shape;
  SmallVector<Value> indices;
};

} // namespace

Tensor gather(const Tensor &x, const Tensors &indices, const Ints &axes,
              int64_t position) {
  if (x.isComplex())
    return pairs::map(x, [&](const Tensor &part) {
      return gather(part, indices, axes, position);
    });
  Lookup lookup(x, indices, axes, position);
  return emit<core::GatherOp>(x.dtype(), lookup.shape, valueOf(x),
                              lookup.indices, axes, position);
}

Tensor scatter(const Tensor &x, const Tensors &indices, const Ints &axes,
               int64_t position, const Tensor &updates,
               std::optional<Combiner> combiner) {
  if (x.isComplex() && combiner.value_or(Combiner::Sum) == Combiner::Sum) {
    Tensor z = updates.to(x.dtype());
    return makeComplex(
        scatter(real(x), indices, axes, position, real(z), combiner),
        scatter(imag(x), indices, axes, position, imag(z), combiner));
  }
  Lookup lookup(x, indices, axes, position);
  if (x.isBool() && combiner == Combiner::Sum)
    combiner = Combiner::Max;
  if (x.isBool() && combiner == Combiner::Product)
    combiner = Combiner::Min;
  core::CombinerAttr how;
  if (combiner)
    how =
        core::CombinerAttr::get(Emitter::get().getContext(), toCore(*combiner));
  Value values = valueOf(broadcastTo(updates.to(x.dtype()), lookup.shape));
  return emit<core::ScatterOp>(x.dtype(), x.shape(), valueOf(x), values,
                               lookup.indices, axes, position, how);
}

//===-- Reductions and contractions ---------------------------------------===//

Tensor primitive::reduce(Combiner combiner, const Tensor &x, const Ints &axes) {
  if (x.isComplex() && combiner == Combiner::Product)
    return pairs::product(x, axes);
  if (x.isComplex() && combiner == Combiner::Sum)
    return pairs::map(x, [&](const Tensor &part) {
      return primitive::reduce(combiner, part, axes);
    });
  return emit<core::ReduceOp>(x.dtype(), withoutAxes(x, axes), toCore(combiner),
                              valueOf(x), axes);
}

Tensor scan(Combiner combiner, const Tensor &x, int64_t axis) {
  if (x.rank() == 0)
    return x;
  if (x.isComplex() && combiner == Combiner::Product)
    return pairs::runningProduct(x, axis);
  if (x.isComplex() && combiner == Combiner::Sum)
    return pairs::map(
        x, [&](const Tensor &part) { return scan(combiner, part, axis); });
  return emit<core::ScanOp>(x.dtype(), x.shape(), toCore(combiner), valueOf(x),
                            axis);
}

Tensor argsort(const Tensor &x, int64_t axis, bool descending) {
  if (x.rank() == 0)
    return full({}, 0, DType::Int64);
  return emit<core::ArgsortOp>(DType::Int64, x.shape(), valueOf(x), axis,
                               descending);
}

static void requireNumbers(const Tensor &lhs, const Tensor &rhs) {
  require(lhs.dtype() == rhs.dtype(),
          "the operands must have one dtype, but are {0} and {1}", lhs.dtype(),
          rhs.dtype());
  require(!lhs.isBool(), "the operands must be numbers, but are bool");
}

Tensor matmul(const Tensor &lhs, const Tensor &rhs) {
  requireNumbers(lhs, rhs);
  if (lhs.isComplex())
    return pairs::multiplyBy(matmul, lhs, rhs);
  require(lhs.size(-1) == rhs.size(-2),
          "cannot multiply {0} by {1}; the inner sizes must be equal",
          lhs.shape(), rhs.shape());
  auto getBatch = [](const Tensor &x) {
    return Shape(x.shape().begin(), x.shape().end() - 2);
  };
  auto withMatrix = [](Shape batch, const Size &rows, const Size &columns) {
    batch.insert(batch.end(), {rows, columns});
    return batch;
  };
  Shape batch = broadcastShapes(getBatch(lhs), getBatch(rhs));
  auto conform = [&](const Tensor &x, const Size &rows, const Size &columns) {
    return valueOf(
        broadcastTo(refine(x, withMatrix(getBatch(x), rows, columns)),
                    withMatrix(batch, rows, columns)));
  };
  Size rows = lhs.size(-2), columns = rhs.size(-1);
  Size inner = rhs.size(-2).isConstant() ? rhs.size(-2) : lhs.size(-1);
  return emit<core::MatmulOp>(lhs.dtype(), withMatrix(batch, rows, columns),
                              conform(lhs, rows, inner),
                              conform(rhs, inner, columns));
}

Tensor windowReduce(Combiner combiner, const Tensor &x, const Ints &window,
                    const Sliding &sliding) {
  require(!x.isBool(), "the input must hold numbers, but is bool");
  Shape shape = x.shape();
  for (size_t i = 0; i < window.size(); ++i)
    shape[i + 2] = sliding.countWindows(i, shape[i + 2], window[i]);
  return emitSized<core::WindowReduceOp>(
      x.dtype(), shape, toCore(combiner), valueOf(x), window, sliding.strides,
      sliding.dilations, sliding.low, sliding.high);
}

Tensor convolve(const Tensor &x, const Tensor &filter, const Sliding &sliding,
                int64_t groups) {
  requireNumbers(x, filter);
  if (x.isComplex())
    return pairs::multiplyBy(
        [&](const Tensor &input, const Tensor &weights) {
          return convolve(input, weights, sliding, groups);
        },
        x, filter);
  Shape shape = x.shape();
  shape[1] = filter.size(0);
  for (int64_t axis = 2; axis < x.rank(); ++axis)
    shape[axis] =
        sliding.countWindows(axis - 2, shape[axis], filter.size(axis));
  return emitSized<core::ConvolutionOp>(
      x.dtype(), shape, valueOf(x), valueOf(filter), sliding.strides,
      sliding.dilations, sliding.low, sliding.high, groups);
}

//===-- Guards and composites ---------------------------------------------===//

Tensor guardWith(const Tensor &x, const Tensor &valid, std::string_view message,
                 Details details) {
  if (x.isComplex())
    return pairs::map(x, [&](const Tensor &part) {
      return guardWith(part, valid, message, details);
    });
  SmallVector<Value> values;
  std::string text =
      Emitter::get().formatMessage(message, details, values, /*first=*/1);
  return emit<core::GuardOp>(x.dtype(), x.shape(), valueOf(x),
                             valueOf(broadcastTo(valid, x.shape())), text,
                             values);
}

static Attribute toAttribute(const CompositeParameter &parameter,
                             mlir::Builder &builder) {
  if (const auto *flag = std::get_if<bool>(&parameter.value))
    return builder.getBoolAttr(*flag);
  if (const auto *integer = std::get_if<int64_t>(&parameter.value))
    return builder.getI64IntegerAttr(*integer);
  if (const auto *real = std::get_if<Scalar>(&parameter.value))
    return builder.getF64FloatAttr(real->specialize<double>());
  if (const auto *text = std::get_if<std::string>(&parameter.value))
    return builder.getStringAttr(*text);
  return builder.getDenseI64ArrayAttr(std::get<Ints>(parameter.value));
}

Tensor composite(std::string_view name, const Tensors &inputs,
                 const std::vector<CompositeParameter> &parameters,
                 const std::function<Tensor()> &body) {
  if (llvm::any_of(inputs, [](const Tensor &x) { return x.isComplex(); }))
    return body();
  Emitter &emitter = Emitter::get();
  NamedAttrList attributes;
  for (const CompositeParameter &parameter : parameters) {
    const auto *real = std::get_if<Scalar>(&parameter.value);
    if (real && !real->isConstant())
      return body();
    attributes.append(parameter.name,
                      toAttribute(parameter, emitter.getBuilder()));
  }
  return emitter
      .createComposite(name, inputs,
                       attributes.getDictionary(emitter.getContext()),
                       [&] { return Tensors{body()}; })
      .front();
}

} // namespace taper::ops
