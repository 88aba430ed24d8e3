// One kernel: the code that builds it, and how the host launches it.
#pragma once

#include "compiler/Codegen/Common/Schedule.h"
#include "compiler/Codegen/Common/Segments.h"
#include "compiler/Codegen/Host/Generate.h"
#include "compiler/Codegen/Kernel/CodeBuilder.h"

#include <variant>

namespace taper::codegen {

/// That of `TaperKernel`, which runs on the host.
inline constexpr CodeBuilder::Signature kKernelSignature = "vppiip";

/// An element of a buffer.
struct Place {
  size_t buffer;
  Size offset;
};

/// Which of a launch's `rounds` this is.
struct Round {};

/// Whatever tells one use of a kernel from another is an argument, so that the
/// layers of a model share their code. A value is a scalar of the function.
using Argument = std::variant<Place, Size, mlir::Value, Round>;

struct Launch {
  Stage stage;
  /// What it does for its step's main kernel, such as "packing"; empty for
  /// that.
  llvm::StringRef service;
  std::string kernel;
  std::vector<Argument> arguments;
  /// Items on a CPU, and workgroups on a GPU.
  Size count;
  /// Only on a CPU.
  Size grain, scratchBytes;
  /// Only on a GPU: how many times it runs, and the buffer of an argument that
  /// must be kept first, in case the call fails.
  Size rounds = 1;
  std::optional<size_t> overwrites;
  /// For a profile of the main stage.
  int64_t site = 0;
  Size operations, bytes;
};

/// What the kernel generators read and add to.
struct Plan {
  mlir::MLIRContext *context;
  const Segment &segment;
  Schedule &schedule;
  /// What all segments share.
  Generated &program;
  std::vector<Launch> &launches;

  /// Adds the message of an assert or a guard, whose values have `types`, and
  /// returns its number.
  int64_t addMessage(mlir::Location loc, llvm::StringRef text,
                     mlir::TypeRange types);
  /// A dense buffer in the arena, or among the constants if a call reads what
  /// the load wrote.
  View addTemporary(Stage stage, mlir::Type element, const Shape &shape);
  /// Whether the caller owns the memory of `view`.
  bool isArgument(const View &view) const;
};

/// Reports `message` to the runtime. `words` come from `toWord`.
void emitFailure(CodeBuilder &code, mlir::Value message,
                 mlir::ValueRange words);

/// What the kernels of all targets have in common.
class KernelBuilder : public CodeBuilder {
public:
  Pointer input(const View &view) { return pointerTo(view, true); }
  Pointer output(const View &view) { return pointerTo(view, false); }
  /// A scalar of the core function; an `index` comes as an i64.
  mlir::Value scalar(mlir::Value value);
  /// A number that is passed rather than compiled in.
  mlir::Value passed(const Size &number);

  /// The index of `item` in `shape`, as symbols with tight bounds.
  Index decode(const Size &item, const Shape &shape);

  /// Fails the call with a message of the plan, which shows `element`, of the
  /// core type `type`, and then `scalars`.
  virtual void fail(mlir::Value message, mlir::Value element, mlir::Type type,
                    mlir::ValueRange scalars) = 0;

  Plan &plan;
  const Schedule &schedule;

protected:
  KernelBuilder(Plan &plan, Launch launch, Signature signature, int64_t width);

  /// The latest argument: an i64, or with an `element` a pointer to that. The
  /// builder is outside all loops.
  virtual mlir::Value receive(mlir::Type element) = 0;
  mlir::Value addArgument(Argument argument, mlir::Type element = {});
  /// Ends the function, and adds its launch to the plan.
  const Launch &complete();

  mlir::OwningOpRef<mlir::ModuleOp> module;
  Launch pending;

private:
  KernelBuilder(Plan &plan, Launch launch, Signature signature, int64_t width,
                mlir::ModuleOp module);
  mlir::Value resolve(const Size &symbol) override { return passed(symbol); }
  Pointer pointerTo(const View &view, bool isInvariant);

  Values argumentValues;
};

} // namespace taper::codegen
