# The runtime with its C++ library inside, for a machine that has only Python and PyTorch.
add_library(PackRuntime MODULE Runtime.cpp $<TARGET_OBJECTS:TaperRuntime>)
set_target_properties(PackRuntime PROPERTIES OUTPUT_NAME taper_pack)
target_include_directories(PackRuntime PRIVATE ${PROJECT_SOURCE_DIR})
# Dropping that library's unused parts lets it load with an older glibc.
target_link_options(PackRuntime PRIVATE -static-libstdc++ -pthread -s LINKER:--gc-sections
  LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:--no-undefined)
target_link_libraries(PackRuntime PRIVATE ${CMAKE_DL_LIBS})
