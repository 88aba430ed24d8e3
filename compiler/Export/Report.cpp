#include "compiler/Export/Report.h"

#include "compiler/Core/Origin.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace taper::lowering {

LogicalResult report(ModuleOp module, StringRef heading,
                     ArrayRef<std::string> lines) {
  if (lines.empty())
    return success();
  return emitError(module.getLoc())
         << heading << ":\n  " << llvm::join(lines, "\n  ");
}

LogicalResult reportFaults(ModuleOp module, StringRef heading,
                           function_ref<StringRef(Operation *)> findFault) {
  std::vector<std::string> lines;
  llvm::StringSet<> seen;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    StringRef fault = findFault(op);
    if (fault.empty())
      return;
    std::string line =
        core::Origin::of(op->getLoc())
            .describe((op->getName().getStringRef() + " " + fault).str());
    if (seen.insert(line).second)
      lines.push_back(std::move(line));
  });
  return report(module, heading, lines);
}

} // namespace taper::lowering
