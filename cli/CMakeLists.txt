file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER command_sources EXCLUDE REGEX "/(main|mps_executor_runner)\\.cpp$")
add_library(ingot_commands STATIC ${command_sources})
target_link_libraries(ingot_commands PUBLIC ingot fmt::fmt)

add_executable(ingot_cli main.cpp)
target_link_libraries(ingot_cli PRIVATE ingot_commands CLI11::CLI11)
target_compile_definitions(ingot_cli PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
# Parsing a command line takes no time, and optimising CLI11 takes much.
target_compile_options(ingot_cli PRIVATE -O0)

add_executable(mps_executor_runner mps_executor_runner.cpp)
target_link_libraries(mps_executor_runner PRIVATE ingot_commands)

set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot)
set_target_properties(ingot_cli mps_executor_runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
