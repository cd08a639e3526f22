// Folds over the taps of a window, and copies of its rows.

template <bool IsPartial>
HWY_INLINE Floats load_vector(const float* from, int64_t count) {
  return IsPartial ? load_first(from, count) : hn::LoadU(kFloat, from);
}

template <class Fold, int Rows, int Vectors, bool IsPartial>
HWY_INLINE void fold_tap_block(const TapFold& work, int64_t row, int64_t lane) {
  const int64_t count = work.lanes - lane;
  const int64_t stride = work.row_stride;
  const int64_t start = row * stride + lane;
  Floats totals[Rows * Vectors];
#pragma GCC unroll 8
  for (Floats& total : totals) total = Fold::identity();
  for (const TapFold::Tap& tap : work.taps) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Floats weight = std::is_same_v<Fold, DotFolder>
                                ? load_vector<IsPartial>(tap.weights + lane + v * kLanes, count)
                                : hn::Zero(kFloat);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const Floats value = load_vector<IsPartial>(tap.values + start + r * stride + v * kLanes, count);
        totals[r * Vectors + v] = Fold::step(totals[r * Vectors + v], value, weight);
      }
    }
  }
  const int64_t out_pitch = work.out_pitch;
  float* const out = work.out + row * out_pitch + lane;
#pragma GCC unroll 8
  for (int i = 0; i < Rows * Vectors; ++i) {
    float* const to = out + i / Vectors * out_pitch + i % Vectors * kLanes;
    IsPartial ? store_first(totals[i], to, count) : hn::StoreU(totals[i], kFloat, to);
  }
}

template <class Fold, int Rows, int Vectors>
HWY_INLINE void fold_tap_rows(const TapFold& work, int64_t row) {
  int64_t lane = 0;
  for (; lane + Vectors * kLanes <= work.lanes; lane += Vectors * kLanes) {
    fold_tap_block<Fold, Rows, Vectors, false>(work, row, lane);
  }
  for (; lane + kLanes <= work.lanes; lane += kLanes) fold_tap_block<Fold, Rows, 1, false>(work, row, lane);
  if (lane < work.lanes) fold_tap_block<Fold, Rows, 1, true>(work, row, lane);
}

template <class Fold>
void fold_taps(const TapFold& work) {
  int64_t row = 0;
  for (; row + 4 <= work.rows; row += 4) fold_tap_rows<Fold, 4, 2>(work, row);
  for (; row + 2 <= work.rows; row += 2) fold_tap_rows<Fold, 2, 3>(work, row);
  if (row < work.rows) fold_tap_rows<Fold, 1, 4>(work, row);
}

TapFunction tap_fold(ir::ReduceOp op, bool is_weighted) {
  if (op == ir::ReduceOp::Min) return fold_taps<Folder<ir::ElementOp::Min>>;
  if (op == ir::ReduceOp::Max) return fold_taps<Folder<ir::ElementOp::Max>>;
  return is_weighted ? fold_taps<DotFolder> : fold_taps<Folder<ir::ElementOp::Add>>;
}

void copy_floats(const TileOperands& tiles) {
  const Tile in = tiles.in[0];
  const Tile out = tiles.out;
  const int64_t rows = tiles.rows;
  const int64_t rest = tiles.lanes & (kLanes - 1);
  const int64_t whole = tiles.lanes - rest;
  for (int64_t row = 0; whole != 0 && row < rows; ++row) {
    for (int64_t lane = 0; lane < whole; lane += kLanes) {
      hn::StoreU(hn::LoadU(kFloat, in.row<float>(row) + lane), kFloat, out.row<float>(row) + lane);
    }
  }
  // Two copies that overlap need no mask, which is slow to store through on some processors.
  const auto copy_ends = [&]<int64_t kCount>(std::integral_constant<int64_t, kCount>) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t lane : {whole, whole + rest - kCount})
        std::memcpy(out.row<float>(row) + lane, in.row<float>(row) + lane, kCount * sizeof(float));
    }
  };
  if (rest >= 8) return copy_ends(std::integral_constant<int64_t, 8>());
  if (rest >= 4) return copy_ends(std::integral_constant<int64_t, 4>());
  if (rest >= 2) return copy_ends(std::integral_constant<int64_t, 2>());
  if (rest == 1) return copy_ends(std::integral_constant<int64_t, 1>());
}
