// Exporters spell GELU, norms, softmax and attention as small ops. This finds
// them in simplified core, and builds each again by its definition.
#include "compiler/Ops/Recognise.h"

#include "compiler/Core/Core.h"
#include "compiler/Ops/Aten/Attention.h"
#include "compiler/Ops/Elements.h"
#include "compiler/Ops/Emitter.h"
#include "compiler/Ops/Onnx/Activations.h"
#include "compiler/Ops/OpTable.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Pass/Pass.h"

#include <cfloat>
#include <numbers>

using namespace mlir;

namespace taper::ops {

using std::optional;

//===-- Pieces ------------------------------------------------------------===//

static Tensor wrap(Value value) { return Emitter::get().wrapTensor(value); }

static int64_t getRank(Value value) {
  return core::getTensorType(value).getRank();
}

static bool hasOneReader(Value value) {
  SmallPtrSet<Operation *, 2> readers;
  for (Operation *user : value.getUsers())
    if (!isa<core::DimOp>(user))
      readers.insert(user);
  return readers.size() == 1;
}

namespace {

/// A tensor before it was broadcast.
struct Source {
  explicit Source(Value result)
      : value(result), axes(llvm::to_vector(llvm::seq(getRank(result)))) {
    peel();
  }
  /// An operand of the elementwise op that gives this one.
  Source getOperand(unsigned position) const {
    Source operand = *this;
    operand.value = value.getDefiningOp()->getOperand(position);
    operand.peel();
    return operand;
  }
  template <typename Op>
  bool is() const {
    return value.getDefiningOp<Op>();
  }

