find_package(hwy CONFIG REQUIRED)
ingot_layer(cpu USES hwy::hwy)

# Optimised in every preset, so that tests and tools stay quick. Tiles are viewed as whatever type a function
# needs, hence no strict aliasing.
target_compile_options(ingot_cpu PRIVATE -O2 -ftree-vectorize -fno-math-errno -fno-strict-aliasing)

# AVX-512, AVX2, NEON and one fallback. SVE's vectors cannot be held in arrays.
set_source_files_properties(simd/simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
