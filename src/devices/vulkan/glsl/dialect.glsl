// The GLSL side of gpu/code/prelude.h.in and math.h.in.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#if SUBGROUP_SIZE > 0
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if ROUNDS_FLOAT16 || USES_MATRICES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#if USES_MATRICES
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_memory_scope_semantics : require
#pragma use_vulkan_memory_model
#endif

#define FUNCTION
#if UNROLLS_LOOPS
#define UNROLL [[unroll]]
#else
#define UNROLL [[dont_unroll]]
#endif
#define i64 int64_t
#define u64 uint64_t
#define pointer uint64_t
#define make_uvec2 uvec2
#define make_uvec4 uvec4
#define TABLE const
#define OUT(type) out type
#define PRECISE precise

#define PI real(3.14159265358979323846LF)
#define LN2 real(0.69314718055994530942LF)
#define LOG2_E real(1.44269504088896340736LF)
// The upper part has so few bits that its product with any exponent is exact.
#define LN2_UPPER real(0.693359375)
#define LN2_LOWER real(-2.12194440054690582768e-4LF)
#define ROOT_OF_HALF real(0.70710678118654752440LF)

// Mesa 22.3 gets a widened int wrong when it is compared with a constant as a signed number.
#define comparable(value) (u64(value) ^ (u64(1) << 63))

// By magnitudes, because NVIDIA's compiler errs where it divides a signed 64-bit quotient by a constant again.
#define HAS_WIDE_QUOTIENT
i64 truncated_quotient(i64 a, i64 b) {
  const uint a_sign = uint(u64(a) >> 63);
  const uint b_sign = uint(u64(b) >> 63);
  const u64 dividend = a_sign != 0u ? u64(0) - u64(a) : u64(a);
  const u64 divisor = b_sign != 0u ? u64(0) - u64(b) : u64(b);
  const bool is_narrow = uint((dividend | divisor) >> 32) == 0u;
  const u64 result = is_narrow ? u64(uint(dividend) / uint(divisor)) : dividend / divisor;
  return i64(a_sign != b_sign ? u64(0) - result : result);
}

// Barriers between dispatches order all memory, and GLSL has no hint to fetch.
#define await_inputs()
#define prefetch(address)

#if REREADS_MEMORY
#define LOADED coherent
#define STORED coherent
#define sync_workgroup() groupMemoryBarrier(); barrier()
#else
#define LOADED readonly
#define STORED writeonly
#define sync_workgroup() barrier()
#endif

// The grid has two dims.
int unknown_zero() { return int(gl_NumWorkGroups.z - 1u); }
float hidden(float value) { return intBitsToFloat(floatBitsToInt(value) | unknown_zero()); }

#define load_shared_4(array, word) array[(word) >> 2][(word) & 3]
#define load_shared_8(array, word) uvec2(load_shared_4(array, word), load_shared_4(array, (word) + 1))
#define store_shared_8(array, word, words) \
  load_shared_4(array, word) = (words).x; load_shared_4(array, (word) + 1) = (words).y

layout(buffer_reference, std430, buffer_reference_align = 8) readonly buffer Table { u64 entries[]; };

pointer offset(pointer base, int index, int bytes) { return base + u64(uint(index)) * u64(bytes); }
pointer offset(pointer base, i64 index, int bytes) { return base + u64(index) * u64(bytes); }

#define ACCESS(BYTES, Held, Words, Source, Target, load, store)                                             \
  layout(buffer_reference, std430, buffer_reference_align = BYTES) LOADED buffer Source { Held value; };    \
  layout(buffer_reference, std430, buffer_reference_align = BYTES) STORED buffer Target { Held value; };    \
  Words load(pointer address) { return Words(Source(address).value); }                                      \
  void store(pointer address, Words words) { Target(address).value = Held(words); }
ACCESS(1, uint8_t, uint, Source1, Target1, load_1, store_1)
ACCESS(2, uint16_t, uint, Source2, Target2, load_2, store_2)
ACCESS(4, uint, uint, Source4, Target4, load_4, store_4)
ACCESS(8, uvec2, uvec2, Source8, Target8, load_8, store_8)
ACCESS(16, uvec4, uvec4, Source16, Target16, load_16, store_16)

#if HAS_FLOAT64
double bits_to_double(i64 bits) { return packDouble2x32(unpackUint2x32(u64(bits))); }
i64 double_to_bits(double value) { return i64(packUint2x32(unpackDouble2x32(value))); }
double hidden(double value) { return packDouble2x32(unpackDouble2x32(value) | uint(unknown_zero())); }
#endif

float float16_low(uint word) { return unpackHalf2x16(word).x; }
float float16_high(uint word) { return unpackHalf2x16(word).y; }

// Converting an integer is slow. So the bits stay where they are, under the exponent of the power of two that
// makes them count in ones, and that power is subtracted.
#define HAS_FIELD_VALUE
float field_value(uint word, int shift, uint mask, uint flip, int offset, float zero) {
  const uint power = uint(150 - shift) << 23;
  // In a register, since an instruction takes only one literal.
  const uint pattern = power | flip << shift | uint(unknown_zero());
  return uintBitsToFloat(word & mask << shift ^ pattern) - (uintBitsToFloat(power) - float(offset) + zero);
}

#define HAS_TO_FLOAT16
#if ROUNDS_FLOAT16
uint pack_float16(float low, float high) { return packFloat2x16(f16vec2(low, high)); }
// Drivers drop a conversion to float16 and back, if they can see both.
float to_float16(float value) { return float16_low(pack_float16(value, 0.0) | uint(unknown_zero())); }
#else
// Adding a number 2^13 times as large pushes the surplus bits out. Both numbers then lose a unit in the last
// place, so that no compiler can cancel them; `precise` would do the same, but MoltenVK makes a call of each
// operation under it.
float to_float16(float value) {
  const uint bits = floatBitsToUint(value);
  const uint large = clamp(bits & 0x7f800000u, 0x38800000u, 0x47800000u) + (13u << 23 | 1u << 22);
  const uint sum = floatBitsToUint(abs(value) + uintBitsToFloat(large));
  const float rounded = uintBitsToFloat(sum - 1u) - uintBitsToFloat(large - 1u);
  return uintBitsToFloat((rounded > 65504.0 ? 0x7f800000u : floatBitsToUint(rounded)) | bits & 0x80000000u);
}
// packHalf2x16 may round either way, so it is given only values that it can hold.
uint pack_float16(float low, float high) { return packHalf2x16(vec2(to_float16(low), to_float16(high))); }
#endif

#if SUBGROUP_SIZE > 0
// Vulkan does not promise that a subgroup's lanes are consecutive invocations, so they are numbered to be.
#define THREAD (gl_SubgroupID * uint(SUBGROUP_SIZE) + gl_SubgroupInvocationID)
#define sync_subgroup() subgroupMemoryBarrierShared(); subgroupBarrier()
float shuffle_xor(float value, int mask) { return subgroupShuffleXor(value, uint(mask)); }
int shuffle_xor(int value, int mask) { return subgroupShuffleXor(value, uint(mask)); }
bool shuffle_xor(bool value, int mask) { return shuffle_xor(int(value), mask) != 0; }
i64 shuffle_xor(i64 value, int mask) {
  return i64(packUint2x32(subgroupShuffleXor(unpackUint2x32(u64(value)), uint(mask))));
}
#if HAS_FLOAT64
double shuffle_xor(double value, int mask) { return bits_to_double(shuffle_xor(double_to_bits(value), mask)); }
#endif
#else
#define THREAD gl_LocalInvocationID.x
#endif
