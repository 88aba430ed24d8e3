#include "compiler/Codegen/Gpu/Emission.h"

#include "compiler/Codegen/Host/ObjectEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"

using namespace mlir;

namespace taper::codegen {

/// C's name for an op that no GPU has an exact instruction for, or else empty.
static StringRef findFunction(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (isa<arith::RemFOp>(op))
    return "fmod";
  if (!name.consume_front("math."))
    return {};
  if (name == "powf")
    return "pow";
  return llvm::is_contained({"exp", "expm1", "log", "log1p", "log2", "sin",
                             "cos", "tan", "asin", "acos", "atan", "atan2",
                             "sinh", "cosh", "tanh", "erf", "erfc"},
                            name)
             ? name
             : StringRef();
}

/// A GPU's library may miss the whole logarithm of a power of two by an ulp,
/// which `floor` would turn into 1.
static Value roundIfPowerOfTwo(ImplicitLocOpBuilder &b, Value x,
                               Value logarithm) {
  auto type = cast<FloatType>(x.getType());
  Type integer = b.getIntegerType(type.getWidth());
  auto constant = [&](int64_t value) {
    return arith::ConstantIntOp::create(b, integer, value);
  };
  Value bits = arith::BitcastOp::create(b, integer, x);
  Value fraction = arith::AndIOp::create(
      b, bits, constant(llvm::maxIntN(type.getFPMantissaWidth())));
  // A subnormal power has one bit, in its fraction.
  Value others = arith::AndIOp::create(
      b, bits, arith::SubIOp::create(b, bits, constant(1)));
  Value isPower = arith::CmpIOp::create(
      b, arith::CmpIPredicate::eq, arith::MinUIOp::create(b, fraction, others),
      constant(0));
  return arith::SelectOp::create(
      b, isPower, math::RoundEvenOp::create(b, logarithm), logarithm);
}

/// What every GPU wants done differently from a CPU.
static void adapt(ModuleOp kernel, const BackEnd &backEnd) {
  kernel.walk([&](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value replacement;
    if (auto load = dyn_cast<LLVM::LoadOp>(op)) {
      // Unlike the host's, a device's tensors are always aligned.
      load.setAlignment(load.getType().getIntOrFloatBitWidth() / 8);
    } else if (isa<LLVM::FMulAddOp>(op)) {
      replacement = LLVM::FMAOp::create(b, op->getOperand(0), op->getOperand(1),
                                        op->getOperand(2));
    } else if (StringRef name = findFunction(op); !name.empty()) {
      Type type = op->getResult(0).getType();
      replacement = emitCall(b, kernel, backEnd.nameFunction(name, type), type,
                             op->getOperands());
      if (isa<math::Log2Op>(op))
        replacement = roundIfPowerOfTwo(b, op->getOperand(0), replacement);
    }
    if (replacement) {
      op->getResult(0).replaceAllUsesWith(replacement);
      op->erase();
    }
  });
  backEnd.legalise(kernel);
}

FailureOr<GpuModule> emitGpuModule(Kernels &kernels,
                                   std::vector<KernelInterface> interfaces,
                                   const BackEnd &backEnd, Location loc) {
  if (interfaces.empty())
    return GpuModule();
  // One module, since a driver takes much of its time for each.
  llvm::LLVMContext context;
  llvm::Module whole("taper", context);
  llvm::Linker linker(whole);
  for (const KernelInterface &interface : interfaces) {
    OwningOpRef<ModuleOp> kernel = std::move(kernels.at(interface.name));
    adapt(*kernel, backEnd);
    if (failed(verify(*kernel)) || failed(lowerToLlvm(*kernel)))
      return failure();
    std::unique_ptr<llvm::Module> code =
        translateModuleToLLVMIR(*kernel, context);
    if (!code || linker.linkInModule(std::move(code)))
      return emitError(loc) << "cannot link the kernel " << interface.name;
  }
  llvm::Expected<std::string> code = backEnd.emitCode(whole, interfaces);
  if (!code)
    return emitError(loc) << llvm::toString(code.takeError());
  return GpuModule{std::move(*code), std::move(interfaces)};
}

} // namespace taper::codegen
