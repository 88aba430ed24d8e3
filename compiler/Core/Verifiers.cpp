// Checks the numbered constraints of CoreOps.td, as far as the types show them.
#include "compiler/Core/Core.h"
#include "compiler/Core/Message.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace taper::core {

/// Holds sums and products of two sizes, whatever the IR claims.
using Wide = __int128;

static InFlightDiagnostic violates(Operation *op, int constraint) {
  return op->emitOpError() << "(C" << constraint << ") ";
}

static bool isStatic(int64_t size) { return ShapedType::isStatic(size); }

static bool mayEqual(int64_t a, int64_t b) {
  return a == b || !isStatic(a) || !isStatic(b);
}

static ArrayRef<int64_t> getShape(Value tensor) {
  return getTensorType(tensor).getShape();
}

static int64_t getRank(Value tensor) { return getShape(tensor).size(); }

static LogicalResult checkElementKept(Operation *op, Value input) {
  Type from = getElementTypeOrSelf(input);
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (from != to)
    return violates(op, 1) << "the element type " << from << " becomes " << to;
  return success();
}

static LogicalResult checkElementAndRankKept(Operation *op, Value input) {
  int64_t from = getRank(input), to = getRank(op->getResult(0));
  if (from != to)
    return violates(op, 1) << "the rank " << from << " becomes " << to;
  return checkElementKept(op, input);
}

static LogicalResult checkSizes(Operation *op, int constraint) {
  int64_t needed = getTensorType(op->getResult(0)).getNumDynamicDims();
  int64_t given = getSizeOperands(op)->size();
  if (needed != given)
    return violates(op, constraint)
           << "needs " << needed << " sizes, one for each '?', but has "
           << given;
  return success();
}

static LogicalResult checkAxes(Operation *op, int constraint,
                               ArrayRef<int64_t> axes, int64_t rank) {
  int64_t previous = -1;
  for (int64_t axis : axes) {
    if (axis < 0 || axis >= rank)
      return violates(op, constraint)
             << "a tensor of rank " << rank << " has no axis " << axis;
    if (axis <= previous)
      return violates(op, constraint) << "axes [" << axes << "] must increase";
    previous = axis;
  }
  return success();
}

static LogicalResult checkShape(Operation *op, int constraint, StringRef what,
                                Value tensor, ArrayRef<int64_t> shape,
                                bool exactly) {
  if (exactly ? getShape(tensor) == shape
              : succeeded(verifyCompatibleShape(getShape(tensor), shape)))
    return success();
  return violates(op, constraint)
         << what << " must be " << Type(getTensorType(tensor).clone(shape))
         << ", not " << tensor.getType();
}

static LogicalResult checkResultShape(Operation *op, int constraint,
                                      ArrayRef<int64_t> shape, bool exactly) {
  return checkShape(op, constraint, "the result", op->getResult(0), shape,
                    exactly);
}

static LogicalResult checkMessage(Operation *op, int constraint,
                                  StringRef message, size_t count) {
  std::optional<size_t> missing;
  expandMessage(message, [&](size_t index) {
    if (index >= count)
      missing = index;
    return std::string();
  });
  if (missing)
    return violates(op, constraint)
           << "the message names {" << *missing << "}, which does not exist";
  return success();
}

static LogicalResult checkCombiner(Operation *op, int constraint,
                                   Combiner combiner) {
  if (getElementTypeOrSelf(op->getResult(0)).isInteger(1) &&
      combiner != Combiner::Max && combiner != Combiner::Min)
    return violates(op, constraint) << "bools combine only by max and min";
  return success();
}

/// Checks a list that mixes constants with operands.
static LogicalResult checkOffsets(Operation *op, StringRef what,
                                  ArrayRef<int64_t> constants,
                                  ValueRange operands) {
  if (constants.size() != getRank(op->getResult(0)) ||
      llvm::count(constants, ShapedType::kDynamic) != operands.size())
    return violates(op, 2) << "needs one " << what << " for each axis";
  return success();
}

