// Raises the core ops on tensors that no marked call has given. Core clamps
// indices, reduces empty axes and divides by zero where ATen fails, so those
// cases are spelled out.
#include "compiler/Ops/Raise/Raiser.h"

#include "compiler/Ops/Emitter.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::ops {

using core::Elementwise;

//===-- Torch values ------------------------------------------------------===//

static Ints shapeOf(Value tensor) {
  return cast<torch::ValueTensorType>(tensor.getType()).getSizes();
}

static int64_t rankOf(Value tensor) { return std::ssize(shapeOf(tensor)); }

static Type elementOf(Value tensor) {
  return cast<torch::ValueTensorType>(tensor.getType()).getDtype();
}

static DType dtypeOf(Value tensor) {
  return Emitter::getDType(elementOf(tensor));
}

static Type withShape(Value tensor, ArrayRef<int64_t> shape) {
  return torch::ValueTensorType::get(shape, elementOf(tensor));
}

static Type withSize(Value tensor, int64_t axis, int64_t size) {
  Ints shape = shapeOf(tensor);
  shape[axis] = size;
  return withShape(tensor, shape);
}

static Type withElement(Value tensor, Type element) {
  return torch::ValueTensorType::get(shapeOf(tensor), element);
}

static int64_t toStatic(Value size) {
  return torch::getConstantInt(size).value_or(ShapedType::kDynamic);
}

/// `first`, then the other axes.
static Ints putFirst(ArrayRef<int64_t> first, int64_t rank) {
  Ints order = first;
  for (int64_t axis : llvm::seq(rank))
    if (!llvm::is_contained(first, axis))
      order.push_back(axis);
  return order;
}

static Ints invert(const Ints &order) {
  Ints inverse(order.size());
  for (auto [position, axis] : llvm::enumerate(order))
    inverse[axis] = static_cast<int64_t>(position);
  return inverse;
}

Value Raiser::getSize(Value tensor, int64_t axis) {
  int64_t size = shapeOf(tensor)[axis];
  if (ShapedType::isStatic(size))
    return write(size);
  return call("aten.size.int", builder.getType<torch::IntType>(),
              {tensor, axis});
}

Raiser::Values Raiser::getSizes(Value tensor) {
  return llvm::map_to_vector(llvm::seq(rankOf(tensor)), [&](int64_t axis) {
    return getSize(tensor, axis);
  });
}

Raiser::Values Raiser::getStatedSizes(Operation *op) {
  Values dynamic = get(*core::getSizeOperands(op)), sizes;
  const Value *next = dynamic.begin();
  for (int64_t size : core::getTensorType(op->getResult(0)).getShape())
    sizes.push_back(ShapedType::isStatic(size) ? write(size) : *next++);
  return sizes;
}

Value Raiser::multiplyAll(ValueRange sizes) {
  Value total = sizes.empty() ? write(1) : sizes.front();
  for (size_t i = 1; i < sizes.size(); ++i)
    total = compute("aten.mul.int", total, Value(sizes[i]));
  return total;
}

Value Raiser::reshape(Value tensor, const Values &sizes) {
  return call("aten.reshape",
              withShape(tensor, llvm::map_to_vector(sizes, toStatic)),
              {tensor, sizes});
}

Value Raiser::permute(Value tensor, const Ints &order) {
  if (llvm::is_sorted(order))
    return tensor;
  Ints shape;
  for (int64_t axis : order)
    shape.push_back(shapeOf(tensor)[axis]);
  return call("aten.permute", withShape(tensor, shape), {tensor, order});
}

/// `low` and `high` are for the last axes.
Value Raiser::padWith(Value tensor, const Values &low, const Values &high,
                      Value filler) {
  Ints shape = shapeOf(tensor);
  Values amounts;
  for (auto [size, before, after] : llvm::zip(
           llvm::reverse(shape), llvm::reverse(low), llvm::reverse(high))) {
    amounts.append({before, after});
    size = ShapedType::isStaticShape({size, toStatic(before), toStatic(after)})
               ? size + toStatic(before) + toStatic(after)
               : ShapedType::kDynamic;
  }
  if (llvm::all_of(amounts, [](Value x) { return toStatic(x) == 0; }))
    return tensor;
  return call("aten.constant_pad_nd", withShape(tensor, shape),
              {tensor, amounts, filler});
}

