#include "compiler/Torch/Casts.h"

#include "compiler/Torch/Torch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

#include "compiler/Torch/CastsDialect.h.inc"
#define GET_OP_CLASSES
#include "compiler/Torch/Casts.h.inc"

#include "compiler/Torch/CastsDialect.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/Torch/Casts.cpp.inc"

using namespace mlir;

namespace taper::torch_c {

void CastsDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/Torch/Casts.cpp.inc"
      >();
}

void registerDialect(DialectRegistry &registry) {
  registry.insert<CastsDialect>();
}

//===-- Casts -------------------------------------------------------------===//

/// Widths may differ, because a target may lack 64-bit types.
static LogicalResult verifyTwins(Operation *op, torch::BaseTensorType tensor,
                                 TensorType builtin) {
  Type dtype = tensor.getDtype(), element = builtin.getElementType();
  bool sizesFit =
      !tensor.getRanked() || !builtin.hasRank() ||
      succeeded(verifyCompatibleShape(tensor.getSizes(), builtin.getShape()));
  if (sizesFit && (!dtype || isa<FloatType>(dtype) == isa<FloatType>(element)))
    return success();
  return op->emitOpError() << "cannot see a " << op->getOperand(0).getType()
                           << " as a " << op->getResult(0).getType();
}

LogicalResult ToTensorOp::verify() {
  return verifyTwins(*this, getInput().getType(), getType());
}

LogicalResult FromTensorOp::verify() {
  return verifyTwins(*this, getType(), getInput().getType());
}

/// Null if the type has no builtin form.
static Type getBuiltinType(Type type) {
  Builder builder(type.getContext());
  if (!torch::isTorchType(type))
    return type;
  if (isa<torch::IntType, torch::GeneratorType>(type))
    return builder.getI64Type();
  if (isa<torch::FloatType>(type))
    return builder.getF64Type();
  if (isa<torch::BoolType>(type))
    return builder.getI1Type();
  auto tensor = dyn_cast<torch::ValueTensorType>(type);
  if (!tensor || !tensor.getDtype() || torch::isTorchType(tensor.getDtype()))
    return {};
  Type element = tensor.getDtype();
  if (element.isInteger())
    element = builder.getIntegerType(element.getIntOrFloatBitWidth());
  if (!tensor.getRanked())
    return UnrankedTensorType::get(element);
  return RankedTensorType::get(tensor.getSizes(), element);
}

static Value createCast(OpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  Location loc = value.getLoc();
  bool toTorch = torch::isTorchType(type);
  Type torchSide = toTorch ? type : value.getType();
  Type builtinSide = toTorch ? value.getType() : type;
  auto create = [&]<typename From, typename To>() -> Value {
    if (toTorch)
      return From::create(builder, loc, type, value);
    return To::create(builder, loc, type, value);
  };
  if (isa<torch::ValueTensorType>(torchSide) && isa<TensorType>(builtinSide))
    return create.operator()<FromTensorOp, ToTensorOp>();
  // TOSA and StableHLO pass a number as a tensor, for which there is no cast.
  if (getBuiltinType(torchSide) != builtinSide)
    return UnrealizedConversionCastOp::create(builder, loc, type, value)
        .getResult(0);
  if (isa<torch::IntType>(torchSide))
    return create.operator()<FromI64Op, ToI64Op>();
  if (isa<torch::FloatType>(torchSide))
    return create.operator()<FromF64Op, ToF64Op>();
  if (isa<torch::BoolType>(torchSide))
    return create.operator()<FromI1Op, ToI1Op>();
  return create.operator()<I64ToGeneratorOp, GeneratorToI64Op>();
}

static bool isCast(Operation *op) {
  return op && op->getNumOperands() == 1 && op->getNumResults() == 1 &&
         (isa_and_present<CastsDialect>(op->getDialect()) ||
          isa<UnrealizedConversionCastOp>(op)) &&
         torch::isTorchType(op->getOperand(0).getType()) !=
             torch::isTorchType(op->getResult(0).getType());
}

//===-- Signatures --------------------------------------------------------===//

/// On an unused argument, whose cast any clean-up removes: the cast's type.
static constexpr StringLiteral kTargetTypeAttr = "taper.target_type";

/// Changes the signature, and leaves the types inside the body as they are.
static void setSignature(func::FuncOp function, FunctionType type) {
  function.setType(type);
  if (function.isExternal())
    return;
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (auto [argument, outer] :
       llvm::zip_equal(function.getArguments(), type.getInputs())) {
    Type inner = argument.getType();
    if (inner == outer)
      continue;
    argument.setType(outer);
    Value cast = createCast(builder, argument, inner);
    argument.replaceAllUsesExcept(cast, cast.getDefiningOp());
  }
  for (auto exit : function.getOps<func::ReturnOp>()) {
    builder.setInsertionPoint(exit);
    for (auto [operand, outer] :
         llvm::zip_equal(exit->getOpOperands(), type.getResults()))
      operand.set(createCast(builder, operand.get(), outer));
  }
}

