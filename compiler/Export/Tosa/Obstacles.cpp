#include "compiler/Core/Origin.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace mlir;

namespace taper::lowering {

std::string getArgumentName(BlockArgument argument) {
  auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  unsigned index = argument.getArgNumber();
  auto name = function.getArgAttrOfType<StringAttr>(index, core::kNameAttr);
  return name ? "'" + name.str() + "'" : std::to_string(index);
}

static bool isSingle(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return !tensor || tensor.getRank() == 0;
}

DenseSet<Operation *> findSizeOps(Block &body) {
  DenseSet<Operation *> found;
  auto isSize = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    // The sizes are an op's last operands.
    std::optional<ValueRange> sizes = core::getSizeOperands(user);
    return (found.contains(user) && isSingle(use.get().getType())) ||
           (sizes &&
            use.getOperandNumber() + sizes->size() >= user->getNumOperands());
  };
  // A block's own walk goes forwards, whatever the iterator.
  body.getParentOp()->walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](Operation *op) {
        if (op->getNumResults() == 1 && op->getNumRegions() == 0 &&
            isMemoryEffectFree(op) && llvm::all_of(op->getUses(), isSize))
          found.insert(op);
      });
  return found;
}

static bool onlyMoves(Operation *op) {
  return isa<core::FromScalarOp, core::ToScalarOp, core::BroadcastOp>(op);
}

/// Whether an f64 is used only after it is rounded to f32 or less.
static bool isOnlyRounded(Value value) {
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    if (auto cast = dyn_cast<core::CastOp>(user))
      return cast.getType().getElementType().isFloat() &&
             !cast.getType().getElementType().isF64();
    return onlyMoves(user) && isOnlyRounded(user->getResult(0));
  });
}

/// Whether an f32 can hold an f64, which a scalar often only is by its type.
static bool isWidened(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return false;
  if (auto literal = dyn_cast_or_null<DenseFPElementsAttr>(getConstant(op))) {
    double number = literal.getValues<double>()[0];
    return literal.isSplat() && double(float(number)) == number;
  }
  if (auto cast = dyn_cast<core::CastOp>(op)) {
    Type from = getElement(cast.getInput());
    return (from.isFloat() && !from.isF64()) || from.isInteger(1);
  }
  return onlyMoves(op) && isWidened(op->getOperand(0));
}

/// Whether a number loses no more in f32 than it does anyway.
static bool isHarmless(Value value) {
  if (auto spread = value.getDefiningOp<core::BroadcastOp>())
    return isSingle(spread.getInput().getType()) && isOnlyRounded(value);
  if (!isSingle(value.getType()) ||
      (isa<BlockArgument>(value) && isa<TensorType>(value.getType())))
    return false;
  return isWidened(value) || isOnlyRounded(value);
}

static std::string findObstacle(Value value, const Target &target) {
  Type type = value.getType(), element = getElementTypeOrSelf(type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor ? !core::isTensorOf(type, core::AnyKind)
             : !(type.isSignlessInteger(1) || type.isSignlessInteger(64) ||
                 type.isIndex() || type.isF64()))
    return "its type is not one of core's";
  if (tensor)
    for (auto [axis, size] : llvm::enumerate(tensor.getShape())) {
      if (isDynamic(size) && !target.hasDynamicSizes)
        return "axis " + std::to_string(axis) +
               " has a dynamic size, which needs the option level=none or "
               "version=1.1.draft";
      if (size == 0)
        return "TOSA has no tensors without elements";
    }
  if (element.isF64() && !target.narrowF64 && !isHarmless(value))
    return "TOSA has no f64; the option narrow_f64 computes it in f32";
  if (element.isUnsignedInteger(64))
    return "TOSA has no unsigned integers of 64 bits";
  return {};
}