//===-- Elementwise, sources and checks -----------------------------------===//

LogicalResult CastOp::verify() {
  return checkResultShape(*this, 1, getShape(getInput()), /*exactly=*/true);
}

LogicalResult BitcastOp::verify() {
  unsigned from = getInput().getType().getElementTypeBitWidth();
  unsigned to = getType().getElementTypeBitWidth();
  if (from != to)
    return violates(*this, 2) << from << " bits become " << to;
  return checkResultShape(*this, 1, getShape(getInput()), /*exactly=*/true);
}

/// Checks that `tensor`, which messages call `what`, holds one `scalar`.
static LogicalResult checkHolds(Operation *op, StringRef what, Value tensor,
                                Type scalar) {
  if (getRank(tensor) != 0)
    return violates(op, 1) << what << " must be 0-d";
  if (scalar.isIndex() || scalar.isInteger(64))
    scalar = IntegerType::get(op->getContext(), 64, IntegerType::Signed);
  if (getElementTypeOrSelf(tensor) != scalar)
    return violates(op, 2) << what << " must hold " << scalar;
  return success();
}

LogicalResult FromScalarOp::verify() {
  return checkHolds(*this, "the result", getResult(), getInput().getType());
}

LogicalResult ToScalarOp::verify() {
  return checkHolds(*this, "the operand", getInput(), getType());
}

LogicalResult IotaOp::verify() {
  if (getType().getRank() != 1 ||
      !getType().getElementType().isSignedInteger(64))
    return violates(*this, 1) << "the result must be 1-d and hold si64";
  return checkSizes(*this, 2);
}

LogicalResult DimOp::verify() {
  return checkAxes(*this, 1, getAxisAttr().getInt(), getRank(getInput()));
}

LogicalResult AssertOp::verify() {
  return checkMessage(*this, 1, getMessage(), getValues().size());
}

LogicalResult GuardOp::verify() {
  return checkMessage(*this, 2, getMessage(), getValues().size() + 1);
}

//===-- Data movement -----------------------------------------------------===//

LogicalResult RefineOp::verify() {
  return failure(failed(checkElementKept(*this, getInput())) ||
                 failed(checkResultShape(*this, 2, getShape(getInput()),
                                         /*exactly=*/false)) ||
                 failed(checkSizes(*this, 3)));
}

/// Gives nothing if the count overflows.
static std::optional<int64_t> countElements(ArrayRef<int64_t> shape) {
  int64_t count = llvm::is_contained(shape, 0) ? 0 : 1;
  for (int64_t size : shape)
    if (llvm::MulOverflow(count, size, count))
      return std::nullopt;
  return count;
}

LogicalResult ReshapeOp::verify() {
  if (failed(checkElementKept(*this, getInput())))
    return failure();
  RankedTensorType input = getInput().getType();
  if (input.hasStaticShape() && getType().hasStaticShape()) {
    std::optional<int64_t> from = countElements(input.getShape());
    if (!from || from != countElements(getType().getShape()))
      return violates(*this, 2) << Type(input) << " and " << Type(getType())
                                << " differ in their element counts";
  }
  return checkSizes(*this, 3);
}

LogicalResult TransposeOp::verify() {
  if (failed(checkElementKept(*this, getInput())))
    return failure();
  ArrayRef<int64_t> input = getShape(getInput()), order = getPermutation();
  auto axes = llvm::to_vector(llvm::seq<int64_t>(input.size()));
  if (!std::ranges::is_permutation(order, axes))
    return violates(*this, 2)
           << "[" << order << "] does not permute " << input.size() << " axes";
  auto shape =
      llvm::map_to_vector(order, [&](int64_t axis) { return input[axis]; });
  return checkResultShape(*this, 3, shape, /*exactly=*/true);
}