Value Raiser::padSpatial(Value tensor, ArrayRef<int64_t> low,
                         ArrayRef<int64_t> high, Value filler) {
  auto writeAll = [&](ArrayRef<int64_t> amounts) {
    return llvm::map_to_vector(amounts, [&](int64_t x) { return write(x); });
  };
  return padWith(tensor, writeAll(low), writeAll(high), filler);
}

Value Raiser::getIdentity(core::Combiner combiner, Value tensor) {
  return writeElement(core::getIdentity(combiner, elementOf(tensor)),
                      elementOf(tensor));
}

//===-- Elementwise ops ---------------------------------------------------===//

static StringRef getTwin(Elementwise kind) {
  switch (kind) {
#define TWIN(Kind, name)                                                       \
  case Elementwise::Kind:                                                      \
    return "aten." name;
#include "compiler/Ops/Raise/Twins.def"
  }
  llvm_unreachable("unknown kind");
}

Value Raiser::raiseElementwise(Operation *op, Elementwise kind) {
  Type type = raiseType(op->getResult(0).getType());
  Values x = get(op->getOperands());
  if ((kind == Elementwise::Div || kind == Elementwise::Rem) &&
      isInteger(dtypeOf(x[0]))) {
    Value isZero = call("aten.eq.Scalar",
                        withElement(x[1], builder.getI1Type()), {x[1], 0});
    x[1] = call("aten.masked_fill.Scalar", type, {x[1], isZero, 1});
    if (kind == Elementwise::Div)
      return call("aten.div.Tensor_mode", type, {x[0], x[1], "trunc"});
  }
  return writeCall(getTwin(kind), type, x)->getResult(0);
}

//===-- Data movement -----------------------------------------------------===//

Value Raiser::raiseBroadcast(core::BroadcastOp op) {
  Value x = get(op.getInput());
  Values sizes = getStatedSizes(op);
  bool stretches = false;
  for (int64_t axis : llvm::seq(op.getType().getRank())) {
    Ints shape = shapeOf(x);
    if (!llvm::is_contained(op.getAxes(), axis)) {
      shape.insert(shape.begin() + axis, 1);
      x = call("aten.unsqueeze", withShape(x, shape), {x, axis});
    }
    stretches |= shape[axis] == 1 && toStatic(sizes[axis]) != 1;
    if (ShapedType::isDynamic(shape[axis]))
      sizes[axis] = write(-1);
  }
  return stretches
             ? call("aten.broadcast_to", raiseType(op.getType()), {x, sizes})
             : x;
}

Value Raiser::raiseSlice(core::SliceOp op) {
  Value x = get(op.getInput());
  Values counts = getStatedSizes(op), starts = get(op.getStarts());
  const Value *next = starts.begin();
  for (auto [axis, fixed, step, count] :
       llvm::enumerate(op.getStaticStarts(), op.getSteps(), counts)) {
    Value start = ShapedType::isStatic(fixed) ? write(fixed) : *next++;
    int64_t size = toStatic(count);
    if (ShapedType::isStatic(size) && size == shapeOf(x)[axis])
      continue;
    Value end =
        compute("aten.add.int", start, compute("aten.mul.int", count, step));
    x = call("aten.slice.Tensor", withSize(x, axis, size),
             {x, axis, start, end, step});
  }
  return x;
}

