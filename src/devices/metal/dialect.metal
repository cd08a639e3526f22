// What gpu/code/prelude.h.in and math.h.in ask of a dialect, in Metal Shading Language.
#include <metal_stdlib>

// By name, so that what a later Metal adds to its namespace clashes with nothing here.
using metal::abs;
using metal::ceil;
using metal::clamp;
using metal::exp;
using metal::exp2;
using metal::floor;
using metal::fma;
using metal::isnan;
using metal::make_filled_simdgroup_matrix;
using metal::max;
using metal::mem_flags;
using metal::min;
using metal::simdgroup_matrix;
using metal::simdgroup_multiply_accumulate;
using metal::sqrt;
using metal::trunc;

#define FUNCTION static inline
#define HAS_FLOAT64 0
#define UNROLL _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")
#define TABLE constant
#define OUT(type) thread type&
// Safe maths reorders nothing.
#define PRECISE
#define roundEven metal::rint
#define inversesqrt metal::rsqrt
#undef INFINITY

#define PI 3.14159265f
#define LN2 0.693147181f
#define LN2_UPPER 0.693359375f
#define LN2_LOWER (-2.12194440e-4f)
#define LOG2_E 1.44269504f
#define ROOT_OF_HALF 0.707106781f

typedef long i64;
typedef ulong u64;
typedef uint2 uvec2;
typedef uint4 uvec4;
typedef device char* pointer;

FUNCTION uvec2 make_uvec2(uint x, uint y) { return uvec2{x, y}; }
FUNCTION uvec4 make_uvec4(uint x, uint y, uint z, uint w) { return uvec4{x, y, z, w}; }

FUNCTION pointer offset(pointer base, int index, int bytes) { return base + u64(uint(index)) * u64(bytes); }
FUNCTION pointer offset(pointer base, i64 index, int bytes) { return base + u64(index) * u64(bytes); }
#define ACCESS(BYTES, WORDS, STORED)                                                           \
  FUNCTION WORDS load_##BYTES(pointer address) { return WORDS(*(device STORED*)address); }    \
  FUNCTION void store_##BYTES(pointer address, WORDS words) { *(device STORED*)address = STORED(words); }
ACCESS(1, uint, uchar)
ACCESS(2, uint, ushort)
ACCESS(4, uint, uint)
ACCESS(8, uvec2, uvec2)
ACCESS(16, uvec4, uvec4)
FUNCTION uint load_shared_4(threadgroup uvec4* array, int word) { return ((threadgroup uint*)array)[word]; }
FUNCTION uvec2 load_shared_8(threadgroup uvec4* array, int word) { return ((threadgroup uvec2*)array)[word >> 1]; }
FUNCTION void store_shared_8(threadgroup uvec4* array, int word, uvec2 words) {
  ((threadgroup uvec2*)array)[word >> 1] = words;
}

FUNCTION float uintBitsToFloat(uint bits) { return as_type<float>(bits); }
FUNCTION uint floatBitsToUint(float value) { return as_type<uint>(value); }
FUNCTION float float16_low(uint word) { return float(as_type<half2>(word).x); }
FUNCTION float float16_high(uint word) { return float(as_type<half2>(word).y); }
FUNCTION uint pack_float16(float low, float high) { return as_type<uint>(half2(half(low), half(high))); }

// The grid has two dims.
#define unknown_zero() int(workgroup.z)
// Barriers between dispatches order all memory, and Metal has no hint to fetch.
#define await_inputs()
#define prefetch(address)
#define sync_subgroup() metal::simdgroup_barrier(mem_flags::mem_threadgroup)
#define sync_workgroup() metal::threadgroup_barrier(mem_flags::mem_threadgroup)
#define sync_workgroup_and_buffers() metal::threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device)

FUNCTION float shuffle_xor(float value, int mask) { return metal::simd_shuffle_xor(value, ushort(mask)); }
FUNCTION int shuffle_xor(int value, int mask) { return metal::simd_shuffle_xor(value, ushort(mask)); }
FUNCTION bool shuffle_xor(bool value, int mask) { return shuffle_xor(int(value), mask) != 0; }
FUNCTION i64 shuffle_xor(i64 value, int mask) {
  return as_type<i64>(metal::simd_shuffle_xor(as_type<uint2>(value), ushort(mask)));
}

typedef simdgroup_matrix<float, 8, 8> SumMatrix;

template <class Element>
FUNCTION void load_matrix(thread simdgroup_matrix<Element, 8, 8>& matrix, threadgroup uvec4* first, int pitch, bool transposes) {
  const ulong elements = ulong(pitch) * (sizeof(uvec4) / sizeof(Element));
  metal::simdgroup_load(matrix, (const threadgroup Element*)first, elements, ulong2{0, 0}, transposes);
}
FUNCTION void store_matrix(SumMatrix matrix, threadgroup uvec4* first, int pitch, bool transposes) {
  metal::simdgroup_store(matrix, (threadgroup float*)first, ulong(pitch) * 4, ulong2{0, 0}, transposes);
}
// Whichever two elements a lane has, they are the same two in both.
FUNCTION void scale_matrix(thread SumMatrix& sums, SumMatrix factors) {
  sums.thread_elements()[0] *= factors.thread_elements()[0];
  sums.thread_elements()[1] *= factors.thread_elements()[1];
}
