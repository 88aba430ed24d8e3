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

set(runtime_tests CallTest.cpp MemoryTest.cpp ProgramFileTest.cpp StridedTest.cpp ThreadsTest.cpp)
taper_unit_test(RuntimeTests SOURCES ${runtime_tests} LINK TaperRuntime ${CMAKE_DL_LIBS})

# The same tests, on a runtime that is compiled under sanitizers.
function(taper_sanitized_test name sanitizers)
  add_executable(${name} ${runtime_tests})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  taper_sanitize(${name} ${sanitizers} ${TAPER_RUNTIME_SOURCES})
  target_link_libraries(${name} PRIVATE GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "ASAN_OPTIONS=allocator_may_return_null=1;TSAN_OPTIONS=allocator_may_return_null=1")
endfunction()

taper_sanitized_test(RuntimeTestsAsanUbsan address,undefined)
# TSan cannot follow threads that a forked child starts, nor see how GNU OpenMP synchronises.
taper_sanitized_test(RuntimeTestsTsan thread
  --gtest_filter=-Threads.SurviveAFork:Threads.BorrowALoadedOpenMp)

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