LogicalResult BroadcastOp::verify() {
  if (failed(checkElementKept(*this, getInput())) ||
      failed(checkAxes(*this, 2, getAxes(), getType().getRank())))
    return failure();
  if (getAxes().size() != getRank(getInput()))
    return violates(*this, 2) << "needs one entry for each input axis";
  for (auto [size, axis] : llvm::zip_equal(getShape(getInput()), getAxes()))
    if (size != 1 && !mayEqual(size, getType().getDimSize(axis)))
      return violates(*this, 3) << "size " << size << " cannot stretch to "
                                << getType().getDimSize(axis);
  return checkSizes(*this, 4);
}

LogicalResult SliceOp::verify() {
  if (failed(checkElementAndRankKept(*this, getInput())) ||
      failed(checkOffsets(*this, "start", getStaticStarts(), getStarts())))
    return failure();
  if (getSteps().size() != getType().getRank() ||
      llvm::any_of(getSteps(), [](int64_t step) { return step <= 0; }))
    return violates(*this, 2) << "needs one positive step for each axis";
  bool isEmpty = llvm::is_contained(getType().getShape(), 0);
  for (auto [axis, start, step, count, size] :
       llvm::enumerate(getStaticStarts(), getSteps(), getType().getShape(),
                       getShape(getInput()))) {
    if (isEmpty || !isStatic(count))
      continue;
    Wide first = isStatic(start) ? start : 0;
    if (first < 0 || (isStatic(size) && first + Wide(count - 1) * step >= size))
      return violates(*this, 3) << "reads outside axis " << axis;
  }
  return checkSizes(*this, 4);
}

LogicalResult ReverseOp::verify() {
  return checkAxes(*this, 1, getAxes(), getType().getRank());
}

LogicalResult PadOp::verify() {
  if (failed(checkElementAndRankKept(*this, getInput())) ||
      failed(checkOffsets(*this, "low", getStaticLow(), getLow())))
    return failure();
  if ((getMode() == PadMode::Constant) != static_cast<bool>(getValue()))
    return violates(*this, 3) << "exactly the constant mode has a value";
  if (getValue() &&
      getValue().getType() != getType().clone({}, getType().getElementType()))
    return violates(*this, 3)
           << "the value must be a 0-d tensor of the element type";
  for (auto [axis, low, from, to] : llvm::enumerate(
           getStaticLow(), getShape(getInput()), getType().getShape())) {
    // Unknown padding is taken as none.
    Wide before = isStatic(low) ? low : 0;
    Wide after = isStatic(from) && isStatic(to) ? Wide(to) - from - before : 0;
    if (before < 0 || after < 0)
      return violates(*this, 2) << "axis " << axis << " has negative padding";
    Wide widest = isStatic(low) ? std::max(before, after) : (after + 1) / 2;
    if (!isStatic(from) || widest == 0)
      continue;
    if ((getMode() == PadMode::Reflect && widest >= from) ||
        (getMode() == PadMode::Circular && widest > from) ||
        (getMode() == PadMode::Replicate && from == 0))
      return violates(*this, 4) << "axis " << axis << " of size " << from
                                << " is too short for its padding";
  }
  return checkSizes(*this, 5);
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return violates(*this, 1) << "needs an input";
  for (Value input : getInputs())
    if (failed(checkElementAndRankKept(*this, input)))
      return failure();
  int64_t axis = getAxisAttr().getInt();
  if (failed(checkAxes(*this, 2, axis, getType().getRank())))
    return failure();
  Wide total = 0;
  bool isTotalKnown = true;
  for (Value input : getInputs()) {
    auto shape = llvm::to_vector(getType().getShape());
    int64_t size = shape[axis] = getShape(input)[axis];
    if (failed(checkShape(*this, 3, "an input", input, shape, false)))
      return failure();
    total += isStatic(size) ? size : 0;
    isTotalKnown &= isStatic(size);
  }
  int64_t size = getType().getDimSize(axis);
  if (isStatic(size) && (isTotalKnown ? total != size : total > size))
    return violates(*this, 3)
           << "the sizes along axis " << axis << " do not add up to " << size;
  return checkSizes(*this, 4);
}

