add_library(ingot STATIC)
add_library(ingot::ingot ALIAS ingot)
target_include_directories(ingot PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:include>)
target_compile_features(ingot PUBLIC cxx_std_20)
target_link_libraries(ingot PRIVATE fmt::fmt)

file(GLOB layers CONFIGURE_DEPENDS */CMakeLists.txt formats/*/CMakeLists.txt devices/*/CMakeLists.txt)
foreach(layer IN LISTS layers)
  get_filename_component(folder ${layer} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
if(NOT TARGET ingot_vulkan)
  set_source_files_properties(runtime/device.cpp TARGET_DIRECTORY ingot_runtime PROPERTIES
                              COMPILE_DEFINITIONS INGOT_WITHOUT_VULKAN)
endif()
