# Finds the packaged MLIR and defines how the compiler's libraries are built.
find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR
    "Taper needs MLIR and LLVM 22. On Debian or Ubuntu:\n"
    "  apt-get install libmlir-22-dev mlir-22-tools llvm-22-dev clang-22 lld-22\n"
    "For another installation, pass -DMLIR_DIR=<prefix>/lib/cmake/mlir.")
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND EXISTS ${LLVM_TOOLS_BINARY_DIR}/ld.lld)
  add_link_options(--ld-path=${LLVM_TOOLS_BINARY_DIR}/ld.lld)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/PrecompiledHeader.cmake)

add_library(TaperMlir INTERFACE)
target_include_directories(TaperMlir INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(TaperMlir SYSTEM INTERFACE
  ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/generated)

# An installed Taper holds its own MLIR, with no symbol visible, so it needs none of the
# system's and cannot clash with another in the process. Linking the shared one is quicker.
set(TAPER_STATIC_MLIR ${SKBUILD} CACHE BOOL "Link MLIR and LLVM statically")
if(TAPER_STATIC_MLIR)
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  list(FILTER archives EXCLUDE REGEX "(Test|CAPI)[^/]*$")
  find_library(TAPER_ZSTD NAMES libzstd.a libzstd.so.1 REQUIRED)
  find_library(TAPER_ZLIB NAMES libz.so.1 REQUIRED)
  list(JOIN archives "," archives)
  # Upstream passes start every back end of LLVM's. Those that Taper has no use for would
  # double its size, so empty functions take their place.
  set(omitted ${LLVM_TARGETS_TO_BUILD})
  list(REMOVE_ITEM omitted AArch64 NVPTX X86)
  set(definitions)
  foreach(back_end ${omitted})
    foreach(part Target TargetInfo TargetMC AsmParser AsmPrinter)
      string(APPEND definitions "void LLVMInitialize${back_end}${part}(void) {}\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/OmittedBackEnds.c CONTENT "${definitions}")
  add_library(TaperOmittedBackEnds STATIC ${PROJECT_BINARY_DIR}/OmittedBackEnds.c)
  target_link_libraries(TaperMlir INTERFACE
    "$<LINK_LIBRARY:WHOLE_ARCHIVE,TaperOmittedBackEnds>"
    "$<LINK_GROUP:RESCAN,${archives}>"
    ${TAPER_ZSTD} ${TAPER_ZLIB} ${CMAKE_DL_LIBS})
  target_link_options(TaperMlir INTERFACE
    LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed LINKER:-z,pack-relative-relocs)
else()
  target_link_libraries(TaperMlir INTERFACE MLIR LLVM)
endif()

# taper_library(Name SOURCES ... [LINK ...] [EXCEPTIONS])
# MLIR is built without exceptions, so only code that asks for them has them.
function(taper_library name)
  cmake_parse_arguments(ARG "EXCEPTIONS" "" "SOURCES;LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC TaperMlir ${ARG_LINK})
  # MLIR's templates compile much faster at -O1, and the time is spent in MLIR.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(NOT ARG_EXCEPTIONS)
    target_compile_options(${name} PRIVATE -fno-exceptions)
    taper_use_pch(${name})
  endif()
endfunction()

# taper_tablegen(Target File.td Output.inc "-flags" [Output.inc "-flags" ...])
# Outputs are included by the path of the current source folder.
function(taper_tablegen target source)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(folder ${PROJECT_BINARY_DIR}/generated/${folder})
  file(MAKE_DIRECTORY ${folder})
  file(GLOB inputs ${CMAKE_CURRENT_SOURCE_DIR}/*.td)
  set(outputs)
  set(pairs ${ARGN})
  while(pairs)
    list(POP_FRONT pairs output flags)
    separate_arguments(flags)
    add_custom_command(OUTPUT ${folder}/${output}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${flags} --write-if-changed
              -I ${MLIR_INCLUDE_DIRS} -I ${PROJECT_SOURCE_DIR}
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${folder}/${output}
      DEPENDS ${inputs})
    list(APPEND outputs ${folder}/${output})
  endwhile()
  get_filename_component(stem ${source} NAME_WE)
  add_custom_target(${target}${stem}Generated DEPENDS ${outputs})
  add_dependencies(${target} ${target}${stem}Generated)
endfunction()
