// Changes of type and of layout.

using std::uint16_t;
using std::uint8_t;

template <class T>
HWY_INLINE Ints widen_integer(Vector<T> x) {
  return hn::PromoteTo(kInt, x);
}

HWY_INLINE Ints widen_bool(Vector<uint8_t> x) { return hn::Min(hn::PromoteTo(kInt, x), hn::Set(kInt, 1)); }

/// Keeps the low bits.
template <class Unsigned>
HWY_INLINE Vector<Unsigned> narrow_integer(Ints x) {
  return hn::DemoteTo(Tag<Unsigned>(), hn::And(x, hn::Set(kInt, std::numeric_limits<Unsigned>::max())));
}

HWY_INLINE Floats integer_to_float(Ints x) { return hn::ConvertTo(kFloat, x); }

template <class Out, class In>
Vector<Out> map_lanes(Vector<In> x, Out (*function)(In)) {
  In in[kLanes];
  Out out[kLanes];
  hn::StoreU(x, Tag<In>(), in);
  std::transform(in, in + kLanes, out, function);
  return hn::LoadU(Tag<Out>(), out);
}

HWY_INLINE Ints float_to_integer(Floats x) {
  const bool fits = hn::AllTrue(kFloat, hn::Lt(hn::Abs(x), splat(0x1p30F)));
  return fits ? hn::ConvertTo(kInt, x) : map_lanes(x, convert_scalar<int32_t, float>);
}

HWY_INLINE Floats widen_bfloat16(Vector<uint16_t> x) {
  return hn::BitCast(kFloat, hn::ShiftLeft<16>(hn::PromoteTo(kInt, x)));
}

HWY_INLINE Vector<uint16_t> narrow_bfloat16(Floats x) {
  const Tag<std::uint32_t> tag;
  const auto bits =
      hn::BitCast(tag, hn::IfThenElse(hn::IsNaN(x), hn::BitCast(kFloat, hn::Set(kInt, 0x7fc00000)), x));
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(tag, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(tag, 0x7fff)), odd));
  return hn::DemoteTo(Tag<uint16_t>(), hn::BitCast(kInt, rounded));
}

// Without hardware for float16, Highway's conversions neither round nor keep infinities.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
HWY_INLINE Floats widen_float16(Vector<uint16_t> x) {
  return hn::PromoteTo(kFloat, hn::BitCast(Tag<hwy::float16_t>(), x));
}

HWY_INLINE Vector<uint16_t> narrow_float16(Floats x) {
  return hn::BitCast(Tag<uint16_t>(), hn::DemoteTo(Tag<hwy::float16_t>(), x));
}
#else
HWY_INLINE Floats widen_float16(Vector<uint16_t> x) { return map_lanes(x, float16_to_float); }
HWY_INLINE Vector<uint16_t> narrow_float16(Floats x) { return map_lanes(x, float_to_float16); }
#endif

TileFunction conversion(DType from, DType to) {
  switch (from) {
    case DType::Bool: return map_tile<widen_bool, int32_t, uint8_t>;
    case DType::UInt8: return map_tile<widen_integer<uint8_t>, int32_t, uint8_t>;
    case DType::Int8: return map_tile<widen_integer<std::int8_t>, int32_t, std::int8_t>;
    case DType::Int16: return map_tile<widen_integer<std::int16_t>, int32_t, std::int16_t>;
    case DType::Float16: return map_tile<widen_float16, float, uint16_t>;
    case DType::BFloat16: return map_tile<widen_bfloat16, float, uint16_t>;
    default: break;
  }
  switch (to) {
    case DType::Bool:
    case DType::UInt8:
    case DType::Int8: return map_tile<narrow_integer<uint8_t>, uint8_t, int32_t>;
    case DType::Int16: return map_tile<narrow_integer<uint16_t>, uint16_t, int32_t>;
    case DType::Float16: return map_tile<narrow_float16, uint16_t, float>;
    case DType::BFloat16: return map_tile<narrow_bfloat16, uint16_t, float>;
    default: break;
  }
  if (from == DType::Float32 && to == DType::Int32) return map_tile<float_to_integer, int32_t, float>;
  return from == DType::Int32 && to == DType::Float32 ? map_tile<integer_to_float, float, int32_t> : nullptr;
}

constexpr int64_t kTransposeBlock = kLanes >= 4 ? 4 : 1;

