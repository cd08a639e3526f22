// Rows of quantised weights, two vectors at a time.

/// A `kPlain` row holds signed numbers as they are, with nothing to flip or add.
template <int kBits, bool kPlain>
struct Unpacker {
  /// The weights from `depth` on. Four-bit ones come as the low halves of the bytes, then the high halves.
  static HWY_INLINE void load(const QuantizedRow& row, int64_t depth, Floats bias, Floats& a, Floats& b) {
    if constexpr (kBits == 4) {
      const Ints bytes = load_bytes(row, depth >> 1);
      a = widen(hn::ShiftRight<28>(hn::ShiftLeft<28>(bytes)), bias);
      b = widen(hn::ShiftRight<4>(bytes), bias);
    } else {
      a = widen(load_bytes(row, depth), bias);
      b = widen(load_bytes(row, depth + kLanes), bias);
    }
  }

 private:
  static HWY_INLINE Ints load_bytes(const QuantizedRow& row, int64_t first) {
    const Tag<std::int8_t> tag;
    const auto bytes = hn::LoadU(tag, row.bytes + first);
    return hn::PromoteTo(kInt, kPlain ? bytes : hn::Xor(bytes, hn::Set(tag, row.format->flip)));
  }
  static HWY_INLINE Floats widen(Ints x, Floats bias) {
    return kPlain ? integer_to_float(x) : hn::Add(integer_to_float(x), bias);
  }
};

/// The scales and biases of some consecutive groups of a row.
struct GroupParameters {
  static constexpr int64_t kMost = 64;
  const float* scales = widened;
  float widened[kMost];
  float biases[kMost];

  HWY_INLINE GroupParameters(const QuantizedRow& row, int64_t first, int64_t count, bool has_biases) {
    const QuantizedFormat& format = *row.format;
    const std::byte* const stored = row.scales + first * format.scale_bytes;
    if (format.widen_scales == nullptr) {
      scales = reinterpret_cast<const float*>(stored);
    } else {
      format.widen_scales({1, count, float_tile(widened, 0), {Tile{const_cast<std::byte*>(stored)}}});
    }
    for (int64_t i = 0; has_biases && i < count; ++i)
      biases[i] = static_cast<float>(format.offset - (row.zeros == nullptr ? 0 : row.zeros[first + i]));
  }
};

/// Small groups are short loops, so the usual size, `kSize`, is known when compiling; 0 stands for any.
template <int kBits, bool kPlain, int64_t kSize>
float dot_in_groups(const QuantizedRow& row, const float* vector, int64_t count) {
  const int64_t size = kSize != 0 ? kSize : row.format->group_size;
  const int64_t steps = size / (2 * kLanes);
  const int64_t groups = count / size;
  Floats total = hn::Zero(kFloat);
  for (int64_t first = 0; first < groups; first += GroupParameters::kMost) {
    const int64_t present = std::min(GroupParameters::kMost, groups - first);
    const GroupParameters parameters(row, first, present, !kPlain);
    int64_t depth = first * size;
    for (int64_t group = 0; group < present; ++group) {
      const Floats bias = splat(kPlain ? 0 : parameters.biases[group]);
      Floats sum_a = hn::Zero(kFloat);
      Floats sum_b = sum_a;
      // In a long group two pairs of sums take turns, or each addition would wait for the one before.
      Floats other_a = sum_a;
      Floats other_b = sum_a;
#pragma GCC unroll 2
      for (int64_t step = 0; step < steps; ++step, depth += 2 * kLanes) {
        if constexpr (kSize == 0) {
          std::swap(sum_a, other_a);
          std::swap(sum_b, other_b);
        }
        if (step % 2 == 0) prefetch_to_second_level(row.bytes + (kBits == 4 ? depth >> 1 : depth) + 4096);
        Floats a;
        Floats b;
        Unpacker<kBits, kPlain>::load(row, depth, bias, a, b);
        sum_a = hn::MulAdd(a, hn::LoadU(kFloat, vector + depth), sum_a);
        sum_b = hn::MulAdd(b, hn::LoadU(kFloat, vector + depth + kLanes), sum_b);
      }
      if constexpr (kSize == 0) sum_a = hn::Add(sum_a, hn::Add(other_a, other_b));
      total = hn::MulAdd(hn::Add(sum_a, sum_b), splat(parameters.scales[group]), total);
    }
  }
  return hn::GetLane(hn::SumOfLanes(kFloat, total));
}

template <int kBits, bool kPlain>
float quantized_dot(const QuantizedRow& row, const float* vector, int64_t count) {
  return row.format->group_size == 32 ? dot_in_groups<kBits, kPlain, 32>(row, vector, count)
                                      : dot_in_groups<kBits, kPlain, 0>(row, vector, count);
}

template <int kBits, bool kPlain>
void dequantize(const QuantizedRow& row, int64_t first, int64_t count, float* out) {
  const int64_t size = row.format->group_size;
  const int64_t end = first + count;
  for (int64_t depth = first; depth < end;) {
    const int64_t first_group = depth / size;
    const int64_t present = std::min(GroupParameters::kMost, ceil_div(end, size) - first_group);
    const GroupParameters parameters(row, first_group, present, !kPlain);
    for (int64_t group = 0; group < present; ++group) {
      const Floats bias = splat(kPlain ? 0 : parameters.biases[group]);
      const Floats scale = splat(parameters.scales[group]);
      for (const int64_t stop = std::min(end, (first_group + group + 1) * size); depth < stop;
           depth += 2 * kLanes, out += 2 * kLanes) {
        Floats a;
        Floats b;
        Unpacker<kBits, kPlain>::load(row, depth, bias, a, b);
        if constexpr (kBits == 4) {
          if (row.format->high_first) std::swap(a, b);
          hn::StoreInterleaved2(hn::Mul(a, scale), hn::Mul(b, scale), kFloat, out);
        } else {
          hn::StoreU(hn::Mul(a, scale), kFloat, out);
          hn::StoreU(hn::Mul(b, scale), kFloat, out + kLanes);
        }
      }
    }
  }
}

void arrange_for_dot(const QuantizedFormat& format, float* vector, int64_t count) {
  for (int64_t depth = 0; format.bits == 4 && depth < count; depth += 2 * kLanes) {
    Floats even;
    Floats odd;
    hn::LoadInterleaved2(kFloat, vector + depth, even, odd);
    hn::StoreU(format.high_first ? odd : even, kFloat, vector + depth);
    hn::StoreU(format.high_first ? even : odd, kFloat, vector + depth + kLanes);
  }
}

template <int kBits, bool kPlain>
constexpr QuantizedFunctions kQuantized{arrange_for_dot, quantized_dot<kBits, kPlain>,
                                        dequantize<kBits, kPlain>};

QuantizedFunctions quantized_functions(int bits, bool is_plain) {
  if (bits == 4) return is_plain ? kQuantized<4, true> : kQuantized<4, false>;
  return is_plain ? kQuantized<8, true> : kQuantized<8, false>;
}
