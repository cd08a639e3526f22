// The fixed part of the tensor-core kernels. Generated code supplies the loads and the epilogue.

enum class Element { float16, bfloat16, float32 };

FUNCTION uint shared_address(const void* address) { return uint(__cvta_generic_to_shared(address)); }

// Writes zeros, and reads nothing, unless `valid`.
template <int Bytes>
FUNCTION void copy_async(uint destination, pointer source, bool valid) {
  const int size = valid ? Bytes : 0;
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source), "r"(size));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(destination), "l"(source), "r"(size),
                 "n"(Bytes));
  }
}
FUNCTION void commit_copies() { asm volatile("cp.async.commit_group;"); }
template <int Pending>
FUNCTION void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
FUNCTION void store_shared(uint destination, uvec4 words) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(destination), "r"(words.x), "r"(words.y),
               "r"(words.z), "r"(words.w));
}

// Four blocks of 8 rows by 16 bytes; lane i gives the address of row i % 8 of block i / 8.
FUNCTION void load_blocks(uint (&blocks)[4], uint row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
               : "r"(row));
}
FUNCTION void load_blocks_transposed(uint (&blocks)[4], uint row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
               : "r"(row));
}
template <Element E>
FUNCTION void load_operand(uint (&blocks)[4], uint row) {
  load_blocks(blocks, row);
  if constexpr (E == Element::float32) {
    UNROLL for (uint& word : blocks) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
  }
}

