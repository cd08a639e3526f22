# An application that builds ExecuTorch and Ingot from their source trees.
cmake_minimum_required(VERSION 3.24)
project(run_module LANGUAGES C CXX)

if(NOT EXECUTORCH_SOURCE)
  message(FATAL_ERROR "Set EXECUTORCH_SOURCE to a checkout of ExecuTorch, with its submodules")
endif()

foreach(extension DATA_LOADER FLAT_TENSOR MODULE NAMED_DATA_MAP TENSOR)
  set(EXECUTORCH_BUILD_EXTENSION_${extension} ON CACHE BOOL "")
endforeach()
add_subdirectory(${EXECUTORCH_SOURCE} executorch EXCLUDE_FROM_ALL)

set(INGOT_BUILD_EXECUTORCH ON)
add_subdirectory(../.. ingot EXCLUDE_FROM_ALL)

add_executable(run_module run_module.cpp)
target_link_libraries(run_module PRIVATE executorch executorch::kernels extension_module_static extension_tensor
                                         ingot::executorch)
