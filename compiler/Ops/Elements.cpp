#include "compiler/Ops/Elements.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Evaluate.h"
#include "compiler/Ops/Control.h"
#include "compiler/Ops/Emitter.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace taper::ops {

using core::Element;
using core::Elementwise;
using core::Indices;

/// A longer list is data, and no definition should spell it out.
static constexpr int64_t kMostElements = 1 << 16;
/// Tracing gives up at a longer reduction, and at a longer chain of ops.
static constexpr int64_t kMostTerms = 64, kMostDepth = 200;

namespace {

/// One element of a tensor whose shape is static.
struct Place {
  Value tensor;
  int64_t offset;

  ArrayRef<int64_t> getShape() const {
    return core::getTensorType(tensor).getShape();
  }
  Indices getIndex() const {
    Indices index(getShape());
    int64_t rest = offset;
    for (int64_t &each : llvm::reverse(index))
      rest /= std::exchange(each, rest % each);
    return index;
  }
  static Place at(Value tensor, ArrayRef<int64_t> index) {
    Place place{tensor, 0};
    for (auto [position, size] : llvm::zip_equal(index, place.getShape()))
      place.offset = place.offset * size + position;
    return place;
  }
};

class Tracer {
public:
  /// Nothing if the element depends on data that has not been read.
  std::optional<Scalar> find(Place place);
  Scalar read(Place place);

private:
  std::optional<Place> findSource(Place place);
  std::optional<Place> findGathered(core::GatherOp op, const Indices &index);
  std::optional<Scalar> compute(Place place);
  std::optional<Scalar> reduce(core::ReduceOp op, Place place);
  std::optional<Scalar> pass(core::GuardOp op, Place place);

  Emitter &emitter = Emitter::get();
  int64_t depth = 0;
  /// What could not be found. Many paths may lead to one element.
  DenseSet<std::pair<Value, int64_t>> missed;
};

} // namespace

//===-- Arithmetic --------------------------------------------------------===//

static std::optional<Scalar> toScalar(Element element, Type type) {
  if (isa<FloatType>(type))
    return element.real();
  if (type.isInteger(1))
    return element.integer() != 0;
  if (type.isUnsignedInteger() && element.integer() < 0)
    return std::nullopt;
  return element.integer();
}

static Element toElement(const Scalar &constant, Type type) {
  return isa<FloatType>(type)
             ? Element::ofReal(constant.specialize<double>(), type)
             : Element::ofInteger(constant.specialize<int64_t>(), type);
}

/// Whether exporters compute sizes in `type`.
static bool holdsSizes(Type type) {
  return type.isSignedInteger(64) || type.isSignedInteger(32);
}

/// This also knows the sizes that have been required not to be negative.
static bool isNonNegative(const Size &size) { return (size >= 0).isTrue(); }

/// A `Size` never wraps around, and a tensor's integers do. So only what looks
/// like arithmetic on sizes is traced, and never a hash or a number from data.
static std::optional<Scalar> keepIfSmall(const Size &result, Type type) {
  bool isLong = type.isInteger(64);
  int64_t most = int64_t{1} << (isLong ? 24 : 12);
  auto isSmall = [&](const Size::Term &term) {
    return term.coefficient >= -most && term.coefficient <= most &&
           llvm::all_of(term.factors, [&](const Size::AtomRef &atom) {
             return isNonNegative(Size::of(atom)) &&
                    llvm::count(term.factors, atom) <= (isLong ? 2 : 1);
           });
  };
  if (!llvm::all_of(result.terms(), isSmall) ||
      !llvm::isIntN(isLong ? 48 : 24, result.constantTerm()))
    return std::nullopt;
  if (!isLong)
    require(result >= INT32_MIN && result <= INT32_MAX,
            "the size {0} does not fit in int32", result);
  return result;
}

static Scalar areEqual(const Size &lhs, const Size &rhs) {
  if ((rhs.isBelow(0) && isNonNegative(lhs)) ||
      (lhs.isBelow(0) && isNonNegative(rhs)))
    return false;
  return lhs == rhs;
}

