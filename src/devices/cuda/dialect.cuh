// What gpu/code/prelude.h.in asks of a dialect, in CUDA C++. It includes no header, since NVRTC has none.

#define FUNCTION __device__ __forceinline__
#define HAS_FLOAT64 1
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

using i64 = long long;
using u64 = unsigned long long;
using uint = unsigned;
using uvec2 = uint2;
using uvec4 = uint4;
using pointer = char*;

extern __shared__ __align__(1024) char shared_memory[];

FUNCTION uvec2 make_uvec2(uint x, uint y) { return {x, y}; }
FUNCTION uvec4 make_uvec4(uint x, uint y, uint z, uint w) { return {x, y, z, w}; }

FUNCTION pointer offset(pointer base, i64 index, int element_bytes) { return base + index * element_bytes; }
#define ACCESS(BYTES, WORDS, STORED)                                                            \
  FUNCTION WORDS load_##BYTES(pointer address) { return *reinterpret_cast<STORED*>(address); } \
  FUNCTION void store_##BYTES(pointer address, WORDS words) { *reinterpret_cast<STORED*>(address) = words; }
ACCESS(1, uint, unsigned char)
ACCESS(2, uint, unsigned short)
ACCESS(4, uint, uint)
ACCESS(8, uvec2, uvec2)
ACCESS(16, uvec4, uvec4)
FUNCTION uint load_shared_4(uvec4* array, int word) { return load_4(pointer(array) + 4 * word); }
FUNCTION uvec2 load_shared_8(uvec4* array, int word) { return load_8(pointer(array) + 4 * word); }
FUNCTION void store_shared_8(uvec4* array, int word, uvec2 words) { store_8(pointer(array) + 4 * word, words); }

FUNCTION float uintBitsToFloat(uint bits) { return __uint_as_float(bits); }
FUNCTION uint floatBitsToUint(float value) { return __float_as_uint(value); }
FUNCTION double bits_to_double(i64 bits) { return __longlong_as_double(bits); }
FUNCTION i64 double_to_bits(double value) { return __double_as_longlong(value); }

FUNCTION float float16_low(uint word) {
  float value;
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, low; }" : "=f"(value) : "r"(word));
  return value;
}
FUNCTION float float16_high(uint word) {
  float value;
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, high; }" : "=f"(value) : "r"(word));
  return value;
}
FUNCTION uint pack_float16(float low, float high) {
  uint word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}
#if __CUDA_ARCH__ >= 800
#define HAS_PACK_BFLOAT16
FUNCTION uint pack_bfloat16(float low, float high) {
  uint word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
}
#endif

// Converting an integer is slow. So the bits stay where they are, under the exponent of the power of two that
// makes them count in ones, and that power is subtracted. The lop3 is (word & mask) ^ pattern.
#define HAS_FIELD_VALUE
FUNCTION float field_value(uint word, int shift, uint mask, uint flip, int offset, float zero) {
  const float power = float(1 << (23 - shift));
  const uint pattern = floatBitsToUint(power) | flip << shift;
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask << shift), "r"(pattern));
  return uintBitsToFloat(word) - (power - float(offset) + zero);
}

#define UNARY(NAME, LIBRARY)                                  \
  FUNCTION float op_##NAME(float x) { return LIBRARY##f(x); } \
  FUNCTION double op_##NAME(double x) { return LIBRARY(x); }
#define BINARY(NAME, LIBRARY)                                             \
  FUNCTION float op_##NAME(float a, float b) { return LIBRARY##f(a, b); } \
  FUNCTION double op_##NAME(double a, double b) { return LIBRARY(a, b); }
// clang-format off
UNARY(abs, fabs) UNARY(floor, floor) UNARY(ceil, ceil) UNARY(trunc, trunc) UNARY(round, rint)
UNARY(sqrt, sqrt) UNARY(rsqrt, rsqrt) UNARY(exp, exp) UNARY(expm1, expm1) UNARY(log, log) UNARY(log1p, log1p)
UNARY(sin, sin) UNARY(cos, cos) UNARY(tan, tan) UNARY(asin, asin) UNARY(acos, acos) UNARY(atan, atan)
UNARY(sinh, sinh) UNARY(cosh, cosh) UNARY(tanh, tanh) UNARY(asinh, asinh) UNARY(acosh, acosh)
UNARY(atanh, atanh) UNARY(erf, erf)
BINARY(pow, pow) BINARY(atan2, atan2) BINARY(copysign, copysign) BINARY(rem, fmod)
// clang-format on

FUNCTION float op_sigmoid(float x) { return __fdividef(1.0f, 1.0f + expf(-x)); }
FUNCTION double op_sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }
FUNCTION float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
FUNCTION float softmax_exp(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.44269504f));
  return result;
}

FUNCTION double op_min(double a, double b) { return a < b || a != a ? a : b; }
FUNCTION double op_max(double a, double b) { return a > b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
FUNCTION float op_min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
FUNCTION float op_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#else
FUNCTION float op_min(float a, float b) { return a < b || a != a ? a : b; }
FUNCTION float op_max(float a, float b) { return a > b || a != a ? a : b; }
#endif

// From the grid, which has one dim: a __constant__ variable would make every launch of its module slower.
FUNCTION int unknown_zero() { return int(gridDim.z - 1); }

// When ptxas joins two integer minima or maxima into one instruction, it can lose the negation of an operand.
// It sees none once a zero that it does not know has been added.
#if __CUDA_ARCH__ >= 900
FUNCTION int with_unknown_zero(int value) { return int(uint(value) + uint(unknown_zero())); }
FUNCTION i64 with_unknown_zero(i64 value) { return value; }
#define opaque with_unknown_zero
#endif

template <class T>
FUNCTION T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(0xffffffffu, value, mask);
}
FUNCTION bool shuffle_xor(bool value, int mask) { return shuffle_xor(int(value), mask) != 0; }
FUNCTION void sync_subgroup() { __syncwarp(); }
FUNCTION void sync_workgroup() { __syncthreads(); }
FUNCTION void prefetch(pointer address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Both do nothing in a launch that does not overlap its neighbours.
FUNCTION void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
FUNCTION void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
