add_executable(taper-opt taper-opt.cpp)
target_link_libraries(taper-opt PRIVATE TaperSession)
set_target_properties(taper-opt PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT TAPER_STATIC_MLIR)
  set_target_properties(taper-opt PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
# A wheel's scripts are installed beside the `taper` command.
if(SKBUILD)
  install(TARGETS taper-opt RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS taper-opt)
endif()
# Not installed, where it would overwrite the command of an installed torch-mlir.
add_custom_command(TARGET taper-opt POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink taper-opt ${PROJECT_BINARY_DIR}/bin/torch-mlir-opt)
