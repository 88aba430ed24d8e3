taper_library(TaperCodegen SOURCES
  Common/Contraction.cpp
  Common/Fusion.cpp
  Common/Indexing.cpp
  Common/Layout.cpp
  Common/MemoryPlan.cpp
  Common/Normalise.cpp
  Common/Schedule.cpp
  Common/ScheduleQueries.cpp
  Common/Segments.cpp
  Common/SizeAnalysis.cpp
  Common/Staging.cpp
  Cpu/Arithmetic.cpp
  Cpu/CodeBuilder.cpp
  Cpu/Compile.cpp
  Cpu/Contractions.cpp
  Cpu/Dialects.cpp
  Cpu/EntryPoints.cpp
  Cpu/Evaluator.cpp
  Cpu/Generate.cpp
  Cpu/Host.cpp
  Cpu/Kernel.cpp
  Cpu/LlvmLowering.cpp
  Cpu/LoopNest.cpp
  Cpu/Maps.cpp
  Cpu/ObjectEmitter.cpp
  Cpu/Reductions.cpp
  Cpu/Sequential.cpp
  Cpu/Sorting.cpp
  Cpu/Tiling.cpp
  Passes.cpp
  LINK TaperCore TaperScalarLowering
)

add_subdirectory(Upstream)
