include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)

install(TARGETS ingot EXPORT ingot-targets)
install(TARGETS ingot_cli mps_executor_runner)
install(DIRECTORY include/ingot TYPE INCLUDE)
# A delegate for ExecuTorch's source tree goes into the parent project's own programs.
if(TARGET ingot_executorch AND NOT TARGET executorch_core)
  install(TARGETS ingot_executorch EXPORT ingot-targets)
endif()

install(EXPORT ingot-targets NAMESPACE ingot:: DESTINATION ${package_dir})
write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ingot-config.cmake cmake/Deprecation.cmake ${PROJECT_BINARY_DIR}/ingot-config-version.cmake
        DESTINATION ${package_dir})
