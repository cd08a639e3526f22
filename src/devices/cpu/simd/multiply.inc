// The matrix product of one panel, a block of registers at a time.

// The sums take 24 of 32 registers, or 12 of 16.
constexpr int kBlockRows = 6;
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;

/// Prefetches `step` more bytes at each depth.
template <int Rows, int Vectors>
void multiply_block(const PanelProduct& product, int64_t first_row, const char* upcoming, int64_t step) {
  const int64_t left_pitch = product.left_pitch;
  const int64_t right_pitch = product.right_pitch;
  const float* left = product.left + first_row * left_pitch;
  const float* right = product.right;
  Floats sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(kFloat);

  const float* const end = left + product.depth;
  do {
    Floats columns[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) columns[v] = hn::LoadU(kFloat, right + v * kLanes);
    prefetch_to_second_level(upcoming);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const Floats factor = splat(left[row * left_pitch]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[row][v] = hn::MulAdd(factor, columns[v], sums[row][v]);
    }
    right += right_pitch;
    upcoming += step;
  } while (++left != end);

  const int64_t out_pitch = product.out_pitch;
  float* const out = product.out + first_row * out_pitch;
  const bool accumulate = product.accumulate;
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) {
    float* const at = out + i / Vectors * out_pitch + i % Vectors * kLanes;
    const Floats sum = sums[i / Vectors][i % Vectors];
    hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(kFloat, at)) : sum, kFloat, at);
  }
}

using BlockFunction = void (*)(const PanelProduct&, int64_t, const char*, int64_t);

template <int... Block>
constexpr std::array<BlockFunction, sizeof...(Block)> list_blocks(
    std::integer_sequence<int, Block...> /*all*/) {
  return {multiply_block<Block % kBlockRows + 1, Block / kBlockRows + 1>...};
}

void multiply(const PanelProduct& product) {
  static constexpr auto kBlocks = list_blocks(std::make_integer_sequence<int, kBlockRows * kPanelVectors>());
  const BlockFunction* const by_rows = &kBlocks[(product.columns - 1) / kLanes * kBlockRows];
  const auto rows = static_cast<unsigned>(product.rows);
  const unsigned blocks = (rows + kBlockRows - 1) / kBlockRows;
  const auto upcoming_bytes = static_cast<unsigned>(product.upcoming_count * sizeof(float));
  const int64_t step = std::min(upcoming_bytes / static_cast<unsigned>(blocks * product.depth), 64U);
  const auto* upcoming = reinterpret_cast<const char*>(step == 0 ? product.right : product.upcoming);
  // Blocks of nearly equal height: a low one would wait for its loads.
  const unsigned height = rows / blocks;
  const unsigned taller_blocks = rows % blocks;
  for (unsigned block = 0, row = 0; block < blocks; ++block) {
    const unsigned block_rows = height + (block < taller_blocks ? 1 : 0);
    by_rows[block_rows - 1](product, row, upcoming, step);
    row += block_rows;
    upcoming += step * product.depth;
  }
}
