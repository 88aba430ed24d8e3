#include "compiler/Export/Linalg/LinalgBuilder.h"

#include "compiler/Core/AxisTrace.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace taper::lowering {

OpFoldResult LinalgBuilder::sizeOf(core::AxisRef at) {
  at = core::traceAxis(at);
  RankedTensorType type = core::getTensorType(at.tensor);
  if (!type.isDynamicDim(at.axis))
    return getIndexAttr(type.getDimSize(at.axis));
  if (Value stated = core::getStatedSize(at))
    return get(stated);
  Value &dim = dims[{at.tensor, at.axis}];
  if (!dim) {
    // Right behind the tensor, the size dominates every later use.
    InsertionGuard guard(*this);
    setInsertionPointAfterValue(get(at.tensor));
    dim = tensor::DimOp::create(*this, get(at.tensor), at.axis);
  }
  return dim;
}

Sizes LinalgBuilder::sizesOf(Value core) {
  Sizes sizes;
  for (int64_t axis : llvm::seq(core::getTensorType(core).getRank()))
    sizes.push_back(sizeOf({core, axis}));
  return sizes;
}

Sizes LinalgBuilder::mix(ArrayRef<int64_t> constants, ValueRange core) {
  auto values = llvm::map_to_vector(core, [&](Value v) { return get(v); });
  return getMixedValues(constants, values, getContext());
}

Value LinalgBuilder::scalarOf(Value core) {
  SplatElementsAttr splat;
  if (matchPattern(core, m_Constant(&splat)))
    return constant(splat.getSplatValue<TypedAttr>());
  return createOrFold<tensor::ExtractOp>(get(core), ValueRange());
}

Value LinalgBuilder::index(int64_t value) {
  return arith::ConstantIndexOp::create(*this, value);
}

Value LinalgBuilder::index(OpFoldResult size) {
  return getValueOrCreateConstantIndexOp(*this, getLoc(), size);
}

OpFoldResult LinalgBuilder::add(OpFoldResult lhs, OpFoldResult rhs) {
  return getAsOpFoldResult(createOrFold<arith::AddIOp>(index(lhs), index(rhs)));
}

OpFoldResult LinalgBuilder::subtract(OpFoldResult lhs, OpFoldResult rhs) {
  return getAsOpFoldResult(createOrFold<arith::SubIOp>(index(lhs), index(rhs)));
}

OpFoldResult LinalgBuilder::multiply(OpFoldResult lhs, OpFoldResult rhs) {
  return getAsOpFoldResult(createOrFold<arith::MulIOp>(index(lhs), index(rhs)));
}

Value LinalgBuilder::constant(TypedAttr scalar) {
  if (auto integer = dyn_cast<IntegerAttr>(scalar))
    scalar = getIntegerAttr(toSignless(integer.getType()), integer.getValue());
  return arith::ConstantOp::create(*this, scalar);
}

Value LinalgBuilder::empty(const Sizes &sizes, Type element) {
  return tensor::EmptyOp::create(*this, sizes, toSignless(element));
}

Value LinalgBuilder::filled(const Sizes &sizes, Value scalar) {
  return linalg::FillOp::create(*this, scalar, empty(sizes, scalar.getType()))
      .getResult(0);
}

Value LinalgBuilder::castTo(Value tensor, Type type) {
  return tensor.getType() == type ? tensor
                                  : tensor::CastOp::create(*this, type, tensor);
}

static RankedTensorType withSizes(Value tensor, ArrayRef<OpFoldResult> sizes) {
  return core::getTensorType(tensor).clone(decomposeMixedValues(sizes).first);
}

/// Groups axes [begin, end) of `rank`, and leaves each other axis alone.
static SmallVector<ReassociationIndices> groupAxes(int64_t begin, int64_t end,
                                                   int64_t rank) {
  SmallVector<ReassociationIndices> groups;
  for (int64_t axis : llvm::seq(rank)) {
    if (axis <= begin || axis >= end)
      groups.emplace_back();
    groups.back().push_back(axis);
  }
  return groups;
}

