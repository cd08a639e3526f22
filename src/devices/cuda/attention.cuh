// The fixed part of tensor-core attention; it follows matrix.cuh.

// 16 queries per row warp, against tiles of keys with a running softmax. When there are too few queries to
// fill the device, the keys of a tile are split among `KeyWarps` warps, whose results are merged at the end.
// `Depth` and `Width` are the head sizes of keys and values, rounded up to 16.
template <Element E, int Depth, int Width, int RowWarps, int KeyWarps, int WarpKeys, int Stages>
struct TiledAttention {
  static constexpr int kRows = 16 * RowWarps;
  static constexpr int kKeys = KeyWarps * WarpKeys;
  // In bytes. The 16 spare ones spread a block's rows over all banks.
  static constexpr int kKeyPitch = 2 * Depth + 16;
  static constexpr int kValuePitch = 2 * Width + 16;
  static constexpr int kStageBytes = kKeys * (kKeyPitch + kValuePitch);
  // In floats. A row of results ends in its peak and its total.
  static constexpr int kResultPitch = Width + 8;

  float sums[Width / 8][4] = {};
  float peak[2] = {MINUS_INFINITY, MINUS_INFINITY};
  float total[2] = {};
  const int lane = threadIdx.x % 32;
  const int first_row = threadIdx.x / 32 % RowWarps * 16;
  const int key_warp = KeyWarps == 1 ? 0 : threadIdx.x / (32 * RowWarps);

  FUNCTION uint query_tile() const { return shared_address(shared_memory); }
  FUNCTION uint key_tile(int step) const { return query_tile() + kRows * kKeyPitch + step % Stages * kStageBytes; }
  FUNCTION uint value_tile(int step) const { return key_tile(step) + kKeys * kKeyPitch; }

  // `score(product, row in the tile, key)` scales and masks.
  template <class LoadQueries, class LoadKeys, class LoadValues, class Score>
  FUNCTION void run(int keys, LoadQueries load_queries, LoadKeys load_keys, LoadValues load_values, Score score) {
    load_queries(0, query_tile());
    const int steps = (keys + kKeys - 1) / kKeys;
#pragma unroll 1
    for (int step = -1; step < steps; ++step) {
      if (step >= 0) {
        await_copies<0>();
        __syncthreads();
      }
      if (step + 1 < steps) {
        load_keys(step + 1, key_tile(step + 1));
        load_values(step + 1, value_tile(step + 1));
        commit_copies();
      }
      const int first_key = step * kKeys + key_warp * WarpKeys;
      if (step < 0 || first_key >= keys) continue;
      float scores[WarpKeys / 8][4] = {};
      multiply_by_keys(scores, key_tile(step) + key_warp * WarpKeys * kKeyPitch);
      UNROLL for (int j = 0; j < WarpKeys / 8; ++j) {
        UNROLL for (int i = 0; i < 4; ++i) {
          scores[j][i] = score(scores[j][i], first_row + lane / 4 + i / 2 * 8, first_key + 8 * j + lane % 4 * 2 + i % 2);
        }
      }
      exponentiate(scores);
      multiply_by_values(scores, value_tile(step) + key_warp * WarpKeys * kValuePitch);
    }
  }

  FUNCTION void multiply_by_keys(float (&scores)[WarpKeys / 8][4], uint keys) const {
    UNROLL for (int slice = 0; slice < Depth / 16; ++slice) {
      uint a[4];
      load_blocks(a, query_tile() + (first_row + lane % 16) * kKeyPitch + slice * 32 + lane / 16 * 16);
      UNROLL for (int j = 0; j < WarpKeys / 16; ++j) {
        uint b[4];
        load_blocks(b, keys + (16 * j + lane % 8 + lane / 16 * 8) * kKeyPitch + slice * 32 + lane / 8 % 2 * 16);
        multiply_add<E>(scores[2 * j], a, b[0], b[1]);
        multiply_add<E>(scores[2 * j + 1], a, b[2], b[3]);
      }
    }
  }

  FUNCTION void exponentiate(float (&scores)[WarpKeys / 8][4]) {
    UNROLL for (int half = 0; half < 2; ++half) {
      float highest = peak[half];
      UNROLL for (auto& block : scores) highest = op_max(highest, op_max(block[2 * half], block[2 * half + 1]));
      highest = op_max(highest, shuffle_xor(highest, 1));
      highest = op_max(highest, shuffle_xor(highest, 2));
      const float shift = highest == MINUS_INFINITY ? 0.0f : highest;
      const float decay = softmax_exp(peak[half] - shift);
      peak[half] = highest;
      total[half] *= decay;
      UNROLL for (int i = 2 * half; i < 2 * half + 2; ++i) {
        UNROLL for (auto& block : sums) block[i] *= decay;
        UNROLL for (auto& block : scores) total[half] += block[i] = softmax_exp(block[i] - shift);
      }
    }
  }

  FUNCTION void multiply_by_values(const float (&weights)[WarpKeys / 8][4], uint values) {
    UNROLL for (int slice = 0; slice < WarpKeys / 16; ++slice) {
      // Two neighbouring blocks of results lie in the registers just as a left operand must.
      uint a[4];
      UNROLL for (int i = 0; i < 4; ++i) {
        const float* const pair = &weights[2 * slice + i / 2][i % 2 * 2];
        a[i] = E == Element::float16 ? pack_float16(pair[0], pair[1]) : pack_bfloat16(pair[0], pair[1]);
      }
      UNROLL for (int j = 0; j < Width / 16; ++j) {
        uint b[4];
        load_blocks_transposed(b, values + (16 * slice + lane % 16) * kValuePitch + j * 32 + lane / 16 * 16);
        multiply_add<E>(sums[2 * j], a, b[0], b[1]);
        multiply_add<E>(sums[2 * j + 1], a, b[2], b[3]);
      }
    }
  }

  FUNCTION float* results_of(int part, int row) const {
    return reinterpret_cast<float*>(shared_memory) + (part * kRows + row) * kResultPitch;
  }

  FUNCTION void deliver() {
    __syncthreads();
    UNROLL for (int half = 0; half < 2; ++half) {
      float2* const row = reinterpret_cast<float2*>(results_of(key_warp, first_row + lane / 4 + 8 * half));
      UNROLL for (int j = 0; j < Width / 8; ++j) row[4 * j + lane % 4] = {sums[j][2 * half], sums[j][2 * half + 1]};
      total[half] += shuffle_xor(total[half], 1);
      total[half] += shuffle_xor(total[half], 2);
      if (lane % 4 == 0) row[Width / 2] = {peak[half], total[half]};
    }
    __syncthreads();
  }

  template <int Count>
  FUNCTION void read(float (&results)[Count], int row, int column, bool zero_masked_rows) const {
    float highest = MINUS_INFINITY;
    UNROLL for (int part = 0; part < KeyWarps; ++part) highest = op_max(highest, results_of(part, row)[Width]);
    const float shift = highest == MINUS_INFINITY ? 0.0f : highest;
    float sum = 0.0f;
    UNROLL for (float& result : results) result = 0.0f;
    UNROLL for (int part = 0; part < KeyWarps; ++part) {
      const float* const partial = results_of(part, row);
      const float weight = softmax_exp(partial[Width] - shift);
      sum += weight * partial[Width + 1];
      add_floats(results, partial + column, weight);
    }
    const float scale = zero_masked_rows && sum == 0.0f ? 0.0f : __fdividef(1.0f, sum);
    UNROLL for (float& result : results) result *= scale;
  }
};
