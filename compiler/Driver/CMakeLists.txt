taper_library(TaperSession SOURCES
  Conversions.cpp
  Limits.cpp
  ModuleText.cpp
  NonFinites.cpp
  Pipelines.cpp
  PipelineText.cpp
  Registration.cpp
  Source.cpp
  Session.cpp
  LINK TaperCodegen TaperCore TaperLinalgExport TaperOps TaperTorch TaperUpstream
       TaperStableHloExport TaperTosaExport
)

taper_library(TaperCompile SOURCES
  Boundary.cpp
  Cache.cpp
  Compile.cpp
  GpuCode.cpp
  Linker.cpp
  LINK TaperCodegen TaperRuntime TaperUpstream
)

taper_library(TaperEager SOURCES Eager.cpp LINK TaperCompile TaperSession)

# The disk cache tells one build of the compiler from another by these.
target_link_options(TaperCompile INTERFACE LINKER:--build-id=sha1)
