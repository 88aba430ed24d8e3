#include "compiler/Ops/ArgumentSizes.h"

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

void bindArgumentSizes(Block &body, ArrayRef<std::string> names,
                       Bindings &bindings) {
  std::vector<Equation> open;
  for (auto bind : body.getOps<torch::BindSymbolicShapeOp>()) {
    auto argument = dyn_cast<BlockArgument>(Value(bind.getTensor()));
    if (!argument)
      continue;
    for (int64_t axis : llvm::seq(bind.getShapeExpressions().getNumResults()))
      open.push_back({bind, axis,
                      "dim " + std::to_string(axis) + " of argument " +
                          names[argument.getArgNumber()]});
  }
  // A size that no order solves stays a symbol of its own.
  Solver solver(bindings);
  while (std::erase_if(
      open, [&](const Equation &equation) { return solver.apply(equation); })) {
  }
}

} // namespace taper::ops