static std::optional<Scalar> computeOnSizes(Elementwise kind, Type type,
                                            const Size &lhs, const Size &rhs) {
  switch (kind) {
  case Elementwise::Neg:
    return keepIfSmall(-lhs, type);
  case Elementwise::Abs:
    return isNonNegative(lhs) ? lhs : std::optional<Scalar>();
  case Elementwise::Add:
    return keepIfSmall(lhs + rhs, type);
  case Elementwise::Sub:
    return keepIfSmall(lhs - rhs, type);
  case Elementwise::Mul:
    return keepIfSmall(lhs * rhs, type);
  case Elementwise::Div:
  case Elementwise::Rem: {
    if (!(rhs > 0).isTrue() || (!isNonNegative(lhs) && !keepIfSmall(lhs, type)))
      return std::nullopt;
    Size whole = isNonNegative(lhs)
                     ? floorDiv(lhs, rhs)
                     : floorDiv(max(lhs, 0), rhs) - floorDiv(max(-lhs, 0), rhs);
    return kind == Elementwise::Div ? whole : lhs - whole * rhs;
  }
  case Elementwise::Max:
    return max(lhs, rhs);
  case Elementwise::Min:
    return min(lhs, rhs);
  case Elementwise::Eq:
    return areEqual(lhs, rhs);
  case Elementwise::Ne:
    // In this form, the check of a divisor tells that it is positive.
    return rhs.equals(0) && isNonNegative(lhs) ? lhs > 0 : !areEqual(lhs, rhs);
  case Elementwise::Lt:
    return rhs.isAtMost(0) && isNonNegative(lhs) ? false : lhs < rhs;
  case Elementwise::Le:
    return lhs <= rhs;
  default:
    return std::nullopt;
  }
}

static std::optional<Scalar>
computeOnConditions(Elementwise kind, const Scalar &lhs, const Scalar &rhs) {
  switch (kind) {
  case Elementwise::Not:
    return !lhs;
  case Elementwise::And:
  case Elementwise::Min:
    return lhs && rhs;
  case Elementwise::Or:
  case Elementwise::Max:
    return lhs || rhs;
  case Elementwise::Xor:
  case Elementwise::Ne:
    return select(lhs, !rhs, rhs);
  case Elementwise::Eq:
    return select(lhs, rhs, !rhs);
  default:
    return std::nullopt;
  }
}

/// `type` is that of the last operand. A symbolic float is left to the tensor,
/// since a Scalar would round it otherwise.
static std::optional<Scalar> apply(Elementwise kind, Type type, Type result,
                                   ArrayRef<Scalar> operands) {
  if (llvm::all_of(operands, [](const Scalar &x) { return x.isConstant(); })) {
    auto elements = llvm::map_to_vector(
        operands, [&](const Scalar &x) { return toElement(x, type); });
    return toScalar(core::computeElementwise(kind, type, elements), result);
  }
  if (holdsSizes(type))
    return computeOnSizes(kind, type, operands.front().toInt(),
                          operands.back().toInt());
  if (type.isInteger(1))
    return computeOnConditions(kind, operands.front(), operands.back());
  return std::nullopt;
}

static std::optional<Scalar> convert(const Scalar &value, Type from, Type to) {
  if (value.isConstant())
    return toScalar(core::computeCast(toElement(value, from), from, to), to);
  if (to.isInteger(1))
    return value.toBool();
  if (!holdsSizes(to) || value.isFloat() || from.isUnsignedInteger())
    return std::nullopt;
  return from.getIntOrFloatBitWidth() > to.getIntOrFloatBitWidth()
             ? keepIfSmall(value.toInt(), to)
             : value.toInt();
}

static std::optional<Scalar> load(ElementsAttr constant, int64_t offset) {
  Type type = constant.getElementType();
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    return toScalar(Element::of(dense.getValues<Attribute>()[offset]), type);
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  const AsmResourceBlob *blob =
      resource ? resource.getRawHandle().getBlob() : nullptr;
  int64_t width = core::getByteWidth(type);
  if (!blob || blob->getData().size() < (offset + 1) * width)
    return std::nullopt;
  return toScalar(Element::load(&blob->getData()[offset * width], type), type);
}

//===-- Tracing -----------------------------------------------------------===//

/// The op that gives `tensor`, if all its tensors have static shapes and none
/// is empty.
static Operation *getStaticProducer(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return nullptr;
  for (Type type : op->getOperandTypes())
    if (auto operand = dyn_cast<RankedTensorType>(type);
        operand && (!operand.hasStaticShape() || !operand.getNumElements()))
      return nullptr;
  return op;
}

std::optional<Place> Tracer::findGathered(core::GatherOp op,
                                          const Indices &index) {
  int64_t position = op.getPositionAttr().getInt();
  int64_t count = core::getTensorType(op.getIndices().front()).getRank();
  ArrayRef<int64_t> inner = ArrayRef(index).slice(position, count);
  Indices others = index;
  others.erase(others.begin() + position, others.begin() + position + count);
  Indices from;
  const int64_t *next = others.begin();
  for (auto [axis, size] :
       llvm::enumerate(op.getInput().getType().getShape())) {
    const int64_t *found = llvm::find(op.getAxes(), axis);
    if (found == op.getAxes().end()) {
      from.push_back(*next++);
      continue;
    }
    std::optional<Scalar> at =
        find(Place::at(op.getIndices()[found - op.getAxes().begin()], inner));
    if (!at || !at->isConstant())
      return std::nullopt;
    from.push_back(std::clamp<int64_t>(at->specialize<int64_t>(), 0, size - 1));
  }
  return Place::at(op.getInput(), from);
}