HWY_INLINE void transpose_block(Tile in, Tile out, int64_t row, int64_t lane) {
#if HWY_TARGET == HWY_SCALAR
  out.row<int32_t>(row)[lane] = in.row<int32_t>(lane)[row];
#else
  const hn::FixedTag<int32_t, 4> tag;
  const auto a = hn::LoadU(tag, in.row<int32_t>(lane) + row);
  const auto b = hn::LoadU(tag, in.row<int32_t>(lane + 1) + row);
  const auto c = hn::LoadU(tag, in.row<int32_t>(lane + 2) + row);
  const auto d = hn::LoadU(tag, in.row<int32_t>(lane + 3) + row);
  const auto low_ac = hn::InterleaveLower(tag, a, c);
  const auto low_bd = hn::InterleaveLower(tag, b, d);
  const auto high_ac = hn::InterleaveUpper(tag, a, c);
  const auto high_bd = hn::InterleaveUpper(tag, b, d);
  hn::StoreU(hn::InterleaveLower(tag, low_ac, low_bd), tag, out.row<int32_t>(row) + lane);
  hn::StoreU(hn::InterleaveUpper(tag, low_ac, low_bd), tag, out.row<int32_t>(row + 1) + lane);
  hn::StoreU(hn::InterleaveLower(tag, high_ac, high_bd), tag, out.row<int32_t>(row + 2) + lane);
  hn::StoreU(hn::InterleaveUpper(tag, high_ac, high_bd), tag, out.row<int32_t>(row + 3) + lane);
#endif
}

constexpr int64_t kLineElements = 16;

/// Turns a square of whole cache lines by way of the stack. Lines that are a power of two apart evict each
/// other, so each is visited once.
HWY_INLINE void transpose_square(Tile in, Tile out, int64_t first_row, int64_t first_lane) {
  HWY_ALIGN float square[kLineElements * kLineElements];
  const Tile staged = float_tile(square, kLineElements);
  const Tile corner{reinterpret_cast<std::byte*>(in.row<float>(first_lane) + first_row), in.pitch};
  for (int64_t lane = 0; lane < kLineElements; lane += kTransposeBlock) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < kLineElements; row += kTransposeBlock)
      transpose_block(corner, staged, row, lane);
  }
  for (int64_t row = 0; row < kLineElements; ++row) {
    std::memcpy(out.row<float>(first_row + row) + first_lane, staged.row<float>(row),
                kLineElements * sizeof(float));
  }
}

/// For a vector of pixels or more.
HWY_INLINE void interleave_colours(Tile in, float* out, int64_t pixels) {
  for (int64_t done = 0; done < pixels; done += kLanes) {
    const int64_t pixel = std::min(done, pixels - kLanes);
    hn::StoreInterleaved3(hn::LoadU(kFloat, in.row<float>(0) + pixel),
                          hn::LoadU(kFloat, in.row<float>(1) + pixel),
                          hn::LoadU(kFloat, in.row<float>(2) + pixel), kFloat, out + 3 * pixel);
  }
}

void transpose(const TileOperands& tiles) {
  const Tile in = tiles.in[0];
  const Tile out = tiles.out;
  if (tiles.lanes == 3 && out.float_pitch() == 3 && tiles.rows >= kLanes)
    return interleave_colours(in, out.row<float>(0), tiles.rows);
  const int64_t block_rows = tiles.rows / kTransposeBlock * kTransposeBlock;
  const int64_t block_lanes = tiles.lanes / kTransposeBlock * kTransposeBlock;
  const bool lines_collide = out.pitch % 1024 == 0;
  for (int64_t band = 0; band < block_rows; band += kLineElements) {
    const int64_t band_end = std::min(band + kLineElements, block_rows);
    int64_t lane = 0;
    for (; lines_collide && band_end - band == kLineElements && lane + kLineElements <= block_lanes;
         lane += kLineElements) {
      transpose_square(in, out, band, lane);
    }
    for (; lane < block_lanes; lane += kTransposeBlock) {
      for (int64_t row = band; row < band_end; row += kTransposeBlock) transpose_block(in, out, row, lane);
    }
  }
  for (int64_t row = block_lanes == tiles.lanes ? block_rows : 0; row < tiles.rows; ++row) {
    for (int64_t lane = row < block_rows ? block_lanes : 0; lane < tiles.lanes; ++lane) {
      out.row<int32_t>(row)[lane] = in.row<int32_t>(lane)[row];
    }
  }
}
