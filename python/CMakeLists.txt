find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# taper_extension(_name SOURCES ... LINK ...) builds taper._name.
function(taper_extension name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  nanobind_add_module(${name} NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS
                      NB_DOMAIN taper ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN)
  if(NOT TAPER_STATIC_MLIR)
    set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  if(NOT SKBUILD)
    # Beside the sources, where an editable install finds it.
    set_target_properties(${name} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/taper)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION taper)
endfunction()

taper_extension(_runtime SOURCES
  native/Arrays.cpp
  native/RuntimeModule.cpp
  LINK TaperRuntime
)

taper_extension(_compiler
  SOURCES native/Compiler.cpp native/Edits.cpp native/FunctionBuilder.cpp
          native/Inspection.cpp native/Interrupts.cpp
  LINK TaperCompile TaperEager TaperInterpreter TaperSession)
# As for the compiler's libraries, the time is spent in MLIR.
target_compile_options(_compiler PRIVATE $<$<CONFIG:Release>:-O1>)

# From here, since it needs the function above and what that has found.
add_subdirectory(${PROJECT_SOURCE_DIR}/device ${PROJECT_BINARY_DIR}/device)
