// Turns a core module into a program that is ready to run.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <memory>
#include <string>
#include <vector>

namespace taper::runtime {
class Program;
} // namespace taper::runtime

namespace taper::driver {

/// Compiles the one function of a verified core module for `target`, or finds
/// it in the disk cache, and prepares its weights. The program owns its copy of
/// them, so the module's resources may go once this returns.
///
/// A Linalg module goes through upstream's lowerings instead, for the CPU only.
///
/// Consumes the function's body. On failure, reports diagnostics and returns
/// null. `threads` prepare the weights; 0 asks for the default number.
/// `vectorBytes` is as in `codegen::CpuTarget`.
///
/// With `consumesWeights`, the memory of each resource goes back to the system
/// as soon as the program has its copy, and then holds other values.
std::shared_ptr<const runtime::Program>
compileProgram(mlir::ModuleOp module, int threads = 0, int vectorBytes = 0,
               bool consumesWeights = false, llvm::StringRef target = "cpu");

/// A program for another processor. Its weights are prepared here, by a twin
/// that lays them out alike.
struct Deployment {
  std::shared_ptr<const runtime::Program> twin;
  /// An encoded `runtime::ProgramCode`, which takes the twin's constants.
  std::string code;
};

/// Compiles as `compileProgram` does, for what `codegen::chooseTarget` gives.
mlir::FailureOr<Deployment> compileForOther(mlir::ModuleOp module,
                                            llvm::StringRef triple,
                                            llvm::StringRef cpu);

/// What another processor needs to make a program and prepare its weights.
struct CrossCompiled {
  /// An encoded `runtime::ProgramCode`.
  std::string code;
  /// What `runtime::Program::prepare` takes.
  std::vector<std::string> weights;
  /// The ELF objects that the code was linked from.
  std::vector<std::string> objects;
  /// A GPU's SPIR-V or PTX.
  std::string kernels;
};

/// Compiles as `compileProgram` does, but for a processor that
/// `codegen::findTarget` or `codegen::GpuTarget::find` knows. "guarded" is this
/// one, with `codegen::CpuTarget::separatesBuffers`.
mlir::FailureOr<CrossCompiled> crossCompile(mlir::ModuleOp module,
                                            llvm::StringRef processor,
                                            int vectorBytes = 0);

} // namespace taper::driver
