// The instructions behind the statements for async copies, clusters and matrix units; see gpu::Op.

enum class Element { float16, bfloat16, float32 };

FUNCTION uint shared_address(const uvec4* array) { return uint(__cvta_generic_to_shared(array)); }

template <int Bytes>
FUNCTION void copy_async(const uvec4* array, int word, pointer source, bool valid) {
  const uint destination = shared_address(array) + 4 * word;
  const int size = valid ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source), "r"(size));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(destination), "l"(source), "r"(size),
                 "n"(Bytes));
  }
}
FUNCTION void commit_copies() { asm volatile("cp.async.commit_group;"); }
template <int Pending>
FUNCTION void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

FUNCTION void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
FUNCTION void await_cluster() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }
FUNCTION void store_in_cluster(const uvec4* array, int word, int further, uvec2 words, int owner) {
  uint target = shared_address(array) + 4 * word;
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(target) : "r"(owner));
  asm volatile("st.shared::cluster.v2.b32 [%0], {%1, %2};" ::"r"(target + 4 * further), "r"(words.x), "r"(words.y));
}

// An operand is four blocks of 8 rows by one chunk, a word of each to a lane.
struct LeftMatrix {
  uvec4 words;
};
struct RightMatrix {
  uvec4 words;
};
struct SumMatrix {
  float elements[8];
};
FUNCTION void scale_rows(SumMatrix& sums, float upper, float lower) {
  UNROLL for (int i = 0; i < 8; ++i) sums.elements[i] *= i / 2 % 2 == 0 ? upper : lower;
}

// Lane i gives ldmatrix the address of row i % 8 of block i / 8.
FUNCTION uint chunk_address(const uvec4* array, int first, uint row, uint chunk, int pitch, bool is_swizzled) {
  return shared_address(array) + 16 * first + 16 * pitch * row + 16 * (is_swizzled ? chunk ^ row % 8 : chunk);
}
template <Element E>
FUNCTION uvec4 load_blocks(uint address) {
  uint w[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
               : "r"(address));
  if constexpr (E == Element::float32) {
    UNROLL for (uint& word : w) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
  }
  return {w[0], w[1], w[2], w[3]};
}
template <Element E>
FUNCTION void load_matrix(LeftMatrix& matrix, const uvec4* array, int first, int chunk, int pitch, bool is_swizzled) {
  const uint lane = threadIdx.x % 32;
  matrix.words = load_blocks<E>(chunk_address(array, first, lane % 16, chunk + lane / 16, pitch, is_swizzled));
}
template <Element E>
FUNCTION void load_matrix(RightMatrix& matrix, const uvec4* array, int first, int chunk, int pitch, bool is_swizzled) {
  const uint lane = threadIdx.x % 32;
  matrix.words =
      load_blocks<E>(chunk_address(array, first, lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2, pitch, is_swizzled));
}
template <Element E>
FUNCTION void load_matrix_by_depth(RightMatrix& matrix, const uvec4* array, int first, int chunk, int pitch,
                                   bool is_swizzled) {
  const uint lane = threadIdx.x % 32;
  if constexpr (E == Element::float32) {
    // ldmatrix transposes only 16-bit elements.
    const uint* const words = reinterpret_cast<const uint*>(array + first + lane % 4 * 2 * pitch + chunk) + lane / 4;
    matrix.words = {words[0], words[4 * pitch], words[8], words[4 * pitch + 8]};
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrix.words.x), "=r"(matrix.words.y), "=r"(matrix.words.z), "=r"(matrix.words.w)
                 : "r"(chunk_address(array, first, lane % 16, chunk + lane / 16, pitch, is_swizzled)));
  }
}

// One instruction gives 8 columns.
template <Element E>
FUNCTION void multiply_half(float* sums, uvec4 a, uint b0, uint b1) {
#define MMA(SHAPE, TYPE)                                                                \
  asm("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE                           \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
  if constexpr (E == Element::float16) MMA("m16n8k16", "f16");
  if constexpr (E == Element::bfloat16) MMA("m16n8k16", "bf16");
  if constexpr (E == Element::float32) MMA("m16n8k8", "tf32");
#undef MMA
}
template <Element E>
FUNCTION void multiply_matrices(SumMatrix& sums, const LeftMatrix& a, const RightMatrix& b) {
  multiply_half<E>(sums.elements, a.words, b.words.x, b.words.y);
  multiply_half<E>(sums.elements + 4, a.words, b.words.z, b.words.w);
}

// A float is the sum of two TF32 numbers, to within its last bits. An infinity has no low part, and must not
// meet the other side's, which may be 0 or of either sign.
struct Parts {
  uvec4 high, finite_high, low;
};
FUNCTION void split_word(uint word, uint& high, uint& finite_high, uint& low) {
  const bool is_finite = fabsf(__uint_as_float(word)) < 0x1p127f;
  const uint finite = is_finite ? word : 0u;
  finite_high = (finite + 0x1000u) & 0xffffe000u;
  high = is_finite ? finite_high : word;
  low = __float_as_uint(__uint_as_float(finite) - __uint_as_float(finite_high));
}
FUNCTION Parts parts_of(uvec4 words) {
  Parts parts;
  split_word(words.x, parts.high.x, parts.finite_high.x, parts.low.x);
  split_word(words.y, parts.high.y, parts.finite_high.y, parts.low.y);
  split_word(words.z, parts.high.z, parts.finite_high.z, parts.low.z);
  split_word(words.w, parts.high.w, parts.finite_high.w, parts.low.w);
  return parts;
}
// The units truncate their sums, which would add up over a long row. So they sum only one step's terms.
FUNCTION void multiply_in_parts(SumMatrix& sums, const LeftMatrix& left, const RightMatrix& right) {
  const Parts a = parts_of(left.words);
  const Parts b = parts_of(right.words);
  SumMatrix terms = {};
  multiply_matrices<Element::float32>(terms, {a.low}, {b.finite_high});
  multiply_matrices<Element::float32>(terms, {a.finite_high}, {b.low});
  multiply_matrices<Element::float32>(terms, {a.high}, {b.high});
  UNROLL for (int i = 0; i < 8; ++i) sums.elements[i] += terms.elements[i];
}

// For wgmma: a tile with the 128-byte swizzle, whose groups of 8 rows are 1,024 bytes apart.
// One that has a row for each depth goes on, past 64 columns, `onward` chunks later.
FUNCTION u64 tile_descriptor(const uvec4* array, int first, int chunk, int onward = 1) {
  const uint start = shared_address(array) + 16 * first;
  return (u64(start % (1 << 18) / 16) | u64(onward) << 16 | u64(1024 / 16) << 32 | u64(1) << 62) + chunk;
}
FUNCTION void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
FUNCTION void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FUNCTION void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
FUNCTION void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
template <int Count>
FUNCTION void pin_sums(float (&sums)[Count]) {
  // By index: a loop over references stays rolled from 64 on, and the sums then live in memory.
  UNROLL for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}
