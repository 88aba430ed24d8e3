#include "compiler/Core/Evaluate.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Tosa/Analyses.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace taper::lowering {

using Range = Ranges::Range;
using enum core::Elementwise;

//===-- Bounds ------------------------------------------------------------===//

static constexpr Range kAny = {-INFINITY, INFINITY};

static Range getLimits(Type element) {
  if (element.isFloat())
    return kAny;
  double count =
      std::exp2(element.isIndex() ? 64 : element.getIntOrFloatBitWidth());
  if (element.isUnsignedInteger() || element.isInteger(1))
    return {0, count - 1};
  return {-count / 2, count / 2 - 1};
}

static bool contains(Range outer, Range inner) {
  return outer.low <= inner.low && inner.high <= outer.high;
}

static Range span(ArrayRef<double> numbers) {
  if (numbers.empty() ||
      llvm::any_of(numbers, [](double x) { return std::isnan(x); }))
    return kAny;
  return {*llvm::min_element(numbers), *llvm::max_element(numbers)};
}

static Range join(Range x, Range y) {
  return span({x.low, x.high, y.low, y.high});
}

static Range operator+(Range x, Range y) {
  return span({x.low + y.low, x.high + y.high});
}

static Range operator-(Range x) { return {-x.high, -x.low}; }

static Range operator*(Range x, Range y) {
  return span({x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high});
}

/// A splat gives one number, and a resource without data none.
static std::vector<double> getNumbers(ElementsAttr value) {
  std::vector<double> numbers;
  if (std::optional<core::Array> array = core::Array::of(shrinkSplat(value)))
    for (core::Element each : array->data)
      numbers.push_back(array->element.isFloat() ? each.real()
                                                 : double(each.integer()));
  return numbers;
}

static std::optional<Range> bound(core::Elementwise kind, bool isFloat, Range x,
                                  Range y) {
  switch (kind) {
    // clang-format off
  case Add: return x + y;
  case Sub: return x + -y;
  case Mul: return x * y;
  case Neg: return -x;
  case Abs: return Range{0, join(x, -x).high};
  case Max: return Range{std::max(x.low, y.low), std::max(x.high, y.high)};
  case Min: return Range{std::min(x.low, y.low), std::min(x.high, y.high)};
  case Select: return join(x, y);
    // clang-format on
  case Floor:
  case Ceil:
  case Trunc:
  case RoundEven:
    return Range{std::floor(x.low), std::ceil(x.high)};
  case Div:
    if (y.low > 0)
      return join(x * Range{1 / y.high, 1 / y.low}, {0, 0});
    return isFloat ? kAny : join(x, -x);
  case Rem: {
    double most = join(y, -y).high;
    return Range{std::clamp(x.low, -most, 0.0), std::clamp(x.high, 0.0, most)};
  }
  case And:
    return y.low >= 0 ? std::optional(Range{0, y.high}) : std::nullopt;
  case ShiftLeft:
    return x * Range{0, y.low < 0 ? INFINITY : std::exp2(y.high)};
  case ShiftRight:
    return join(x, {0, 0});
  default:
    return std::nullopt;
  }
}

/// How many elements of the first operand an op combines into one, at most.
static double countTerms(Operation *op) {
  ArrayRef<int64_t> from = getShape(op->getOperand(0));
  int64_t count = multiply(from);
  if (auto reduce = dyn_cast<core::ReduceOp>(op))
    count = multiply(llvm::map_to_vector(
        reduce.getAxes(), [&](int64_t axis) { return from[axis]; }));
  else if (auto scan = dyn_cast<core::ScanOp>(op))
    count = from[scan.getAxis()];
  else if (auto window = dyn_cast<core::WindowReduceOp>(op))
    count = multiply(window.getWindow());
  else if (isa<core::MatmulOp>(op))
    count = from.back();
  else if (isa<core::ConvolutionOp>(op))
    count = multiply(getShape(op->getOperand(1)).drop_front());
  else if (isa<core::ScatterOp>(op))
    count = multiply(getShape(op->getOperands().back()));
  return isDynamic(count) ? INT32_MAX : count;
}

/// Whether each element of the result is one of the first operand.
static bool onlyMoves(Operation *op) {
  return isa<core::RefineOp, core::ReshapeOp, core::TransposeOp,
             core::BroadcastOp, core::SliceOp, core::ReverseOp, core::GatherOp,
             core::FromScalarOp, core::ToScalarOp>(op);
}

Range Ranges::compute(Operation *op) const {
  Value result = op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  if (ElementsAttr value = getConstant(op)) {
    // A long literal is a weight, and is slow to read.
    constexpr int64_t kLongest = 4096;
    auto literal = dyn_cast<DenseElementsAttr>(value);
    return literal && (literal.isSplat() || literal.size() <= kLongest)
               ? span(getNumbers(value))
               : get(result);
  }
  if (isa<core::IotaOp>(op) && !isDynamic(getShape(result)[0]))
    return {0, double(getShape(result)[0])};
  if (op->getNumOperands() == 0)
    return get(result);
  Range x = get(op->getOperand(0));
  if (onlyMoves(op) || isa<core::CastOp>(op))
    return x;
  if (isa<core::ConcatOp, core::PadOp>(op)) {
    for (Value operand : op->getOperands())
      if (!operand.getType().isIndex())
        x = join(x, get(operand));
    return x;
  }
  if (std::optional<core::Elementwise> kind = core::getElementwiseKind(op))
    return bound(*kind, element.isFloat(),
                 kind == Select ? get(op->getOperand(1)) : x,
                 get(op->getOperands().back()))
        .value_or(get(result));
  if (isa<core::MatmulOp, core::ConvolutionOp>(op))
    return x * get(op->getOperand(1)) * Range{0, countTerms(op)};
  if (isa<arith::MulIOp, arith::ShLIOp>(op))
    return kAny;
  auto combiner = op->getAttrOfType<core::CombinerAttr>("combiner");
  if (!combiner)
    return get(result);
  bool scatters = isa<core::ScatterOp>(op);
  if (scatters)
    x = join(x, get(op->getOperand(1)));
  if (combiner.getValue() == core::Combiner::Sum)
    return x * Range{0, countTerms(op) + scatters};
  if (combiner.getValue() != core::Combiner::Product)
    return x;
  double most =
      std::pow(join(join(x, -x), {1, 1}).high, countTerms(op) + scatters);
  return {-most, most};
}

