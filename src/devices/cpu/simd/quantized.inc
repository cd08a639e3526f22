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

/// For groups that end within a pair of vectors. Calls `visit(depth, a, b)` with the scaled weights, in the
/// order of Unpacker.
template <int kBits, bool kPlain, class Visit>
HWY_INLINE void visit_uneven_groups(const QuantizedRow& row, int64_t first, int64_t count,
                                    const Visit& visit) {
  const int64_t size = row.format->group_size;
  const Floats inverse = splat(1.0F / static_cast<float>(size));
  const Floats middles = hn::MulAdd(hn::Iota(kFloat, 0), splat(kBits == 4 ? 2 : 1), splat(0.5F));
  for (int64_t depth = first; depth < first + count;) {
    const int64_t stop = std::min(first + count, depth + std::max(32 * size & -(2 * kLanes), 2 * kLanes));
    const int64_t present = ceil_div(stop, size) - depth / size;
    const GroupParameters parameters(row, depth / size, present, true);
    // A vector is loaded from any group on.
    float scales[GroupParameters::kMost] = {};
    float biases[GroupParameters::kMost] = {};
    std::copy_n(parameters.scales, present, scales);
    std::copy_n(parameters.biases, present, biases);
    for (int64_t group = 0, within = depth % size; depth < stop; depth += 2 * kLanes) {
      const auto scaled = [&](Floats steps, int64_t start) HWY_ATTR {
        const Floats places = hn::Add(middles, splat(static_cast<float>(start)));
        const auto groups = hn::IndicesFromVec(kFloat, hn::ConvertTo(kInt, hn::Mul(places, inverse)));
        if (!kPlain) steps = hn::Add(steps, hn::TableLookupLanes(hn::LoadU(kFloat, biases + group), groups));
        return hn::Mul(steps, hn::TableLookupLanes(hn::LoadU(kFloat, scales + group), groups));
      };
      Floats a;
      Floats b;
      Unpacker<kBits, kPlain>::load(row, depth, hn::Zero(kFloat), a, b);
      visit(depth, scaled(a, within), scaled(b, kBits == 4 ? within : within + kLanes));
      for (within += 2 * kLanes; within >= size; within -= size) ++group;
    }
  }
}

template <int kBits, bool kPlain>
float dot_in_uneven_groups(const QuantizedRow& row, const float* vector, int64_t count) {
  Floats sum_a = hn::Zero(kFloat);
  Floats sum_b = sum_a;
  visit_uneven_groups<kBits, kPlain>(row, 0, count, [&](int64_t depth, Floats a, Floats b) HWY_ATTR {
    sum_a = hn::MulAdd(a, hn::LoadU(kFloat, vector + depth), sum_a);
    sum_b = hn::MulAdd(b, hn::LoadU(kFloat, vector + depth + kLanes), sum_b);
  });
  return hn::GetLane(hn::SumOfLanes(kFloat, hn::Add(sum_a, sum_b)));
}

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
  if (row.format->group_size % (2 * kLanes) != 0)
    return dot_in_uneven_groups<kBits, kPlain>(row, vector, count);
  return row.format->group_size == 32 ? dot_in_groups<kBits, kPlain, 32>(row, vector, count)
                                      : dot_in_groups<kBits, kPlain, 0>(row, vector, count);
}

template <int kBits, bool kPlain>
void dequantize(const QuantizedRow& row, int64_t first, int64_t count, float* out) {
  const int64_t size = row.format->group_size;
  const auto store = [&](int64_t depth, Floats a, Floats b) HWY_ATTR {
    if constexpr (kBits == 4) {
      if (row.format->high_first) std::swap(a, b);
      hn::StoreInterleaved2(a, b, kFloat, out + (depth - first));
    } else {
      hn::StoreU(a, kFloat, out + (depth - first));
      hn::StoreU(b, kFloat, out + (depth - first) + kLanes);
    }
  };
  if (size % (2 * kLanes) != 0) return visit_uneven_groups<kBits, kPlain>(row, first, count, store);
  const int64_t end = first + count;
  for (int64_t depth = first; depth < end;) {
    const int64_t first_group = depth / size;
    const int64_t present = std::min(GroupParameters::kMost, ceil_div(end, size) - first_group);
    const GroupParameters parameters(row, first_group, present, !kPlain);
    for (int64_t group = 0; group < present; ++group) {
      const Floats bias = splat(kPlain ? 0 : parameters.biases[group]);
      const Floats scale = splat(parameters.scales[group]);
      for (const int64_t stop = std::min(end, (first_group + group + 1) * size); depth < stop;
           depth += 2 * kLanes) {
        Floats a;
        Floats b;
        Unpacker<kBits, kPlain>::load(row, depth, bias, a, b);
        store(depth, hn::Mul(a, scale), hn::Mul(b, scale));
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
