// Stand-ins for StableHLO's dialects, which Taper does not link.
#include "compiler/Export/StableHlo/Stages.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

namespace taper::stablehlo {
namespace {

/// Holds any op in generic form, and any attribute as its text.
struct OpaqueDialect : Dialect {
  OpaqueDialect(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           NoneType::get(getContext()));
  }
};

struct StableHloDialect final : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StableHloDialect)

  explicit StableHloDialect(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context,
                      TypeID::get<StableHloDialect>()) {}
  static constexpr StringLiteral getDialectNamespace() { return "stablehlo"; }
};

struct ChloDialect final : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChloDialect)

  explicit ChloDialect(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context,
                      TypeID::get<ChloDialect>()) {}
  static constexpr StringLiteral getDialectNamespace() { return "chlo"; }
};

} // namespace

bool isHlo(Operation *op) {
  return isa_and_present<StableHloDialect, ChloDialect>(op->getDialect());
}

void registerStableHloDialect(DialectRegistry &registry) {
  registry.insert<StableHloDialect, ChloDialect>();
}

} // namespace taper::stablehlo
