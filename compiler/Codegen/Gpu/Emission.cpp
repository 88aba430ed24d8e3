#include "compiler/Codegen/Gpu/Emission.h"

#include "compiler/Codegen/Host/ObjectEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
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