/// TOSA wants the last window to end where the padded input does.
static bool slidesOverDynamicSize(Operation *op) {
  if (!isa<core::ConvolutionOp, core::WindowReduceOp>(op))
    return false;
  auto convolution = dyn_cast<core::ConvolutionOp>(op);
  if (convolution && !convolution.getFilter().getType().hasStaticShape())
    return true;
  for (int64_t axis : llvm::drop_begin(getAxes(op->getResult(0)))) {
    bool isOpen = isDynamic(getShape(op->getOperand(0))[axis]);
    if (isOpen != isDynamic(getShape(op->getResult(0))[axis]) ||
        (isOpen &&
         (!convolution || axis < 2 || convolution.getStrides()[axis - 2] != 1)))
      return true;
  }
  return false;
}

static std::string findObstacle(Operation &op, const Target &target) {
  StringRef name = op.getName().getStringRef();
  if (auto check = dyn_cast<core::AssertOp>(op))
    return "a check always fails: " + check.getMessage().str();
  for (Value result : op.getResults())
    if (std::string found = findObstacle(result, target); !found.empty())
      return found;
  if (ElementsAttr value = getConstant(&op))
    return target.check(value);
  if (auto iota = dyn_cast<core::IotaOp>(op);
      iota && getShape(iota)[0] > INT32_MAX)
    return "TOSA's 32-bit integers cannot count up to " +
           std::to_string(getShape(iota)[0]);
  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    return callee.isExternal() ? "" : "TOSA has no calls; inline the function";
  }
  if (llvm::is_contained({"scf.if", "scf.for", "scf.while"}, name))
    return target.hasControlFlow
               ? ""
               : name.str() + " needs TOSA's extension controlflow";
  if (op.hasTrait<OpTrait::IsTerminator>())
    return {};
  if (!isa_and_present<core::CoreDialect>(op.getDialect()))
    return "TOSA has no counterpart of " + name.str();
  if (isa<core::BitcastOp>(op))
    return "TOSA cannot reach the bits of a float";
  if (auto cast = dyn_cast<core::CastOp>(op);
      cast && getElement(cast.getInput()).isUnsignedInteger(32) &&
      getElement(cast).isInteger(64))
    return "a uint32 may not fit in an i32, so widening it needs TOSA's "
           "extension int64";
  if (auto pad = dyn_cast<core::PadOp>(op); pad && !pad.getLow().empty())
    return "TOSA needs padding that is known when exporting";
  if (auto slice = dyn_cast<core::SliceOp>(op);
      slice && !slice.getStarts().empty())
    return "TOSA cannot slice to a dynamic size";
  if (!hasCounterpart(&op) || slidesOverDynamicSize(&op))
    return "TOSA cannot state " + name.str() + " with these dynamic sizes";
  return {};
}

/// Names only where each obstacle arises, and not all that it flows into.
std::vector<std::string> findObstacles(Block &body, const Target &target) {
  SetVector<std::string, std::vector<std::string>, std::set<std::string>> lines;
  auto isBlocked = [&](Value value) {
    return !findObstacle(value, target).empty();
  };
  for (BlockArgument argument : body.getArguments())
    if (isBlocked(argument))
      lines.insert("argument " + getArgumentName(argument) + ": " +
                   findObstacle(argument, target));
  auto isOpen = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.hasStaticShape();
  };
  bool isNamed =
      !target.hasDynamicSizes && llvm::any_of(body.getArgumentTypes(), isOpen);
  DenseSet<Operation *> sizeOps = findSizeOps(body);
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    // Sizes computed from a dynamic one are no news.
    if (sizeOps.contains(op) ||
        (isNamed && llvm::any_of(op->getResultTypes(), isOpen)) ||
        llvm::any_of(op->getOperands(), isBlocked))
      return;
    if (std::string found = findObstacle(*op, target); !found.empty())
      lines.insert(core::Origin::of(op->getLoc()).describe(found));
  });
  return lines.takeVector();
}

} // namespace taper::lowering