  Value value;
  /// The axis of the result that each of its own becomes.
  SmallVector<int64_t> axes;

private:
  void peel() {
    while (is<core::BroadcastOp>() || is<core::RefineOp>()) {
      if (auto broadcast = value.getDefiningOp<core::BroadcastOp>())
        axes = llvm::map_to_vector(broadcast.getAxes(),
                                   [&](int64_t axis) { return axes[axis]; });
      value = value.getDefiningOp()->getOperand(0);
    }
  }
};

/// `coefficient` times all `factors`.
struct Product {
  double coefficient = 1;
  SmallVector<Value> factors;
};

/// The coefficients of the powers from 0 to 3.
using Cubic = std::array<double, 4>;

} // namespace

/// The value of all the elements of a tensor.
static optional<double> findConstant(Value tensor) {
  Value value = Source(tensor).value;
  if (SplatElementsAttr splat; matchPattern(value, m_Constant(&splat)))
    return splat.getSplatValue<FloatAttr>().getValueAsDouble();
  RankedTensorType type = core::getTensorType(value);
  if (!type.hasStaticShape() || type.getNumElements() != 1)
    return std::nullopt;
  optional<std::vector<Scalar>> elements = findElements(wrap(value));
  return elements ? elements->front().constant() : std::nullopt;
}

/// Whether constants that were rounded a few times could be meant as `exact`.
static bool isNear(double value, double exact, Value like) {
  double epsilon =
      getElementTypeOrSelf(like).isF64() ? DBL_EPSILON : FLT_EPSILON;
  return std::abs(value - exact) <= 2 * epsilon * std::abs(exact);
}

static Product factorise(Value root) {
  Product product;
  SmallVector<Value> open = {root};
  while (!open.empty()) {
    Value value = open.pop_back_val();
    Operation *op =
        value == root || hasOneReader(value) ? value.getDefiningOp() : nullptr;
    if (optional<double> constant = findConstant(value)) {
      product.coefficient *= *constant;
    } else if (isa_and_present<core::MulOp>(op)) {
      llvm::append_range(open, op->getOperands());
    } else if (optional<double> divisor = isa_and_present<core::DivOp>(op)
                                              ? findConstant(op->getOperand(1))
                                              : std::nullopt) {
      product.coefficient /= *divisor;
      open.push_back(op->getOperand(0));
    } else {
      product.factors.push_back(value);
    }
  }
  return product;
}

/// `value` without its constant factors, which go into `scale`.
static Value unscale(Value value, double &scale) {
  Product product = factorise(value);
  // Beyond these bounds it matters where the product overflows.
  double magnitude = std::abs(product.coefficient);
  if (product.factors.size() != 1 || !(magnitude > 1e-6 && magnitude < 1e6))
    return value;
  scale *= product.coefficient;
  return product.factors.front();
}

//===-- GELU --------------------------------------------------------------===//

/// `value` as a polynomial in `variable`. If that is null, the first tensor
/// that is no arithmetic becomes it.
static optional<Cubic> expand(Value value, Value &variable, int depth = 0) {
  constexpr int kDeepest = 6;
  if (optional<double> constant = findConstant(value))
    return Cubic{*constant};
  Operation *op = value.getDefiningOp();
  bool isArithmetic =
      isa_and_present<core::AddOp, core::MulOp, core::DivOp>(op);
  if (!variable && !isArithmetic)
    variable = value;
  if (value == variable)
    return Cubic{0, 1};
  if (!isArithmetic || depth == kDeepest)
    return std::nullopt;
  optional<Cubic> lhs = expand(op->getOperand(0), variable, depth + 1);
  optional<Cubic> rhs = expand(op->getOperand(1), variable, depth + 1);
  if (!lhs || !rhs)
    return std::nullopt;
  if (isa<core::DivOp>(op)) {
    if (*rhs != Cubic{rhs->front()})
      return std::nullopt;
    rhs->front() = 1 / rhs->front();
  }
  Cubic result = {};
  for (size_t i = 0; i < result.size(); ++i) {
    if (isa<core::AddOp>(op)) {
      result[i] = (*lhs)[i] + (*rhs)[i];
      continue;
    }
    for (size_t j = 0; j < result.size(); ++j)
      if (i + j < result.size())
        result[i + j] += (*lhs)[i] * (*rhs)[j];
      else if ((*lhs)[i] * (*rhs)[j] != 0)
        return std::nullopt;
  }
  return result;
}

static optional<Tensor> matchGelu(Value root) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  Product product = factorise(root);
  if (product.factors.size() != 2)
    return std::nullopt;
  auto isCubic = [&](Value value, Value &variable, double scale, Cubic wanted) {
    optional<Cubic> found = expand(value, variable);
    return found && std::ranges::equal(*found, wanted, [&](double a, double b) {
             return isNear(a * scale, b, root);
           });
  };
  for (int i : {0, 1}) {
    Value x = product.factors[i], curve;
    if (!isCubic(product.factors[1 - i], curve, product.coefficient,
                 {0.5, 0.5}))
      continue;
    if (auto erf = curve.getDefiningOp<core::ErfOp>();
        erf && isCubic(erf->getOperand(0), x, 1, {0, sqrt2 / 2}))
      return call("aten.gelu", wrap(x), "none");
    constexpr double slope = sqrt2 * inv_sqrtpi;
    if (auto tanh = curve.getDefiningOp<core::TanhOp>();
        tanh &&
        isCubic(tanh->getOperand(0), x, 1, {0, slope, 0, slope * 0.044715}))
      return call("aten.gelu", wrap(x), "tanh");
  }
  return std::nullopt;
}

//===-- Norms -------------------------------------------------------------===//

/// The sum behind a mean over trailing axes that is broadcast back over them.
static core::ReduceOp findMean(const Source &mean, RankedTensorType type) {
  if (!mean.is<core::DivOp>())
    return nullptr;
  Source total = mean.getOperand(0);
  auto sum = total.value.getDefiningOp<core::ReduceOp>();
  if (!sum || sum.getCombiner() != core::Combiner::Sum ||
      sum.getInput().getType() != type)
    return nullptr;
  int64_t first = getRank(total.value);
  ArrayRef<int64_t> trailing = type.getShape().drop_front(first);
  bool fits = llvm::equal(total.axes, llvm::seq(first)) &&
              llvm::equal(sum.getAxes(), llvm::seq(first, type.getRank())) &&
              ShapedType::isStaticShape(trailing) &&
              findConstant(mean.getOperand(1).value) ==
                  ShapedType::getNumElements(trailing);
  return fits ? sum : nullptr;
}

