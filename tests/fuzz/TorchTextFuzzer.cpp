// Parses text of the torch dialect. What verifies must print as text that
// parses again.

#include "compiler/Driver/Source.h"
#include "compiler/Torch/Casts.h"
#include "compiler/Torch/Torch.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace taper;

/// Registering the operators takes far longer than parsing, but a context keeps
/// every type and attribute, so it is renewed now and then.
static MLIRContext &getContext() {
  static std::unique_ptr<MLIRContext> context;
  static uint64_t uses = 0;
  if (uses++ % 20'000 == 0) {
    DialectRegistry registry;
    registry.insert<func::FuncDialect, torch::TorchDialect>();
    torch_c::registerDialect(registry);
    context = std::make_unique<MLIRContext>(registry,
                                            MLIRContext::Threading::DISABLED);
    context->getDiagEngine().registerHandler([](Diagnostic &) {});
  }
  return *context;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::unique_ptr<llvm::MemoryBuffer> file =
      driver::prepareSource(llvm::MemoryBuffer::getMemBufferCopy(
          {reinterpret_cast<const char *>(data), size}));
  if (isBytecode(*file) || errorToBool(driver::checkBrackets(*file)))
    return -1;
  MLIRContext &context = getContext();
  auto module = parseSourceString<ModuleOp>(file->getBuffer(), &context);
  if (!module)
    return 0;
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  if (!parseSourceString<ModuleOp>(text, &context))
    llvm::report_fatal_error("this does not parse again:\n" + Twine(text));
  return 0;
}
