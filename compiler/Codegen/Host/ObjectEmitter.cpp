#include "compiler/Codegen/Host/ObjectEmitter.h"

#include "compiler/Core/Interrupt.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace taper::codegen {

/// Kernels arrive tiled, unrolled and vectorised, so only clean-up and hoisting
/// are left to do. The whole of -O2 costs several times as much.
static constexpr llvm::StringLiteral kPipeline =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),reassociate,loop-mssa(licm),early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,simplifycfg)";

void optimise(llvm::Module &module, llvm::TargetMachine &machine,
              llvm::StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

mlir::FailureOr<std::string>
emitObject(mlir::ModuleOp module, const CpuTarget &target, Effort effort) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });

  llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backEnd)
    return mlir::emitError(module.getLoc())
           << "unsupported target '" << target.triple << "': " << error;
  std::unique_ptr<llvm::TargetMachine> machine(backEnd->createTargetMachine(
      triple, target.cpu, target.features, {}, llvm::Reloc::PIC_,
      llvm::CodeModel::Small,
      effort == Effort::Quick ? llvm::CodeGenOptLevel::None
                              : llvm::CodeGenOptLevel::Default));

  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> code =
      mlir::translateModuleToLLVMIR(module, context);
  if (!code)
    return mlir::failure();
  // It would add to the peak of memory that LLVM is about to reach.
  module.getBody()->clear();
  code->setTargetTriple(triple);
  code->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *code) {
    function.setDoesNotThrow();
    if (!target.tuning.empty())
      function.addFnAttr("tune-cpu", target.tuning);
  }
  if (effort == Effort::Optimised)
    optimise(*code, *machine, kPipeline);

  llvm::Expected<std::string> object =
      runBackEnd(*code, *machine, llvm::CodeGenFileType::ObjectFile);
  if (!object)
    return mlir::emitError(module.getLoc())
           << llvm::toString(object.takeError());
  return std::move(*object);
}

llvm::Expected<std::string> runBackEnd(llvm::Module &module,
                                       llvm::TargetMachine &machine,
                                       llvm::CodeGenFileType type) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  {
    // Text is complete only when its printer dies.
    llvm::legacy::PassManager passes;
    if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
      return llvm::createStringError("unsupported target '" +
                                     machine.getTargetTriple().str() +
                                     "': LLVM cannot write its code");
    passes.run(module);
  }
  return std::string(code);
}

mlir::FailureOr<std::string>
compileObject(mlir::ModuleOp module, const CpuTarget &target, Effort effort) {
  if (failed(core::checkInterrupt(module.getLoc())) ||
      failed(mlir::verify(module)) || failed(lowerToLlvm(module)))
    return mlir::failure();
  return emitObject(module, target, effort);
}

} // namespace taper::codegen