namespace {

struct Norm {
  Value input;
  bool isCentered = false;
  /// The first axis that it is over.
  int64_t first = 0;
  double eps = 0;
  Value weight, bias;
};

} // namespace

/// Matches `x / sqrt(mean(x * x) + eps)`, where `x` may be centered.
static optional<Norm> findStandardized(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<core::MulOp, core::DivOp>(op))
    return std::nullopt;
  RankedTensorType type = core::getTensorType(value);
  for (int i : llvm::seq(isa<core::MulOp>(op) ? 2 : 1)) {
    Value x = op->getOperand(i);
    Source spread(op->getOperand(1 - i));
    bool divides = isa<core::DivOp>(op);
    if (!divides && spread.is<core::DivOp>() &&
        findConstant(spread.getOperand(0).value) == 1) {
      spread = spread.getOperand(1);
      divides = true;
    }
    if (divides ? !spread.is<core::SqrtOp>() : !spread.is<core::RsqrtOp>())
      continue;
    Source padded = spread.getOperand(0);
    for (int j : llvm::seq(padded.is<core::AddOp>() ? 2 : 0)) {
      core::ReduceOp sum = findMean(padded.getOperand(j), type);
      optional<double> eps = findConstant(padded.getOperand(1 - j).value);
      auto square = sum ? sum.getInput().getDefiningOp<core::MulOp>() : nullptr;
      if (!eps || !square || square->getOperand(0) != x ||
          square->getOperand(1) != x)
        continue;
      Norm norm{.input = x, .first = getRank(sum), .eps = *eps};
      if (auto difference = x.getDefiningOp<core::SubOp>()) {
        core::ReduceOp mean = findMean(Source(difference->getOperand(1)), type);
        norm.isCentered = mean && mean.getAxes() == sum.getAxes() &&
                          mean.getInput() == difference->getOperand(0);
        norm.input = norm.isCentered ? difference->getOperand(0) : x;
      }
      return norm;
    }
  }
  return std::nullopt;
}

/// Matches `Op` of what `inner` matches and a tensor over the norm's axes.
template <typename Op>
static optional<Norm> findAffine(Value value, Value Norm::*parameter,
                                 function_ref<optional<Norm>(Value)> inner) {
  auto op = value.getDefiningOp<Op>();
  for (int i : llvm::seq(op ? 2 : 0)) {
    optional<Norm> norm = hasOneReader(op->getOperand(i))
                              ? inner(op->getOperand(i))
                              : std::nullopt;
    if (!norm)
      continue;
    Source other(op->getOperand(1 - i));
    RankedTensorType type = core::getTensorType(value);
    if (llvm::equal(other.axes, llvm::seq(norm->first, type.getRank())) &&
        core::getTensorType(other.value).getShape() ==
            type.getShape().drop_front(norm->first)) {
      (*norm).*parameter = other.value;
      return norm;
    }
  }
  return inner(value);
}

static optional<Tensor> matchNorm(Value root) {
  optional<Norm> norm =
      findAffine<core::AddOp>(root, &Norm::bias, [](Value value) {
        return findAffine<core::MulOp>(value, &Norm::weight, findStandardized);
      });
  if (!norm || (norm->bias && !norm->isCentered))
    return std::nullopt;
  auto orNone = [](Value value) {
    return value ? Operand(wrap(value)) : Operand();
  };
  Tensor x = wrap(norm->input);
  Shape shape(x.shape().begin() + norm->first, x.shape().end());
  if (!norm->isCentered)
    return call("aten.rms_norm", x, shape, orNone(norm->weight), norm->eps);
  return call("aten.layer_norm", x, shape, orNone(norm->weight),
              orNone(norm->bias), norm->eps);
}

//===-- Softmax -----------------------------------------------------------===//