/// The element that this one is a copy of.
std::optional<Place> Tracer::findSource(Place place) {
  Operation *op = getStaticProducer(place.tensor);
  if (!op)
    return std::nullopt;
  if (isa<core::ReshapeOp, core::RefineOp>(op))
    return Place{op->getOperand(0), place.offset};
  if (isa<core::SelectOp, core::GuardOp>(op)) {
    bool isGuard = isa<core::GuardOp>(op);
    std::optional<Scalar> holds = find({op->getOperand(isGuard), place.offset});
    if (!holds || !holds->isConstant() || (isGuard && holds->isFalse()))
      return std::nullopt;
    return Place{op->getOperand(isGuard           ? 0
                                : holds->isTrue() ? 1
                                                  : 2),
                 place.offset};
  }
  Indices index = place.getIndex();
  if (auto gather = dyn_cast<core::GatherOp>(op))
    return findGathered(gather, index);
  if (auto concat = dyn_cast<core::ConcatOp>(op)) {
    int64_t axis = concat.getAxisAttr().getInt();
    for (Value part : concat.getInputs()) {
      int64_t size = core::getTensorType(part).getDimSize(axis);
      if (index[axis] < size)
        return Place::at(part, index);
      index[axis] -= size;
    }
    return std::nullopt;
  }
  Indices from = index;
  if (auto transpose = dyn_cast<core::TransposeOp>(op)) {
    for (auto [at, axis] : llvm::zip_equal(index, transpose.getPermutation()))
      from[axis] = at;
  } else if (auto broadcast = dyn_cast<core::BroadcastOp>(op)) {
    from.clear();
    for (auto [size, axis] : llvm::zip_equal(
             broadcast.getInput().getType().getShape(), broadcast.getAxes()))
      from.push_back(size == 1 ? 0 : index[axis]);
  } else if (auto reverse = dyn_cast<core::ReverseOp>(op)) {
    for (int64_t axis : reverse.getAxes())
      from[axis] = place.getShape()[axis] - 1 - index[axis];
  } else if (auto slice = dyn_cast<core::SliceOp>(op);
             slice && slice.getStarts().empty()) {
    for (auto [at, start, step] :
         llvm::zip_equal(from, slice.getStaticStarts(), slice.getSteps()))
      at = start + at * step;
  } else {
    return std::nullopt;
  }
  return Place::at(op->getOperand(0), from);
}

std::optional<Scalar> Tracer::reduce(core::ReduceOp op, Place place) {
  Place term{op.getInput(), 0};
  int64_t count = op.getInput().getType().getNumElements();
  if (count > kMostTerms)
    return std::nullopt;
  Type type = getElementTypeOrSelf(place.tensor);
  std::optional<Scalar> total;
  for (; term.offset < count; ++term.offset) {
    Indices kept;
    for (auto [axis, at] : llvm::enumerate(term.getIndex()))
      if (!llvm::is_contained(op.getAxes(), axis))
        kept.push_back(at);
    if (kept != place.getIndex())
      continue;
    std::optional<Scalar> next = find(term);
    total = next && total ? apply(core::toElementwise(op.getCombiner()), type,
                                  type, {*total, *next})
                          : next;
    if (!total)
      break;
  }
  return total;
}

/// Checks a guarded size on the spot, so that a quotient of sizes is one too.
std::optional<Scalar> Tracer::pass(core::GuardOp op, Place place) {
  std::optional<Scalar> element = find({op->getOperand(0), place.offset});
  std::optional<Scalar> holds = find({op->getOperand(1), place.offset});
  if (!element || !holds || holds->isConstant() || op->getNumOperands() > 2)
    return std::nullopt;
  require(*holds, op.getMessage(), *element);
  return element;
}

