// Depthwise convolutions along a row, which load each pixel once for all the taps that read it.

template <int kTaps, int kStride, bool IsPartial>
HWY_INLINE void slide_block(const SlidingFold& work, int64_t row, int64_t lane) {
  constexpr int kRows = SlidingFold::kRowsAtOnce;
  const int64_t count = work.lanes - lane;
  const int64_t pixel_stride = work.pixel_stride;
  const int64_t weight_stride = work.weight_stride;
  const int64_t first_pixel = work.first_pixel - row * kStride;
  const int64_t end_pixel = work.end_pixel - row * kStride;
  Floats totals[kRows];
#pragma GCC unroll 8
  for (Floats& total : totals) total = hn::Zero(kFloat);
  for (const TapFold::Tap& line : work.lines) {
    Floats weights[kTaps];
#pragma GCC unroll 7
    for (int tap = 0; tap < kTaps; ++tap)
      weights[tap] = load_vector<IsPartial>(line.weights + tap * weight_stride + lane, count);
    const float* values = line.values + row * kStride * pixel_stride + lane;
#pragma GCC unroll 19
    for (int pixel = 0; pixel < (kRows - 1) * kStride + kTaps; ++pixel, values += pixel_stride) {
      if (pixel >= end_pixel) break;
      if (pixel < first_pixel) continue;
      const Floats value = load_vector<IsPartial>(values, count);
#pragma GCC unroll 7
      for (int r = 0; r < kRows; ++r) {
        const int tap = pixel - r * kStride;
        if (tap >= 0 && tap < kTaps) totals[r] = hn::MulAdd(value, weights[tap], totals[r]);
      }
    }
  }
  const int64_t rows = work.rows - row;
  const int64_t out_pitch = work.out_pitch;
  float* const out = work.out + row * out_pitch + lane;
#pragma GCC unroll 7
  for (int r = 0; r < kRows; ++r) {
    if (r < rows)
      IsPartial ? store_first(totals[r], out + r * out_pitch, count)
                : hn::StoreU(totals[r], kFloat, out + r * out_pitch);
  }
}

template <int kTaps, int kStride>
void slide(const SlidingFold& given) {
  // A copy, which the stores cannot change.
  const SlidingFold work = given;
  for (int64_t row = 0; row < work.rows; row += SlidingFold::kRowsAtOnce) {
    int64_t lane = 0;
    for (; lane + kLanes <= work.lanes; lane += kLanes) slide_block<kTaps, kStride, false>(work, row, lane);
    if (kLanes > 1 && lane < work.lanes) slide_block<kTaps, kStride, true>(work, row, lane);
  }
}

SlidingFunction sliding_fold(int64_t taps, int64_t stride) {
  if (stride == 1)
    return taps == 3 ? slide<3, 1> : taps == 5 ? slide<5, 1> : taps == 7 ? slide<7, 1> : nullptr;
  if (stride == 2) return taps == 3 ? slide<3, 2> : taps == 5 ? slide<5, 2> : nullptr;
  return nullptr;
}