namespace {

/// Looks through the casts to and from half precision around each op, if the
/// result of `root` is rounded so too.
class Unround {
public:
  explicit Unround(Operation *root) {
    if (root->hasOneUse() && isa<core::CastOp>(*root->user_begin()))
      half = getElementTypeOrSelf(root->user_begin()->getResult(0));
  }
  Value operator()(Value value) const {
    while (rounds(value))
      value = value.getDefiningOp()->getOperand(0);
    return value;
  }
  Source operator()(Source source) const {
    while (rounds(source.value))
      source = source.getOperand(0);
    return source;
  }

private:
  bool rounds(Value value) const {
    auto cast = value.getDefiningOp<core::CastOp>();
    if (!cast || !isa_and_present<Float16Type, BFloat16Type>(half))
      return false;
    Type from = getElementTypeOrSelf(cast.getInput());
    Type to = getElementTypeOrSelf(value);
    return (from == half && to.isF32()) || (from.isF32() && to == half);
  }

  Type half;
};

} // namespace

/// The reduction of one axis that `total` is broadcast back over.
static core::ReduceOp findReduction(const Source &total,
                                    core::Combiner combiner) {
  auto op = total.value.getDefiningOp<core::ReduceOp>();
  if (!op || op.getCombiner() != combiner || op.getAxes().size() != 1)
    return nullptr;
  auto kept = llvm::to_vector(llvm::seq(getRank(op.getInput())));
  llvm::erase(kept, op.getAxes().front());
  return total.axes == kept ? op : nullptr;
}

/// Matches `exp(s) / sum(exp(s))` and `s - log(sum(exp(s)))`, where `s` is
/// `x - max(x)`.
static optional<Tensor> matchSoftmax(Operation *root) {
  bool isLog = isa<core::SubOp>(root);
  if (!isLog && !isa<core::DivOp>(root))
    return std::nullopt;
  Unround unround(root);
  Source total = unround(Source(root->getOperand(1)));
  if (isLog && !total.is<core::LogOp>())
    return std::nullopt;
  core::ReduceOp sum = findReduction(
      isLog ? unround(total.getOperand(0)) : total, core::Combiner::Sum);
  auto weights =
      sum ? unround(sum.getInput()).getDefiningOp<core::ExpOp>() : nullptr;
  if (!weights)
    return std::nullopt;
  Value shifted = unround(weights->getOperand(0));
  if (!shifted.getDefiningOp<core::SubOp>() ||
      unround(root->getOperand(0)) != (isLog ? shifted : Value(weights)))
    return std::nullopt;
  Value x = shifted.getDefiningOp()->getOperand(0);
  core::ReduceOp peak =
      findReduction(unround(Source(shifted.getDefiningOp()->getOperand(1))),
                    core::Combiner::Max);
  if (!peak || unround(peak.getInput()) != unround(x) ||
      peak.getAxes() != sum.getAxes())
    return std::nullopt;
  int64_t axis = sum.getAxes().front();
  return isLog ? onnx::logSoftmax(wrap(x), axis)
               : call("aten.softmax.int", wrap(x), axis);
}

//===-- Attention ---------------------------------------------------------===//

/// `x` as it was before `select(x != x, 0, x)`, or null.
static Value findZeroedNan(Value value) {
  auto choice = value.getDefiningOp<core::SelectOp>();
  if (!choice)
    return nullptr;
  Value x = choice.getOnFalse();
  auto test = choice.getCondition().getDefiningOp<core::NeOp>();
  auto isPart = [&](Operation *user) {
    return user == choice || user == test || isa<core::DimOp>(user);
  };
  bool fits = test && test->getOperand(0) == x && test->getOperand(1) == x &&
              findConstant(choice.getOnTrue()) == 0 &&
              llvm::all_of(x.getUsers(), isPart);
  return fits ? x : nullptr;
}

