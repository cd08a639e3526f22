// Products of 4-bit weights and activations that are rounded to 8 bits. simd.h has the layouts.

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

void round_to_bytes(const float* values, int64_t groups, float weight_offset, RoundedGroup* out) {
  constexpr int64_t kVectors = RoundedGroup::kSize / kLanes;
  for (int64_t group = 0; group < groups; ++group, values += RoundedGroup::kSize) {
    Floats peaks = hn::Zero(kFloat);
    // A maximum may drop a NaN, and this keeps it.
    Floats poison = peaks;
    for (int64_t v = 0; v < kVectors; ++v) {
      const Floats x = hn::LoadU(kFloat, values + v * kLanes);
      peaks = hn::Max(peaks, hn::Abs(x));
      poison = hn::MulAdd(x, hn::Zero(kFloat), poison);
    }
    const Floats peak = hn::Max(hn::MaxOfLanes(kFloat, peaks), splat(1e-30F));
    const Floats inverse = hn::Div(splat(127), peak);
    Ints sums = hn::Zero(kInt);
    for (int64_t v = 0; v < kVectors; ++v) {
      const Ints steps = hn::NearestInt(hn::Mul(hn::LoadU(kFloat, values + v * kLanes), inverse));
      sums = hn::Add(sums, steps);
      hn::StoreU(hn::DemoteTo(Tag<std::int8_t>(), steps), Tag<std::int8_t>(), out[group].steps + v * kLanes);
    }
    const float sum = hn::GetLane(hn::SumOfLanes(kFloat, hn::Add(hn::ConvertTo(kFloat, sums), poison)));
    out[group].scale = hn::GetLane(peak) * (1.0F / 127);
    out[group].bias = weight_offset * sum * out[group].scale;
  }
}

// NOLINTBEGIN(portability-simd-intrinsics): older releases of Highway have no products of bytes
/// Some columns of a panel, one in each 32-bit lane. The sums of a group fit in 16 bits.
struct NarrowColumns {
#if HWY_TARGET == HWY_NEON
  static constexpr int kRows = 2;
  using FloatTag = hn::FixedTag<float, 4>;
  using Bytes = int8x16_t;
  using Sums = int16x8x2_t;

  static HWY_INLINE Sums no_sums() { return {vdupq_n_s16(0), vdupq_n_s16(0)}; }
  static HWY_INLINE Bytes nibbles(const std::byte* at, bool high) {
    const uint8x16_t both = vld1q_u8(reinterpret_cast<const std::uint8_t*>(at));
    return vreinterpretq_s8_u8(high ? vshrq_n_u8(both, 4) : vandq_u8(both, vdupq_n_u8(15)));
  }
  static HWY_INLINE Bytes repeated(int32_t four) { return vreinterpretq_s8_s32(vdupq_n_s32(four)); }
  static HWY_INLINE Sums add_products(Sums sums, Bytes weights, Bytes steps) {
    return {vmlal_s8(sums.val[0], vget_low_s8(weights), vget_low_s8(steps)),
            vmlal_high_s8(sums.val[1], weights, steps)};
  }
  static HWY_INLINE hn::Vec<FloatTag> totals(Sums sums) {
    return hn::Vec<FloatTag>(vcvtq_f32_s32(vpaddq_s32(vpaddlq_s16(sums.val[0]), vpaddlq_s16(sums.val[1]))));
  }
#else
  static constexpr int kRows = 4;
  using FloatTag = hn::FixedTag<float, 8>;
  using Bytes = __m256i;
  using Sums = __m256i;

  static HWY_INLINE Sums no_sums() { return _mm256_setzero_si256(); }
  static HWY_INLINE Bytes nibbles(const std::byte* at, bool high) {
    const __m256i both = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
    return _mm256_and_si256(high ? _mm256_srli_epi16(both, 4) : both, _mm256_set1_epi8(15));
  }
  static HWY_INLINE Bytes repeated(int32_t four) { return _mm256_set1_epi32(four); }
  static HWY_INLINE Sums add_products(Sums sums, Bytes weights, Bytes steps) {
    sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, steps));
    // GCC would make all products first and add them last, for which there are too few registers.
    asm("" : "+x"(sums));
    return sums;
  }
  static HWY_INLINE hn::Vec<FloatTag> totals(Sums sums) {
    return {_mm256_cvtepi32_ps(_mm256_madd_epi16(sums, _mm256_set1_epi16(1)))};
  }
#endif
};
// NOLINTEND(portability-simd-intrinsics)

/// The same with the processor's dot products.
struct DotColumns {
  static constexpr int kRows = kLanes / 2;
  using FloatTag = Tag<float>;
  using Bytes = Ints;
  using Sums = Ints;

  static HWY_INLINE Sums no_sums() { return hn::Zero(kInt); }
  static HWY_INLINE Bytes nibbles(const std::byte* at, bool high) {
    const Ints both = hn::LoadU(kInt, reinterpret_cast<const int32_t*>(at));
    return hn::And(high ? hn::ShiftRight<4>(both) : both, hn::Set(kInt, 0x0F0F0F0F));
  }
  static HWY_INLINE Bytes repeated(int32_t four) { return hn::Set(kInt, four); }
  static HWY_INLINE Sums add_products(Sums sums, Bytes weights, Bytes steps) {
    return QuadDot::add(sums, weights, steps);
  }
  static HWY_INLINE Floats totals(Sums sums) { return integer_to_float(sums); }
};

