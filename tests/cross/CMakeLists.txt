add_library(RunnerMain OBJECT Runner.cpp)
target_include_directories(RunnerMain PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(RunnerMain PRIVATE -O0)

add_executable(runner $<TARGET_OBJECTS:RunnerMain>)
target_link_libraries(runner PRIVATE TaperRuntime)

# The same with another allocator, whose definitions come first and so win.
add_library(GuardedMemory OBJECT GuardedMemory.cpp)
target_include_directories(GuardedMemory PRIVATE ${PROJECT_SOURCE_DIR})
add_executable(runner-guarded $<TARGET_OBJECTS:GuardedMemory> $<TARGET_OBJECTS:RunnerMain>
  $<TARGET_OBJECTS:TaperRuntime>)
target_link_options(runner-guarded PRIVATE -pthread LINKER:--allow-multiple-definition)
target_link_libraries(runner-guarded PRIVATE ${CMAKE_DL_LIBS})

# runner-aarch64 has the runtime built in, for qemu-user.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  return()
endif()
if(NOT TAPER_AARCH64_OBJECTS)
  message(WARNING "The tests of AArch64 code will fail: they need Clang and the "
                  "cross libraries that scripts/install_packages.sh lists.")
  return()
endif()

taper_compile_for_aarch64(main Runner.cpp)
add_custom_command(OUTPUT runner-aarch64
  COMMAND ${CMAKE_CXX_COMPILER} --target=aarch64-linux-gnu -pthread
          --ld-path=${LLVM_TOOLS_BINARY_DIR}/ld.lld ${main} ${TAPER_AARCH64_OBJECTS} -ldl
          -o runner-aarch64
  DEPENDS ${main} ${TAPER_AARCH64_OBJECTS} VERBATIM)
add_custom_target(CrossRunner ALL DEPENDS runner-aarch64)
add_dependencies(CrossRunner TaperEmbedded-aarch64)
