#include "compiler/Ops/MissingOperators.h"

#include "compiler/Core/Origin.h"
#include "compiler/Ops/Onnx/Operators.h"
#include "compiler/Torch/Torch.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace taper::ops {

std::string getOperatorName(Operation *op) {
  auto custom = dyn_cast<torch::OperatorOp>(op);
  StringRef name = custom ? custom.getName() : op->getName().getStringRef();
  name.consume_front("torch.");
  if (auto domain = op->getAttrOfType<StringAttr>(onnx::kDomainAttr);
      domain && !domain.empty() && name.consume_front("onnx."))
    return (domain.strref() + "." + name).str();
  return name.str();
}

void MissingOperators::add(Operation *op, StringRef feature) {
  // A loop's body may be lowered more than once.
  if (!seen.insert(op).second)
    return;
  std::string what = getOperatorName(op);
  if (!feature.empty())
    what += " with " + feature.str();
  core::Origin origin = core::Origin::of(op->getLoc());
  // An ONNX file has no lines, and is the same for every node.
  std::string place = origin.line ? origin.position() : "";
  if (!origin.modulePath.empty()) {
    core::Origin module = {.modulePath = origin.modulePath};
    std::string quoted = module.describe("");
    place += (place.empty() ? "" : " ") + StringRef(quoted).drop_back(2).str();
  }
  Uses &uses = operators[what];
  ++uses.count;
  if (!place.empty() && !llvm::is_contained(uses.places, place))
    uses.places.push_back(place);
}

std::string MissingOperators::describe() const {
  std::string text = "unsupported operators:";
  for (const auto &[what, uses] : operators) {
    text += "\n  " + what + " (" + std::to_string(uses.count) +
            (uses.count == 1 ? " use)" : " uses)");
    if (!uses.places.empty())
      text += ": " + llvm::join(uses.places, "; ");
  }
  return text;
}

} // namespace taper::ops
