// Runs a definition into a scratch block, and replaces the operator by the ATen
// calls that the builder recorded on the way.
#include "compiler/Core/Core.h"
#include "compiler/Ops/CallWriter.h"
#include "compiler/Ops/Modifiers.h"
#include "compiler/Ops/OpTable.h"
#include "compiler/Ops/Passes.h"
#include "compiler/Ops/TorchValues.h"

#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace taper::ops {

namespace {

/// Decomposes one operator. Whatever makes that impossible is rejected as
/// unsupported, and leaves the operator whole.
class Decomposition final : CallWriter {
public:
  explicit Decomposition(torch::AtenOp op)
      : CallWriter(op.getLoc()), op(op),
        emitter(scratch, loc, {.recordsCalls = true}) {
    builder.setInsertionPointToEnd(&replacement);
  }

  /// Adds the operators that it creates to `created`.
  void apply(const Definition &definition, std::vector<torch::AtenOp> &created);

private:
  Operand read(Value value);
  Value writeTensor(const Tensor &tensor) override;
  Value writeRunTimeNumber(const Scalar &scalar) override;
  Value writeList(const Operands &members) override;

  torch::AtenOp op;
  Block scratch, replacement;
  Emitter emitter;

  /// The torch values that stand behind arguments of the scratch block.
  DenseMap<Value, Value> sources;
  std::map<Size, core::AxisRef, Size::Less> axes;
  DenseMap<const Recipe *, Value> calls;
};

} // namespace

Operand Decomposition::read(Value value) {
  if (std::optional<Operand> constant = readConstant(value))
    return *constant;
  if (auto derefine = value.getDefiningOp<torch::DerefineOp>())
    return read(derefine.getInput());
  if (std::optional<ValueRange> list = torch::getMembers(value)) {
    Operands members;
    for (Value member : *list)
      members.push_back(read(member));
    return members;
  }
  if (isa<torch::MutableTensorType>(value.getType()))
    unsupported("mutable tensors");
  Operand operand = wrapValue(
      scratch.addArgument(getCoreType(value.getType()), loc), value.getType());
  if (operand.isScalar()) {
    sources[emitter.getValue(operand.getScalar())] = value;
    return operand;
  }
  Tensor tensor = operand.getTensor();
  sources[emitter.getValue(tensor)] = value;
  for (int64_t axis : tensor.allAxes())
    axes.emplace(tensor.size(axis), core::AxisRef{value, axis});
  return operand;
}

Value Decomposition::writeRunTimeNumber(const Scalar &scalar) {
  if (Value source = sources.lookup(emitter.getValue(scalar)))
    return source;
  auto found = scalar.getKind() == Scalar::Kind::Int ? axes.find(scalar.toInt())
                                                     : axes.end();
  if (found == axes.end())
    unsupported("arithmetic on run-time numbers");
  return torch::AtenOp::create(
             builder, loc, "aten.size.int", builder.getType<torch::IntType>(),
             {found->second.tensor, write(found->second.axis)})
      ->getResult(0);
}

Value Decomposition::writeTensor(const Tensor &tensor) {
  const Recipe *recipe = tensor.getNode().recipe.get();
  if (!recipe) {
    Value source = sources.lookup(emitter.getValue(tensor));
    if (!source)
      unsupported("a definition that builds core");
    return source;
  }
  if (Value known = calls.lookup(recipe))
    return known;
  const torch::Schema &schema = *torch::findSchema(recipe->name);
  if (schema.baseName == op.getSchema().baseName)
    unsupported("a primitive");
  RankedTensorType type = emitter.getType(tensor.dtype(), tensor.shape());
  auto call = writeRecipe(*recipe, torch::ValueTensorType::get(
                                       type.getShape(), type.getElementType()));
  return calls[recipe] = call->getResult(0);
}

Value Decomposition::writeList(const Operands &members) {
  auto isInt = [](const Operand &x) {
    return x.isScalar() && x.getScalar().getKind() == Scalar::Kind::Int;
  };
  if (!llvm::all_of(members, isInt) &&
      !llvm::all_of(members, std::mem_fn(&Operand::isTensor)))
    unsupported("a list of another type");
  return CallWriter::writeList(members);
}

void Decomposition::apply(const Definition &definition,
                          std::vector<torch::AtenOp> &created) {
  Operands operands;
  for (auto [argument, operand] :
       llvm::zip(definition.schema->arguments, op->getOperands())) {
    // Only the string of a device is read, which is not enough to pass it on.
    if (argument.type.kind == torch::Kind::Device &&
        !isa<torch::NoneType>(operand.getType()))
      unsupported("devices");
    operands.push_back(read(operand));
  }
  Operands results = definition.run(operands);
  if (emitter.hasUnrecordedCheck)
    unsupported("run-time checks");

  SmallVector<Value> values;
  for (auto [old, result] : llvm::zip_equal(op->getResults(), results)) {
    Type type = old.getType();
    if (!isa<torch::ValueTensorType, torch::ListType>(type))
      unsupported("results that are not tensors");
    conform(result, type);
    Value value = write(result);
    if (isa<torch::ListType>(type) && value.getType() != type)
      unsupported("a list of another type");
    if (value.getType() != type)
      value = torch::StaticInfoCastOp::create(builder, loc, type, value);
    values.push_back(value);
  }
  llvm::append_range(created, replacement.getOps<torch::AtenOp>());
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         replacement.getOperations());
  op->replaceAllUsesWith(values);
  op->erase();
}

namespace {

struct DecomposeComplexOps final
    : PassWrapper<DecomposeComplexOps, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(DecomposeComplexOps)

  explicit DecomposeComplexOps(ArrayRef<std::string> names) {
    legalOps = names;
  }
  DecomposeComplexOps(const DecomposeComplexOps &other) : PassWrapper(other) {}

  StringRef getArgument() const override {
    return "torch-decompose-complex-ops";
  }
  StringRef getDescription() const override {
    return "Replace operators by the ATen calls of their definitions";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    Emitter::registerDialects(registry);
  }

  void runOnOperation() override {
    if (failed(checkNames(*legalOps, getOperation())))
      return signalPassFailure();
    std::vector<torch::AtenOp> work;
    getOperation()->walk([&](torch::AtenOp op) { work.push_back(op); });
    for (size_t i = 0; i < work.size(); ++i) {
      torch::AtenOp op = work[i];
      const torch::Schema &schema = op.getSchema();
      const Definition *definition = OpTable::get().find(schema.name);
      if (!definition || schema.returns.empty() || isNamed(schema, *legalOps) ||
          hasModifiers(op))
        continue;
      try {
        Decomposition(op).apply(*definition, work);
      } catch (const Rejection &rejection) {
        if (rejection.isUnsupported)
          continue;
        emitError(op.getLoc()) << schema.name << ": " << rejection.what();
        return signalPassFailure();
      }
    }
    warnOfAbsentNames(*legalOps, getOperation());
  }

  ListOption<std::string> legalOps{*this, "legal-ops",
                                   llvm::cl::desc("Operators to leave whole")};
};

} // namespace

std::unique_ptr<Pass>
createDecomposeComplexOpsPass(const std::vector<std::string> &legalOps) {
  return std::make_unique<DecomposeComplexOps>(legalOps);
}

} // namespace taper::ops