Value Raiser::raisePad(core::PadOp op) {
  Value x = get(op.getInput());
  Values sizes = getStatedSizes(op), dynamic = get(op.getLow()), low, high;
  const Value *next = dynamic.begin();
  for (int64_t amount : op.getStaticLow())
    low.push_back(ShapedType::isStatic(amount) ? write(amount) : *next++);
  for (auto [size, before, old] : llvm::zip_equal(sizes, low, getSizes(x)))
    high.push_back(
        compute("aten.sub.int", size, compute("aten.add.int", before, old)));

  if (op.getMode() == core::PadMode::Constant) {
    if (DenseElementsAttr value;
        matchPattern(op.getValue(), m_Constant(&value)))
      return padWith(
          x, low, high,
          writeElement(value.getSplatValue<Attribute>(), elementOf(x)));
    // Reading the value as a number would not keep every uint64.
    Value flag = call("aten.full", withElement(x, builder.getI1Type()),
                      {getSizes(x), true, DType::Bool});
    Value isInside = padWith(flag, low, high, write(false));
    x = padWith(x, low, high, write(0));
    return call("aten.where.self", x.getType(),
                {isInside, x, get(op.getValue())});
  }
  for (int64_t axis : llvm::seq(rankOf(x))) {
    if (toStatic(low[axis]) == 0 && toStatic(high[axis]) == 0)
      continue;
    Type type = torch::ValueTensorType::get({toStatic(sizes[axis])},
                                            builder.getIntegerType(64, true));
    Value extent = getSize(x, axis), last = compute("aten.sub.int", extent, 1);
    Value at = call("aten.arange", type, {sizes[axis], DType::Int64});
    at = call("aten.sub.Scalar", type, {at, low[axis]});
    if (op.getMode() == core::PadMode::Replicate)
      at = call("aten.clamp", type, {at, 0, last});
    else if (op.getMode() == core::PadMode::Circular)
      at = call("aten.remainder.Scalar", type,
                {at, compute("prim.max.int", extent, 1)});
    else
      for ([[maybe_unused]] int edge : {0, 1})
        at = call("aten.rsub.Scalar", type,
                  {call("aten.abs", type, {at}), last});
    x = call("aten.index_select", withSize(x, axis, toStatic(sizes[axis])),
             {x, axis, at});
  }
  return x;
}

Raiser::Values Raiser::clampIndices(Value tensor, ValueRange indices,
                                    ArrayRef<int64_t> axes) {
  Values clamped = get(indices);
  for (auto [index, core, axis] : llvm::zip_equal(clamped, indices, axes)) {
    int64_t extent = shapeOf(tensor)[axis];
    DenseElementsAttr known;
    if (matchPattern(core, m_Constant(&known)) &&
        llvm::all_of(known.getValues<int64_t>(),
                     [&](int64_t at) { return at >= 0 && at < extent; }))
      continue;
    index = call("aten.clamp", index.getType(),
                 {index, 0, compute("aten.sub.int", getSize(tensor, axis), 1)});
  }
  return clamped;
}

/// The order that brings the indices' axes of a gather's result to the front.
template <typename Op>
static Ints getIndicesFirst(Op op, int64_t rank) {
  int64_t position = op.getPositionAttr().getInt();
  int64_t count = core::getTensorType(op.getIndices().front()).getRank();
  return putFirst(llvm::to_vector(llvm::seq(position, position + count)), rank);
}

Value Raiser::raiseGather(core::GatherOp op) {
  Value x = get(op.getInput());
  ArrayRef<int64_t> axes = op.getAxes();
  // Something must stand in for the elements of an axis that is empty.
  Values none(rankOf(x), write(0)), extra = none;
  for (int64_t axis : axes)
    if (shapeOf(x)[axis] == 0)
      extra[axis] = write(1);
  x = padWith(x, none, extra, write(0));
  Values indices = clampIndices(x, op.getIndices(), axes);

  if (int64_t axis = axes.front();
      axes.size() == 1 && axis == op.getPositionAttr().getInt()) {
    Values inner = getSizes(indices[0]), sizes = getSizes(x);
    Value row = inner.size() == 1 ? indices[0]
                                  : reshape(indices[0], {multiplyAll(inner)});
    x = call("aten.index_select", withSize(x, axis, shapeOf(row)[0]),
             {x, axis, row});
    sizes.insert(sizes.erase(sizes.begin() + axis), inner.begin(), inner.end());
    return inner.size() == 1 ? x : reshape(x, sizes);
  }
  x = permute(x, putFirst(axes, rankOf(x)));
  Ints shape = shapeOf(indices[0]), old = shapeOf(x);
  llvm::append_range(shape, llvm::drop_begin(old, axes.size()));
  x = call("aten.index.Tensor_hacked_twin", withShape(x, shape), {x, indices});
  return permute(x, invert(getIndicesFirst(op, rankOf(x))));
}