static SmallVector<int64_t> withoutAxes(ArrayRef<int64_t> shape,
                                        ArrayRef<int64_t> axes) {
  SmallVector<int64_t> rest;
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, axis))
      rest.push_back(size);
  return rest;
}

/// Checks that `gathered` is what a gather gives. A scatter cites all of
/// gather's constraints as its first.
template <typename Op>
static LogicalResult checkGather(Op op, StringRef what, Value gathered) {
  constexpr bool isGather = std::is_same_v<Op, GatherOp>;
  auto number = [](int constraint) { return isGather ? constraint : 1; };
  ValueRange indices = op.getIndices();
  if (failed(checkElementKept(op, isGather ? op.getInput() : gathered)) ||
      failed(checkAxes(op, number(2), op.getAxes(), getRank(op.getInput()))))
    return failure();
  if (indices.empty() || indices.size() != op.getAxes().size())
    return violates(op, number(2))
           << "needs one axis for each of at least one index tensor";
  if (!llvm::all_equal(indices.getTypes()) ||
      !getElementTypeOrSelf(indices.front()).isSignedInteger(64))
    return violates(op, number(3))
           << "the indices must have one type and hold si64";
  auto shape = withoutAxes(getShape(op.getInput()), op.getAxes());
  if (op.getPosition() > shape.size())
    return violates(op, number(4))
           << "the position must be between 0 and " << shape.size();
  ArrayRef<int64_t> inserted = getShape(indices.front());
  shape.insert(shape.begin() + op.getPosition(), inserted.begin(),
               inserted.end());
  return checkShape(op, number(4), what, gathered, shape, isGather);
}

LogicalResult GatherOp::verify() {
  return checkGather(*this, "the result", getResult());
}

LogicalResult ScatterOp::verify() {
  if (failed(checkGather(*this, "the updates", getUpdates())))
    return failure();
  return getCombiner() ? checkCombiner(*this, 2, *getCombiner()) : success();
}

//===-- Reductions and contractions ---------------------------------------===//

LogicalResult ReduceOp::verify() {
  if (failed(checkElementKept(*this, getInput())) ||
      failed(checkAxes(*this, 2, getAxes(), getRank(getInput()))))
    return failure();
  if (getAxes().empty())
    return violates(*this, 2) << "needs an axis";
  auto shape = withoutAxes(getShape(getInput()), getAxes());
  return failure(failed(checkResultShape(*this, 3, shape, /*exactly=*/true)) ||
                 failed(checkCombiner(*this, 4, getCombiner())));
}

LogicalResult ScanOp::verify() {
  return failure(failed(checkAxes(*this, 1, getAxisAttr().getInt(),
                                  getType().getRank())) ||
                 failed(checkCombiner(*this, 2, getCombiner())));
}

LogicalResult ArgsortOp::verify() {
  if (!getType().getElementType().isSignedInteger(64))
    return violates(*this, 1) << "the result must hold si64";
  return failure(
      failed(
          checkResultShape(*this, 1, getShape(getInput()), /*exactly=*/true)) ||
      failed(checkAxes(*this, 2, getAxisAttr().getInt(), getType().getRank())));
}

/// Checks C2 of a windowed op, and gives the result's shape with the input's
/// batch and channels.
template <typename Op>
static FailureOr<SmallVector<int64_t>>
getWindowedShape(Op op, ArrayRef<int64_t> window, int shapeConstraint) {
  auto shape = llvm::to_vector(getShape(op.getInput()));
  if (shape.size() < 3 || shape.size() > 5)
    return violates(op, 2) << "needs 1 to 3 spatial axes";
  if (!llvm::all_equal({shape.size() - 2, window.size(), op.getStrides().size(),
                        op.getDilations().size(), op.getLow().size(),
                        op.getHigh().size()}))
    return violates(op, 2) << "needs a window, a stride, a dilation and "
                              "padding for each spatial axis";
  for (auto [axis, extent, stride, dilation, low, high] :
       llvm::enumerate(window, op.getStrides(), op.getDilations(), op.getLow(),
                       op.getHigh())) {
    bool isUnknown = !isStatic(extent) && std::is_same_v<Op, ConvolutionOp>;
    if ((extent <= 0 && !isUnknown) || stride <= 0 || dilation <= 0)
      return violates(op, 2)
             << "windows, strides and dilations must be positive";
    if (low < 0 || high < 0)
      return violates(op, 2) << "padding must not be negative";
    int64_t &size = shape[axis + 2];
    if (!isStatic(size) || isUnknown) {
      size = ShapedType::kDynamic;
      continue;
    }
    Wide span =
        Wide(size) + low + high - Wide(dilation) * (extent - 1) - 1 + stride;
    if (span < 0 || span / stride > INT64_MAX)
      return violates(op, shapeConstraint)
             << "the window does not fit spatial axis " << axis;
    size = static_cast<int64_t>(span / stride);
  }
  return shape;
}

