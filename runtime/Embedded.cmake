# The runtime as one object for each architecture, which `taper compile --emit` puts into a
# library. It holds what it uses of the C++ library, and only the C API is visible, so it
# links into a C program and beside any other C++ library.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT EXISTS ${LLVM_TOOLS_BINARY_DIR}/ld.lld)
  message(WARNING "Without Clang and LLD, `taper compile` cannot write libraries.")
  return()
endif()

set(script ${CMAKE_CURRENT_SOURCE_DIR}/Embedded.ld)
set(header ${CMAKE_CURRENT_SOURCE_DIR}/include/taper.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} declarations)
string(REGEX MATCHALL "taper_[a-z_]+\\(" api "${declarations}")
list(TRANSFORM api REPLACE "\\(" "")
list(TRANSFORM api PREPEND --undefined= OUTPUT_VARIABLE roots)
list(TRANSFORM api PREPEND --keep-global-symbol= OUTPUT_VARIABLE visible)

# The C++ library's handler for an uncaught exception would bring a demangler with it.
set(terminate _ZN9__gnu_cxx27__verbose_terminate_handlerEv)

if(SKBUILD)
  set(folder ${CMAKE_CURRENT_BINARY_DIR})
else()
  # Beside the sources, where an editable install finds them.
  set(folder ${PROJECT_SOURCE_DIR}/python/taper)
  configure_file(${header} ${folder}/include/taper.h COPYONLY)
endif()

# Leaves it out if the C++ library for `architecture` is not installed.
function(taper_embedded_runtime architecture objects)
  set(archives)
  foreach(name libstdc++.a libgcc.a libgcc_eh.a)
    execute_process(
      COMMAND ${CMAKE_CXX_COMPILER} --target=${architecture}-linux-gnu -print-file-name=${name}
      OUTPUT_VARIABLE archive OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT IS_ABSOLUTE "${archive}")
      message(STATUS "There is no ${name} for ${architecture}, so no libraries are written for it")
      return()
    endif()
    list(APPEND archives ${archive})
  endforeach()
  set(linked ${CMAKE_CURRENT_BINARY_DIR}/linked-${architecture}.o)
  set(output ${folder}/lib/taper_runtime-${architecture}.o)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}/lib
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/ld.lld -r --gc-sections --force-group-allocation
            --script ${script} --strip-debug --wrap=${terminate}
            ${roots} ${objects} ${archives} -o ${linked}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy ${visible} --strip-unneeded
            --redefine-sym=__wrap_${terminate}=abort
            --set-section-flags=.rodata=alloc,load,readonly,data
            --remove-section=.llvm_addrsig ${linked} ${output}
    DEPENDS ${objects} ${header} ${script} COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(TaperEmbedded-${architecture} ALL DEPENDS ${output})
  add_dependencies(TaperEmbedded-${architecture} TaperRuntime)
  install(FILES ${output} DESTINATION taper/lib)
endfunction()

taper_embedded_runtime(${CMAKE_SYSTEM_PROCESSOR} "$<TARGET_OBJECTS:TaperRuntime>")

# A CMake project has one toolchain, so the commands for AArch64 are spelt out.
file(GLOB cross_library /usr/lib/gcc-cross/aarch64-linux-gnu/*/libstdc++.a)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" OR NOT cross_library)
  return()
endif()

# taper_compile_for_aarch64(objects Source.cpp ...)
function(taper_compile_for_aarch64 result)
  set(objects)
  foreach(source ${ARGN})
    get_filename_component(stem ${source} NAME_WE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${stem}.aarch64.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${CMAKE_CXX_COMPILER} --target=aarch64-linux-gnu
              -std=c++${CMAKE_CXX_STANDARD} -O2 -fPIC -fno-exceptions -ffunction-sections
              -fdata-sections -I${PROJECT_SOURCE_DIR} -idirafter ${OPENCL_HEADERS}
              -MD -MF ${object}.d -o ${object} -c ${CMAKE_CURRENT_SOURCE_DIR}/${source}
      DEPENDS ${source} DEPFILE ${object}.d
      WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  set(${result} ${objects} PARENT_SCOPE)
endfunction()

get_target_property(sources TaperRuntime SOURCES)
taper_compile_for_aarch64(objects ${sources})
taper_embedded_runtime(aarch64 "${objects}")
set(TAPER_AARCH64_OBJECTS ${objects} PARENT_SCOPE)