/// `value` before the ops that only restate its sizes.
static Value unrefine(Value value) {
  while (value.getDefiningOp<core::RefineOp>() && hasOneReader(value))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static optional<Tensor> matchAttention(core::MatmulOp root) {
  Value weights = unrefine(root.getLhs()), zeroed = findZeroedNan(weights);
  auto softmax = (zeroed ? zeroed : weights).getDefiningOp<core::CompositeOp>();
  int64_t last = getRank(root) - 1;
  if (!hasOneReader(weights) || !softmax || softmax.getName() != "softmax" ||
      softmax.getParameters().get("axes") !=
          DenseI64ArrayAttr::get(root.getContext(), {last}))
    return std::nullopt;

  double scale = 1;
  auto findProduct = [&](Value scores) -> core::MatmulOp {
    scale = 1;
    scores = unrefine(scores);
    if (!hasOneReader(scores))
      return nullptr;
    scores = unrefine(unscale(scores, scale));
    return hasOneReader(scores) ? scores.getDefiningOp<core::MatmulOp>()
                                : nullptr;
  };
  Value scores = softmax.getInputs().front(), bias;
  core::MatmulOp product = findProduct(scores);
  if (auto sum = scores.getDefiningOp<core::AddOp>();
      sum && hasOneReader(scores))
    for (int i = 0; i < 2 && !product; ++i) {
      product = findProduct(sum->getOperand(i));
      bias = sum->getOperand(1 - i);
    }
  if (!product)
    return std::nullopt;

  // All have the same batch axes, and here they get the same symbols.
  Shape shape = wrap(product).shape();
  auto asMatrices = [&](Value value, const Size &rows, const Size &columns) {
    Shape sizes = shape;
    sizes[last - 1] = rows;
    sizes[last] = columns;
    return refine(wrap(value), sizes);
  };
  Value lhs = unscale(product.getLhs(), scale);
  Value rhs = unscale(product.getRhs(), scale);
  Tensor query = wrap(lhs), value = wrap(root.getRhs());
  for (int64_t axis : llvm::seq(last))
    shape[axis] = query.size(axis);
  shape[last] = value.size(last - 1);
  return attendAsSpelt(
      query,
      swapAxes(asMatrices(rhs, query.size(last), shape[last]), last - 1, last),
      asMatrices(root.getRhs(), shape[last], value.size(last)),
      bias ? optional(refine(wrap(bias), shape)) : std::nullopt, scale,
      zeroed ? LostRows::Zero : LostRows::Nan);
}

//===-- The pass ----------------------------------------------------------===//

using Match = optional<Tensor> (*)(Operation *);

static optional<Tensor> matchLayer(Operation *op) {
  // Half precision is rounded after every op, which a definition would not do.
  if (!isa<core::MatmulOp, core::AddOp, core::MulOp, core::DivOp>(op) ||
      !isa<Float32Type, Float64Type>(getElementTypeOrSelf(op->getResult(0))))
    return std::nullopt;
  if (auto product = dyn_cast<core::MatmulOp>(op))
    return matchAttention(product);
  if (optional<Tensor> norm = matchNorm(op->getResult(0)))
    return norm;
  return matchGelu(op->getResult(0));
}

static void replaceIfKnown(Operation *op, Match match) {
  Block block;
  Emitter emitter(block, op->getLoc(), {.strictShapes = true});
  try {
    optional<Tensor> result = match(op);
    Value value = result ? emitter.getValue(*result) : nullptr;
    if (!value || value.getType() != op->getResult(0).getType())
      return;
    op->getBlock()->getOperations().splice(op->getIterator(),
                                           block.getOperations());
    op->getResult(0).replaceAllUsesWith(value);
  } catch (const Rejection &) {
    // The definition takes less than the small ops do, so they stay.
    return;
  }
}

/// From the end, so that the largest pattern wins. What it leaves dead goes at
/// once, and so counts as no reader.
static void recognise(Block &block, Match match) {
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (!isOpTriviallyDead(op))
      replaceIfKnown(op, match);
    if (isOpTriviallyDead(op))
      op->erase();
    else if (!isa<core::CompositeOp>(op))
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          recognise(inner, match);
  }
}

namespace {

struct RecognisePatterns final
    : PassWrapper<RecognisePatterns, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RecognisePatterns)

  StringRef getName() const override { return "RecognisePatterns"; }
  StringRef getArgument() const override { return "core-recognise-patterns"; }
  StringRef getDescription() const override {
    return "Make composites of GELU, norms, softmax and attention in small ops";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    Emitter::registerDialects(registry);
  }

  void runOnOperation() override {
    // Attention holds a softmax.
    for (Match match : {matchSoftmax, matchLayer})
      for (Block &block : getOperation())
        recognise(block, match);
  }
};

} // namespace

std::unique_ptr<Pass> createRecognisePatternsPass() {
  return std::make_unique<RecognisePatterns>();
}

} // namespace taper::ops
