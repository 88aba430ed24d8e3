taper_library(TaperCodegen SOURCES
  Cpu/Dialects.cpp
  Cpu/LlvmLowering.cpp
  Cpu/ObjectEmitter.cpp
  LINK TaperCore
)

add_subdirectory(Upstream)
