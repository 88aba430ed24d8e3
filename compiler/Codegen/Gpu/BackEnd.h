// All that the GPU templates know of one kind of GPU. docs/adding-a-target.md
// walks through it.
#pragma once

#include "compiler/Codegen/Codegen.h"
#include "compiler/Codegen/Kernel/CodeBuilder.h"

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace taper::codegen {

/// LLVM's address spaces, on which the back ends agree.
inline constexpr unsigned kGlobalMemory = 1, kSharedMemory = 3;

class BackEnd {
public:
  virtual ~BackEnd() = default;

  /// The workgroup's number within one launch of the driver's, as an i64.
  virtual mlir::Value emitGroup(CodeBuilder &code) const = 0;
  /// The thread's place along axis 0 or 1 of its workgroup, as an i64.
  virtual mlir::Value emitThread(CodeBuilder &code, int axis) const = 0;
  /// Waits for the workgroup, whose writes to shared memory are then visible.
  virtual void emitBarrier(CodeBuilder &code) const = 0;
  /// Adds the parameters that pass a tensor, and gives its address.
  virtual mlir::Value receivePointer(CodeBuilder &code,
                                     mlir::Type element) const = 0;

  virtual bool hasTensorCores() const { return false; }
  /// One thread's part in a warp's product of 16×16 by 16×8 elements of `half`.
  /// `lhs` and `rhs` are pairs of them in i32s. Tiles.cpp has the layout.
  virtual Values multiplyFragments(CodeBuilder &code, mlir::Type half,
                                   Values lhs, Values rhs, Values sums) const {
    llvm_unreachable("it has no tensor cores");
  }

  /// The symbol of the function that C calls `name`, on f32s or f64s.
  virtual std::string nameFunction(llvm::StringRef name,
                                   mlir::Type type) const = 0;
  /// Rewrites what the target lacks, before a kernel leaves `arith`.
  virtual void legalise(mlir::ModuleOp kernel) const {}
  /// Gives what the driver takes.
  virtual llvm::Expected<std::string>
  emitCode(llvm::Module &module,
           llvm::ArrayRef<KernelInterface> kernels) const = 0;
};

std::unique_ptr<BackEnd> createOpenClBackEnd();
std::unique_ptr<BackEnd> createCudaBackEnd(const GpuTarget &target);

inline std::unique_ptr<BackEnd> createBackEnd(const GpuTarget &target) {
  return target.api == "cuda" ? createCudaBackEnd(target)
                              : createOpenClBackEnd();
}

} // namespace taper::codegen
