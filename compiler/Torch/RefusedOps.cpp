// The ops of TorchScript's object graph, registered only to be refused by name.
#include "compiler/Torch/Torch.h"

using namespace mlir;

namespace taper::torch {
namespace {

constexpr StringLiteral kNames[] = {"attr",
                                    "class_type",
                                    "class_type_terminator",
                                    "global_slot",
                                    "global_slot.get",
                                    "global_slot.init",
                                    "global_slot.module_initializer",
                                    "global_slot.set",
                                    "initialize.global_slots",
                                    "method",
                                    "nn_module",
                                    "nn_module_terminator",
                                    "prim.CallMethod",
                                    "prim.CreateObject",
                                    "prim.Enter",
                                    "prim.Exit",
                                    "prim.GetAttr",
                                    "prim.Load",
                                    "prim.SetAttr",
                                    "prim.Store",
                                    "slot"};

LogicalResult refuse(Location loc, OperationName name) {
  return emitError(loc)
         << "unsupported op " << name
         << ", which is part of a TorchScript object graph; export the model "
            "with torch.export instead";
}

struct RefusedOp final : Op<RefusedOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RefusedOp)
  using Op::Op;

  static bool classof(Operation *op) {
    return llvm::is_contained(kNames, op->getName().stripDialect());
  }
  static StringRef getOperationName() { return "torch.refused"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
  static ParseResult parse(OpAsmParser &, OperationState &state) {
    return refuse(state.location, state.name);
  }
  LogicalResult verify() { return refuse(getLoc(), (*this)->getName()); }
};

struct NamedModel final : RegisteredOperationName::Model<RefusedOp> {
  NamedModel(Dialect *dialect, const StringLiteral &entry) : Model(dialect) {
    name = StringAttr::get(dialect->getContext(), "torch." + entry);
    typeID = TypeID::getFromOpaquePointer(&entry);
  }
};

} // namespace

void TorchDialect::registerRefusedOps() {
  for (const StringLiteral &entry : kNames)
    RegisteredOperationName::insert(std::make_unique<NamedModel>(this, entry),
                                    {});
}

} // namespace taper::torch
