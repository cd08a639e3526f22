// Float32 reductions of a tile along either axis. Inputs are never broadcast along the lanes.

template <ir::ElementOp Op>
struct Folder {
  static constexpr ir::ElementOp kOp = Op;
  static HWY_INLINE Floats identity() {
    return splat(Op == ir::ElementOp::Add ? 0 : Op == ir::ElementOp::Min ? kInfinity : -kInfinity);
  }
  static HWY_INLINE Floats step(Floats total, Floats a, Floats /*b*/) { return binary<Op, float>(total, a); }
};

struct DotFolder {
  static constexpr ir::ElementOp kOp = ir::ElementOp::Add;
  static HWY_INLINE Floats identity() { return hn::Zero(kFloat); }
  static HWY_INLINE Floats step(Floats total, Floats a, Floats b) { return hn::MulAdd(a, b, total); }
};

template <ir::ElementOp Op>
HWY_INLINE Floats combine_lanes(Floats x) {
  if constexpr (Op == ir::ElementOp::Add) {
    return hn::SumOfLanes(kFloat, x);
  } else {
    if (!hn::AllFalse(kFloat, hn::IsNaN(x))) return hn::NaN(kFloat);
    return Op == ir::ElementOp::Min ? hn::MinOfLanes(kFloat, x) : hn::MaxOfLanes(kFloat, x);
  }
}

/// How the first input lies in memory.
template <class T, auto Widen>
struct Stored {
  using Element = T;
  static HWY_INLINE Floats load(const T* from) { return Widen(hn::LoadU(Tag<T>(), from)); }
  static HWY_INLINE Floats load(const T* from, int64_t count) { return Widen(load_first(from, count)); }
};
HWY_INLINE Floats as_it_is(Floats x) { return x; }
using StoredFloats = Stored<float, as_it_is>;

template <class Fold, class First = StoredFloats>
HWY_INLINE Floats fold_step(Floats total, const typename First::Element* a, const float* b, int64_t lane) {
  return Fold::step(total, First::load(a + lane), hn::LoadU(kFloat, b + lane));
}

/// A matrix that is multiplied by a vector comes from memory, and the processor alone stops at each page.
template <class T>
HWY_INLINE void prefetch_page_ahead(const T* at) {
#pragma GCC unroll 4
  for (std::size_t byte = 0; byte < 4 * kLanes * sizeof(T); byte += 64) {
    prefetch_to_second_level(reinterpret_cast<const char*>(at) + 4096 + byte);
  }
}

template <class Fold, class First>
HWY_INLINE Floats fold_one_row(const typename First::Element* a, const float* b, int64_t lanes) {
  constexpr auto kCombine = binary<Fold::kOp, float>;
  Floats total = Fold::identity();
  int64_t lane = 0;
  if (lanes >= 4 * kLanes) {
    // Four chains hide the latency of each step.
    Floats second = total;
    Floats third = total;
    Floats fourth = total;
    for (; lane + 4 * kLanes <= lanes; lane += 4 * kLanes) {
      if constexpr (std::is_same_v<Fold, DotFolder>) prefetch_page_ahead(a + lane);
      total = fold_step<Fold, First>(total, a, b, lane);
      second = fold_step<Fold, First>(second, a, b, lane + kLanes);
      third = fold_step<Fold, First>(third, a, b, lane + 2 * kLanes);
      fourth = fold_step<Fold, First>(fourth, a, b, lane + 3 * kLanes);
    }
    total = kCombine(kCombine(total, second), kCombine(third, fourth));
  }
  for (; lane + kLanes <= lanes; lane += kLanes) total = fold_step<Fold, First>(total, a, b, lane);
  if (const int64_t rest = lanes - lane; rest != 0) {
    const Floats stepped = Fold::step(total, First::load(a + lane, rest), load_first(b + lane, rest));
    total = hn::IfThenElse(hn::FirstN(kFloat, rest), stepped, total);
  }
  return combine_lanes<Fold::kOp>(total);
}

