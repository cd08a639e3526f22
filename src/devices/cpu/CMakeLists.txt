ingot_layer(cpu USES hwy::hwy)

# Tiles are viewed as whatever type a function needs.
target_compile_options(ingot_cpu PRIVATE -fno-math-errno -fno-strict-aliasing)
# Optimised in development builds too, so that tests stay quick. With sanitizers that takes many minutes.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")
  target_compile_options(ingot_cpu PRIVATE -O2 -ftree-vectorize)
endif()

# Only AVX-512, AVX2, NEON and one fallback. SVE's vectors cannot be held in arrays. The bit above NEON is NEON
# without AES, for which older releases of Highway have no name.
set_source_files_properties(simd/simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_NEON*2|HWY_EMU128|HWY_SCALAR))")
