# A CUDA driver that interprets PTX, for TAPER_CUDA_LIBRARY. Api.cpp lists its settings.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.metadata as m; \
print(next(f for f in m.files('nvidia-cuda-runtime') if f.name == 'cuda.h').locate().parent, end='')"
  OUTPUT_VARIABLE cuda_headers ERROR_QUIET)
if(NOT EXISTS "${cuda_headers}/cuda.h")
  message(WARNING "nvidia-cuda-runtime is not installed, so the simulated CUDA driver is not built")
  return()
endif()

add_library(SimulatedCuda SHARED
  Api.cpp Declarations.cpp Instructions.cpp Launch.cpp Memory.cpp Parser.cpp)
set_target_properties(SimulatedCuda PROPERTIES
  OUTPUT_NAME simulated_cuda CXX_VISIBILITY_PRESET hidden)
target_include_directories(SimulatedCuda PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(SimulatedCuda SYSTEM PRIVATE ${cuda_headers})
set_source_files_properties(Instructions.cpp Launch.cpp Memory.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(Api.cpp Parser.cpp PROPERTIES COMPILE_OPTIONS -O1)
