// Cooperative matrices as bare SPIR-V instructions, because the glslang of many systems has no words for them.
// The types here are stand-ins, which spirv_edits.cpp turns into the real ones.
#define LeftMatrix spirv_type(id = 34)
#define RightMatrix spirv_type(id = 35)
#define SumMatrix spirv_type(id = 36)
#if MULTIPLIES_BFLOAT16
#define Factor spirv_type(id = 37)
spirv_instruction(id = 115) Factor to_factor(float value);
#define low_factor(word) to_factor(uintBitsToFloat(word << 16))
#define high_factor(word) to_factor(uintBitsToFloat(word & 0xffff0000u))
#else
#define Factor float16_t
#define low_factor(word) unpackFloat2x16(word).x
#define high_factor(word) unpackFloat2x16(word).y
#endif

#define ROW_MAJOR 0
#define COLUMN_MAJOR 1
// The memory operands of an access to shared memory that barriers order, and the workgroup's scope.
#define SHARED_LOAD 0x30, 2
#define SHARED_STORE 0x28, 2
#define LOAD(Matrix, name)                                                                  \
  spirv_instruction(id = 4457)                                                              \
  Matrix name(spirv_by_reference uvec4 first, int order, int pitch, spirv_literal int access, int scope);
LOAD(LeftMatrix, load_left)
LOAD(RightMatrix, load_right)
LOAD(SumMatrix, load_sums)
spirv_instruction(id = 4458)
void store_sums(spirv_by_reference uvec4 first, SumMatrix sums, int order, int pitch, spirv_literal int access, int scope);
spirv_instruction(id = 4459) SumMatrix multiply_add(LeftMatrix left, RightMatrix right, SumMatrix sums);
spirv_instruction(id = 133) SumMatrix multiply_elements(SumMatrix a, SumMatrix b);
spirv_instruction(id = 80) SumMatrix filled_sums(float value);

// For a known layout, in which a lane has eight elements. SPIR-V takes only literals as their numbers; the
// arrays go when the caller's loop is unrolled.
spirv_instruction(id = 81) float sum_at(SumMatrix sums, spirv_literal int number);
spirv_instruction(id = 82) SumMatrix with_sum(float value, SumMatrix sums, spirv_literal int number);
spirv_instruction(id = 80) LeftMatrix filled_left(Factor value);
spirv_instruction(id = 82) LeftMatrix with_factor(Factor value, LeftMatrix left, spirv_literal int number);

#define THIRD_SUMS (6 - SECOND_SUMS)
#define THIRD_FACTORS (6 - SECOND_FACTORS)

#define PAIR(m, first) sum_at(m, first), sum_at(m, first + 1)
float matrix_element(SumMatrix m, int number) {
  const float elements[8] = {PAIR(m, 0), PAIR(m, SECOND_SUMS), PAIR(m, THIRD_SUMS), PAIR(m, 6)};
  return elements[number];
}

#define SCALE_PAIR(m, first, factor) \
  m = with_sum(sum_at(m, first + 1) * factor, with_sum(sum_at(m, first) * factor, m, first), first + 1);
SumMatrix scale_rows(SumMatrix m, float upper, float lower) {
  SCALE_PAIR(m, 0, upper) SCALE_PAIR(m, SECOND_SUMS, lower) SCALE_PAIR(m, THIRD_SUMS, upper) SCALE_PAIR(m, 6, lower)
  return m;
}

#define SET_PAIR(m, first, word) \
  m = with_factor(high_factor(word), with_factor(low_factor(word), m, first), first + 1);
LeftMatrix left_matrix(uvec4 words) {
  LeftMatrix m = filled_left(low_factor(words.x));
  SET_PAIR(m, 0, words.x) SET_PAIR(m, SECOND_FACTORS, words.y) SET_PAIR(m, THIRD_FACTORS, words.z) SET_PAIR(m, 6, words.w)
  return m;
}
