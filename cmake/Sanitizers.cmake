# taper_sanitize(Target address,undefined Source.cpp ...) builds a target under sanitizers,
# with its own copy of those sources.
function(taper_sanitize target sanitizers)
  add_library(${target}Copy OBJECT EXCLUDE_FROM_ALL ${ARGN})
  # clang-tidy sees those sources already.
  set_target_properties(${target}Copy PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(${target}Copy PUBLIC ${PROJECT_SOURCE_DIR})
  target_include_directories(${target}Copy SYSTEM PRIVATE ${OPENCL_HEADERS})
  # Generated code has no type information before its functions.
  target_compile_options(${target}Copy PRIVATE -fno-exceptions PUBLIC -O1 -gline-tables-only
    -fsanitize=${sanitizers} -fno-sanitize=function -fno-sanitize-recover=all)
  target_link_options(${target} PRIVATE -fsanitize=${sanitizers})
  target_link_libraries(${target} PRIVATE ${target}Copy ${CMAKE_DL_LIBS})
endfunction()

get_target_property(TAPER_RUNTIME_SOURCES TaperRuntime SOURCES)
list(TRANSFORM TAPER_RUNTIME_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
