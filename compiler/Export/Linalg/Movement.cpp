// Lowers the ops that move elements about. Where a position falls as the loop
// rises, it is computed from `linalg.index`: upstream's tiling and fusion
// assume that indexing maps never decrease.
#include "compiler/Export/Linalg/LinalgBuilder.h"
#include "compiler/Export/Linalg/ScalarLowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace taper::lowering {

static Value lower(LinalgBuilder &b, core::RefineOp op) {
  return b.get(op.getInput());
}

static Value lower(LinalgBuilder &b, core::ReshapeOp op) {
  return b.reshape(b.get(op.getInput()), b.sizesOf(op.getInput()),
                   b.sizesOf(op));
}

static Value lower(LinalgBuilder &b, core::TransposeOp op) {
  if (llvm::is_sorted(op.getPermutation()))
    return b.get(op.getInput());
  return b.transpose(b.get(op.getInput()), b.sizesOf(op.getInput()),
                     op.getPermutation());
}

static Value lower(LinalgBuilder &b, core::SliceOp op) {
  // A slice that starts outside its input is empty, and upstream rejects it.
  for (auto [start, size] : llvm::zip_equal(op.getStaticStarts(),
                                            op.getInput().getType().getShape()))
    if (ShapedType::isStatic(start) &&
        (start < 0 || (ShapedType::isStatic(size) && start >= size)))
      return b.empty(b.sizesOf(op), op.getType().getElementType());
  if (op.getType().getRank() == 0)
    return b.get(op.getInput());
  return tensor::ExtractSliceOp::create(
      b, b.get(op.getInput()), b.mix(op.getStaticStarts(), op.getStarts()),
      b.sizesOf(op), b.mix(op.getSteps(), {}));
}

/// The result reads the input at a position that `move` derives from its own.
static Value rearrange(LinalgBuilder &b, Value result, Value input,
                       function_ref<void(Values &)> move) {
  Sizes sizes = b.sizesOf(result);
  return b.map({}, sizes, getElementTypeOrSelf(result), [&](ValueRange) {
    Values at = b.position(sizes.size());
    move(at);
    return tensor::ExtractOp::create(b, b.get(input), at);
  });
}

/// The last position along each axis.
static Values getLast(LinalgBuilder &b, Value core) {
  return llvm::map_to_vector(b.sizesOf(core), [&](OpFoldResult size) {
    return b.index(b.subtract(size, b.getIndexAttr(1)));
  });
}

static Value clamp(LinalgBuilder &b, Value position, Value last) {
  return arith::MinSIOp::create(
      b, arith::MaxSIOp::create(b, position, b.index(0)), last);
}

static Value lower(LinalgBuilder &b, core::ReverseOp op) {
  Values last = getLast(b, op.getInput());
  return rearrange(b, op, op.getInput(), [&](Values &at) {
    for (int64_t axis : op.getAxes())
      at[axis] = arith::SubIOp::create(b, last[axis], at[axis]);
  });
}

/// Brings a position in the padding back into [0, last].
static Value foldBack(LinalgBuilder &b, core::PadMode mode, Value at,
                      Value last) {
  if (mode == core::PadMode::Replicate)
    return clamp(b, at, last);
  if (mode == core::PadMode::Circular) {
    Value size = b.index(b.add(last, b.getIndexAttr(1)));
    return arith::RemUIOp::create(b, arith::AddIOp::create(b, at, size), size);
  }
  Value negated = arith::SubIOp::create(b, b.index(0), at);
  Value mirrored =
      arith::AddIOp::create(b, b.index(b.add(last, last)), negated);
  return arith::MinSIOp::create(b, arith::MaxSIOp::create(b, at, negated),
                                mirrored);
}

static Value lower(LinalgBuilder &b, core::PadOp op) {
  Sizes from = b.sizesOf(op.getInput()), to = b.sizesOf(op);
  Sizes low = b.mix(op.getStaticLow(), op.getLow());
  if (op.getValue()) {
    Sizes high;
    for (auto [before, inner, outer] : llvm::zip_equal(low, from, to))
      high.push_back(b.subtract(b.subtract(outer, inner), before));
    return b.pad(b.get(op.getInput()), low, high, b.scalarOf(op.getValue()));
  }
  Values last = getLast(b, op.getInput());
  return rearrange(b, op, op.getInput(), [&](Values &at) {
    for (auto [axis, position] : llvm::enumerate(at))
      if (from[axis] != to[axis])
        position =
            foldBack(b, op.getMode(), b.index(b.subtract(position, low[axis])),
                     last[axis]);
  });
}