// Adds 16 rows by 32 bytes times 8 rows by 32 bytes. Lane i holds columns 2 * (i % 4) and the next of rows
// i / 4 and i / 4 + 8.
template <Element E>
FUNCTION void multiply_add(float (&sums)[4], const uint (&a)[4], uint b0, uint b1) {
#define MMA(SHAPE, TYPE)                                                                \
  asm("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE                           \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (E == Element::float16) MMA("m16n8k16", "f16");
  if constexpr (E == Element::bfloat16) MMA("m16n8k16", "bf16");
  if constexpr (E == Element::float32) MMA("m16n8k8", "tf32");
#undef MMA
}

// Operand tiles have rows of 128 bytes, whose 16-byte chunks are swizzled as wgmma expects. That also frees
// ldmatrix of bank conflicts.
FUNCTION uint swizzled(uint row, uint chunk) { return row * 128 + (chunk ^ row % 8) * 16; }
FUNCTION u64 wgmma_descriptor(uint tile) {
  return u64(tile % (1 << 18) / 16) | u64(1) << 16 | u64(1024 / 16) << 32 | u64(1) << 62;
}

FUNCTION void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
FUNCTION void await_cluster() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

template <int Count>
FUNCTION void add_floats(float (&sums)[Count], const float* source, float weight = 1.0f) {
  struct alignas(Count >= 4 ? 16 : 4 * Count) Floats {
    float values[Count];
  };
  const Floats floats = *reinterpret_cast<const Floats*>(source);
  UNROLL for (int i = 0; i < Count; ++i) sums[i] += floats.values[i] * weight;
}

// One tile of a contraction. Operand tiles pass through a ring of `Stages` buffers, `Ahead` of them in flight.
// The depth may be split among the warps of a workgroup and among the `Splits` workgroups of a cluster; the
// parts are summed in a fixed order, and each workgroup finishes its share of the rows.
template <Element E, int Rows, int Columns, int RowWarps, int ColumnWarps, int DepthWarps, int Stages, int Ahead,
          int Splits>
struct Product {
  static constexpr int kWarpRows = Rows / RowWarps;
  static constexpr int kWarpColumns = Columns / ColumnWarps;
  static constexpr int kStageBytes = (Rows + Columns) * 128;
  static constexpr int kOwnRows = Rows / Splits;
  static constexpr int kPitch = Columns + 8;
  // Other workgroups deliver their parts while this one may still multiply, so those need room of their own.
  static constexpr int kPartsOffset = Splits > 1 ? Stages * kStageBytes : 0;

  float sums[kWarpRows / 16][kWarpColumns / 8][4] = {};
  const int lane = threadIdx.x % 32;
  const int first_row = threadIdx.x / 32 % RowWarps * kWarpRows;
  const int first_column = threadIdx.x / (32 * RowWarps) % ColumnWarps * kWarpColumns;
  const int depth_warp = DepthWarps == 1 ? 0 : threadIdx.x / (32 * RowWarps * ColumnWarps);

  FUNCTION uint left_tile(int stage) const { return shared_address(shared_memory) + stage * kStageBytes; }
  FUNCTION uint right_tile(int stage) const { return left_tile(stage) + Rows * 128; }

  // Starts the first tiles of one operand.
  template <class Load>
  FUNCTION void start_right(int first_step, int steps, Load load) const {
#pragma unroll 1
    for (int step = 0; step < min(Ahead, steps); ++step) load(first_step + step, right_tile(step));
  }
  template <class Load>
  FUNCTION void start_left(int first_step, int steps, Load load) const {
#pragma unroll 1
    for (int step = 0; step < Ahead; ++step) {
      if (step < steps) load(first_step + step, left_tile(step));
      commit_copies();
    }
  }

  // `multiply(stage, refill)` multiplies one stage, and calls `refill` where the next copies overlap it best.
  template <class LoadLeft, class LoadRight, class Multiply>
  FUNCTION void pipeline(int first_step, int steps, LoadLeft load_left, LoadRight load_right, Multiply multiply) {
    int stage = 0;
    int free_stage = Ahead % Stages;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      await_copies<Ahead - 1>();
      multiply(stage, [&] {
        if (Ahead < Stages && step + Ahead < steps) {
          load_left(first_step + step + Ahead, left_tile(free_stage));
          load_right(first_step + step + Ahead, right_tile(free_stage));
        }
        commit_copies();
      });
      stage = stage + 1 == Stages ? 0 : stage + 1;
      free_stage = free_stage + 1 == Stages ? 0 : free_stage + 1;
    }
  }

  template <class LoadLeft, class LoadRight>
  FUNCTION void run_on_warps(int first_step, int steps, LoadLeft load_left, LoadRight load_right) {
    pipeline(first_step, steps, load_left, load_right, [&](int stage, auto refill) {
      __syncthreads();
      UNROLL for (int slice = 0; slice < 4 / DepthWarps; ++slice) {
        const int chunk = 2 * (slice * DepthWarps + depth_warp);
        uint a[kWarpRows / 16][4];
        uint b[kWarpColumns / 16][4];
        UNROLL for (int i = 0; i < kWarpRows / 16; ++i) {
          load_operand<E>(a[i], left_tile(stage) + (first_row + 16 * i) * 128 + swizzled(lane % 16, chunk + lane / 16));
        }
        UNROLL for (int j = 0; j < kWarpColumns / 16; ++j) {
          load_operand<E>(b[j], right_tile(stage) + (first_column + 16 * j) * 128 +
                                    swizzled(lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2));
        }
        if (slice == 0) refill();
        UNROLL for (int i = 0; i < kWarpRows / 16; ++i) {
          UNROLL for (int j = 0; j < kWarpColumns / 8; ++j) {
            multiply_add<E>(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
          }
        }
      }
    });
  }

  // Each group of four warps takes 64 rows of its columns. `wgmma(sums, left, right)` issues one instruction.
  template <class LoadLeft, class LoadRight, class Wgmma>
  FUNCTION void run_on_warpgroups(int first_step, int steps, LoadLeft load_left, LoadRight load_right, Wgmma wgmma) {
    // With a spare stage, one product may still be running when the next is issued.
    constexpr int kRunning = Stages - Ahead == 1 ? 0 : 1;
    pin_sums();
    pipeline(first_step, steps, load_left, load_right, [&](int stage, auto refill) {
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      __syncthreads();
      const u64 left = wgmma_descriptor(left_tile(stage) + first_row / 64 * (64 * 128));
      const u64 right = wgmma_descriptor(right_tile(stage) + first_column * 128);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      UNROLL for (int slice = 0; slice < 4; ++slice) wgmma(sums[0], left + 2 * slice, right + 2 * slice);
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
      refill();
      asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
    });
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin_sums();
  }

  // Keeps the compiler from moving accesses to the sums across asynchronous products.
  FUNCTION void pin_sums() {
    UNROLL for (auto& block : sums[0]) {
      UNROLL for (float& sum : block) asm volatile("" : "+f"(sum)::"memory");
    }
  }

  // Hands each row's sums to the workgroup that finishes it. A cluster must have arrived once before.
  FUNCTION void deliver(int split) const {
    if constexpr (Splits > 1) {
      await_cluster();
    } else {
      __syncthreads();
    }
    float* const part = reinterpret_cast<float*>(shared_memory + kPartsOffset) +
                        (split * DepthWarps + depth_warp) * kOwnRows * kPitch + first_column + lane % 4 * 2;
    UNROLL for (int i = 0; i < kWarpRows / 8; ++i) {
      const int row = first_row + 8 * i + lane / 4;
      uint target = shared_address(part + row % kOwnRows * kPitch);
      if constexpr (Splits > 1) asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(target) : "r"(row / kOwnRows));
      UNROLL for (int j = 0; j < kWarpColumns / 8; ++j) {
        const float low = sums[i / 2][j][i % 2 * 2];
        const float high = sums[i / 2][j][i % 2 * 2 + 1];
        if constexpr (Splits > 1) {
          asm volatile("st.shared::cluster.v2.f32 [%0], {%1, %2};" ::"r"(target + 32 * j), "f"(low), "f"(high));
        } else {
          asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(target + 32 * j), "f"(low), "f"(high));
        }
      }
    }
    if constexpr (Splits > 1) {
      arrive_in_cluster();
      await_cluster();
    } else {
      asm volatile("bar.sync 0;" ::: "memory");
    }
  }

  // `row` counts from this workgroup's first.
  template <int Count>
  FUNCTION void read(float (&results)[Count], int row, int column) const {
    const float* const parts = reinterpret_cast<const float*>(shared_memory + kPartsOffset) + row * kPitch + column;
    UNROLL for (float& result : results) result = -0.0f;
    UNROLL for (int part = 0; part < Splits * DepthWarps; ++part) add_floats(results, parts + part * kOwnRows * kPitch);
  }
};
