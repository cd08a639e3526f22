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

HWY_INLINE Floats lane_operand(const TileOperands& tiles, std::size_t input, int64_t lane, int64_t count,
                               int64_t row = 0) {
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
  constexpr std::array kFunctions{scale_tile<None>, scale_tile<Clamp>, scale_tile<Silu>,
                                  scale_tile<HardSwish>, scale_tile<Gelu>};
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
  HWY_INLINE Floats of(Floats x) const { return divide_by_reciprocal(x, divisor, reciprocal); }
};

void clamp_tile(const TileOperands& tiles) {
  map_with(tiles, Limits{splat(tiles.constants[0]), splat(tiles.constants[1])});
}

void divide_tile(const TileOperands& tiles) {
  map_with(tiles, Quotient{splat(tiles.constants[0]), splat(tiles.constants[1])});
}