static Value lower(LinalgBuilder &b, core::ConcatOp op) {
  Values inputs;
  for (Value input : op.getInputs())
    if (core::getTensorType(input).getDimSize(op.getAxis()) != 0)
      inputs.push_back(b.get(input));
  if (inputs.empty())
    return b.empty(b.sizesOf(op), op.getType().getElementType());
  return tensor::ConcatOp::create(b, op.getAxis(), inputs);
}

/// Gives `build()`, unless one of `axes` is empty and so has no position to
/// clamp an index to.
static Value unlessEmpty(LinalgBuilder &b, Value core, ArrayRef<int64_t> axes,
                         Value otherwise, function_ref<Value()> build) {
  Sizes sizes = b.sizesOf(core);
  Value isEmpty;
  for (int64_t axis : axes) {
    if (isZeroInteger(sizes[axis]))
      return otherwise;
    if (auto size = dyn_cast<Value>(sizes[axis])) {
      Value isZero =
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, size, b.index(0));
      isEmpty = isEmpty ? arith::OrIOp::create(b, isEmpty, isZero) : isZero;
    }
  }
  if (!isEmpty)
    return build();
  return scf::IfOp::create(
             b, isEmpty,
             [&](OpBuilder &, Location) { scf::YieldOp::create(b, otherwise); },
             [&](OpBuilder &, Location) { scf::YieldOp::create(b, build()); })
      .getResult(0);
}

/// The input position for position `at` of a gather's result, where the index
/// tensors hold `indices`.
template <typename Op>
static Values lookUp(LinalgBuilder &b, Op op, ValueRange at, ValueRange indices,
                     const Values &last) {
  size_t count = core::getTensorType(op.getIndices().front()).getRank();
  Values from(at.take_front(op.getPosition()));
  llvm::append_range(from, at.drop_front(op.getPosition() + count));
  for (auto [axis, index] : llvm::zip_equal(op.getAxes(), indices)) {
    Value position = arith::IndexCastOp::create(b, b.getIndexType(), index);
    from.insert(from.begin() + axis, clamp(b, position, last[axis]));
  }
  return from;
}

static Value lower(LinalgBuilder &b, core::GatherOp op) {
  Sizes sizes = b.sizesOf(op);
  Values last = getLast(b, op.getInput());
  AffineMap map =
      b.getMultiDimIdentityMap(sizes.size())
          .getSliceMap(op.getPosition(),
                       core::getTensorType(op.getIndices().front()).getRank());
  SmallVector<Access> indices;
  for (Value tensor : op.getIndices())
    indices.push_back({b.get(tensor), map});
  Type element = toSignless(op.getType().getElementType());
  Value zeros = b.filled(sizes, b.constant(b.getZeroAttr(element)));
  return unlessEmpty(b, op.getInput(), op.getAxes(), zeros, [&] {
    return b.map(indices, sizes, element, [&](ValueRange positions) {
      return tensor::ExtractOp::create(
          b, b.get(op.getInput()),
          lookUp(b, op, b.position(sizes.size()), positions, last));
    });
  });
}

/// Linalg cannot write at a computed position, and the updates are ordered.
static Value lower(LinalgBuilder &b, core::ScatterOp op) {
  Value input = b.get(op.getInput());
  Values last = getLast(b, op.getInput());
  size_t count = core::getTensorType(op.getIndices().front()).getRank();
  auto update = [&](ValueRange at, Value tensor) -> Value {
    Values indices;
    for (Value core : op.getIndices())
      indices.push_back(tensor::ExtractOp::create(
          b, b.get(core), at.slice(op.getPosition(), count)));
    Values target = lookUp(b, op, at, indices, last);
    Value value = tensor::ExtractOp::create(b, b.get(op.getUpdates()), at);
    if (op.getCombiner())
      value = emitElementwise(
          b, b.getLoc(), core::toElementwise(*op.getCombiner()),
          op.getType().getElementType(),
          {tensor::ExtractOp::create(b, tensor, target), value});
    return tensor::InsertOp::create(b, value, tensor, target);
  };
  return unlessEmpty(b, op.getInput(), op.getAxes(), input, [&] {
    return b.loop(b.sizesOf(op.getUpdates()), input, update);
  });
}

Value lowerMovement(LinalgBuilder &b, Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<core::RefineOp, core::ReshapeOp, core::TransposeOp, core::SliceOp,
            core::ReverseOp, core::PadOp, core::ConcatOp, core::GatherOp,
            core::ScatterOp>([&](auto known) { return lower(b, known); })
      .Default(Value());
}

} // namespace taper::lowering
