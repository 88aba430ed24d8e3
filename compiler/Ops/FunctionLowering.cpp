#include "compiler/Ops/FunctionLowering.h"

#include "compiler/Core/Core.h"
#include "compiler/Core/Interrupt.h"
#include "compiler/Core/Limits.h"
#include "compiler/Core/Origin.h"
#include "compiler/Ops/Modifiers.h"
#include "compiler/Ops/NarrowValues.h"
#include "compiler/Ops/Onnx/Operators.h"
#include "compiler/Ops/TorchControl.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace taper::ops {

/// A condition that the trace recorded, by an operator that no user wrote.
static bool isTraceCheck(Operation *op) {
  return getOperatorName(op) == "aten._assert_scalar";
}

namespace {

/// Thrown on reading a value that a missing operator would have given.
struct Unavailable {};
/// Thrown out of a branch or a loop, after an error in it has been reported.
struct Reported {};

} // namespace

FunctionLowering::FunctionLowering(func::FuncOp function,
                                   MissingOperators &missing)
    : function(function), missing(missing), body(std::make_unique<Block>()),
      emitter(*body, function.getLoc(),
              {.strictShapes = function->hasAttr(torch::kStrictShapesAttr)}) {}

//===-- Values ------------------------------------------------------------===//

static bool isMutable(Value value) {
  return isa<torch::MutableTensorType>(value.getType());
}

Value FunctionLowering::getRoot(Value value) const {
  return roots.lookup_or(value, value);
}

/// Lists are read at their use, so that they see writes to their members.
Operand FunctionLowering::read(Value value) {
  if (auto found = bindings.find(getRoot(value)); found != bindings.end())
    return found->second;
  if (std::optional<Operand> constant = readConstant(value))
    return *constant;
  Operation *producer = value.getDefiningOp();
  if (isa_and_present<torch::DerefineOp>(producer))
    return read(producer->getOperand(0));
  if (isa_and_present<torch::SymbolicIntOp>(producer))
    unsupported("a size that the arguments' shapes do not determine");
  if (!isa_and_present<torch::ListConstructOp, torch::TupleConstructOp>(
          producer))
    throw Unavailable();
  return readAll(producer->getOperands());
}

Operands FunctionLowering::readAll(ValueRange values) {
  Operands operands;
  for (Value value : values)
    operands.push_back(read(value));
  return operands;
}

/// Notes that these tensors, or those in these lists, may have other names.
void FunctionLowering::markViewed(ValueRange values) {
  for (Value value : values) {
    viewed.insert(getRoot(value));
    if (isa_and_present<torch::ListConstructOp, torch::TupleConstructOp,
                        torch::DerefineOp>(value.getDefiningOp()))
      markViewed(value.getDefiningOp()->getOperands());
  }
}

/// A normalisation's statistics and gradients take the precision that is
/// declared for them, since PyTorch's kernels and its tracer disagree about it.
static Operand roundStatistic(Value value, const Operand &operand) {
  auto aten = value.getDefiningOp<torch::AtenOp>();
  auto declared = dyn_cast<torch::BaseTensorType>(value.getType());
  if (!aten || !declared || !isa_and_present<FloatType>(declared.getDtype()))
    return operand;
  StringRef name = aten.getSchema().baseName;
  if (!name.contains("_norm") ||
      (value == aten->getResult(0) && !name.contains("_backward")) ||
      !operand.getTensor().isFloat())
    return operand;
  return operand.getTensor().to(Emitter::getDType(declared.getDtype()));
}

void FunctionLowering::bind(Value value, const Operand &operand) {
  // PyTorch's kernels disagree about results that nobody asks for.
  if (!value.use_empty())
    bindings[value] = conform(roundStatistic(value, operand), value.getType());
}

void FunctionLowering::write(Value destination, const Operand &operand) {
  if (auto list = destination.getDefiningOp<torch::ListConstructOp>()) {
    for (auto [member, value] :
         llvm::zip(list.getElements(), operand.getList()))
      write(member, value);
    return;
  }
  if (!isMutable(destination))
    unsupported("a write that nothing can see, to a value tensor");
  Value root = getRoot(destination);
  if (viewed.contains(root))
    unsupported("a write to a tensor that has views");
  if (scope && !scope->isAncestor(root.getParentRegion()))
    unsupported(
        "a write from a run-time branch or loop to a tensor outside it");
  bindings[root] = conform(operand, root.getType());
  written.insert(root);
}

//===-- Operators ---------------------------------------------------------===//