std::optional<Scalar> Tracer::compute(Place place) {
  if (std::optional<Place> source = findSource(place))
    return find(*source);
  Operation *op = getStaticProducer(place.tensor);
  if (!op)
    return std::nullopt;
  if (auto constant = dyn_cast<core::ConstantOp>(op))
    return load(constant.getValue(), place.offset);
  if (isa<core::IotaOp>(op))
    return place.offset;
  if (auto wrap = dyn_cast<core::FromScalarOp>(op))
    return emitter.findScalar(wrap.getInput());
  if (auto guard = dyn_cast<core::GuardOp>(op))
    return pass(guard, place);
  if (auto reduction = dyn_cast<core::ReduceOp>(op))
    return reduce(reduction, place);
  std::optional<Elementwise> kind = core::getElementwiseKind(op);
  if (!kind && !isa<core::CastOp>(op))
    return std::nullopt;
  std::vector<Scalar> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Scalar> known = find({operand, place.offset});
    if (!known)
      return std::nullopt;
    operands.push_back(*known);
  }
  Type from = getElementTypeOrSelf(op->getOperands().back());
  Type to = getElementTypeOrSelf(place.tensor);
  if (kind == Elementwise::Select)
    return select(operands[0], operands[1], operands[2]);
  return kind ? apply(*kind, from, to, operands)
              : convert(operands.front(), from, to);
}

std::optional<Scalar> Tracer::find(Place place) {
  auto &known = emitter.getKnownElements();
  if (auto found = known.find({place.tensor, place.offset});
      found != known.end())
    return found->second;
  if (depth > kMostDepth || missed.contains({place.tensor, place.offset}))
    return std::nullopt;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Scalar> element = compute(place);
  if (element)
    known.try_emplace({place.tensor, place.offset}, *element);
  else
    missed.insert({place.tensor, place.offset});
  return element;
}

// Reading at the source gives every copy of an element the same symbol.
Scalar Tracer::read(Place place) {
  if (std::optional<Scalar> known = find(place))
    return *known;
  while (std::optional<Place> source = findSource(place))
    place = *source;
  if (std::optional<Scalar> known = find(place))
    return *known;
  Tensor all = emitter.wrapTensor(place.tensor);
  Scalar element = item(slice(reshape(all, {all.numel()}), 0, place.offset, 1));
  emitter.getKnownElements().try_emplace({place.tensor, place.offset}, element);
  missed.clear();
  return element;
}

//===-- The interface -----------------------------------------------------===//

Tensor tensorOf(const Shape &sizes) {
  Emitter &emitter = Emitter::get();
  if (llvm::all_of(sizes, [](const Size &x) { return x.isConstant(); })) {
    Shape shape = {static_cast<int64_t>(sizes.size())};
    auto values = llvm::map_to_vector(
        sizes, [](const Size &x) { return x.constantTerm(); });
    RankedTensorType type = emitter.getType(DType::Int64, shape);
    return emitter.wrapTensor(
        emitter.create<core::ConstantOp>(
            type, DenseElementsAttr::get(type, ArrayRef<int64_t>(values))),
        shape);
  }
  Tensors parts;
  for (const Size &size : sizes)
    parts.push_back(reshape(Tensor(size).to(DType::Int64), {1}));
  return concat(parts, 0);
}

std::optional<std::vector<Scalar>> findElements(const Tensor &x) {
  std::optional<int64_t> count = x.numel().constant();
  if (!count || *count > kMostElements || x.isComplex())
    return std::nullopt;
  std::vector<Scalar> elements;
  Tracer tracer;
  for (int64_t offset : llvm::seq(*count)) {
    std::optional<Scalar> element =
        tracer.find({Emitter::get().getValue(x), offset});
    if (!element)
      return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::vector<Scalar> getElements(const Tensor &x) {
  int64_t count = Scalar(x.numel()).specialize<int64_t>();
  if (count > kMostElements)
    unsupported("a list of {0} numbers", count);
  std::vector<Scalar> elements;
  Tracer tracer;
  for (int64_t offset : llvm::seq(count))
    elements.push_back(tracer.read({Emitter::get().getValue(x), offset}));
  return elements;
}

Scalar getElement(const Tensor &x) {
  require(x.numel() == 1, "expected one element, but got the shape {0}",
          x.shape());
  return getElements(refine(x, Shape(x.rank(), 1))).front();
}

Shape getSizes(const Tensor &x) {
  require(isInteger(x.dtype()), "expected integers, but got {0}", x.dtype());
  Shape sizes;
  for (const Scalar &element : getElements(x))
    sizes.push_back(element.toInt());
  return sizes;
}

Ints getInts(const Tensor &x) {
  Ints values;
  for (const Size &size : getSizes(x))
    values.push_back(Scalar(size).specialize<int64_t>());
  return values;
}

std::vector<double> getReals(const Tensor &x) {
  std::vector<double> values;
  for (const Scalar &element : getElements(x))
    values.push_back(element.specialize<double>());
  return values;
}

} // namespace taper::ops
