// The last steps for CPU code: the LLVM dialect, then an ELF object.
#pragma once

#include "compiler/Codegen/Codegen.h"

#include "llvm/Support/CodeGen.h"
#include "llvm/Support/Error.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace taper::codegen {

/// Lowers `func`, `scf`, `cf`, `arith`, `math` and 1-d `vector` ops to the LLVM
/// dialect. Functions that LLVM lacks become calls to libm. It uses no pass
/// manager, so threads may lower different modules of one context, once
/// `loadCodeDialects` has run.
mlir::LogicalResult lowerToLlvm(mlir::ModuleOp module);

void registerCodeDialects(mlir::DialectRegistry &registry);
void loadCodeDialects(mlir::MLIRContext &context);

enum class Effort : uint8_t {
  /// For code that runs a few instructions per launch.
  Quick,
  Optimised,
};

/// Compiles a module of the LLVM dialect to a position-independent object, and
/// empties it.
mlir::FailureOr<std::string> emitObject(mlir::ModuleOp module,
                                        const CpuTarget &target,
                                        Effort effort = Effort::Optimised);

/// Verifies and lowers it first.
mlir::FailureOr<std::string>
compileObject(mlir::ModuleOp module, const CpuTarget &target, Effort effort);

/// Runs passes, named as for LLVM's `opt`.
void optimise(llvm::Module &module, llvm::TargetMachine &machine,
              llvm::StringRef pipeline);

llvm::Expected<std::string> runBackEnd(llvm::Module &module,
                                       llvm::TargetMachine &machine,
                                       llvm::CodeGenFileType type);

} // namespace taper::codegen
