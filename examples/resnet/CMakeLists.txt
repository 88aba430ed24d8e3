# Compiles MODEL, which export.py writes, into a static library, and links a C program with it.
cmake_minimum_required(VERSION 3.20)
project(Classify C)

set(MODEL ${CMAKE_CURRENT_SOURCE_DIR}/resnet.pt2 CACHE FILEPATH "The exported model")
find_program(TAPER taper REQUIRED)

set(compiler ${CMAKE_C_COMPILER})
if(CMAKE_CROSSCOMPILING)
  set(triple --triple ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  if(CMAKE_C_COMPILER_TARGET)
    string(APPEND compiler " --target=${CMAKE_C_COMPILER_TARGET}")
  endif()
endif()

add_custom_command(OUTPUT libresnet.a resnet.h
  COMMAND ${CMAKE_COMMAND} -E env CC=${compiler}
          ${TAPER} compile ${MODEL} --emit static ${triple} -o libresnet.a
  DEPENDS ${MODEL} VERBATIM)

find_package(Threads REQUIRED)
add_executable(classify classify.c resnet.h)
target_include_directories(classify PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(classify PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR}/libresnet.a m Threads::Threads ${CMAKE_DL_LIBS})
