#include "compiler/Driver/Session.h"

#include "compiler/Core/Origin.h"
#include "compiler/Driver/Registration.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/DialectRegistry.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace taper::driver {

static std::string describe(const Diagnostic &diagnostic) {
  core::Origin origin = core::Origin::of(diagnostic.getLocation());
  std::string text = diagnostic.str();
  // A definition's own message names the operator already.
  if (StringRef(text).starts_with(origin.operatorName + ": "))
    text.erase(0, origin.operatorName.size() + 2);
  return origin.describe(text);
}

Session::Session() {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  // The op may hold a whole model.
  context.printOpOnDiagnostic(false);
}

std::optional<Failure> Session::run(function_ref<LogicalResult()> work,
                                    std::vector<std::string> *warnings) {
  std::scoped_lock lock(running);
  std::vector<std::string> lines;
  bool unsupported = true;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (warnings && diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      warnings->push_back(describe(diagnostic));
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return;
    unsupported &= diagnostic.str().starts_with("unsupported");
    lines.push_back(describe(diagnostic));
    for (const Diagnostic &note : diagnostic.getNotes())
      lines.push_back("  " + describe(note));
  });
  if (succeeded(work()) && lines.empty())
    return std::nullopt;
  if (lines.empty())
    return Failure{"the compiler failed without giving a reason"};
  return Failure{llvm::join(lines, "\n"), unsupported};
}

} // namespace taper::driver
