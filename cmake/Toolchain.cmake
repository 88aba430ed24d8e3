# Chooses the compiler before project() does. C++ leaves the order of argument
# evaluation open, so only one compiler prints a definition's ops in the order
# that the tests expect.
if(NOT CMAKE_CXX_COMPILER)
  find_program(TAPER_CLANG NAMES clang-22)
  find_program(TAPER_CLANGXX NAMES clang++-22)
  if(TAPER_CLANG AND TAPER_CLANGXX)
    set(CMAKE_C_COMPILER ${TAPER_CLANG})
    set(CMAKE_CXX_COMPILER ${TAPER_CLANGXX})
  endif()
endif()

find_program(TAPER_CCACHE ccache)
if(TAPER_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
      CCACHE_BASEDIR=${CMAKE_CURRENT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros
      ${TAPER_CCACHE})
endif()