template <class Columns, int Rows, bool kHalfScales>
void multiply_nibble_rows(const NibbleProduct& product, int64_t first_row) {
  constexpr typename Columns::FloatTag kTag;
  constexpr int kWidth = hn::MaxLanes(kTag);
  constexpr int kVectors = NibblePanel::kColumns / kWidth;
  constexpr int kTiles = Rows * kVectors;
  const int64_t groups = product.groups;
  const RoundedGroup* left = product.left + first_row * groups;
  const std::byte* right = product.right;
  hn::Vec<typename Columns::FloatTag> results[kTiles];
#pragma GCC unroll 8
  for (int i = 0; i < kTiles; ++i) results[i] = hn::Zero(kTag);

  for (const RoundedGroup* const end = left + groups; left != end;
       ++left, right += NibblePanel::group_bytes(kHalfScales)) {
    typename Columns::Sums sums[kTiles];
#pragma GCC unroll 8
    for (int i = 0; i < kTiles; ++i) sums[i] = Columns::no_sums();
#pragma GCC unroll 8
    for (int step = 0; step < 8; ++step) {
      const std::byte* const words = right + step / 2 * 4 * NibblePanel::kColumns;
      if (Rows == 1 && step < 5) __builtin_prefetch(right + 2048 + step * 64);
      typename Columns::Bytes weights[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) weights[v] = Columns::nibbles(words + v * 4 * kWidth, step % 2 == 1);
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        int32_t four = 0;
        std::memcpy(&four, left[row * groups].steps + 4 * step, sizeof four);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          sums[row * kVectors + v] =
              Columns::add_products(sums[row * kVectors + v], weights[v], Columns::repeated(four));
      }
    }
    const std::byte* const stored = right + NibblePanel::kWeightBytes;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const hn::Rebind<hwy::float16_t, typename Columns::FloatTag> half;
      const auto scales =
          kHalfScales
              ? hn::PromoteTo(kTag,
                              hn::LoadU(half, reinterpret_cast<const hwy::float16_t*>(stored) + v * kWidth))
              : hn::LoadU(kTag, reinterpret_cast<const float*>(stored) + v * kWidth);
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        const RoundedGroup& group = left[row * groups];
        const auto sum = hn::MulAdd(Columns::totals(sums[row * kVectors + v]), hn::Set(kTag, group.scale),
                                    hn::Set(kTag, group.bias));
        results[row * kVectors + v] = hn::MulAdd(sum, scales, results[row * kVectors + v]);
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kTiles; ++i)
    hn::StoreU(results[i], kTag,
               product.out + (first_row + i / kVectors) * product.out_pitch + i % kVectors * kWidth);
}

template <class Columns, bool kHalfScales>
void multiply_nibbles_with(const NibbleProduct& product) {
  int64_t row = 0;
  for (; row + Columns::kRows <= product.rows; row += Columns::kRows)
    multiply_nibble_rows<Columns, Columns::kRows, kHalfScales>(product, row);
  for (; row + 4 <= product.rows && Columns::kRows > 4; row += 4)
    multiply_nibble_rows<Columns, Columns::kRows / 2, kHalfScales>(product, row);
  for (; row + 2 <= product.rows; row += 2) multiply_nibble_rows<Columns, 2, kHalfScales>(product, row);
  if (row < product.rows) multiply_nibble_rows<Columns, 1, kHalfScales>(product, row);
}

template <class Columns>
void multiply_nibbles(const NibbleProduct& product) {
  product.has_half_scales ? multiply_nibbles_with<Columns, true>(product)
                          : multiply_nibbles_with<Columns, false>(product);
}

void unpack_nibbles(const NibbleUnpacking& work) {
  const Floats offset = splat(work.weight_offset);
  const std::byte* stored = work.panel;
  for (int64_t group = 0; group < work.groups;
       ++group, stored += NibblePanel::group_bytes(work.has_half_scales)) {
    for (int64_t column = 0; column < work.columns; column += kLanes) {
      const std::byte* const at = stored + NibblePanel::kWeightBytes;
      const Floats scales =
          work.has_half_scales
              ? hn::PromoteTo(kFloat, hn::LoadU(Tag<hwy::float16_t>(),
                                                reinterpret_cast<const hwy::float16_t*>(at) + column))
              : hn::LoadU(kFloat, reinterpret_cast<const float*>(at) + column);
      float* out = work.out + group * RoundedGroup::kSize * work.out_pitch + column;
      for (int64_t step = 0; step < 4; ++step, out += 8 * work.out_pitch) {
        const Ints words =
            hn::LoadU(kInt, reinterpret_cast<const int32_t*>(stored) + step * NibblePanel::kColumns + column);
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) {
          const Ints nibbles = hn::And(hn::ShiftRightSame(words, i % 4 * 8 + i / 4 * 4), hn::Set(kInt, 15));
          hn::StoreU(hn::Mul(hn::Add(integer_to_float(nibbles), offset), scales), kFloat,
                     out + i * work.out_pitch);
        }
      }
    }
  }
}

NibbleFunctions nibble_functions(bool has_dot_products) {
  return {round_to_bytes, has_dot_products ? multiply_nibbles<DotColumns> : multiply_nibbles<NarrowColumns>,
          unpack_nibbles};
}
#else
NibbleFunctions nibble_functions(bool /*has_dot_products*/) { return {}; }
#endif
