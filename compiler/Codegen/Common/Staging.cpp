#include "compiler/Codegen/Common/Staging.h"

#include "compiler/Core/Core.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace taper::codegen {

bool isWeight(Operation *op) {
  auto constant = dyn_cast_if_present<core::ConstantOp>(op);
  return constant && !isa<SplatElementsAttr>(constant.getValue());
}

static double countElements(Value tensor) {
  double count = 1;
  for (int64_t size : core::getTensorType(tensor).getShape())
    count *= size;
  return count;
}

void Staging::visit(Operation *op) {
  if (op->getNumResults() != 1)
    return;
  Value result = op->getResult(0);
  auto type = dyn_cast<RankedTensorType>(result.getType());
  if (!type || !type.hasStaticShape())
    return;
  double sources = isWeight(op) ? countElements(result) : 0;
  for (Value operand : op->getOperands()) {
    bool isKnown = isa<RankedTensorType>(operand.getType())
                       ? sourceElements.contains(operand)
                       : matchPattern(operand, m_Constant());
    if (!isKnown)
      return;
    sources += sourceElements.lookup(operand);
  }
  sourceElements[result] = std::min(sources, countElements(result));
}

bool Staging::isWorthKeeping(Value tensor) const {
  return readsWeights(tensor) &&
         sourceElements.lookup(tensor) == countElements(tensor);
}

} // namespace taper::codegen
