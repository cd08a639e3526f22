execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(ingot_python NB_SUPPRESS_WARNINGS NB_DOMAIN ingot ${sources})
target_compile_definitions(ingot_python PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
target_include_directories(ingot_python PRIVATE .)
target_link_libraries(ingot_python PRIVATE ingot fmt::fmt)
set_target_properties(ingot_python PROPERTIES OUTPUT_NAME _core)

if(NOT WIN32)
  add_subdirectory(shim)
endif()

if(SKBUILD)
  install(TARGETS ingot_python LIBRARY DESTINATION ingot COMPONENT python)
  install(TARGETS ingot_cli mps_executor_runner RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
  include(${PROJECT_SOURCE_DIR}/cmake/Licences.cmake)
else()
  # Beside the sources, so that the package can be imported from the checkout.
  set_target_properties(ingot_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/ingot)
endif()