void FunctionLowering::lowerAten(torch::AtenOp op,
                                 const Definition &definition) {
  const torch::Schema &schema = *definition.schema;
  Operands operands = readAll(op->getOperands());
  emitter.unpackedLength.reset();
  for (Operation *user : op->getUsers())
    if (isa<torch::ListUnpackOp>(user))
      emitter.unpackedLength = user->getNumResults();
  Operands results = runDefinition(op, definition, operands);

  if (schema.returns.empty() && schema.isInPlace())
    return write(op->getOperand(0), results.front());
  for (auto [declared, result, value] :
       llvm::zip_equal(schema.returns, op->getResults(), results)) {
    bind(result, value);
    for (auto [argument, source] :
         llvm::zip(schema.arguments, op->getOperands())) {
      if (declared.aliasSet.empty() || argument.aliasSet != declared.aliasSet ||
          !isMutable(source))
        continue;
      if (!declared.written) {
        viewed.insert(getRoot(source));
        viewed.insert(result);
        continue;
      }
      write(source, value);
      if (isMutable(result))
        roots[result] = getRoot(source);
    }
  }
}

Operands FunctionLowering::lowerRegion(Block &block,
                                       const Operands &arguments) {
  llvm::SaveAndRestore inside(scope, block.getParent());
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    bindings[argument] = value;
  markViewed(block.getArguments());
  if (failed(lowerBlock(block)))
    throw Reported();
  markViewed(block.back().getOperands());
  return readAll(block.back().getOperands());
}

/// Which tensor a mutable result is, only the run tells. So neither it nor any
/// tensor that it may be can be written afterwards.
void FunctionLowering::lowerControl(Operation *op) {
  markViewed(op->getOperands());
  markViewed(op->getResults());
  Operands results =
      lowerControlFlow(op, readAll(op->getOperands()),
                       [&](Block &block, const Operands &arguments) {
                         return lowerRegion(block, arguments);
                       });
  for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
    bind(result, value);
}

void FunctionLowering::lowerOnnx(Operation *op,
                                 const onnx::Table::Entry &definition) {
  Operands results = onnx::run(op, definition, readAll(op->getOperands()),
                               [&](Block &block, const Operands &arguments) {
                                 return lowerRegion(block, arguments);
                               });
  for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
    bindings[result] = value;
}

/// False if `op` has no lowering.
bool FunctionLowering::lowerStructural(Operation *op) {
  if (auto literal = dyn_cast<torch::LiteralOp>(op)) {
    bind(literal, readLiteral(literal));
  } else if (isa<torch::ListUnpackOp, torch::TupleUnpackOp>(op)) {
    Value list = op->getOperand(0);
    Operands members = read(list).getList();
    require(members.size() == op->getNumResults(),
            "cannot unpack {0} members into {1} values", members.size(),
            op->getNumResults());
    for (auto [result, member] : llvm::zip(op->getResults(), members)) {
      bind(result, member);
      // The list may hold views, or tensors that have other names.
      viewed.insert(result);
    }
    if (Operation *producer = list.getDefiningOp())
      for (Value source : producer->getOperands())
        viewed.insert(getRoot(source));
  } else if (isa<torch::StaticInfoCastOp>(op) && isMutable(op->getResult(0))) {
    conform(read(op->getOperand(0)), op->getResult(0).getType());
    roots[op->getResult(0)] = getRoot(op->getOperand(0));
  } else if (isa<torch::StaticInfoCastOp, torch::CopyToTensorOp,
                 torch::CopyToValueTensorOp>(op)) {
    bind(op->getResult(0), read(op->getOperand(0)));
  } else if (auto overwrite = dyn_cast<torch::OverwriteOp>(op)) {
    write(overwrite.getOverwritten(), read(overwrite.getValue()));
  } else if (auto check = dyn_cast<torch::AssertOp>(op)) {
    require(read(check.getCondition()).getScalar(), "{0}",
            std::string_view(check.getMessage()));
  } else if (isa<torch::IfOp, torch::LoopOp>(op)) {
    lowerControl(op);
  } else if (isa<func::ReturnOp>(op)) {
    lowerReturn(op);
  } else {
    // These are read where they are used.
    return isa<torch::ListConstructOp, torch::TupleConstructOp,
               torch::DerefineOp, torch::SymbolicIntOp,
               torch::BindSymbolicShapeOp, torch::IfYieldOp,
               torch::LoopConditionOp, torch::OperatorTerminatorOp>(op) ||
           (op->getNumResults() == 1 && op->hasTrait<OpTrait::ConstantLike>() &&
            readConstant(op->getResult(0)));
  }
  return true;
}

