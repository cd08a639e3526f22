file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ingot_c_objects OBJECT ${sources})
target_include_directories(ingot_c_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ingot_c_objects PRIVATE fmt::fmt)

# An iOS application links it statically. On Windows the objects would make every program export it.
if(NOT WIN32)
  target_sources(ingot PRIVATE $<TARGET_OBJECTS:ingot_c_objects>)
endif()
if(NOT INGOT_BUILD_SHARED)
  return()
endif()

add_library(ingot_c SHARED $<TARGET_OBJECTS:ingot_c_objects>)
add_library(ingot::c ALIAS ingot_c)
target_link_libraries(ingot_c PRIVATE ingot)
target_include_directories(ingot_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(ingot_c PROPERTIES EXPORT_NAME c SOVERSION 1 LINKER_LANGUAGE CXX
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(APPLE)
  target_link_options(ingot_c PRIVATE LINKER:-exported_symbols_list,${CMAKE_CURRENT_SOURCE_DIR}/exports.txt LINKER:-dead_strip)
elseif(NOT WIN32)
  # Ingot's threads and exit handlers outlive a dlclose.
  target_link_options(ingot_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections
                      LINKER:-z,nodelete)
endif()
