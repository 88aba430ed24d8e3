# Shared, so that the compiler's and the runtime's Python extensions have one
# thread pool between them.
add_library(TaperRuntime SHARED
  CApi.cpp
  Call.cpp
  Checksum.cpp
  CpuDevice.cpp
  CpuFeatures.cpp
  Encoding.cpp
  File.cpp
  Image.cpp
  Imports.cpp
  MappedWeights.cpp
  Memory.cpp
  OpenMp.cpp
  Processors.cpp
  Program.cpp
  ProgramFile.cpp
  Run.cpp
  Signature.cpp
  Strided.cpp
  ThreadPool.cpp
  Threads.cpp
  UndoLog.cpp
  Worker.cpp
  gpu/Allocator.cpp
  gpu/Copy.cpp
  gpu/Cuda.cpp
  gpu/Devices.cpp
  gpu/Gpu.cpp
  gpu/GpuCall.cpp
  gpu/GpuDevice.cpp
  gpu/OpenCl.cpp
  gpu/Queue.cpp
)
set_target_properties(TaperRuntime PROPERTIES
  OUTPUT_NAME taper_runtime VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(TaperRuntime PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(TaperRuntime PRIVATE
  -fno-exceptions -ffunction-sections -fdata-sections $<$<CONFIG:Release>:-O2>)
# These run once for each program, and every library that Taper writes holds them.
set_source_files_properties(Encoding.cpp ProgramFile.cpp Signature.cpp gpu/Devices.cpp
  PROPERTIES COMPILE_OPTIONS -Os)
# The workers run this library's code until the process ends, so it stays loaded.
target_link_options(TaperRuntime PRIVATE
  LINKER:-z,nodelete LINKER:-Bsymbolic-functions LINKER:--no-undefined
  LINKER:--build-id=sha1)
# Drivers are opened at run time, so only Khronos's headers are needed.
find_path(OPENCL_HEADERS CL/cl.h)
if(NOT OPENCL_HEADERS)
  message(FATAL_ERROR "Taper needs OpenCL's headers. On Debian or Ubuntu:\n"
                      "  apt-get install opencl-c-headers")
endif()
target_include_directories(TaperRuntime SYSTEM PRIVATE ${OPENCL_HEADERS})
find_package(Threads REQUIRED)
target_link_libraries(TaperRuntime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

install(TARGETS TaperRuntime LIBRARY DESTINATION taper)
install(FILES include/taper.h DESTINATION taper/include)

include(Embedded.cmake)
