# ingot_layer(<name> [WITHOUT <folder>] [USES <library>...]) compiles the current folder and those below it as the object
# library ingot_<name>, and makes it part of the library `ingot`.
function(ingot_layer name)
  cmake_parse_arguments(LAYER "" "WITHOUT" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(LAYER_WITHOUT)
    file(GLOB unwanted ${LAYER_WITHOUT}/*.cpp)
    list(REMOVE_ITEM sources ${unwanted})
  endif()
  add_library(ingot_${name} OBJECT ${sources})
  target_include_directories(ingot_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(ingot_${name} PUBLIC fmt::fmt ${LAYER_USES})
  target_sources(ingot PRIVATE $<TARGET_OBJECTS:ingot_${name}>)
  target_link_libraries(ingot PRIVATE ${LAYER_USES})
endfunction()

# ingot_embed(<target> <file>...) lets the target's sources write `#include "<file>.inc"` to get the text of
# a kernel source as a string literal.
function(ingot_embed target)
  foreach(file IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    file(CONFIGURE OUTPUT embedded/${file}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  endforeach()
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
