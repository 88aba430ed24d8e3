#include "compiler/Ops/Functions.h"

#include "compiler/Core/ComplexMark.h"
#include "compiler/Core/Core.h"

using namespace mlir;

namespace taper::ops {

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      eraseDeadOps(region.front());
  }
}

DictionaryAttr markComplex(DictionaryAttr attributes, mlir::Builder &builder) {
  NamedAttrList list(attributes);
  list.set(core::kComplexAttr, builder.getUnitAttr());
  if (auto order =
          dyn_cast_if_present<DenseI64ArrayAttr>(list.get(core::kOrderAttr))) {
    SmallVector<int64_t> axes(order.asArrayRef());
    axes.push_back(order.size());
    list.set(core::kOrderAttr, builder.getDenseI64ArrayAttr(axes));
  }
  return list.getDictionary(builder.getContext());
}

} // namespace taper::ops
