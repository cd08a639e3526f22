// Exact products of two matrices of bytes. simd.h has the layouts.

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

/// The processor's sum of four products in each lane. It is assembly because the rest of the file must not
/// assume that it exists.
struct QuadDot {
  static constexpr int kParts = 1;
  static HWY_INLINE Ints part_of(Ints weights, int /*part*/) { return weights; }
  /// On x86 `left` is unsigned.
  static HWY_INLINE Ints add(Ints sums, Ints left, Ints right) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(left.raw), "x"(right.raw));
#else
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(left.raw), "w"(right.raw));
#endif
    return sums;
  }
};

template <class Dot, int Rows, int Vectors>
void multiply_byte_block(const ByteProduct& product, int64_t first_row, const char* upcoming, int64_t step) {
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  const int64_t left_pitch = product.left_pitch;
  const int64_t words = product.words;
  const int32_t* left = product.left + first_row * left_pitch;
  const int32_t* right = product.right;
  Ints sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(kInt);

  const int32_t* const end = left + Dot::kParts * words;
  do {
    prefetch_to_second_level(upcoming);
#pragma GCC unroll 2
    for (int part = 0; part < Dot::kParts; ++part, ++left) {
      Ints columns[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) columns[v] = Dot::part_of(hn::LoadU(kInt, right + v * kLanes), part);
#pragma GCC unroll 6
      for (int row = 0; row < Rows; ++row) {
        const Ints factor = hn::Set(kInt, left[row * left_pitch]);
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[row][v] = Dot::add(sums[row][v], factor, columns[v]);
      }
    }
    right += kWidth;
    upcoming += step;
  } while (left != end);

  const auto* const column_sums = reinterpret_cast<const float*>(right);
  const float* const zeros = product.zeros + first_row;
  const float* const scales = product.scales + first_row;
  const int64_t out_pitch = product.out_pitch;
  float* const out = product.out + first_row * out_pitch;
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    const int row = i / Vectors;
    const int64_t lane = i % Vectors * kLanes;
    const Floats steps = hn::NegMulAdd(splat(zeros[row]), hn::LoadU(kFloat, column_sums + lane),
                                       integer_to_float(sums[row][i % Vectors]));
    const Floats scale = hn::Mul(splat(scales[row]), hn::LoadU(kFloat, column_sums + kWidth + lane));
    hn::StoreU(hn::Mul(steps, scale), kFloat, out + row * out_pitch + lane);
  }
}

template <class Dot, int... Block>
constexpr auto list_byte_blocks(std::integer_sequence<int, Block...> /*all*/) {
  return std::array{multiply_byte_block<Dot, Block % kBlockRows + 1, Block / kBlockRows + 1>...};
}

template <class Dot>
void multiply_bytes(const ByteProduct& product) {
  static constexpr auto kBlocks =
      list_byte_blocks<Dot>(std::make_integer_sequence<int, kBlockRows * kPanelVectors>());
  multiply_by_blocks(product, kBlocks.data(), product.words);
}

void flip_signs(const TileOperands& tiles) {
  const Ints signs = hn::Set(kInt, static_cast<int32_t>(0x80808080));
  const Tile in = tiles.in[0];
  const Tile out = tiles.out;
  const int64_t rest = tiles.lanes & (kLanes - 1);
  const int64_t whole = tiles.lanes - rest;
  for (int64_t row = 0, rows = tiles.rows; row < rows; ++row) {
    const int32_t* const from = in.row<int32_t>(row);
    int32_t* const to = out.row<int32_t>(row);
    for (int64_t lane = 0; lane < whole; lane += kLanes)
      hn::StoreU(hn::Xor(hn::LoadU(kInt, from + lane), signs), kInt, to + lane);
    if (rest != 0) store_first(hn::Xor(load_first(from + whole, rest), signs), to + whole, rest);
  }
}

#if HWY_TARGET == HWY_NEON
/// Without dot products, floats are quicker.
ByteFunctions byte_functions(bool has_dot_products) {
  return has_dot_products ? ByteFunctions{true, flip_signs, nullptr, multiply_bytes<QuadDot>}
                          : ByteFunctions{};
}
#else
// NOLINTBEGIN(portability-simd-intrinsics): older releases of Highway have no such product
/// Takes the even and the odd bytes apart, as 16 bits. The products of bytes that x86 has besides can
/// saturate.
struct PairDot {
  static constexpr int kParts = 2;
  static HWY_INLINE Ints part_of(Ints weights, int part) {
    const auto pairs = hn::BitCast(hn::ScalableTag<std::int16_t>(), weights);
    return hn::BitCast(kInt, hn::ShiftRight<8>(part == 0 ? hn::ShiftLeft<8>(pairs) : pairs));
  }
  static HWY_INLINE Ints add(Ints sums, Ints left, Ints right) {
#if HWY_TARGET == HWY_AVX3
    sums = hn::Add(sums, Ints{_mm512_madd_epi16(left.raw, right.raw)});
#else
    sums = hn::Add(sums, Ints{_mm256_madd_epi16(left.raw, right.raw)});
#endif
    // GCC would make all products first and add them last, for which there are too few registers.
    asm("" : "+v"(sums.raw));
    return sums;
  }
};
// NOLINTEND(portability-simd-intrinsics)

void spread_to_pairs(const TileOperands& tiles) {
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const std::uint32_t* __restrict const from = tiles.in[0].row<std::uint32_t>(row);
    std::uint32_t* __restrict const to = tiles.out.row<std::uint32_t>(row);
    for (int64_t word = 0, words = tiles.lanes; word < words; ++word) {
      to[2 * word] = from[word] & 0x00FF00FF;
      to[2 * word + 1] = from[word] >> 8 & 0x00FF00FF;
    }
  }
}

ByteFunctions byte_functions(bool has_dot_products) {
  if (has_dot_products) return {false, flip_signs, nullptr, multiply_bytes<QuadDot>};
  return {false, flip_signs, spread_to_pairs, multiply_bytes<PairDot>};
}
#endif

#else
ByteFunctions byte_functions(bool /*has_dot_products*/) { return {}; }
#endif
