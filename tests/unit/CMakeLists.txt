find_package(GTest REQUIRED)
include(GoogleTest)

# taper_unit_test(Name SOURCES ... LINK ...) builds a test program for ctest.
function(taper_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE GTest::gtest_main ${ARG_LINK})
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

taper_unit_test(RuntimeTests SOURCES
  CallTest.cpp
  MemoryTest.cpp
  ProgramFileTest.cpp
  StridedTest.cpp
  ThreadsTest.cpp
  LINK TaperRuntime ${CMAKE_DL_LIBS}
)

taper_unit_test(SizeTests SOURCES SizeTest.cpp LINK TaperCore)

# Stand-ins for generated code, which the linker's tests read as files.
add_library(LinkerInputs OBJECT Inputs/Host.c Inputs/Kernel.c Inputs/Writable.c)
target_compile_options(LinkerInputs PRIVATE -O1 -fno-sanitize=all)
taper_unit_test(DriverTests SOURCES
  CacheTest.cpp
  LinkerTest.cpp
  LINK TaperCompile
)
add_dependencies(DriverTests LinkerInputs)
target_compile_definitions(DriverTests PRIVATE
  LINKER_INPUTS="$<JOIN:$<TARGET_OBJECTS:LinkerInputs>,:>")
