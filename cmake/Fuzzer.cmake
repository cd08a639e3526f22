# The program that scripts/fuzz runs. The `fuzz` preset has the flags for it.
file(GLOB sources CONFIGURE_DEPENDS tests/fuzz/*.cpp)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
add_executable(ingot_fuzz ${sources} tests/support/paths.cpp tests/support/scratch.cpp)
target_include_directories(ingot_fuzz PRIVATE src tests)
target_compile_definitions(ingot_fuzz PRIVATE INGOT_PROJECT_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(ingot_fuzz PRIVATE ingot fmt::fmt)
target_link_options(ingot_fuzz PRIVATE -fsanitize=fuzzer)

# No target reaches a GPU, and the arithmetic of the vector loops is no guide to new inputs.
foreach(layer ingot_gpu ingot_cuda ingot_metal)
  target_compile_options(${layer} PRIVATE -O0 -fno-sanitize=all)
endforeach()
set_property(SOURCE src/devices/cpu/simd/simd.cpp TARGET_DIRECTORY ingot_cpu APPEND PROPERTY
             COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
