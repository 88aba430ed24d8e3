add_executable(runner Runner.cpp)
target_link_libraries(runner PRIVATE TaperRuntime)
target_compile_options(runner PRIVATE -O0)

# runner-aarch64 is the same with the runtime built in, for qemu-user. A CMake
# project has one toolchain, so its commands are spelt out.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  return()
endif()
file(GLOB cross_library /usr/lib/gcc-cross/aarch64-linux-gnu/*/libstdc++.so)
if(NOT cross_library OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(WARNING "The tests of AArch64 code will fail: they need Clang and the "
                  "cross libraries that scripts/install_packages.sh lists.")
  return()
endif()

set(cross ${CMAKE_CXX_COMPILER} --target=aarch64-linux-gnu -pthread)
get_target_property(sources TaperRuntime SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
set(objects)
foreach(source ${sources} ${CMAKE_CURRENT_SOURCE_DIR}/Runner.cpp)
  get_filename_component(stem ${source} NAME_WE)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.aarch64.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${cross} -std=c++${CMAKE_CXX_STANDARD}
            -O1 -fno-exceptions -I${PROJECT_SOURCE_DIR} -idirafter ${OPENCL_HEADERS}
            -MD -MF ${object}.d -o ${object} -c ${source}
    DEPENDS ${source} DEPFILE ${object}.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} VERBATIM)
  list(APPEND objects ${object})
endforeach()
add_custom_command(OUTPUT runner-aarch64
  COMMAND ${cross} --ld-path=${LLVM_TOOLS_BINARY_DIR}/ld.lld ${objects} -ldl
          -o runner-aarch64
  DEPENDS ${objects} VERBATIM)
add_custom_target(CrossRunner ALL DEPENDS runner-aarch64)
