# Parsing MLIR's basic headers takes most of the time of a small file, so it is done once.
#
# CMake's own precompiled headers record the build folder's path, and ccache would then
# share nothing between checkouts. This one names only installed headers.
set(TAPER_PCH)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_BUILD_TYPE STREQUAL "Release")
  set(TAPER_PCH ${PROJECT_BINARY_DIR}/Mlir.pch)
  set(headers
    mlir/Dialect/Arith/IR/Arith.h mlir/IR/Builders.h mlir/IR/BuiltinOps.h mlir/IR/Matchers.h
    mlir/IR/OpImplementation.h mlir/IR/PatternMatch.h mlir/Pass/Pass.h)
  list(TRANSFORM headers PREPEND --include= OUTPUT_VARIABLE includes)
  list(TRANSFORM headers PREPEND ${MLIR_INCLUDE_DIRS}/)
  set(folders ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
  list(TRANSFORM folders PREPEND -isystem)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}")
  add_custom_command(OUTPUT ${TAPER_PCH}
    COMMAND ${CMAKE_CXX_COMPILER} ${flags} -std=c++${CMAKE_CXX_STANDARD} -O1 -fPIC -fno-exceptions
            -fpch-instantiate-templates -Xclang -fno-pch-timestamp ${folders} ${includes}
            -x c++-header /dev/null -o ${TAPER_PCH}
    WORKING_DIRECTORY /
    DEPENDS ${headers} ${CMAKE_CXX_COMPILER})
  add_custom_target(TaperPch DEPENDS ${TAPER_PCH})
endif()

# The target's flags must be those above: -O1, and no exceptions.
function(taper_use_pch target)
  if(TAPER_PCH)
    add_dependencies(${target} TaperPch)
    target_compile_options(${target} PRIVATE "SHELL:-include-pch ${TAPER_PCH}")
    get_target_property(sources ${target} SOURCES)
    set_property(SOURCE ${sources} APPEND PROPERTY OBJECT_DEPENDS ${TAPER_PCH})
  endif()
endfunction()
