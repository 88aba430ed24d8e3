#include "compiler/Export/Tosa/Prepare.h"

#include "compiler/Core/Evaluate.h"
#include "compiler/Core/Expansions/Expansions.h"
#include "compiler/Core/Origin.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <set>

using namespace mlir;

namespace taper::lowering {

using core::Combiner;

//===-- Constants ---------------------------------------------------------===//

bool isNarrowed(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() || element.isInteger(64) || element.isF64();
}

static DenseElementsAttr toAttribute(const core::Array &array) {
  SmallVector<Attribute> values;
  for (core::Element element : array.data)
    values.push_back(element.toAttribute(array.element));
  return DenseElementsAttr::get(
      RankedTensorType::get(array.shape, array.element), values);
}

/// The extremes stand for "no limit", so they stay extremes.
static bool narrow(core::Array &array) {
  Type to = getStoredType(array.element);
  for (core::Element &element : array.data) {
    int64_t value = element.integer();
    if (array.element.isInteger(64) && !llvm::isInt<32>(value)) {
      if (value != INT64_MIN && value != INT64_MAX)
        return false;
      element = core::Element::ofInteger(value < 0 ? INT32_MIN : INT32_MAX, to);
    } else {
      element = core::computeCast(element, array.element, to);
    }
  }
  array.element = to;
  return true;
}

ElementsAttr convertConstant(ElementsAttr value) {
  Type element = getStoredType(value.getElementType());
  if (element == value.getElementType())
    return value;
  ShapedType type = value.getShapedType().clone(element);
  auto weight = dyn_cast<DenseResourceElementsAttr>(value);
  if (weight &&
      (!isNarrowed(value.getType()) || !weight.getRawHandle().getBlob()))
    return DenseResourceElementsAttr::get(type, weight.getRawHandle());
  std::optional<core::Array> array = core::Array::of(value);
  if (!array || !narrow(*array))
    return {};
  if (!weight)
    return toAttribute(*array);
  AsmResourceBlob blob =
      HeapAsmResourceBlob::allocate(4 * array->data.size(), 4);
  for (auto [index, each] : llvm::enumerate(array->data))
    each.store(&blob.getMutableData()[4 * index], element);
  return DenseResourceElementsAttr::get(type, weight.getRawHandle().getKey(),
                                        std::move(blob));
}

static bool isStatic(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return !tensor || tensor.hasStaticShape();
}

static bool isStaticCore(Operation *op) {
  return isa_and_present<core::CoreDialect>(op->getDialect()) &&
         op->getNumResults() == 1 &&
         llvm::all_of(op->getOperandTypes(), isStatic) &&
         isStatic(op->getResult(0).getType());
}

static bool holdsF64(Type type) { return getElementTypeOrSelf(type).isF64(); }

/// Definitions compute ranges and sampling grids in f64. Where those depend on
/// no argument and no weight, only their rounded values need be exported.
static void evaluateF64(Block &body) {
  SetVector<Operation *> literal;
  DenseSet<Operation *> needed;
  auto isExit = [](Operation *op) {
    return llvm::any_of(op->getOperandTypes(), holdsF64) &&
           !holdsF64(op->getResult(0).getType());
  };
  for (Operation &op : body) {
    auto constant = dyn_cast<core::ConstantOp>(op);
    if (constant ? isa<DenseElementsAttr>(constant.getValue())
                 : isStaticCore(&op) && core::canEvaluate(&op) &&
                       llvm::all_of(op.getOperands(), [&](Value operand) {
                         return literal.contains(operand.getDefiningOp());
                       }))
      literal.insert(&op);
  }
  for (Operation *op : llvm::reverse(literal))
    if (isExit(op) || needed.contains(op)) {
      needed.insert(op);
      for (Value operand : op->getOperands())
        needed.insert(operand.getDefiningOp());
    }

  DenseMap<Value, core::Array> arrays;
  for (Operation *op : literal) {
    if (!needed.contains(op))
      continue;
    SmallVector<const core::Array *> operands;
    for (Value operand : op->getOperands())
      operands.push_back(&arrays.find(operand)->second);
    auto constant = dyn_cast<core::ConstantOp>(op);
    core::Array array = constant ? *core::Array::of(constant.getValue())
                                 : core::evaluate(op, operands);
    Value result = op->getResult(0);
    if (isExit(op)) {
      OpBuilder builder(op);
      result = core::ConstantOp::create(builder, op->getLoc(), result.getType(),
                                        ElementsAttr(toAttribute(array)));
      op->getResult(0).replaceAllUsesWith(result);
    }
    arrays[result] = std::move(array);
  }
}

//===-- Expansion ---------------------------------------------------------===//

static bool hasPool(core::WindowReduceOp op) {
  if (op.getWindow().size() != 2 || op.getCombiner() == Combiner::Min)
    return false;
  for (auto [i, window] : llvm::enumerate(op.getWindow()))
    if (op.getDilations()[i] != 1 || op.getLow()[i] >= window ||
        op.getHigh()[i] >= window)
      return false;
  return true;
}

/// Null for an op that is lowered as it is.
static Value expand(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || type.getNumElements() == 0)
    return {};
  if (Value result = core::expandEmptyOperands(op))
    return result;
  if (Value result = core::expandToPlane(op))
    return result;
  bool isFloat = isa<FloatType>(type.getElementType());
  if (auto convolution = dyn_cast<core::ConvolutionOp>(op);
      convolution && isFloat) {
    bool isDepthwise =
        type.getRank() == 4 && getShape(convolution.getFilter())[1] == 1;
    return isDepthwise ? Value() : core::expandGroups(op);
  }
  if (auto reduce = dyn_cast<core::ReduceOp>(op);
      reduce && (isFloat || reduce.getCombiner() != Combiner::Product))
    return {};
  if (auto window = dyn_cast<core::WindowReduceOp>(op);
      window && isFloat && hasPool(window))
    return {};
  if (isa<core::MatmulOp>(op) && isFloat)
    return {};
  if (Value result = core::expandStructure(op))
    return result;
  return core::expandFunction(op);
}

