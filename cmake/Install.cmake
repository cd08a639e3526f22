include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)

install(TARGETS ingot EXPORT ingot-targets)
if(INGOT_BUILD_TOOLS)
  install(TARGETS ingot_cli mps_executor_runner)
endif()
install(DIRECTORY include/ingot TYPE INCLUDE)
install(FILES include/ingot_c.h TYPE INCLUDE)
# In a folder of its own, since a shared include folder has room for only one module map.
install(FILES include/ingot_c.h include/module.modulemap DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ingot/swift)
if(TARGET ingot_c)
  install(TARGETS ingot_c EXPORT ingot-targets)
  file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  configure_file(integrations/c/ingot.pc.in ingot.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/ingot.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
# A delegate for ExecuTorch's source tree goes into the parent project's own programs.
if(TARGET ingot_executorch AND NOT TARGET executorch_core)
  install(TARGETS ingot_executorch EXPORT ingot-targets)
endif()

# The package would ask for libraries that are built in.
if(INGOT_FETCH_DEPENDENCIES)
  return()
endif()
install(EXPORT ingot-targets NAMESPACE ingot:: DESTINATION ${package_dir})
write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ingot-config.cmake cmake/Deprecation.cmake ${PROJECT_BINARY_DIR}/ingot-config-version.cmake
        DESTINATION ${package_dir})
