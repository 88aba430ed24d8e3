#include "compiler/Driver/Eager.h"

#include "compiler/Core/Core.h"
#include "compiler/Driver/Compile.h"
#include "compiler/Driver/Pipelines.h"
#include "compiler/Driver/Session.h"
#include "compiler/Ops/OpTable.h"
#include "compiler/Ops/SingleCall.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace taper::driver {

/// Whether there is one result, and no op that is written in parts, as the pair
/// of a complex number is.
static bool hasOneWriter(ModuleOp module) {
  WalkResult search = module.walk([](Operation *op) {
    bool hasParts = isa<core::ConcatOp, core::PadOp, core::ScatterOp>(op) ||
                    (isa<func::ReturnOp>(op) && op->getNumOperands() != 1);
    return hasParts ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !search.wasInterrupted();
}

static EagerKernel compileCall(std::string_view name,
                               std::span<const int64_t> words,
                               std::string_view target) {
  Session session;
  ops::SingleCall call =
      ops::lowerSingleCall(session.getContext(), name, words);
  if (!call.module)
    return {.deciding = std::move(call.deciding),
            .error = std::string(name) + ": " +
                     (call.isUnsupported ? "unsupported: " : "") +
                     call.rejection,
            .isUnsupported = call.isUnsupported};

  EagerKernel kernel{.lengths = std::move(call.lengths)};
  std::optional<Failure> failure = session.run([&] {
    PassManager passes(&session.getContext());
    addCleanUp(passes);
    if (failed(passes.run(*call.module)))
      return mlir::failure();
    kernel.writesLast = hasOneWriter(*call.module);
    kernel.program = compileProgram(*call.module, 0, 0, false, target);
    return success(kernel.program != nullptr);
  });
  if (failure)
    return {.error = failure->message, .isUnsupported = failure->unsupported};
  return kernel;
}

static std::string loadEmptyProgram(std::string_view target) {
  Session session;
  std::optional<Failure> failure = session.run([&] {
    OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
        "func.func @main() { return }", &session.getContext());
    return success(compileProgram(*module, 0, 0, false, target) != nullptr);
  });
  return failure ? failure->message : "";
}

const EagerCompiler &getEagerCompiler() {
  static constexpr EagerCompiler compiler = {
      [] { return ops::OpTable::get().getNames(); }, compileCall,
      loadEmptyProgram};
  return compiler;
}

} // namespace taper::driver
