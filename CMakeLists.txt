cmake_minimum_required(VERSION 3.25)
include(cmake/Toolchain.cmake)
project(Taper LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-sign-compare
                    -Wno-missing-field-initializers)

include(cmake/Mlir.cmake)

add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(tools/taper-opt)
add_subdirectory(python)

option(TAPER_BUILD_TESTS "Build the C++ unit tests, which need GoogleTest" ON)
if(TAPER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cross)
  add_subdirectory(tests/gpu)
  add_subdirectory(tests/unit)
  add_subdirectory(benchmarks/pack)
endif()
