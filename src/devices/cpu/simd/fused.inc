// Chains of float32 operations that follow most products, each in one pass.

/// Keeps NaN.
HWY_INLINE Floats clamp_between(Floats x, Floats low, Floats high) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) return hn::Min(high, hn::Max(low, x));
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Lt(high, x), high, x);
}

/// With a fused multiply-add, one correction of the product with the reciprocal gives the rounded quotient.
HWY_INLINE Floats divide_by_reciprocal(Floats x, Floats divisor, Floats reciprocal) {
  if (!HWY_NATIVE_FMA) return hn::Div(x, divisor);
  const Floats estimate = hn::Mul(x, reciprocal);
  const Floats rest = hn::NegMulAdd(estimate, divisor, x);
  // Zeros and infinities are right already.
  return hn::IfThenElse(hn::Gt(hn::Abs(rest), hn::Zero(kFloat)), hn::MulAdd(rest, reciprocal, estimate),
                        estimate);
}

template <Activation kThen>
HWY_INLINE Floats scale_vector(Floats x, Floats factor, Floats offset, Floats low, Floats high) {
  const Floats scaled = hn::MulAdd(x, factor, offset);
  if constexpr (kThen == Activation::Silu) return hn::Div(scaled, logistic_divisor(scaled));
  if constexpr (kThen == Activation::HardSwish) {
    const Floats gate = clamp_between(hn::Add(scaled, splat(3)), splat(0), splat(6));
    return divide_by_reciprocal(hn::Mul(scaled, gate), splat(6), splat(1.0F / 6));
  }
  if constexpr (kThen == Activation::Gelu) {
    const Floats erf = error_function(hn::Mul(scaled, splat(std::numbers::sqrt2_v<float> / 2)));
    return hn::Mul(hn::Mul(scaled, splat(0.5F)), hn::Add(erf, splat(1)));
  }
  return kThen == Activation::Clamp ? clamp_between(scaled, low, high) : scaled;
}

HWY_INLINE Floats lane_operand(const TileOperands& tiles, std::size_t input, int64_t lane, int64_t count, int64_t row = 0) {
  const float* const values = tiles.in[input].row<float>(row);
  if (tiles.is_broadcast(input)) return splat(*values);
  return count == kLanes ? hn::LoadU(kFloat, values + lane) : load_first(values + lane, count);
}

/// Runs down the rows with the factors and offsets of `Vectors` vectors in registers.
template <Activation kThen, int Vectors>
HWY_INLINE void scale_columns(const TileOperands& tiles, int64_t lane, Floats low, Floats high) {
  Floats factors[Vectors];
  Floats offsets[Vectors];
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    factors[v] = lane_operand(tiles, 1, lane + v * kLanes, kLanes);
    offsets[v] = lane_operand(tiles, 2, lane + v * kLanes, kLanes);
  }
  const Tile in = tiles.in[0];
  const Tile out = tiles.out;
  for (int64_t row = 0, rows = tiles.rows; row < rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Floats x = hn::LoadU(kFloat, in.row<float>(row) + lane + v * kLanes);
      hn::StoreU(scale_vector<kThen>(x, factors[v], offsets[v], low, high), kFloat,
                 out.row<float>(row) + lane + v * kLanes);
    }
  }
}

template <Activation kThen>
void scale_tile(const TileOperands& tiles) {
  const Floats low = splat(tiles.constants[0]);
  const Floats high = splat(tiles.constants[1]);
  int64_t lane = 0;
  for (; lane + 4 * kLanes <= tiles.lanes; lane += 4 * kLanes)
    scale_columns<kThen, 4>(tiles, lane, low, high);
  for (; lane + kLanes <= tiles.lanes; lane += kLanes) scale_columns<kThen, 1>(tiles, lane, low, high);
  const int64_t rest = tiles.lanes - lane;
  if (rest == 0) return;
  const Floats factor = lane_operand(tiles, 1, lane, rest);
  const Floats offset = lane_operand(tiles, 2, lane, rest);
  const Tile in = tiles.in[0];
  const Tile out = tiles.out;
  for (int64_t row = 0, rows = tiles.rows; row < rows; ++row) {
    const Floats x = load_first(in.row<float>(row) + lane, rest);
    store_first(scale_vector<kThen>(x, factor, offset, low, high), out.row<float>(row) + lane, rest);
  }
}

TileFunction scale_function(Activation then) {
  using enum Activation;
  constexpr std::array kFunctions{scale_tile<None>, scale_tile<Clamp>, scale_tile<Silu>, scale_tile<HardSwish>, scale_tile<Gelu>};
  return kFunctions[static_cast<std::size_t>(then)];
}

