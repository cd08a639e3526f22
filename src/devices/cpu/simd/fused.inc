// Chains of float32 operations that follow most products, each in one pass.

/// Keeps NaN.
HWY_INLINE Floats clamp_between(Floats x, Floats low, Floats high) {
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Lt(high, x), high, x);
}

template <bool Clamps>
HWY_INLINE Floats scale_vector(Floats x, Floats factor, Floats offset, Floats low, Floats high) {
  const Floats scaled = hn::MulAdd(x, factor, offset);
  return Clamps ? clamp_between(scaled, low, high) : scaled;
}

HWY_INLINE Floats lane_operand(const TileOperands& tiles, std::size_t input, int64_t lane, int64_t count) {
  const float* const values = tiles.in[input].row<float>(0);
  if (tiles.is_broadcast(input)) return splat(*values);
  return count == kLanes ? hn::LoadU(kFloat, values + lane) : load_first(values + lane, count);
}

/// Runs down the rows with the factors and offsets of `Vectors` vectors in registers.
template <bool Clamps, int Vectors>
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
      hn::StoreU(scale_vector<Clamps>(x, factors[v], offsets[v], low, high), kFloat,
                 out.row<float>(row) + lane + v * kLanes);
    }
  }
}

template <bool Clamps>
void scale_tile(const TileOperands& tiles) {
  const Floats low = splat(tiles.constants[0]);
  const Floats high = splat(tiles.constants[1]);
  int64_t lane = 0;
  for (; lane + 4 * kLanes <= tiles.lanes; lane += 4 * kLanes)
    scale_columns<Clamps, 4>(tiles, lane, low, high);
  for (; lane + kLanes <= tiles.lanes; lane += kLanes) scale_columns<Clamps, 1>(tiles, lane, low, high);
  const int64_t rest = tiles.lanes - lane;
  if (rest == 0) return;
  const Floats factor = lane_operand(tiles, 1, lane, rest);
  const Floats offset = lane_operand(tiles, 2, lane, rest);
  const Tile in = tiles.in[0];
  const Tile out = tiles.out;
  for (int64_t row = 0, rows = tiles.rows; row < rows; ++row) {
    const Floats x = load_first(in.row<float>(row) + lane, rest);
    store_first(scale_vector<Clamps>(x, factor, offset, low, high), out.row<float>(row) + lane, rest);
  }
}

/// With a fused multiply-add, one correction of the product with the reciprocal gives the rounded quotient.
HWY_INLINE Floats divide_by_reciprocal(Floats x, Floats divisor, Floats reciprocal) {
  const Floats estimate = hn::Mul(x, reciprocal);
  const Floats rest = hn::NegMulAdd(estimate, divisor, x);
  // Zeros and infinities are right already.
  return hn::IfThenElse(hn::Gt(hn::Abs(rest), hn::Zero(kFloat)), hn::MulAdd(rest, reciprocal, estimate),
                        estimate);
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

struct Clamp {
  Floats low;
  Floats high;
  HWY_INLINE Floats of(Floats x) const { return clamp_between(x, low, high); }
};

struct Quotient {
  Floats divisor;
  Floats reciprocal;
  HWY_INLINE Floats of(Floats x) const {
    return HWY_NATIVE_FMA ? divide_by_reciprocal(x, divisor, reciprocal) : hn::Div(x, divisor);
  }
};

void clamp_tile(const TileOperands& tiles) {
  map_with(tiles, Clamp{splat(tiles.constants[0]), splat(tiles.constants[1])});
}

void divide_tile(const TileOperands& tiles) {
  map_with(tiles, Quotient{splat(tiles.constants[0]), splat(tiles.constants[1])});
}
