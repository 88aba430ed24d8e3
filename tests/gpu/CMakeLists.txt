add_subdirectory(simulator)

add_library(LimitedOpenCl SHARED LimitedOpenCl.c)
set_target_properties(LimitedOpenCl PROPERTIES OUTPUT_NAME limited_opencl)
# All other functions are found in the real loader, on which this depends.
target_link_options(LimitedOpenCl PRIVATE LINKER:--no-as-needed)
target_link_libraries(LimitedOpenCl PRIVATE -l:libOpenCL.so.1 ${CMAKE_DL_LIBS})