void restoreSignature(Operation *function, FunctionType original) {
  auto converted = cast<func::FuncOp>(function);
  auto isCastable = [](Type before, Type after) {
    // TOSA has a stand-in for a tensor without elements.
    if (auto tensor = dyn_cast<torch::ValueTensorType>(before);
        tensor && isa<RankedTensorType>(after) &&
        llvm::is_contained(tensor.getSizes(), 0) &&
        !llvm::is_contained(cast<ShapedType>(after).getShape(), 0))
      return false;
    return before == after ||
           (torch::isTorchType(before) &&
            !isa<torch::MutableTensorType>(before) &&
            (isa<torch::ValueTensorType>(before) || getBuiltinType(before)));
  };
  if (!llvm::equal(original.getInputs(), converted.getArgumentTypes(),
                   isCastable) ||
      !llvm::equal(original.getResults(), converted.getResultTypes(),
                   isCastable))
    return;
  for (BlockArgument argument : converted.getArguments())
    if (unsigned number = argument.getArgNumber();
        argument.use_empty() &&
        argument.getType() != getBuiltinType(original.getInput(number)))
      converted.setArgAttr(number, kTargetTypeAttr,
                           TypeAttr::get(argument.getType()));
  setSignature(converted, original);
}

/// Targets differ in their types, so the casts that one left decide.
static FailureOr<FunctionType> chooseSignature(func::FuncOp function) {
  SmallVector<Type> inputs =
      llvm::map_to_vector(function.getArgumentTypes(), getBuiltinType);
  SmallVector<Type> results =
      llvm::map_to_vector(function.getResultTypes(), getBuiltinType);
  for (auto [number, type] : llvm::enumerate(inputs))
    if (auto stated = dyn_cast_if_present<TypeAttr>(
            function.removeArgAttr(number, kTargetTypeAttr)))
      type = stated.getValue();
  for (BlockArgument argument : function.getArguments())
    for (Operation *user : argument.getUsers())
      if (isCast(user) && torch::isTorchType(argument.getType()))
        inputs[argument.getArgNumber()] = user->getResult(0).getType();
  for (auto exit : function.getOps<func::ReturnOp>())
    for (auto [value, type] : llvm::zip_equal(exit.getOperands(), results))
      if (isCast(value.getDefiningOp()) && torch::isTorchType(value.getType()))
        type = value.getDefiningOp()->getOperand(0).getType();

  for (auto [before, after] :
       llvm::zip_equal(llvm::concat<const Type>(function.getArgumentTypes(),
                                                function.getResultTypes()),
                       llvm::concat<Type>(inputs, results)))
    if (!after)
      return function.emitError("unsupported type in a signature: ")
             << before << " has no builtin form";
  return FunctionType::get(function.getContext(), inputs, results);
}

static void convertCall(func::CallOp call, FunctionType callee) {
  OpBuilder builder(call);
  for (auto [operand, type] :
       llvm::zip_equal(call->getOpOperands(), callee.getInputs()))
    operand.set(createCast(builder, operand.get(), type));
  builder.setInsertionPointAfter(call);
  for (auto [result, type] :
       llvm::zip_equal(call.getResults(), callee.getResults())) {
    Type used = result.getType();
    if (used == type)
      continue;
    result.setType(type);
    Value cast = createCast(builder, result, used);
    result.replaceAllUsesExcept(cast, cast.getDefiningOp());
  }
}

namespace {

struct ConvertSignatures final
    : PassWrapper<ConvertSignatures, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvertSignatures)

  StringRef getName() const override { return "FuncBackendTypeConversion"; }
  StringRef getArgument() const override {
    return "torch-func-backend-type-conversion";
  }
  StringRef getDescription() const override {
    return "Give functions and calls builtin types, with torch_c casts inside";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialect(registry);
  }

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      FailureOr<FunctionType> type = chooseSignature(function);
      if (failed(type))
        return signalPassFailure();
      setSignature(function, *type);
    }
    for (auto function : getOperation().getOps<func::FuncOp>())
      function.walk([&](func::CallOp call) {
        if (auto callee = symbols.lookup<func::FuncOp>(call.getCallee()))
          convertCall(call, callee.getFunctionType());
      });
  }
};

struct FinalizeCasts final : PassWrapper<FinalizeCasts, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FinalizeCasts)

  StringRef getName() const override {
    return "FinalizingBackendTypeConversion";
  }
  StringRef getArgument() const override {
    return "torch-finalizing-backend-type-conversion";
  }
  StringRef getDescription() const override {
    return "Remove torch_c casts, all of which must cancel";
  }

  void runOnOperation() override {
    SmallVector<Operation *> casts;
    getOperation()->walk([&](Operation *op) {
      if (isa<func::FuncOp>(op))
        op->removeAttr(torch::kStrictShapesAttr);
      if (!isCast(op))
        return;
      casts.push_back(op);
      Operation *earlier = op->getOperand(0).getDefiningOp();
      if (isCast(earlier) && earlier->getOperandTypes() == op->getResultTypes())
        op->replaceAllUsesWith(earlier->getOperands());
    });
    for (Operation *cast : llvm::reverse(casts)) {
      if (!cast->use_empty()) {
        cast->emitOpError(
            "has no inverse to cancel it; run a convert-torch-to-* pass and "
            "torch-func-backend-type-conversion first");
        return signalPassFailure();
      }
      cast->erase();
    }
  }
};

} // namespace

std::unique_ptr<Pass> createConvertSignaturesPass() {
  return std::make_unique<ConvertSignatures>();
}

std::unique_ptr<Pass> createFinalizeCastsPass() {
  return std::make_unique<FinalizeCasts>();
}

} // namespace taper::torch_c