/// Calls `function.of(vector)` along each row of input 0.
template <class Function>
HWY_INLINE void map_with(const TileOperands& tiles, const Function function) {
  const int64_t rest = tiles.lanes & (kLanes - 1);
  const int64_t whole = tiles.lanes - rest;
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const float* const in = tiles.in[0].row<float>(row);
    float* const out = tiles.out.row<float>(row);
    for (int64_t lane = 0; lane < whole; lane += kLanes) {
      hn::StoreU(function.of(hn::LoadU(kFloat, in + lane)), kFloat, out + lane);
    }
    if (rest != 0) store_first(function.of(load_first(in + whole, rest)), out + whole, rest);
  }
}

struct Limits {
  Floats low;
  Floats high;
  HWY_INLINE Floats of(Floats x) const { return clamp_between(x, low, high); }
};

struct Quotient {
  Floats divisor;
  Floats reciprocal;
  HWY_INLINE Floats of(Floats x) const {
    return divide_by_reciprocal(x, divisor, reciprocal);
  }
};

void clamp_tile(const TileOperands& tiles) {
  map_with(tiles, Limits{splat(tiles.constants[0]), splat(tiles.constants[1])});
}

void divide_tile(const TileOperands& tiles) {
  map_with(tiles, Quotient{splat(tiles.constants[0]), splat(tiles.constants[1])});
}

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
      hn::StoreU(function.of(hn::LoadU(Tag<In>(), in + lane), at(1, lane, kLanes), at(2, lane, kLanes)), Tag<Out>(), out + lane);
    if (const int64_t rest = lanes & (kLanes - 1); rest != 0)
      store_first<Out>(function.of(load_first(in + lane, rest), at(1, lane, rest), at(2, lane, rest)), out + lane, rest);
  }
}

template <class Out, class In, class Function>
HWY_INLINE void map_with_parameters(const TileOperands& tiles, const Function function) {
  if (tiles.is_broadcast(1) && tiles.is_broadcast(2)) return map_rows_with_parameters<Out, In, true>(tiles, function);
  map_rows_with_parameters<Out, In, false>(tiles, function);
}

struct Quantizer {
  /// Adding this leaves the nearest integer in the low bits.
  static constexpr float kRounder = 0x1.8p23F;
  Floats low;
  Floats high;

  /// The product must be rounded by itself, and this keeps the compiler from fusing it with the sum.
  static HWY_INLINE Floats steps_of(Floats x, Floats factor) { return hn::MulAdd(x, factor, hn::Zero(kFloat)); }
  HWY_INLINE Vector<uint8_t> low_bytes(Floats shifted) const {
    const Floats limited = hn::IfThenElseZero(hn::Eq(shifted, shifted), hn::Min(hn::Max(shifted, low), high));
    return hn::TruncateTo(Tag<uint8_t>(), hn::BitCast(Tag<std::uint32_t>(), limited));
  }
  HWY_INLINE Vector<uint8_t> of(Floats x, Floats factor, Floats zero) const {
    return low_bytes(hn::Add(hn::Add(steps_of(x, factor), splat(kRounder)), zero));
  }
};

void quantize_tile(const TileOperands& tiles) {
  map_with_parameters<uint8_t, float>(tiles, Quantizer{splat(tiles.constants[0] + Quantizer::kRounder), splat(tiles.constants[1] + Quantizer::kRounder)});
}

/// An even zero point settles ties in the same way if it is added along with the rounder.
template <bool kIsZeroEven>
void quantize_sum_with(const TileOperands& tiles) {
  const auto [low, high, scale, point] = tiles.constants;
  const Quantizer quantizer{splat(low + Quantizer::kRounder), splat(high + Quantizer::kRounder)};
  const Floats factor = splat(scale);
  const Floats zero = splat(kIsZeroEven ? point + Quantizer::kRounder : point);
  const auto bytes_of = [&](Floats a, Floats b) HWY_ATTR {
    return kIsZeroEven ? quantizer.low_bytes(hn::Add(Quantizer::steps_of(hn::Add(a, b), factor), zero)) : quantizer.of(hn::Add(a, b), factor, zero);
  };
  const int64_t rest = tiles.lanes & (kLanes - 1);
  const int64_t whole = tiles.lanes - rest;
  HWY_ALIGN float spare[kLanes];
  for (int64_t row = 0; row < tiles.rows; ++row) {
    const float* const a = tiles.in[0].row<float>(row);
    Cursor<float> b(tiles.in[1].row<float>(row), tiles.is_broadcast(1), spare);
    auto* const out = tiles.out.row<uint8_t>(row);
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < whole; lane += kLanes) hn::StoreU(bytes_of(hn::LoadU(kFloat, a + lane), b.next()), Tag<uint8_t>(), out + lane);
    if (rest != 0) store_first<uint8_t>(bytes_of(load_first(a + whole, rest), b.last(rest)), out + whole, rest);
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
void dequantize_tile(const TileOperands& tiles) { map_with_parameters<float, Stored>(tiles, Dequantizer<Stored>{}); }

TileFunction dequantizer(DType stored) { return stored == DType::Int8 ? dequantize_tile<std::int8_t> : dequantize_tile<uint8_t>; }
