# Stands in for the Objective-C runtime and Metal, under both their names. scripts/with-metal-stand-in uses it.
set(folder ${PROJECT_BINARY_DIR}/tests/stand_ins/metal)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(stand_in_metal MODULE ${sources})
set_target_properties(stand_in_metal PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME Metal LIBRARY_OUTPUT_DIRECTORY ${folder}
                      CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(stand_in_metal PRIVATE STAND_IN_SOURCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
                           STAND_IN_CACHE_DIR="${folder}/compiled")
# Both the sanitizers and the fortified longjmp object to its fibres.
target_compile_options(stand_in_metal PRIVATE -O2 -fno-sanitize=all -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=0)
add_custom_command(TARGET stand_in_metal POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink Metal ${folder}/libobjc.A.dylib)
