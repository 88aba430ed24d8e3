#include "compiler/Export/Tosa/Prepare.h"
#include "compiler/Core/Choices.h"

#include "compiler/Core/Evaluate.h"
#include "compiler/Core/Expansions/Expansions.h"
#include "compiler/Export/Tosa/Analyses.h"
#include "compiler/Export/Tosa/TosaBuilder.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace taper::lowering {

using core::Combiner;

//===-- Types -------------------------------------------------------------===//

Type Target::getStored(Type element) const {
  MLIRContext *context = element.getContext();
  unsigned widest = hasInt64 ? 64 : 32;
  if (element.isIndex())
    return IntegerType::get(context, widest);
  if (auto integer = dyn_cast<IntegerType>(element))
    return IntegerType::get(context, std::min(integer.getWidth(), widest));
  return element.isF64() ? Float32Type::get(context) : element;
}

Type Target::getHeld(Type element) const {
  if (element.isInteger(8) || element.isInteger(16))
    return IntegerType::get(element.getContext(), 32);
  return getStored(element);
}

RankedTensorType Target::getBoundary(Type type) const {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return RankedTensorType::get(tensor ? tensor.getShape() : ArrayRef<int64_t>(),
                               getStored(getElementTypeOrSelf(type)));
}

bool Target::narrows(Type type) const {
  Type element = getElementTypeOrSelf(type);
  return element.isF64() ||
         (!hasInt64 && (element.isIndex() || element.isInteger(64)));
}

//===-- Constants ---------------------------------------------------------===//

ElementsAttr getConstant(Operation *op) {
  TypedAttr value;
  if (!op->hasTrait<OpTrait::ConstantLike>() ||
      !matchPattern(op, m_Constant(&value)))
    return {};
  Type type = value.getType();
  if (auto index = dyn_cast<IntegerAttr>(value); index && type.isIndex())
    value = Builder(op).getI64IntegerAttr(index.getInt());
  if (isa<IntegerAttr, FloatAttr>(value))
    return DenseElementsAttr::get(RankedTensorType::get({}, value.getType()),
                                  Attribute(value));
  return dyn_cast<ElementsAttr>(value);
}

static DenseElementsAttr toAttribute(const core::Array &array) {
  SmallVector<Attribute> values;
  for (core::Element element : array.data)
    values.push_back(element.toAttribute(array.element));
  return DenseElementsAttr::get(
      RankedTensorType::get(array.shape, array.element), values);
}

ElementsAttr shrinkSplat(ElementsAttr value) {
  auto splat = dyn_cast<SplatElementsAttr>(value);
  return splat ? splat.resizeSplat(splat.getType().clone(ArrayRef<int64_t>()))
               : value;
}

std::string Target::check(ElementsAttr value) const {
  Type element = value.getElementType();
  if (auto weight = dyn_cast<DenseResourceElementsAttr>(value)) {
    if (!weight.getRawHandle().getBlob())
      return {};
    int64_t bytes = weight.getData().size();
    if (bytes / core::getByteWidth(element) < value.getNumElements())
      return llvm::formatv("the weight '{0}' has only {1} bytes for {2}",
                           weight.getRawHandle().getKey(), bytes,
                           value.getType());
  }
  if (element.isFloat() || !narrows(element))
    return {};
  std::optional<core::Array> array = core::Array::of(shrinkSplat(value));
  if (!array)
    return "the values of a constant cannot be read";
  for (core::Element each : array->data)
    if (int64_t number = each.integer();
        !llvm::isInt<32>(number) && number != INT64_MIN && number != INT64_MAX)
      return "a constant does not fit in TOSA's 32-bit integers: " +
             std::to_string(number);
  return {};
}

