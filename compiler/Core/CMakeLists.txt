taper_library(TaperCore SOURCES
  Core.cpp
  CoreDialect.cpp
  Element.cpp
  Evaluate.cpp
  Folders.cpp
  Interrupt.cpp
  Origin.cpp
  Size.cpp
  Verifiers.cpp
)
taper_tablegen(TaperCore CoreOps.td
  CoreDialect.h.inc "-gen-dialect-decls -dialect=core"
  CoreDialect.cpp.inc "-gen-dialect-defs -dialect=core"
  CoreEnums.h.inc -gen-enum-decls
  CoreEnums.cpp.inc -gen-enum-defs
  CoreOps.h.inc -gen-op-decls
  CoreOps.cpp.inc -gen-op-defs
)

taper_library(TaperInterpreter SOURCES Interpreter.cpp LINK TaperCore)

taper_library(TaperExpansions SOURCES
  Expansions/ControlFlow.cpp
  Expansions/Functions.cpp
  Expansions/Infinities.cpp
  Expansions/Integers.cpp
  Expansions/Scalars.cpp
  Expansions/Sort.cpp
  Expansions/Structures.cpp
  LINK TaperCore
)