LogicalResult WindowReduceOp::verify() {
  if (failed(checkElementAndRankKept(*this, getInput())))
    return failure();
  auto shape = getWindowedShape(*this, getWindow(), 3);
  if (failed(shape))
    return failure();
  for (int axis : {0, 1})
    if (!mayEqual((*shape)[axis], getType().getDimSize(axis)))
      return violates(*this, 1) << "the batch and the channels must be kept";
  if (getCombiner() == Combiner::Product)
    return violates(*this, 5) << "the combiner must be sum, max or min";
  return failure(failed(checkResultShape(*this, 3, *shape, false)) ||
                 failed(checkSizes(*this, 4)));
}

LogicalResult MatmulOp::verify() {
  if (failed(checkElementAndRankKept(*this, getLhs())) ||
      failed(checkElementAndRankKept(*this, getRhs())))
    return failure();
  ArrayRef<int64_t> lhs = getShape(getLhs()), rhs = getShape(getRhs());
  if (lhs.size() < 2)
    return violates(*this, 1) << "the rank must be at least 2";
  if (failed(verifyCompatibleShape(lhs.drop_back(2), rhs.drop_back(2))) ||
      !mayEqual(lhs.back(), rhs[rhs.size() - 2]))
    return violates(*this, 2) << "cannot multiply " << Type(getLhs().getType())
                              << " by " << Type(getRhs().getType());
  auto shape = llvm::to_vector(lhs);
  for (auto [size, other] : llvm::zip(shape, rhs.drop_back(2)))
    size = isStatic(size) ? size : other;
  shape.back() = rhs.back();
  return checkResultShape(*this, 3, shape, /*exactly=*/false);
}

LogicalResult ConvolutionOp::verify() {
  if (failed(checkElementAndRankKept(*this, getInput())) ||
      failed(checkElementAndRankKept(*this, getFilter())))
    return failure();
  ArrayRef<int64_t> filter = getShape(getFilter());
  auto shape = getWindowedShape(
      *this, filter.drop_front(std::min<size_t>(2, filter.size())), 4);
  if (failed(shape))
    return failure();
  int64_t groups = getGroupsAttr().getInt(), channels = (*shape)[1];
  if (groups <= 0 || (isStatic(filter[0]) && filter[0] % groups))
    return violates(*this, 3)
           << "groups must be positive and divide the features";
  if (isStatic(channels) &&
      (channels % groups || !mayEqual(channels / groups, filter[1])))
    return violates(*this, 3) << "the filter does not take " << channels
                              << " channels in " << groups << " groups";
  (*shape)[1] = filter[0];
  return failure(failed(checkResultShape(*this, 4, *shape, false)) ||
                 failed(checkSizes(*this, 5)));
}

//===-- Composites --------------------------------------------------------===//

LogicalResult CompositeOp::verify() {
  Block &body = getBody().front();
  if (!llvm::equal(body.getArgumentTypes(), getInputs().getTypes()))
    return violates(*this, 1)
           << "the body's arguments must have the operands' types";
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      !llvm::equal(body.back().getOperandTypes(), getResultTypes()))
    return violates(*this, 2) << "the body must yield the results' types";
  return success();
}

} // namespace taper::core
