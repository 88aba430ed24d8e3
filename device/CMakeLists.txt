# PyTorch's C++ interface changes with each release, so the device is built for the one that
# is installed, and left out if there is none.
# pip hides the environment that it installs into, but not from `python -I`.
foreach(isolation "" -I)
  if(NOT torch)
    execute_process(
      COMMAND ${Python_EXECUTABLE} ${isolation} -c "import importlib.metadata as m; \
d = m.distribution('torch'); print(d.version, d.locate_file('torch'), sep=';', end='')"
      OUTPUT_VARIABLE torch ERROR_QUIET)
  endif()
endforeach()
if(NOT torch)
  message(STATUS "PyTorch is not installed, so the eager device is not built")
  return()
endif()
list(POP_FRONT torch torch_version torch_root)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${torch_root}/version.py)

taper_extension(_device
  SOURCES
    Autocast.cpp
    Backend.cpp
    Boxed.cpp
    Broadcast.cpp
    Call.cpp
    Copy.cpp
    Fallback.cpp
    Foreach.cpp
    Generator.cpp
    Kernels.cpp
    Memory.cpp
    Metadata.cpp
    Module.cpp
    Operator.cpp
    Registration.cpp
  LINK TaperRuntime ${torch_root}/lib/libc10.so ${torch_root}/lib/libtorch_cpu.so)
target_include_directories(_device SYSTEM PRIVATE ${torch_root}/include)
target_compile_options(_device PRIVATE $<$<CONFIG:Release>:-O2>)
# Its hundreds of wrappers would take most of the build.
set_source_files_properties(Autocast.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Under another version the extension may not even load, so Python reads this first.
set(stamp ${PROJECT_BINARY_DIR}/_device_torch_version.txt)
file(CONFIGURE OUTPUT ${stamp} CONTENT ${torch_version})
add_custom_command(TARGET _device POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy ${stamp} $<TARGET_FILE_DIR:_device>)
install(FILES ${stamp} DESTINATION taper)
