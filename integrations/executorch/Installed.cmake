# The delegate for an ExecuTorch that pip installed: a shared library, as that runtime is.

# Without executorch_DIR, take the ExecuTorch that pip installed for Python_EXECUTABLE.
if(NOT executorch_DIR)
  find_package(Python COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(*u.find_spec('executorch').submodule_search_locations, sep=';')"
    OUTPUT_VARIABLE pip_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_package(executorch CONFIG QUIET HINTS ${pip_package} PATH_SUFFIXES share/cmake)
find_library(EXECUTORCH_RUNTIME executorch HINTS ${EXECUTORCH_RUNTIME_LIBRARY_DIR} NO_CACHE NO_CMAKE_SYSTEM_PATH)
if(NOT EXECUTORCH_RUNTIME)
  message(FATAL_ERROR "The delegate needs ExecuTorch 1.5 or later: pip install it for Python_EXECUTABLE "
                      "(${Python_EXECUTABLE}), set executorch_DIR, or add its source tree before Ingot's. "
                      "Otherwise turn off INGOT_BUILD_EXECUTORCH")
endif()

add_library(ingot_executorch SHARED ${sources})
target_include_directories(ingot_executorch SYSTEM PRIVATE ${EXECUTORCH_INCLUDE_DIRS})
target_compile_definitions(ingot_executorch PRIVATE ${EXECUTORCH_COMPILE_DEFINITIONS})
target_link_libraries(ingot_executorch PRIVATE ${EXECUTORCH_RUNTIME})
set_target_properties(ingot_executorch PROPERTIES EXPORT_NAME executorch INSTALL_RPATH ${EXECUTORCH_RUNTIME_LIBRARY_DIR})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # It registers itself when it is loaded, so nothing refers to it; and its copy of Ingot stays its own.
  target_link_options(ingot_executorch INTERFACE LINKER:--no-as-needed PRIVATE LINKER:--exclude-libs,ALL)
endif()

# ExecuTorch's ABI changes between releases, so ingot.executorch.register_runtime looks for its own by name.
string(REGEX MATCH "^[0-9]+\\.[0-9]+" release "${EXECUTORCH_BUILD_VERSION}")
set_target_properties(ingot_executorch PROPERTIES OUTPUT_NAME ingot_executorch-${release})
if(SKBUILD)
  set_target_properties(ingot_executorch PROPERTIES INSTALL_RPATH "$ORIGIN/../executorch/lib")
  install(TARGETS ingot_executorch LIBRARY DESTINATION ingot COMPONENT python)
elseif(INGOT_BUILD_PYTHON)
  set_target_properties(ingot_executorch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/ingot)
endif()
