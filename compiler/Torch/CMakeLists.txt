taper_library(TaperTorch SOURCES
  AtenOp.cpp
  Canonicalization.cpp
  Casts.cpp
  Containers.cpp
  Contract.cpp
  ControlFlow.cpp
  RefusedOps.cpp
  Scalars.cpp
  Schema.cpp
  StructuralOps.cpp
  Types.cpp
  ValueSemantics.cpp
)
taper_tablegen(TaperTorch TorchOps.td
  TorchDialect.h.inc "-gen-dialect-decls -dialect=torch"
  TorchDialect.cpp.inc "-gen-dialect-defs -dialect=torch"
  TorchTypes.h.inc "-gen-typedef-decls -typedefs-dialect=torch"
  TorchTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=torch"
  TorchOps.h.inc -gen-op-decls
  TorchOps.cpp.inc -gen-op-defs
)
taper_tablegen(TaperTorch Casts.td
  CastsDialect.h.inc "-gen-dialect-decls -dialect=torch_c"
  CastsDialect.cpp.inc "-gen-dialect-defs -dialect=torch_c"
  Casts.h.inc -gen-op-decls
  Casts.cpp.inc -gen-op-defs
)
