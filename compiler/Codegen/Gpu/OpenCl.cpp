// Kernels for any OpenCL driver that takes SPIR-V.
#include "compiler/Codegen/Gpu/BackEnd.h"
#include "compiler/Codegen/Gpu/Spirv.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace taper::codegen {

namespace {

class OpenClBackEnd final : public BackEnd {
public:
  Value emitGroup(CodeBuilder &code) const override {
    return code.call(kSpirvGroup, code.b.getI64Type(), word(code, 0));
  }
  Value emitThread(CodeBuilder &code, int axis) const override {
    return code.call(kSpirvThread, code.b.getI64Type(), word(code, axis));
  }
  void emitBarrier(CodeBuilder &code) const override {
    code.call(kSpirvBarrier, Type(), {});
  }
  /// A buffer has no address that the host could add to.
  Value receivePointer(CodeBuilder &code, Type element) const override {
    ImplicitLocOpBuilder &b = code.b;
    Type type = LLVM::LLVMPointerType::get(b.getContext(), kGlobalMemory);
    Value buffer = code.addParameter(type);
    return LLVM::GEPOp::create(b, type,
                               element.isInteger(1) ? b.getI8Type() : element,
                               buffer, code.addParameter(b.getI64Type()));
  }
  std::string nameFunction(StringRef name, Type type) const override {
    return (kSpirvLibrary + name + (type.isF32() ? ".f32" : ".f64")).str();
  }
  void legalise(ModuleOp kernel) const override;
  /// It is not optimised, since every driver does that.
  llvm::Expected<std::string>
  emitCode(llvm::Module &module,
           ArrayRef<KernelInterface> kernels) const override {
    return writeSpirv(module, kernels);
  }

private:
  static Value word(CodeBuilder &code, int value) {
    return arith::ConstantIntOp::create(code.b, value, 32);
  }
};

} // namespace

static Value constant32(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIntOp::create(b, value, 32);
}

static Value widenBFloat16(ImplicitLocOpBuilder &b, Value x) {
  Value bits = arith::ExtUIOp::create(
      b, b.getI32Type(), arith::BitcastOp::create(b, b.getI16Type(), x));
  return arith::BitcastOp::create(
      b, b.getF32Type(), arith::ShLIOp::create(b, bits, constant32(b, 16)));
}

/// Rounds to the nearest, and ties to even.
static Value narrowToBFloat16(ImplicitLocOpBuilder &b, Value x) {
  Value bits = arith::BitcastOp::create(b, b.getI32Type(), x);
  Value shift = constant32(b, 16), one = constant32(b, 1);
  Value isOdd =
      arith::AndIOp::create(b, arith::ShRUIOp::create(b, bits, shift), one);
  Value bias = arith::AddIOp::create(b, isOdd, constant32(b, 0x7FFF));
  Value rounded =
      arith::ShRUIOp::create(b, arith::AddIOp::create(b, bits, bias), shift);
  Value isNan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, x, x);
  rounded = arith::SelectOp::create(b, isNan, constant32(b, 0x7FC0), rounded);
  return arith::BitcastOp::create(
      b, b.getBF16Type(), arith::TruncIOp::create(b, b.getI16Type(), rounded));
}

/// Makes `op` work on the `wide` form of its `narrow` operands and result.
static void
widen(Operation *op, Type narrow, Type wide,
      function_ref<Value(ImplicitLocOpBuilder &, Value)> widenValue,
      function_ref<Value(ImplicitLocOpBuilder &, Value)> narrowValue) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (operand.get().getType() == narrow)
      operand.set(widenValue(b, operand.get()));
  Value result = op->getResult(0);
  if (result.getType() == narrow && !isa<arith::CmpIOp>(op)) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    result.setType(wide);
    b.setInsertionPointAfter(op);
    Value narrowed = narrowValue(b, result);
    for (OpOperand *use : uses)
      use->set(narrowed);
  }
  if (isa<arith::ExtFOp, arith::TruncFOp>(op) &&
      op->getOperand(0).getType() == result.getType()) {
    result.replaceAllUsesWith(op->getOperand(0));
    op->erase();
  }
}

/// SPIR-V has no bfloat16, which travels as an i16, and no arithmetic on bools.
void OpenClBackEnd::legalise(ModuleOp kernel) const {
  // Intel's driver for CPUs turns the branches of a kernel without a barrier
  // into the bounds of a loop, and gets some wrong: `x < 7 && x - 6 < 0` for
  // one.
  // A saved program may meet that driver, whichever it was compiled for.
  Block &entry = (*kernel.getOps<LLVM::LLVMFuncOp>().begin()).front();
  auto start = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &entry);
  emitCall(start, kernel, kSpirvBarrier, Type(), {});

  Builder types(kernel.getContext());
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) {
    if (isa<arith::ArithDialect>(op->getDialect()) &&
        !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    if (isa<arith::CmpIOp, arith::MaxUIOp, arith::MinUIOp, arith::AddIOp,
            arith::SubIOp, arith::MulIOp, arith::UIToFPOp>(op) &&
        op->getOperand(0).getType().isInteger(1))
      widen(
          op, types.getI1Type(), types.getI32Type(),
          [](ImplicitLocOpBuilder &b, Value x) -> Value {
            return arith::ExtUIOp::create(b, b.getI32Type(), x);
          },
          [](ImplicitLocOpBuilder &b, Value x) -> Value {
            return arith::TruncIOp::create(b, b.getI1Type(), x);
          });
  for (Operation *op : ops)
    widen(op, types.getBF16Type(), types.getF32Type(), widenBFloat16,
          narrowToBFloat16);

  AttrTypeReplacer replacer;
  replacer.addReplacement([&](BFloat16Type) { return types.getI16Type(); });
  replacer.addReplacement([&](FloatAttr number) -> Attribute {
    if (!number.getType().isBF16())
      return number;
    return IntegerAttr::get(types.getI16Type(),
                            number.getValue().bitcastToAPInt());
  });
  replacer.recursivelyReplaceElementsIn(kernel, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

std::unique_ptr<BackEnd> createOpenClBackEnd() {
  return std::make_unique<OpenClBackEnd>();
}

} // namespace taper::codegen
