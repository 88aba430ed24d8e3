// One kernel: the code that builds it, and how the host launches it.
#pragma once

#include "compiler/Codegen/Common/Schedule.h"
#include "compiler/Codegen/Common/Segments.h"
#include "compiler/Codegen/Cpu/CodeBuilder.h"
#include "compiler/Codegen/Cpu/Generate.h"
#include "compiler/Codegen/Cpu/Machine.h"

#include <variant>

namespace taper::codegen {

inline constexpr CodeBuilder::Signature kKernelSignature = "vppiip";

/// An element of a buffer.
struct Place {
  size_t buffer;
  Size offset;
};

/// Whatever tells one use of a kernel from another is an argument, so that the
/// layers of a model share their code. A value is a scalar of the function.
using Argument = std::variant<Place, Size, mlir::Value>;

struct Launch {
  Stage stage;
  /// What it does for its step's main kernel, such as "packing"; empty for
  /// that.
  llvm::StringRef service;
  std::string kernel;
  std::vector<Argument> arguments;
  Size count, grain, scratchBytes;
  /// For a profile of the main stage.
  int64_t site = 0;
  Size operations, bytes;
};

/// What the kernel generators read and add to.
struct Plan {
  mlir::MLIRContext *context;
  Machine machine;
  const Segment &segment;
  Schedule &schedule;
  /// What all segments share.
  Generated &program;
  std::vector<Launch> launches;

  /// Adds the message of an assert or a guard, whose values have `types`, and
  /// returns its number.
  int64_t addMessage(mlir::Location loc, llvm::StringRef text,
                     mlir::TypeRange types);
};

/// Reports `message` to the runtime. `words` come from `toWord`.
void emitFailure(CodeBuilder &code, mlir::Value message,
                 mlir::ValueRange words);

class KernelBuilder : public CodeBuilder {
public:
  KernelBuilder(Plan &plan, Stage stage, int64_t width,
                llvm::StringRef service = {});

  Pointer input(const View &view) { return pointerTo(view, true); }
  Pointer output(const View &view) { return pointerTo(view, false); }
  Pointer scratch(mlir::Type element, const Size &count);
  /// A scalar of the core function; an `index` comes as an i64.
  mlir::Value scalar(mlir::Value value);
  /// A number that is passed rather than compiled in.
  mlir::Value passed(int64_t number);

  /// Emits the kernel's one loop, over this thread's share of `count` items,
  /// and adds its launch to the plan. An item costs about `work` cycles.
  void launch(const Size &count, const Size &work, Body body);

  /// The index of `item` in `shape`, as symbols with tight bounds.
  Index decode(const Size &item, const Shape &shape);

  Plan &plan;
  const Schedule &schedule;

private:
  KernelBuilder(Plan &plan, Launch launch, int64_t width,
                mlir::ModuleOp module);
  mlir::Value resolve(const Size &symbol) override;
  mlir::Value addArgument(Argument argument, mlir::Type type);
  Pointer pointerTo(const View &view, bool isInvariant);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  Launch pending;
  Values argumentValues;
};

} // namespace taper::codegen
