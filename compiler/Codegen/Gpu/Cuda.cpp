// PTX for NVIDIA's GPUs, which their driver assembles.
#include "compiler/Codegen/Gpu/BackEnd.h"
#include "compiler/Codegen/Host/ObjectEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;

namespace taper::codegen {

namespace {

class CudaBackEnd final : public BackEnd {
public:
  explicit CudaBackEnd(const GpuTarget &target) : target(target) {}

  Value emitGroup(CodeBuilder &code) const override {
    return readRegister(code, "ctaid.x");
  }
  Value emitThread(CodeBuilder &code, int axis) const override {
    return readRegister(code, axis ? "tid.y" : "tid.x");
  }
  void emitBarrier(CodeBuilder &code) const override {
    code.call("llvm.nvvm.barrier.cta.sync.aligned.all", Type(),
              code.zero(code.b.getI32Type()));
  }
  Value receivePointer(CodeBuilder &code, Type) const override {
    return code.addParameter(
        LLVM::LLVMPointerType::get(code.b.getContext(), kGlobalMemory));
  }
  bool hasTensorCores() const override { return target.capability >= 80; }
  Values multiplyFragments(CodeBuilder &code, Type half, Values lhs, Values rhs,
                           Values sums) const override;
  std::string nameFunction(StringRef name, Type type) const override {
    return "__nv_" + name.str() + (type.isF32() ? "f" : "");
  }
  llvm::Expected<std::string>
  emitCode(llvm::Module &module,
           ArrayRef<KernelInterface> kernels) const override;

private:
  static Value readRegister(CodeBuilder &code, StringRef name) {
    return code.toWord(code.call(("llvm.nvvm.read.ptx.sreg." + name).str(),
                                 code.b.getI32Type(), {}),
                       /*isSigned=*/false);
  }
  llvm::Error linkLibdevice(llvm::Module &module) const;

  const GpuTarget &target;
};

} // namespace

Values CudaBackEnd::multiplyFragments(CodeBuilder &code, Type half, Values lhs,
                                      Values rhs, Values sums) const {
  ImplicitLocOpBuilder &b = code.b;
  Values operands = std::move(lhs);
  operands.append(rhs);
  if (half.isF16())
    for (Value &pair : operands)
      pair = LLVM::BitcastOp::create(b, VectorType::get({2}, half), pair);
  operands.append(sums);
  Type type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(sums.size(), b.getF32Type()));
  Value results =
      code.call(half.isF16() ? "llvm.nvvm.mma.m16n8k16.row.col.f32.f32"
                             : "llvm.nvvm.mma.m16n8k16.row.col.bf16",
                type, operands);
  for (auto [number, sum] : llvm::enumerate(sums))
    sum =
        LLVM::ExtractValueOp::create(b, results, static_cast<int64_t>(number));
  return sums;
}

/// A symbol that no library defines.
static const llvm::Function *findUndefined(const llvm::Module &module) {
  for (const llvm::Function &function : module)
    if (function.isDeclaration() && function.getName().starts_with("__nv_"))
      return &function;
  return nullptr;
}

/// LLVM would leave a missing function to fail in the driver.
llvm::Error CudaBackEnd::linkLibdevice(llvm::Module &module) const {
  const llvm::Function *needed = findUndefined(module);
  if (!needed)
    return llvm::Error::success();
  if (target.libdevice.empty())
    return llvm::createStringError(
        "this program calls " + needed->getName() +
        " from CUDA's libdevice.10.bc, which was not found; set CUDA_HOME to a "
        "CUDA toolkit, or pip install triton, which has a copy");
  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> library = llvm::getLazyIRFileModule(
      target.libdevice, diagnostic, module.getContext());
  if (!library)
    return llvm::createStringError("cannot read '" + target.libdevice +
                                   "': " + diagnostic.getMessage());
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded) ||
      findUndefined(module))
    return llvm::createStringError("'" + target.libdevice +
                                   "' lacks functions of CUDA's libdevice");
  return llvm::Error::success();
}

llvm::Expected<std::string>
CudaBackEnd::emitCode(llvm::Module &module,
                      ArrayRef<KernelInterface> kernels) const {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  // The oldest version of PTX that has all it needs, for old drivers to read.
  int64_t capability = target.getLeastCapability();
  StringRef version = capability == 90   ? "+ptx78"
                      : capability == 80 ? "+ptx71"
                                         : "+ptx63";
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string unused;
  std::unique_ptr<llvm::TargetMachine> machine(
      llvm::TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(triple, "sm_" + std::to_string(capability),
                                version, {}, std::nullopt));
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  if (llvm::Error error = linkLibdevice(module))
    return error;
  for (llvm::Function &function : module)
    if (!function.isDeclaration())
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  for (const KernelInterface &kernel : kernels) {
    llvm::Function *function = module.getFunction(kernel.name);
    function->setLinkage(llvm::GlobalValue::ExternalLinkage);
    function->setCallingConv(llvm::CallingConv::PTX_Kernel);
    function->setConvergent();
    function->addFnAttr("nvvm.reqntid", std::to_string(kernel.width) + "," +
                                            std::to_string(kernel.height));
    // Without it, the assembler would rather spill than take more registers.
    function->addFnAttr("nvvm.minctasm", "1");
  }
  optimise(module, *machine, "default<O2>");
  return runBackEnd(module, *machine, llvm::CodeGenFileType::AssemblyFile);
}

std::unique_ptr<BackEnd> createCudaBackEnd(const GpuTarget &target) {
  return std::make_unique<CudaBackEnd>(target);
}

} // namespace taper::codegen