static void expandAll(Block &body) {
  for (Operation *op = &body.front(); op;) {
    Operation *before = op->getPrevNode();
    Value result = isStaticCore(op) ? expand(op) : Value();
    if (!result) {
      op = op->getNextNode();
      continue;
    }
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
    op = before ? before->getNextNode() : &body.front();
  }
}

static void eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// TOSA cannot fail. A check that always does stays, to be reported.
static void eraseChecks(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (auto guard = dyn_cast<core::GuardOp>(op))
      guard.replaceAllUsesWith(guard.getInput());
    if (auto check = dyn_cast<core::AssertOp>(op);
        check && !matchPattern(check.getCondition(), m_Zero()))
      check.erase();
  }
}

//===-- Obstacles ---------------------------------------------------------===//

std::string getArgumentName(BlockArgument argument) {
  auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  unsigned index = argument.getArgNumber();
  auto name = function.getArgAttrOfType<StringAttr>(index, core::kNameAttr);
  return name ? "'" + name.str() + "'" : std::to_string(index);
}

static std::string findObstacle(Type type, bool narrowF64) {
  Type element = getElementTypeOrSelf(type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor ? !core::isTensorOf(type, core::AnyKind)
             : !type.isIntOrIndexOrFloat())
    return "its type is not one of core's";
  if (tensor)
    for (auto [axis, size] : llvm::enumerate(tensor.getShape())) {
      if (ShapedType::isDynamic(size))
        return "axis " + std::to_string(axis) +
               " has a dynamic size, and the export needs static sizes";
      if (size == 0)
        return "TOSA has no tensors without elements";
    }
  if (element.isF64() && !narrowF64)
    return "TOSA has no f64; the option narrow_f64 computes it in f32";
  if (element.isUnsignedInteger(32) || element.isUnsignedInteger(64))
    return "TOSA has no unsigned integers of 32 or 64 bits";
  return {};
}

static std::string findObstacle(Operation &op, bool narrowF64) {
  if (auto check = dyn_cast<core::AssertOp>(op))
    return "a check always fails: " + check.getMessage().str();
  for (Type type : op.getResultTypes())
    if (std::string found = findObstacle(type, narrowF64); !found.empty())
      return found;
  if (auto constant = dyn_cast<core::ConstantOp>(op))
    return convertConstant(constant.getValue())
               ? ""
               : "a constant does not fit in TOSA's 32-bit integers";
  if (IntegerAttr integer; matchPattern(&op, m_Constant(&integer)))
    return integer.getValue().isSignedIntN(32)
               ? ""
               : "a constant does not fit in TOSA's 32-bit integers";
  if (FloatAttr real; matchPattern(&op, m_Constant(&real)))
    return {};
  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    return callee.isExternal() ? "" : "TOSA has no calls; inline the function";
  }
  if (isa<core::RemOp>(op))
    return "TOSA has no remainder of floats";
  if (isa<func::ReturnOp>(op))
    return {};
  if (!isa_and_present<core::CoreDialect>(op.getDialect()) ||
      isa<core::DimOp>(op))
    return "TOSA has no counterpart of " + op.getName().getStringRef().str();
  if (isa<core::SliceOp, core::PadOp>(op) &&
      llvm::any_of(op.getOperandTypes(), llvm::IsaPred<IndexType>))
    return "TOSA needs offsets that are known when exporting";
  return {};
}

/// Names only where each obstacle arises, and not all that it flows into.
static std::vector<std::string> findObstacles(Block &body, bool narrowF64) {
  SetVector<std::string, std::vector<std::string>, std::set<std::string>> lines;
  auto isBlocked = [&](Type type) {
    return !findObstacle(type, narrowF64).empty();
  };
  for (BlockArgument argument : body.getArguments())
    if (isBlocked(argument.getType()))
      lines.insert("argument " + getArgumentName(argument) + ": " +
                   findObstacle(argument.getType(), narrowF64));
  bool isDynamic = !llvm::all_of(body.getArgumentTypes(), isStatic);
  for (Operation &op : body) {
    if (llvm::any_of(op.getOperandTypes(), isBlocked))
      continue;
    // Sizes computed from a dynamic one are no news.
    auto isSized = [](Type type) {
      return !isa<RankedTensorType>(type) || !isStatic(type);
    };
    if (isDynamic && llvm::any_of(op.getResultTypes(), isSized))
      continue;
    if (std::string found = findObstacle(op, narrowF64); !found.empty())
      lines.insert(core::Origin::of(op.getLoc()).describe(found));
  }
  return lines.takeVector();
}

std::vector<std::string> prepareForTosa(Block &body, bool narrowF64) {
  core::inlineComposites(body.getParentOp());
  eraseChecks(body);
  eraseDeadOps(body);
  evaluateF64(body);
  eraseDeadOps(body);
  expandAll(body);
  eraseDeadOps(body);
  return findObstacles(body, narrowF64);
}

} // namespace taper::lowering
