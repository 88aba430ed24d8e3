# `make fuzz` builds and runs these.
add_executable(fuzz-program-file EXCLUDE_FROM_ALL ProgramFileFuzzer.cpp)
taper_sanitize(fuzz-program-file fuzzer,address,undefined ${TAPER_RUNTIME_SOURCES})

get_target_property(sources TaperTorch SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/compiler/Torch/)
add_executable(fuzz-torch-text EXCLUDE_FROM_ALL TorchTextFuzzer.cpp)
taper_sanitize(fuzz-torch-text fuzzer,address ${sources}
  ${PROJECT_SOURCE_DIR}/compiler/Driver/Source.cpp)
target_link_libraries(fuzz-torch-textCopy PUBLIC TaperMlir)
add_dependencies(fuzz-torch-textCopy TaperTorch)

add_custom_target(fuzzers DEPENDS fuzz-program-file fuzz-torch-text)
