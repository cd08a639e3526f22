find_package(hwy CONFIG REQUIRED)
ingot_layer(cpu USES hwy::hwy)

# Tiles are viewed as whatever type a function needs.
target_compile_options(ingot_cpu PRIVATE -fno-strict-aliasing -fno-math-errno)

# The inner loops are optimised in every preset, so that tests and tools stay quick.
set_source_files_properties(simd/simd.cpp vm/access.cpp vm/functions.cpp vm/machine.cpp PROPERTIES
                            COMPILE_OPTIONS "-O2;-ftree-vectorize" SKIP_UNITY_BUILD_INCLUSION ON)
# AVX-512, AVX2, NEON and one fallback. SVE's vectors cannot be held in arrays.
set_source_files_properties(simd/simd.cpp PROPERTIES COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