/// The extremes stand for "no limit", so they stay extremes.
static void narrow(core::Array &array, Type to) {
  for (core::Element &element : array.data)
    element =
        array.element.isInteger(64) && to.isInteger(32)
            ? core::Element::ofInteger(
                  std::clamp<int64_t>(element.integer(), INT32_MIN, INT32_MAX),
                  to)
            : core::computeCast(element, array.element, to);
  array.element = to;
}

ElementsAttr Target::convert(ElementsAttr value) const {
  Type element = getStored(value.getElementType());
  if (element == value.getElementType())
    return value;
  ShapedType type = value.getShapedType().clone(element);
  auto weight = dyn_cast<DenseResourceElementsAttr>(value);
  if (weight && (!narrows(value.getType()) || !weight.getRawHandle().getBlob()))
    return DenseResourceElementsAttr::get(type, weight.getRawHandle());
  std::optional<core::Array> array = core::Array::of(value);
  if (!array)
    return value;
  narrow(*array, element);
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

/// Definitions compute ranges and sampling grids in f64, and programs overflow
/// 32 bits on the way to a float. Where those depend on no argument and no
/// weight, only the final values need be exported.
static void evaluateWide(Block &body, const Target &target) {
  constexpr int64_t kMostElements = 1 << 22;
  Ranges ranges(body, target);
  auto isWide = [&](Value value) {
    return target.narrows(value.getType()) &&
           (getElementTypeOrSelf(value).isF64() || !ranges.fits(value));
  };
  SetVector<Operation *> literal;
  DenseSet<Operation *> needed;
  DenseSet<Operation *> exits;
  body.walk([&](Operation *op) {
    if (!isStaticCore(op) || !isa<TensorType>(op->getResult(0).getType()) ||
        multiply(getShape(op->getResult(0))) > kMostElements)
      return;
    if (llvm::any_of(op->getOperands(), isWide) && !isWide(op->getResult(0)))
      exits.insert(op);
    auto constant = dyn_cast<core::ConstantOp>(op);
    if (constant ? isa<DenseElementsAttr>(constant.getValue())
                 : core::canEvaluate(op) &&
                       llvm::all_of(op->getOperands(), [&](Value operand) {
                         return literal.contains(operand.getDefiningOp());
                       }))
      literal.insert(op);
  });
  for (Operation *op : llvm::reverse(literal))
    if (exits.contains(op) || needed.contains(op)) {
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
    if (exits.contains(op)) {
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

bool hasCounterpart(Operation *op) {
  Type element = getElementTypeOrSelf(op->getResult(0));
  bool isFloat = element.isFloat();
  if (auto convolution = dyn_cast<core::ConvolutionOp>(op)) {
    ArrayRef<int64_t> filter = getShape(convolution.getFilter());
    bool isDepthwise = filter.size() == 4 && filter[1] == 1;
    return isFloat && filter.size() > 3 &&
           (isDepthwise || convolution.getGroups() == 1);
  }
  if (auto reduce = dyn_cast<core::ReduceOp>(op))
    return isFloat || reduce.getCombiner() != Combiner::Product;
  if (auto window = dyn_cast<core::WindowReduceOp>(op))
    return isFloat && hasPool(window);
  if (auto pad = dyn_cast<core::PadOp>(op))
    return pad.getMode() == core::PadMode::Constant;
  if (isa<core::MatmulOp>(op))
    return isFloat;
  return op->hasAttr(core::kDistinctAttr) ||
         !isa<core::ScatterOp, core::ScanOp, core::ArgsortOp>(op);
}

/// Whether the only dynamic size is that of a first axis which `op` repeats.
static bool isBatched(Operation *op) {
  Value x = op->getOperand(0), result = op->getResult(0);
  auto isBatch = [](Value value) {
    auto tensor = dyn_cast<RankedTensorType>(value.getType());
    return tensor && tensor.getNumDynamicDims() == 1 && tensor.isDynamicDim(0);
  };
  if (!isBatch(x) || !isBatch(result))
    return false;
  if (auto scan = dyn_cast<core::ScanOp>(op))
    return scan.getAxis() != 0;
  if (isa<core::PadOp>(op))
    return getSizeKey(x, 0) == getSizeKey(result, 0);
  if (auto convolution = dyn_cast<core::ConvolutionOp>(op))
    return isStatic(convolution.getFilter().getType());
  if (auto matmul = dyn_cast<core::MatmulOp>(op))
    return isStatic(matmul.getRhs().getType()) || isBatch(matmul.getRhs());
  return isa<core::WindowReduceOp, core::ReduceOp>(op);
}

/// Null for an op that is lowered as it is, or not at all.
static Value expand(Operation *op, const Target &target) {
  if (!isa_and_present<core::CoreDialect>(op->getDialect()))
    return core::expandScalar(op);
  if (op->getNumResults() != 1 || op->getNumOperands() == 0)
    return {};
  if (auto dim = dyn_cast<core::DimOp>(op)) {
    int64_t size = getShape(dim.getInput())[dim.getAxis()];
    OpBuilder builder(op);
    return isDynamic(size)
               ? Value()
               : arith::ConstantIndexOp::create(builder, op->getLoc(), size);
  }
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || llvm::is_contained(type.getShape(), 0))
    return {};
  if (Value result = isStaticCore(op) ? core::expandEmptyOperands(op) : Value())
    return result;
  if (Value result = target.hasInt64 ? core::expandWideCast(op) : Value())
    return result;
  for (auto expansion :
       {core::expandOffsets, core::expandIntegers, core::expandFunction})
    if (Value result = expansion(op))
      return result;
  if (hasCounterpart(op) || !(isStaticCore(op) || isBatched(op)))
    return {};
  if (Value result = core::expandSort(op))
    return result;
  if (Value result = core::expandToPlane(op))
    return result;
  if (isa<core::ConvolutionOp>(op) && type.getElementType().isFloat())
    return core::expandGroups(op);
  return core::expandStructure(op);
}

static void expandAll(Block &body, const Target &target) {
  for (Operation *op = &body.front(); op;) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        expandAll(block, target);
    Operation *before = op->getPrevNode();
    Value result = expand(op, target);
    if (!result) {
      op = op->getNextNode();
      continue;
    }
    if (auto scalar = result.getDefiningOp<core::ToScalarOp>();
        scalar && op->hasAttr(kExactAttr))
      scalar.getInput().getDefiningOp()->setAttr(kExactAttr,
                                                 op->getAttr(kExactAttr));
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
    op = before ? before->getNextNode() : &body.front();
  }
}

void eraseDeadOps(Block &body) {
  body.getParentOp()->walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (isOpTriviallyDead(op))
          op->erase();
      });
}

/// TOSA cannot fail. A check that always does stays, to be reported.
static void eraseChecks(Block &body) {
  body.walk([&](Operation *op) {
    if (auto guard = dyn_cast<core::GuardOp>(op))
      guard.replaceAllUsesWith(guard.getInput());
    if (auto check = dyn_cast<core::AssertOp>(op);
        check && (op->getBlock() != &body ||
                  !matchPattern(check.getCondition(), m_Zero())))
      check.erase();
  });
}

std::vector<std::string> prepareForTosa(Block &body, const Target &target) {
  core::chooseFirst(body.getParentOp());
  DenseSet<Operation *> normalizing = findNormalizingOps(body);
  core::inlineComposites(body.getParentOp());
  replaceEmptyBoundaries(body);
  eraseChecks(body);
  eraseDeadOps(body);
  markExactOps(body, normalizing);
  if (!target.hasControlFlow)
    core::flattenControlFlow(body.getParentOp());
  evaluateWide(body, target);
  eraseDeadOps(body);
  std::vector<std::string> narrowings = findNarrowings(body, target);
  expandAll(body, target);
  eraseDeadOps(body);
  markOverflows(body, target);
  return narrowings;
}

} // namespace taper::lowering
