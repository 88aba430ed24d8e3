taper_library(TaperCodegen SOURCES
  Common/Attention.cpp
  Common/Contraction.cpp
  Common/Fusion.cpp
  Common/Indexing.cpp
  Common/Layout.cpp
  Common/MemoryPlan.cpp
  Common/Normalise.cpp
  Common/Reduction.cpp
  Common/Schedule.cpp
  Common/ScheduleQueries.cpp
  Common/Segments.cpp
  Common/SizeAnalysis.cpp
  Common/Staging.cpp
  Cpu/Attention.cpp
  Cpu/Compile.cpp
  Cpu/Contractions.cpp
  Cpu/CpuKernel.cpp
  Cpu/LoopNest.cpp
  Cpu/Maps.cpp
  Cpu/Prefetches.cpp
  Cpu/Reductions.cpp
  Cpu/Sequential.cpp
  Cpu/Shuffles.cpp
  Cpu/Sorting.cpp
  Cpu/Targets.cpp
  Cpu/Tiles.cpp
  Cpu/Tiling.cpp
  Cpu/Winograd.cpp
  Gpu/Attention.cpp
  Gpu/Compile.cpp
  Gpu/Contractions.cpp
  Gpu/Copier.cpp
  Gpu/Cuda.cpp
  Gpu/Emission.cpp
  Gpu/GpuKernel.cpp
  Gpu/Maps.cpp
  Gpu/Narrowing.cpp
  Gpu/OpenCl.cpp
  Gpu/Reductions.cpp
  Gpu/Scans.cpp
  Gpu/Scatters.cpp
  Gpu/Sorting.cpp
  Gpu/Spirv.cpp
  Gpu/SpirvModule.cpp
  Gpu/Sums.cpp
  Gpu/Tiles.cpp
  Host/Dialects.cpp
  Host/EntryPoints.cpp
  Host/Generate.cpp
  Host/Host.cpp
  Host/LlvmLowering.cpp
  Host/ObjectEmitter.cpp
  Host/Sites.cpp
  Kernel/Arithmetic.cpp
  Kernel/CodeBuilder.cpp
  Kernel/Evaluator.cpp
  Kernel/Kernel.cpp
  Passes.cpp
  LINK TaperCore TaperScalarLowering
)

find_path(SPIRV_HEADERS spirv/unified1/spirv.hpp)
if(NOT SPIRV_HEADERS)
  message(FATAL_ERROR "Taper needs SPIR-V's headers. On Debian or Ubuntu:\n"
                      "  apt-get install spirv-headers")
endif()
target_include_directories(TaperCodegen SYSTEM PRIVATE ${SPIRV_HEADERS})

add_subdirectory(Upstream)