Value Raiser::raiseScatter(core::ScatterOp op) {
  Value x = get(op.getInput()), updates = get(op.getUpdates());
  if (llvm::is_contained(shapeOf(x), 0))
    return x;
  Values indices = clampIndices(x, op.getIndices(), op.getAxes());
  Ints order = putFirst(op.getAxes(), rankOf(x));
  x = permute(x, order);
  updates = permute(updates, getIndicesFirst(op, rankOf(updates)));
  std::optional<core::Combiner> how = op.getCombiner();
  if (!how || how == core::Combiner::Sum)
    return permute(call("aten.index_put.hacked_twin", x.getType(),
                        {x, indices, updates, how.has_value()}),
                   invert(order));

  // The other combiners take one index for each element, here of a matrix.
  Values sizes = getSizes(x);
  Value at = indices.front();
  for (size_t i = 1; i < indices.size(); ++i)
    at = call("aten.add.Tensor", at.getType(), {indices[i], at, sizes[i]});
  Value rows = multiplyAll(ValueRange(sizes).take_front(indices.size()));
  Value columns = multiplyAll(ValueRange(sizes).drop_front(indices.size()));
  Value count = multiplyAll(getSizes(at));
  updates = reshape(updates, {count, columns});
  at = call("aten.broadcast_to", withShape(at, shapeOf(updates)),
            {reshape(at, {count, write(1)}), Values{write(-1), columns}});
  x = reshape(x, {rows, columns});
  x = call("aten.scatter_reduce.two", x.getType(),
           {x, 0, at, updates,
            how == core::Combiner::Max   ? "amax"
            : how == core::Combiner::Min ? "amin"
                                         : "prod"});
  return permute(reshape(x, sizes), invert(order));
}

//===-- Reductions and contractions ---------------------------------------===//

Value Raiser::raiseReduce(core::ReduceOp op) {
  Value x = get(op.getInput());
  Type type = raiseType(op.getType());
  core::Combiner how = op.getCombiner();
  if (how == core::Combiner::Sum)
    return call("aten.sum.dim_IntList", type,
                {x, op.getAxes(), false, dtypeOf(x)});
  if (how == core::Combiner::Product) {
    for (int64_t axis : llvm::reverse(op.getAxes())) {
      Ints shape = shapeOf(x);
      shape.erase(shape.begin() + axis);
      x = call("aten.prod.dim_int", withShape(x, shape),
               {x, axis, false, dtypeOf(x)});
    }
    return x;
  }
  Ints none(rankOf(x)), extra = none;
  for (int64_t axis : op.getAxes())
    extra[axis] = shapeOf(x)[axis] <= 0;
  x = padSpatial(x, none, extra, getIdentity(how, x));
  return call(how == core::Combiner::Max ? "aten.amax" : "aten.amin", type,
              {x, op.getAxes()});
}

Value Raiser::raiseScan(core::ScanOp op) {
  Value x = get(op.getInput());
  int64_t axis = op.getAxisAttr().getInt();
  core::Combiner how = op.getCombiner();
  if (how == core::Combiner::Sum || how == core::Combiner::Product)
    return call(how == core::Combiner::Sum ? "aten.cumsum" : "aten.cumprod",
                x.getType(), {x, axis, dtypeOf(x)});
  Type positions = withElement(x, builder.getIntegerType(64, true));
  return writeCall(how == core::Combiner::Max ? "aten.cummax" : "aten.cummin",
                   {x.getType(), positions}, {x, write(axis)})
      ->getResult(0);
}

/// ATen's average pools have no dilation, so this convolves with ones.
Value Raiser::raiseWindowSum(core::WindowReduceOp op) {
  Value x = get(op.getInput());
  x = padSpatial(x, op.getLow(), op.getHigh(), write(0));
  Values sizes = getSizes(x);
  sizes[0] = compute("aten.mul.int", sizes[0], sizes[1]);
  sizes[1] = write(1);
  Ints window = {1, 1}, shape = op.getType().getShape();
  llvm::append_range(window, op.getWindow());
  shape[0] = toStatic(sizes[0]);
  shape[1] = 1;
  Value ones = call("aten.ones", withShape(x, window), {window, dtypeOf(x)});
  Ints none(op.getWindow().size());
  x = call("aten.convolution", withShape(x, shape),
           {reshape(x, sizes), ones, std::nullopt, op.getStrides(), none,
            op.getDilations(), false, none, 1});
  return reshape(x, getStatedSizes(op));
}