template <class Fold>
HWY_INLINE Tile second_input(const TileOperands& tiles) {
  return tiles.in[std::is_same_v<Fold, DotFolder> ? 1 : 0];
}

/// A matrix times a vector. Memory is quicker with several streams, so the four rows are far apart. Returns
/// how many it did.
template <class First>
int64_t multiply_rows_by_fours(const TileOperands& tiles) {
  using Element = typename First::Element;
  const int64_t quarter = tiles.rows / 4;
  const int64_t rest = tiles.lanes & (kLanes - 1);
  const int64_t whole = tiles.lanes - rest;
  const float* const vector = tiles.in[1].row<float>(0);
  for (int64_t row = 0; row < quarter; ++row) {
    const Element* rows[4];
    Floats totals[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      rows[i] = tiles.in[0].row<Element>(row + i * quarter);
      totals[i] = rest == 0 ? hn::Zero(kFloat)
                            : hn::Mul(First::load(rows[i] + whole, rest), load_first(vector + whole, rest));
    }
    for (int64_t lane = 0; lane < whole; lane += kLanes) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        prefetch_to_second_level(reinterpret_cast<const char*>(rows[i] + lane) + 2048);
        totals[i] = fold_step<DotFolder, First>(totals[i], rows[i], vector, lane);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      *tiles.out.row<float>(row + i * quarter) += hn::GetLane(hn::SumOfLanes(kFloat, totals[i]));
  }
  return 4 * quarter;
}

template <class Fold, class First = StoredFloats>
void fold_lanes(const TileOperands& tiles) {
  const Tile second = second_input<Fold>(tiles);
  int64_t row = 0;
  if constexpr (std::is_same_v<Fold, DotFolder>) {
    if (second.pitch == 0) row = multiply_rows_by_fours<First>(tiles);
  }
  for (; row < tiles.rows; ++row) {
    const Floats total = fold_one_row<Fold, First>(tiles.in[0].row<typename First::Element>(row),
                                                   second.row<float>(row), tiles.lanes);
    float& out = *tiles.out.row<float>(row);
    out = hn::GetLane(binary<Fold::kOp, float>(splat(out), total));
  }
}

template <class Fold>
void fold_rows(const TileOperands& tiles) {
  const Tile first = tiles.in[0];
  const Tile second = second_input<Fold>(tiles);
  float* const out = tiles.out.row<float>(0);
  for (int64_t lane = 0; lane < tiles.lanes; lane += kLanes) {
    const int64_t count = std::min(kLanes, tiles.lanes - lane);
    Floats total = Fold::identity();
    if (count == kLanes) {
      for (int64_t row = 0; row < tiles.rows; ++row) {
        total = fold_step<Fold>(total, first.row<float>(row), second.row<float>(row), lane);
      }
    } else {
      for (int64_t row = 0; row < tiles.rows; ++row) {
        total = Fold::step(total, load_first(first.row<float>(row) + lane, count),
                           load_first(second.row<float>(row) + lane, count));
      }
    }
    store_first(binary<Fold::kOp, float>(load_first(out + lane, count), total), out + lane, count);
  }
}

template <class Fold>
TileFunction fold_along(FoldAxis axis) {
  return axis == FoldAxis::Lanes ? fold_lanes<Fold> : fold_rows<Fold>;
}

TileFunction float_fold(ir::ReduceOp op, FoldAxis axis) {
  switch (op) {
    case ir::ReduceOp::Sum: return fold_along<Folder<ir::ElementOp::Add>>(axis);
    case ir::ReduceOp::Min: return fold_along<Folder<ir::ElementOp::Min>>(axis);
    case ir::ReduceOp::Max: return fold_along<Folder<ir::ElementOp::Max>>(axis);
    default: return nullptr;
  }
}

TileFunction float_dot(FoldAxis axis) { return fold_along<DotFolder>(axis); }

TileFunction half_dot(DType stored) {
  if (stored == DType::Float16) return fold_lanes<DotFolder, Stored<uint16_t, widen_float16>>;
  return fold_lanes<DotFolder, Stored<uint16_t, widen_bfloat16>>;
}
