// Activations to bytes and back, each in one pass.

/// Calls `function.of(vector, scale, zero)` along each row of input 0.
template <class Out, class In, bool kIsPerRow, class Function>
HWY_INLINE void map_rows_with_parameters(const TileOperands& tiles, const Function& function) {
  const int64_t lanes = tiles.lanes;
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const In* const in = tiles.in[0].row<In>(row);
    Out* const out = tiles.out.row<Out>(row);
    const Floats scale = splat(*tiles.in[1].row<float>(row));
    const Floats zero = splat(*tiles.in[2].row<float>(row));
    const auto at = [&](std::size_t input, int64_t lane, int64_t count) HWY_ATTR {
      if (kIsPerRow) return input == 1 ? scale : zero;
      return lane_operand(tiles, input, lane, count, row);
    };
    int64_t lane = 0;
    for (; lane + kLanes <= lanes; lane += kLanes)
      hn::StoreU(function.of(hn::LoadU(Tag<In>(), in + lane), at(1, lane, kLanes), at(2, lane, kLanes)),
                 Tag<Out>(), out + lane);
    if (const int64_t rest = lanes & (kLanes - 1); rest != 0)
      store_first<Out>(function.of(load_first(in + lane, rest), at(1, lane, rest), at(2, lane, rest)),
                       out + lane, rest);
  }
}

template <class Out, class In, class Function>
HWY_INLINE void map_with_parameters(const TileOperands& tiles, const Function function) {
  if (tiles.is_broadcast(1) && tiles.is_broadcast(2))
    return map_rows_with_parameters<Out, In, true>(tiles, function);
  map_rows_with_parameters<Out, In, false>(tiles, function);
}

struct Quantizer {
  /// Adding this leaves the nearest integer in the low bits.
  static constexpr float kRounder = 0x1.8p23F;
  Floats low;
  Floats high;

  /// The product must be rounded by itself, and this keeps the compiler from fusing it with the sum.
  static HWY_INLINE Floats steps_of(Floats x, Floats factor) {
    return hn::MulAdd(x, factor, hn::Zero(kFloat));
  }
  HWY_INLINE Vector<uint8_t> low_bytes(Floats shifted) const {
    const Floats limited = hn::IfThenElseZero(hn::Eq(shifted, shifted), hn::Min(hn::Max(shifted, low), high));
    return hn::TruncateTo(Tag<uint8_t>(), hn::BitCast(Tag<std::uint32_t>(), limited));
  }
  HWY_INLINE Vector<uint8_t> of(Floats x, Floats factor, Floats zero) const {
    return low_bytes(hn::Add(hn::Add(steps_of(x, factor), splat(kRounder)), zero));
  }
};

void quantize_tile(const TileOperands& tiles) {
  map_with_parameters<uint8_t, float>(tiles, Quantizer{splat(tiles.constants[0] + Quantizer::kRounder),
                                                       splat(tiles.constants[1] + Quantizer::kRounder)});
}

/// An even zero point settles ties in the same way if it is added along with the rounder.
template <bool kIsZeroEven>
void quantize_sum_with(const TileOperands& tiles) {
  const auto [low, high, scale, point] = tiles.constants;
  const Quantizer quantizer{splat(low + Quantizer::kRounder), splat(high + Quantizer::kRounder)};
  const Floats factor = splat(scale);
  const Floats zero = splat(kIsZeroEven ? point + Quantizer::kRounder : point);
  const auto bytes_of = [&](Floats a, Floats b) HWY_ATTR {
    return kIsZeroEven ? quantizer.low_bytes(hn::Add(Quantizer::steps_of(hn::Add(a, b), factor), zero))
                       : quantizer.of(hn::Add(a, b), factor, zero);
  };
  const int64_t rest = tiles.lanes & (kLanes - 1);
  const int64_t whole = tiles.lanes - rest;
  HWY_ALIGN float spare[kLanes];
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const float* const a = tiles.in[0].row<float>(row);
    Cursor<float> b(tiles.in[1].row<float>(row), tiles.is_broadcast(1), spare);
    auto* const out = tiles.out.row<uint8_t>(row);
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < whole; lane += kLanes)
      hn::StoreU(bytes_of(hn::LoadU(kFloat, a + lane), b.next()), Tag<uint8_t>(), out + lane);
    if (rest != 0)
      store_first<uint8_t>(bytes_of(load_first(a + whole, rest), b.last(rest)), out + whole, rest);
  }
}

void quantize_sum(const TileOperands& tiles) {
  const float half = tiles.constants[3] / 2;
  half == std::trunc(half) ? quantize_sum_with<true>(tiles) : quantize_sum_with<false>(tiles);
}

template <class Stored>
struct Dequantizer {
  HWY_INLINE Floats of(Vector<Stored> x, Floats scale, Floats zero) const {
    return hn::Mul(hn::Sub(integer_to_float(widen_integer<Stored>(x)), zero), scale);
  }
};

template <class Stored>
void dequantize_tile(const TileOperands& tiles) {
  map_with_parameters<float, Stored>(tiles, Dequantizer<Stored>{});
}

TileFunction dequantizer(DType stored) {
  return stored == DType::Int8 ? dequantize_tile<std::int8_t> : dequantize_tile<uint8_t>;
}
