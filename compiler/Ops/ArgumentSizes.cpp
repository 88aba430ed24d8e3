#include "compiler/Ops/ArgumentSizes.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace taper::ops {

static Size toSize(AffineExpr expression, const Shape &symbols) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbols[symbol.getPosition()];
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (!binary)
    unsupported("a shape expression over dimensions");
  Size lhs = toSize(binary.getLHS(), symbols);
  Size rhs = toSize(binary.getRHS(), symbols);
  switch (binary.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::FloorDiv:
    return floorDiv(lhs, rhs);
  case AffineExprKind::CeilDiv:
    return ceilDiv(lhs, rhs);
  default:
    return mod(lhs, rhs);
  }
}

namespace {

/// One size of one argument, and what it is declared to be.
struct Equation {
  torch::BindSymbolicShapeOp bind;
  int64_t axis;
  /// "dim 0 of argument 'x'".
  std::string place;
};

class Solver {
public:
  explicit Solver(Bindings &bindings) : bindings(bindings) {}

  /// False if the equation must wait for other symbols.
  bool apply(Equation equation);

private:
  Size solve(const Equation &equation, torch::SymbolicIntOp symbol,
             const Size &actual, int64_t slope, const Size &offset);

  Bindings &bindings;
  /// The place that gave each symbol its value.
  DenseMap<Value, std::string> sources;
};

} // namespace

/// Solves `actual == slope * symbol + offset`.
Size Solver::solve(const Equation &equation, torch::SymbolicIntOp symbol,
                   const Size &actual, int64_t slope, const Size &offset) {
  // PyTorch traces as if sizes were at least 2, yet its programs serve 1.
  int64_t least = symbol.getMinVal() == 2 ? 1 : symbol.getMinVal();
  int64_t most = symbol.getMaxVal();
  Size value = floorDiv(actual - offset, slope);
  require(value * slope + offset == actual,
          "{0} has size {1}, but must be {2} more than a multiple of {3}",
          equation.place, actual, offset, slope);
  require(value >= least, "{0} has size {1}, but must be at least {2}",
          equation.place, actual, offset + Size(least) * slope);
  require(value <= most, "{0} has size {1}, but must be at most {2}",
          equation.place, actual, offset + Size(most) * slope);
  if (value.isConstant())
    return value;
  Emitter &emitter = Emitter::get();
  return emitter.wrapSize(emitter.getIndex(value), Size(least), Size(most));
}

bool Solver::apply(Equation equation) {
  AffineExpr expression =
      equation.bind.getShapeExpressions().getResult(equation.axis);
  Shape symbols;
  Value unknown;
  Size variable = Size::symbol();
  std::string source;
  for (auto [position, symbol] : llvm::enumerate(equation.bind.getSymbols())) {
    auto found = bindings.find(symbol);
    bool isKnown = found != bindings.end();
    symbols.push_back(isKnown ? found->second.getScalar().toInt() : variable);
    if (!expression.isFunctionOfSymbol(position))
      continue;
    if (isKnown && sources.contains(symbol))
      source = ", to agree with " + sources[symbol];
    if (isKnown)
      continue;
    if (unknown && unknown != symbol)
      return false;
    unknown = symbol;
  }

  Tensor tensor = bindings[equation.bind.getTensor()].getTensor();
  Size actual = tensor.size(equation.axis);
  Size expected = toSize(expression, symbols);
  if (unknown) {
    auto symbol = unknown.getDefiningOp<torch::SymbolicIntOp>();
    std::optional<Size> slope = expected.coefficientOf(variable);
    if (!symbol || !slope || slope->constant().value_or(0) <= 0)
      return false;
    Size value = solve(equation, symbol, actual, *slope->constant(),
                       expected.substitute(variable, 0));
    bindings[unknown] = value;
    sources[unknown] = equation.place;
    expected = expected.substitute(variable, value);
  } else {
    require(actual == expected, "{0} has size {1}, but must be {2}{3}",
            equation.place, actual, expected, source);
  }
  Shape shape = tensor.shape();
  if (!actual.isConstant())
    shape[equation.axis] = expected;
  bindings[equation.bind.getTensor()] = refine(tensor, shape);
  return true;
}

static std::string describeAxis(int64_t axis, const std::string &name) {
  return "dim " + std::to_string(axis) + " of argument " + name;
}

void bindArgumentSizes(Block &body, ArrayRef<std::string> names,
                       Bindings &bindings) {
  std::vector<Equation> open;
  for (auto bind : body.getOps<torch::BindSymbolicShapeOp>()) {
    auto argument = dyn_cast<BlockArgument>(Value(bind.getTensor()));
    if (!argument)
      continue;
    for (int64_t axis : llvm::seq(bind.getShapeExpressions().getNumResults()))
      open.push_back(
          {bind, axis, describeAxis(axis, names[argument.getArgNumber()])});
  }
  // A size that no order solves stays a symbol of its own.
  Solver solver(bindings);
  while (std::erase_if(
      open, [&](const Equation &equation) { return solver.apply(equation); })) {
  }
}

/// The first argument, and its axis, whose declared size holds `symbol`.
static std::pair<BlockArgument, int64_t> findAxis(Value symbol) {
  for (auto bind :
       symbol.getParentBlock()->getOps<torch::BindSymbolicShapeOp>()) {
    auto argument = dyn_cast<BlockArgument>(Value(bind.getTensor()));
    auto symbols = bind.getSymbols();
    size_t position = llvm::find(symbols, symbol) - symbols.begin();
    for (auto [axis, size] :
         llvm::enumerate(bind.getShapeExpressions().getResults()))
      if (argument && size.isFunctionOfSymbol(position))
        return {argument, axis};
  }
  return {};
}

void assertOnArguments(const Scalar &holds, Value condition,
                       std::string_view message, ArrayRef<std::string> names,
                       Bindings &bindings) {
  if (holds.isConstant())
    return require(holds, "{0}", message);
  Emitter &emitter = Emitter::get();
  SmallVector<Value> values;
  std::string text = emitter.formatMessage("{0}", {message}, values);
  auto add = [&](std::string_view format, std::string_view place,
                 const Scalar &value) {
    text += values.empty() ? ", but " : " and ";
    text += emitter.formatMessage(format, {place, value}, values);
  };
  SetVector<Value> sources;
  sources.insert(condition);
  for (size_t i = 0; i < sources.size(); ++i) {
    Value source = sources[i];
    if (!isa<torch::IntType, torch::FloatType, torch::BoolType>(
            source.getType()))
      continue;
    if (auto number = dyn_cast<BlockArgument>(source)) {
      if (!isa<torch::LoopOp>(number.getOwner()->getParentOp()))
        add("argument {0} is {1}", names[number.getArgNumber()],
            bindings[number].getScalar());
    } else if (!source.getDefiningOp<torch::SymbolicIntOp>()) {
      sources.insert_range(source.getDefiningOp()->getOperands());
    } else if (auto [tensor, axis] = findAxis(source); tensor) {
      add("{0} has size {1}", describeAxis(axis, names[tensor.getArgNumber()]),
          bindings[tensor].getTensor().size(axis));
    }
  }
  emitter.emitAssert(holds.toBool(), text, values);
}

} // namespace taper::ops