/// Goes on past an op that was not lowered, so that later ones are tried too.
void FunctionLowering::skip(Operation *op) {
  op->walk([&](Operation *inner) {
    auto aten = dyn_cast<torch::AtenOp>(inner);
    if (inner != op &&
        (aten ? !OpTable::get().find(aten.getSchema().name)
              : isa<torch::OperatorOp>(inner) && !onnx::findDefinition(inner)))
      missing.add(inner);
  });
  for (Value result : op->getResults()) {
    try {
      auto standIn = emitter.createOnHost<UnrealizedConversionCastOp>(
          getCoreType(result.getType()), ValueRange());
      bindings[result] = wrapValue(standIn.getResult(0), result.getType());
    } catch (const Rejection &) {
      bindings.erase(result);
    }
  }
}

LogicalResult FunctionLowering::lower(Operation *op) {
  if (isa<torch::IfOp>(op) &&
      read(op->getOperand(0)).getScalar().isConstant()) {
    bool holds = read(op->getOperand(0)).getScalar().isTrue();
    Block &taken = op->getRegion(holds ? 0 : 1).front();
    if (failed(lowerBlock(taken)))
      return failure();
    for (auto [result, value] :
         llvm::zip(op->getResults(), taken.back().getOperands())) {
      bind(result, read(value));
      if (isMutable(result))
        roots[result] = getRoot(value);
    }
    return success();
  }
  if (isa<torch::AtenOp>(op) && isTraceCheck(op)) {
    Value condition = op->getOperand(0);
    assertOnArguments(read(condition).getScalar(), condition,
                      Parameter<std::string>::from(read(op->getOperand(1))),
                      names, bindings);
    return success();
  }
  auto aten = dyn_cast<torch::AtenOp>(op);
  const Definition *definition =
      aten ? OpTable::get().find(aten.getSchema().name) : nullptr;
  if (becomesCall(op)) {
    Operands results = lowerToCall(op);
    for (auto [result, value] : llvm::zip_equal(op->getResults(), results))
      bind(result, value);
  } else if (definition) {
    lowerAten(aten, hasModifiers(op) ? applyModifiers(op) : *definition);
  } else if (const onnx::Table::Entry *entry = onnx::findDefinition(op)) {
    lowerOnnx(op, *entry);
  } else if (!lowerStructural(op)) {
    missing.add(op);
    skip(op);
  }
  return success();
}

LogicalResult FunctionLowering::lowerBlock(Block &block) {
  for (Operation &op : block) {
    if (failed(core::checkInterrupt(op.getLoc())))
      return failure();
    loweredOperators += isa<torch::AtenOp, torch::OperatorOp>(op);
    if (loweredOperators > core::kMostNodes)
      return emitError(op.getLoc())
             << "unsupported size: with its loops unrolled, the program has "
                "more than "
             << core::kMostNodes << " operators, which is the limit";
    emitter.setLocation(
        isa<torch::AtenOp, torch::OperatorOp>(op) && !isTraceCheck(&op)
            ? core::withOperator(op.getLoc(), getOperatorName(&op))
            : op.getLoc());
    try {
      if (failed(lower(&op)))
        return failure();
    } catch (const Rejection &rejection) {
      if (emitter.isAttempting)
        throw Rejection(getOperatorName(&op) + ": " + rejection.what(),
                        rejection.isUnsupported);
      // After a missing operator, a stand-in may be what is at fault.
      if (rejection.isUnsupported)
        missing.add(&op, rejection.what());
      else if (missing.empty())
        return emitError(op.getLoc())
               << (isTraceCheck(&op) ? "" : getOperatorName(&op) + ": ")
               << rejection.what();
      skip(&op);
    } catch (const Unavailable &) {
      skip(&op);
    } catch (const Reported &) {
      return failure();
    }
  }
  return success();
}

//===-- Functions ---------------------------------------------------------===//

void FunctionLowering::lowerArguments() {
  bool isOnnx = function->hasAttr("torch.onnx_meta.opset_version");
  for (BlockArgument argument : function.getArguments()) {
    unsigned position = argument.getArgNumber();
    auto name =
        function.getArgAttrOfType<StringAttr>(position, core::kNameAttr);
    names.push_back(name ? "'" + name.str() + "'" : std::to_string(position));
    Type type = isOnnx ? getCodesType(argument.getType()) : argument.getType();
    bindings[argument] = wrapValue(
        body->addArgument(getCoreType(type), argument.getLoc()), type);
  }
  bindArgumentSizes(function.front(), names, bindings);
  for (BlockArgument argument : function.getArguments())
    if (std::optional<DType> dtype = findNarrowDType(argument.getType()))
      bindings[argument] = fromCodes(bindings[argument].getTensor(), *dtype);
}

LogicalResult FunctionLowering::lowerEntry() {
  try {
    if (!function.getBody().hasOneBlock())
      unsupported("functions with several blocks");
    lowerArguments();
  } catch (const Rejection &rejection) {
    return emitError(function.getLoc())
           << (rejection.isUnsupported ? "unsupported: " : "")
           << rejection.what();
  }
  return success();
}

} // namespace taper::ops