Value Raiser::raiseWindowExtreme(core::WindowReduceOp op) {
  Value x = get(op.getInput());
  auto flip = [&](Value y) {
    if (op.getCombiner() == core::Combiner::Max)
      return y;
    return call(isFloat(dtypeOf(y)) ? "aten.neg" : "aten.bitwise_not",
                y.getType(), {y});
  };
  x = padSpatial(flip(x), op.getLow(), op.getHigh(),
                 getIdentity(core::Combiner::Max, x));
  size_t spatial = op.getWindow().size();
  return flip(call(
      "aten.max_pool" + std::to_string(spatial) + "d", raiseType(op.getType()),
      {x, op.getWindow(), op.getStrides(), Ints(spatial), op.getDilations()}));
}

Value Raiser::raiseConvolution(core::ConvolutionOp op) {
  Value x = get(op.getInput());
  Ints none(op.getLow().size());
  bool isEven = op.getLow() == op.getHigh();
  if (!isEven)
    x = padSpatial(x, op.getLow(), op.getHigh(), write(0));
  return call("aten.convolution", raiseType(op.getType()),
              {x, get(op.getFilter()), std::nullopt, op.getStrides(),
               isEven ? op.getLow().vec() : none, op.getDilations(), false,
               none, op.getGroupsAttr().getInt()});
}

Value Raiser::raiseTensor(Operation *op) {
  if (std::optional<Elementwise> kind = core::getElementwiseKind(op))
    return raiseElementwise(op, *kind);
  RankedTensorType result = core::getTensorType(op->getResult(0));
  Type type = raiseType(result);
  DType dtype = Emitter::getDType(result.getElementType());
  Values x = get(op->getOperands());
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](core::ConstantOp constant) -> Value {
        return torch::LiteralOp::create(builder, loc, type,
                                        constant.getValue());
      })
      .Case([&](core::CastOp) {
        return call("aten.to.dtype", type, {x[0], dtype});
      })
      .Case([&](core::BitcastOp) {
        return call("aten.view.dtype", type, {x[0], dtype});
      })
      .Case([&](core::FromScalarOp) {
        return call("aten.scalar_tensor", type, {x[0], dtype});
      })
      .Case([&](core::IotaOp) {
        return call("aten.arange", type, {getStatedSizes(op)[0], dtype});
      })
      .Case([&](core::GuardOp guard) {
        Type flag = withShape(x[1], {});
        createAssert(call("aten.Bool.Tensor",
                          builder.getType<torch::BoolType>(),
                          {call("aten.all", flag, {x[1]})}),
                     guard.getMessage());
        return x[0];
      })
      .Case([&](core::RefineOp) { return x[0]; })
      .Case([&](core::ReshapeOp) { return reshape(x[0], getStatedSizes(op)); })
      .Case([&](core::TransposeOp transpose) {
        return permute(x[0], transpose.getPermutation());
      })
      .Case([&](core::ReverseOp reverse) {
        return call("aten.flip", type, {x[0], reverse.getAxes()});
      })
      .Case([&](core::ConcatOp concat) {
        return call("aten.cat", type,
                    {get(concat.getInputs()), concat.getAxisAttr().getInt()});
      })
      .Case([&](core::ArgsortOp sort) -> Value {
        Value axis = write(sort.getAxisAttr().getInt());
        return writeCall("aten.sort", {x[0].getType(), type},
                         {x[0], axis, write(sort.getDescending())})
            ->getResult(1);
      })
      .Case([&](core::MatmulOp) {
        return call("aten.matmul", type, {x[0], x[1]});
      })
      .Case([&](core::WindowReduceOp window) {
        return window.getCombiner() == core::Combiner::Sum
                   ? raiseWindowSum(window)
                   : raiseWindowExtreme(window);
      })
      .Case([&](core::BroadcastOp each) { return raiseBroadcast(each); })
      .Case([&](core::SliceOp each) { return raiseSlice(each); })
      .Case([&](core::PadOp each) { return raisePad(each); })
      .Case([&](core::GatherOp each) { return raiseGather(each); })
      .Case([&](core::ScatterOp each) { return raiseScatter(each); })
      .Case([&](core::ReduceOp each) { return raiseReduce(each); })
      .Case([&](core::ScanOp each) { return raiseScan(each); })
      .Case([&](core::ConvolutionOp each) { return raiseConvolution(each); })
      .Default([](Operation *) { return Value(); });
}

} // namespace taper::ops