Ranges::Ranges(Block &body, const Target &target) : target(target) {
  body.walk([&](Operation *op) {
    if (op->getNumResults() != 1)
      return;
    Type element = getElementTypeOrSelf(op->getResult(0));
    if (!element.isIntOrIndexOrFloat())
      return;
    Range range = compute(op), limits = getLimits(element);
    // Rounding moves a float by less than this.
    if (element.isFloat() && !getConstant(op))
      range = range * Range{1 - 0x1p-7, 1 + 0x1p-7};
    if (!element.isFloat())
      range = {std::floor(range.low), std::ceil(range.high)};
    if (!contains(limits, range))
      wrapping.insert(op->getResult(0));
    known[op->getResult(0)] = contains(limits, range) ? range : limits;
  });
}

Range Ranges::get(Value value) const {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Type element = getElementTypeOrSelf(value);
  if (!element.isIntOrIndex())
    return kAny;
  return getLimits(target.narrows(element) ? target.getStored(element)
                                           : element);
}

bool Ranges::fits(Value value) const {
  Type element = getElementTypeOrSelf(value);
  if (element.isInteger(8) || element.isInteger(16))
    return true;
  // A double cannot tell the ends of 64 bits from what lies just beyond.
  return !wrapping.contains(value) &&
         contains(target.getHeld(element).isInteger(64)
                      ? Range{-0x1p62, 0x1p62}
                      : Range{INT32_MIN, INT32_MAX},
                  get(value));
}

//===-- Uses --------------------------------------------------------------===//

void markOverflows(Block &body, const Target &target) {
  Ranges ranges(body, target);
  body.walk([&](Operation *op) {
    if (!isa<core::AddOp, core::SubOp, core::AbsOp>(op) ||
        !getElement(op->getResult(0)).isInteger())
      return;
    auto fits = [&](Value value) { return ranges.fits(value); };
    if (!fits(op->getResult(0)) || !llvm::all_of(op->getOperands(), fits))
      op->setAttr(kWrapsAttr, UnitAttr::get(op->getContext()));
  });
}

/// The ops of which only the low 32 bits matter: through arithmetic that wraps,
/// they reach only indices and narrower integers.
static DenseSet<Operation *> findModularOps(Block &body) {
  DenseSet<Operation *> found;
  auto dropsHighBits = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto cast = dyn_cast<core::CastOp>(user)) {
      auto to = dyn_cast<IntegerType>(getElement(cast));
      return to && to.getWidth() > 1 && to.getWidth() <= 32;
    }
    unsigned position = use.getOperandNumber();
    return (isa<core::GatherOp>(user) && position > 0) ||
           (isa<core::ScatterOp>(user) && position > 1) ||
           (found.contains(user) &&
            (onlyMoves(user) || isa<core::AddOp, core::SubOp, core::MulOp,
                                    core::NegOp, core::SelectOp>(user)));
  };
  body.getParentOp()->walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](Operation *op) {
        if (llvm::all_of(op->getUses(), dropsHighBits))
          found.insert(op);
      });
  return found;
}

/// Whether an extreme is only a bound that never binds, in 32 bits as in 64.
static bool isNoLimit(Operation *op, bool isLowest) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    return onlyMoves(user) ? isNoLimit(user, isLowest)
           : isLowest      ? isa<core::MaxOp>(user)
                           : isa<core::MinOp>(user);
  });
}

static StringRef findChange(Operation *op, ElementsAttr value) {
  bool isFloat = value.getElementType().isFloat();
  for (double number : getNumbers(value)) {
    if (isFloat && std::isfinite(number) && std::isinf(float(number)))
      return "an f64 constant becomes infinite in f32";
    if (!isFloat && std::abs(number) == 0x1p63 && !isNoLimit(op, number < 0))
      return "an extreme of i64 becomes that of i32";
  }
  return {};
}

std::vector<std::string> findNarrowings(Block &body, const Target &target) {
  SetVector<std::string, std::vector<std::string>, std::set<std::string>> lines;
  Ranges ranges(body, target);
  DenseSet<Operation *> sizeOps = findSizeOps(body);
  DenseSet<Operation *> modular = findModularOps(body);
  auto overflows = [&](Value value) {
    return target.narrows(value.getType()) &&
           !getElementTypeOrSelf(value).isFloat() && !ranges.fits(value);
  };
  body.walk([&](Operation *op) {
    if (op->getNumResults() != 1 || sizeOps.contains(op) ||
        !target.narrows(op->getResult(0).getType()))
      return;
    auto note = [&](Operation *at, StringRef text) {
      lines.insert(core::Origin::of(at->getLoc()).describe(text));
    };
    if (ElementsAttr value = getConstant(op)) {
      // A constant that several operators share has the line of none.
      if (StringRef change = findChange(op, value); !change.empty())
        for (Operation *user : op->getUsers())
          note(user, change);
    } else if (overflows(op->getResult(0)) && !modular.contains(op) &&
               llvm::none_of(op->getOperands(), overflows)) {
      note(op, "an i64 value may not fit in i32");
    }
  });
  return lines.takeVector();
}

} // namespace taper::lowering
