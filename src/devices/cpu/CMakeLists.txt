ingot_layer(cpu USES hwy::hwy)

# Tiles are viewed as whatever type a function needs.
target_compile_options(ingot_cpu PRIVATE -fno-math-errno -fno-strict-aliasing)
# Optimised in development builds too, so that tests stay quick. With sanitizers that takes many minutes.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")
  target_compile_options(ingot_cpu PRIVATE -O2 -ftree-vectorize)
endif()

# AVX-512, AVX2, NEON and one fallback. SVE's vectors cannot be held in arrays.
set_source_files_properties(simd/simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
