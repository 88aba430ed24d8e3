#include "compiler/Codegen/Common/SizeAnalysis.h"

#include "compiler/Core/Core.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace taper::codegen {

static bool holdsSize(Value value) {
  return value.getType().isIndex() || value.getType().isSignlessInteger(64);
}

SizeAnalysis::SizeAnalysis(Block &body) {
  for (BlockArgument argument : body.getArguments()) {
    if (holdsSize(argument))
      scalars[argument] = addSymbol(argument, std::nullopt);
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type)
      continue;
    Shape shape;
    for (auto [axis, size] : llvm::enumerate(type.getShape()))
      shape.push_back(ShapedType::isStatic(size) ? Size(size)
                                                 : addSymbol(argument, axis));
    setShape(argument, std::move(shape));
  }
  for (Operation &op : body)
    visit(&op);
}

void SizeAnalysis::setShape(Value tensor, Shape shape) {
  shapes[tensor] = &storage.emplace_back(std::move(shape));
}

Size SizeAnalysis::addSymbol(Value value, std::optional<int64_t> axis) {
  Size symbol =
      axis ? Size::symbol() : Size::symbol(std::nullopt, std::nullopt);
  sources.push_back({symbol, value, axis});
  return symbol;
}

const SizeAnalysis::Source &SizeAnalysis::sourceOf(const Size &symbol) const {
  return *llvm::find_if(sources, [&](const Source &source) {
    return source.symbol.equals(symbol);
  });
}

Shape SizeAnalysis::sizesOf(ArrayRef<int64_t> fixed, ValueRange dynamic) const {
  Shape sizes;
  size_t next = 0;
  for (int64_t size : fixed)
    sizes.push_back(ShapedType::isStatic(size) ? Size(size)
                                               : sizeOf(dynamic[next++]));
  return sizes;
}

void SizeAnalysis::visit(Operation *op) {
  for (Value result : op->getResults()) {
    if (holdsSize(result)) {
      Size size = analyseScalar(result);
      scalars[result] = size;
    }
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type)
      continue;
    if (std::optional<ValueRange> stated = core::getSizeOperands(op)) {
      setShape(result, sizesOf(type.getShape(), *stated));
      continue;
    }
    // The only composite that is left is attention.
    if (isa<core::CompositeOp>(op)) {
      Shape shape = shapeOf(op->getOperand(0));
      shape.back() = shapeOf(op->getOperand(2)).back();
      setShape(result, std::move(shape));
      continue;
    }
    Shape shape(type.getShape().begin(), type.getShape().end());
    for (int64_t axis : llvm::seq(type.getRank()))
      if (type.isDynamicDim(axis)) {
        core::AxisRef source = *core::getSizeSource(op, axis);
        shape[axis] = shapeOf(source.tensor)[source.axis];
      }
    setShape(result, std::move(shape));
  }
}

Size SizeAnalysis::analyseScalar(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (APInt constant; matchPattern(scalar, m_ConstantInt(&constant)))
    return constant.getSExtValue();
  if (auto dim = dyn_cast<core::DimOp>(op))
    return shapeOf(dim.getInput())[dim.getAxis()];
  if (!op->getNumOperands() || !llvm::all_of(op->getOperands(), holdsSize))
    return addSymbol(scalar, std::nullopt);

  Size lhs = sizeOf(op->getOperands().front());
  Size rhs = sizeOf(op->getOperands().back());
  if (isa<arith::IndexCastOp>(op))
    return lhs;
  if (isa<arith::AddIOp>(op))
    return lhs + rhs;
  if (isa<arith::SubIOp>(op))
    return lhs - rhs;
  if (isa<arith::MulIOp>(op))
    return lhs * rhs;
  if (isa<arith::MinSIOp>(op))
    return min(lhs, rhs);
  if (isa<arith::MaxSIOp>(op))
    return max(lhs, rhs);
  if (rhs.isNonNegative() || rhs.isConstant()) {
    bool roundsDown = lhs.isNonNegative() && rhs.isNonNegative();
    if (isa<arith::FloorDivSIOp>(op) ||
        (roundsDown && isa<arith::DivSIOp, arith::DivUIOp>(op)))
      return floorDiv(lhs, rhs);
    if (isa<arith::CeilDivSIOp>(op))
      return ceilDiv(lhs, rhs);
    if (roundsDown && isa<arith::RemSIOp, arith::RemUIOp>(op))
      return mod(lhs, rhs);
  }
  return addSymbol(scalar, std::nullopt);
}

int64_t estimate(const Size &size, int64_t each) {
  Size value = size.substitute([&](const Size &) { return Size(each); });
  return std::max<int64_t>(value.constantTerm(), 1);
}

} // namespace taper::codegen
