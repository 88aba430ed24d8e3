#include "compiler/Core/Core.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;

#include "compiler/Core/CoreDialect.cpp.inc"
#include "compiler/Core/CoreEnums.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/Core/CoreOps.cpp.inc"

namespace taper::core {

/// Defined with the folders, so that this file, which is slow to compile,
/// depends on nothing but the op definitions.
void addConstantFolding(Dialect &dialect);

void CoreDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/Core/CoreOps.cpp.inc"
      >();
  addConstantFolding(*this);
}

Operation *CoreDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  auto elements = dyn_cast<ElementsAttr>(value);
  if (!elements)
    return arith::ConstantOp::materialize(builder, value, type, loc);
  if (elements.getType() != type)
    return nullptr;
  return ConstantOp::create(builder, loc, type, elements);
}

} // namespace taper::core
