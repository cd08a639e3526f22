// The matrix product of one panel, a block of registers at a time.

// The sums take 24 of 32 registers, or 12 of 16.
constexpr int kBlockRows = 6;
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;

/// Prefetches `step` more bytes at each depth.
template <int Rows, int Vectors>
void multiply_block(const PanelProduct& product, int64_t first_row, const char* upcoming, int64_t step,
                    std::size_t lines_per_row) {
  const int64_t left_pitch = product.left_pitch;
  const int64_t right_pitch = product.right_pitch;
  const float* left = product.left + first_row * left_pitch;
  const float* right = product.right;
  Floats sums[Rows][Vectors];
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(kFloat);

  const float* const end = left + product.depth;
  const auto advance = [&]() HWY_ATTR __attribute__((always_inline)) {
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
    ++left;
    right += right_pitch;
    upcoming += step;
  };
  const std::byte* const* const lines = product.lines.data();
  const std::size_t last_line =
      std::min<std::size_t>(product.lines.size(), (first_row + Rows) * lines_per_row);
  for (std::size_t line = first_row * lines_per_row; line < last_line && left != end; ++line) {
    prefetch_to_second_level(lines[line]);
    advance();
  }
  while (left != end) advance();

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

template <int... Block>
constexpr auto list_blocks(std::integer_sequence<int, Block...> /*all*/) {
  return std::array{multiply_block<Block % kBlockRows + 1, Block / kBlockRows + 1>...};
}

/// `blocks` has a function for each number of vectors and, within that, of rows. Each takes `steps`.
template <class Product, class BlockFunction, class... Rest>
HWY_INLINE void multiply_by_blocks(const Product& product, const BlockFunction* blocks, int64_t steps,
                                   Rest... rest) {
  const BlockFunction* const by_rows = blocks + (product.columns - 1) / kLanes * kBlockRows;
  const auto rows = static_cast<unsigned>(product.rows);
  const unsigned count = (rows + kBlockRows - 1) / kBlockRows;
  const auto upcoming_bytes = static_cast<unsigned>(product.upcoming_count * sizeof *product.upcoming);
  const int64_t step = std::min(upcoming_bytes / static_cast<unsigned>(count * steps), 64U);
  const auto* upcoming = reinterpret_cast<const char*>(step == 0 ? product.right : product.upcoming);
  // Blocks of nearly equal height: a low one would wait for its loads.
  const unsigned height = rows / count;
  const unsigned taller_blocks = rows % count;
  for (unsigned block = 0, row = 0; block < count; ++block) {
    const unsigned block_rows = height + (block < taller_blocks ? 1 : 0);
    by_rows[block_rows - 1](product, row, upcoming, step, rest...);
    row += block_rows;
    upcoming += step * steps;
  }
}

void multiply(const PanelProduct& product) {
  static constexpr auto kBlocks = list_blocks(std::make_integer_sequence<int, kBlockRows * kPanelVectors>());
  multiply_by_blocks(product, kBlocks.data(), product.depth,
                     std::size_t{static_cast<unsigned>(product.lines.size() + product.rows - 1) /
                                 static_cast<unsigned>(product.rows)});
}