Value LinalgBuilder::reshape(Value tensor, const Sizes &from, const Sizes &to) {
  int64_t fromRank = from.size(), toRank = to.size();
  if (fromRank == 0 || toRank == 0) {
    Sizes ones(fromRank + toRank, getIndexAttr(1));
    SmallVector<ReassociationIndices> none;
    if (fromRank > 0)
      return tensor::CollapseShapeOp::create(
          *this, castTo(tensor, withSizes(tensor, ones)), none);
    if (toRank > 0)
      return tensor::ExpandShapeOp::create(*this, withSizes(tensor, ones),
                                           tensor, none, ones);
    return tensor;
  }

  // The axes that both ends share stay, and the rest pass through one axis.
  int64_t spare = std::min(fromRank, toRank) - 1, head = 0, tail = 0;
  while (head < spare && from[head] == to[head])
    ++head;
  while (head + tail < spare &&
         from[fromRank - 1 - tail] == to[toRank - 1 - tail])
    ++tail;
  // MLIR 22's `expand-strided-metadata` crashes on an axis that expands to two
  // dynamic ones.
  RankedTensorType type = withSizes(tensor, to);
  if (llvm::count_if(type.getShape().drop_front(head).drop_back(tail),
                     ShapedType::isDynamic) > 1)
    return tensor::ReshapeOp::create(
        *this, type, tensor,
        tensor::FromElementsOp::create(
            *this, getValueOrCreateConstantIndexOp(*this, getLoc(), to)));
  if (fromRank > head + tail + 1)
    tensor = tensor::CollapseShapeOp::create(
        *this, tensor, groupAxes(head, fromRank - tail, fromRank));
  if (toRank == head + tail + 1)
    return tensor;
  auto groups = groupAxes(head, toRank - tail, toRank);
  tensor =
      castTo(tensor, tensor::CollapseShapeOp::inferCollapsedType(type, groups));
  return tensor::ExpandShapeOp::create(*this, type, tensor, groups, to);
}

Value LinalgBuilder::transpose(Value tensor, const Sizes &from,
                               ArrayRef<int64_t> order) {
  Sizes to =
      llvm::map_to_vector(order, [&](int64_t axis) { return from[axis]; });
  // The op wants the same axes to be static at both ends.
  tensor = castTo(tensor, withSizes(tensor, from));
  Value init = empty(to, getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(*this, tensor, init, order)->getResult(0);
}

Value LinalgBuilder::pad(Value tensor, const Sizes &low, const Sizes &high,
                         Value scalar) {
  if (llvm::all_of(low, isZeroInteger) && llvm::all_of(high, isZeroInteger))
    return tensor;
  // Upstream's lowering would insert nothing at an offset that it then rejects.
  if (llvm::is_contained(cast<ShapedType>(tensor.getType()).getShape(), 0)) {
    Sizes sizes;
    for (auto [axis, before, after] : llvm::enumerate(low, high))
      sizes.push_back(
          add(add(before, tensor::getMixedSize(*this, getLoc(), tensor, axis)),
              after));
    return filled(sizes, scalar);
  }
  return tensor::PadOp::create(*this, Type(), tensor, low, high, scalar);
}

Value LinalgBuilder::generic(ArrayRef<Access> inputs, Access output,
                             Body body) {
  Values tensors;
  SmallVector<AffineMap> maps;
  for (const Access &input : inputs) {
    tensors.push_back(input.tensor);
    maps.push_back(input.map);
  }
  maps.push_back(output.map);
  SmallVector<utils::IteratorType> loops;
  for (unsigned loop : llvm::seq(output.map.getNumDims()))
    loops.push_back(output.map.isFunctionOfDim(loop)
                        ? utils::IteratorType::parallel
                        : utils::IteratorType::reduction);
  // Upstream's builder moves this very builder into the region.
  return linalg::GenericOp::create(
             *this, output.tensor.getType(), tensors, output.tensor, maps,
             loops,
             [&](OpBuilder &, Location, ValueRange elements) {
               linalg::YieldOp::create(*this, body(elements));
             })
      .getResult(0);
}

Value LinalgBuilder::map(ArrayRef<Access> inputs, const Sizes &sizes,
                         Type element, Body body) {
  return generic(inputs, whole(empty(sizes, element)),
                 [&](ValueRange values) { return body(values.drop_back()); });
}

Access LinalgBuilder::whole(Value tensor) {
  return {tensor,
          getMultiDimIdentityMap(core::getTensorType(tensor).getRank())};
}

Values LinalgBuilder::position(size_t rank) {
  Values indices;
  for (size_t axis = 0; axis < rank; ++axis)
    indices.push_back(linalg::IndexOp::create(*this, axis));
  return indices;
}

Value LinalgBuilder::loop(const Sizes &sizes, Value tensor,
                          function_ref<Value(ValueRange, Value)> body) {
  Values begins(sizes.size(), index(0)), steps(sizes.size(), index(1));
  Values ends = getValueOrCreateConstantIndexOp(*this, getLoc(), sizes);
  return scf::buildLoopNest(
             *this, getLoc(), begins, ends, steps, tensor,
             [&](OpBuilder &, Location, ValueRange at, ValueRange carried) {
               return scf::ValueVector{body(at, carried.front())};
             })
      .results.front();
}

} // namespace taper::lowering
