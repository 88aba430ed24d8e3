#include "compiler/Ops/Deciding.h"

#include "compiler/Core/Core.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace taper::ops {

void DecidingArguments::add(Value value) {
  auto isOurs = [&](Value each) {
    return isa<BlockArgument>(each) && each.getParentBlock() == &body;
  };
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Value source = sources[i];
    if (isOurs(source))
      needsValue[cast<BlockArgument>(source).getArgNumber()] = true;
    if (Operation *producer = source.getDefiningOp())
      producer->walk([&](Operation *op) {
        if (isa<core::DimOp>(op) && isOurs(op->getOperand(0)))
          needsValue.emplace(
              cast<BlockArgument>(op->getOperand(0)).getArgNumber(), false);
        else
          sources.insert_range(op->getOperands());
      });
  }
}

void DecidingArguments::mark(Operation *function) const {
  for (auto [position, isValue] : needsValue)
    cast<FunctionOpInterface>(function).setArgAttr(
        position, kDecidesAttr,
        StringAttr::get(function->getContext(), isValue ? "value" : "shape"));
}

} // namespace taper::ops
