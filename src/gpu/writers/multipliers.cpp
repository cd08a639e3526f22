#include "gpu/writers/multipliers.h"

namespace ingot::gpu {
namespace {

/// Where a worker's share of a tile lies.
struct WorkerPlace {
  Value down;
  Value across;
  Value layer;
};

/// Each thread keeps a block of sums in registers, and feeds it a chunk of the depth at a time.
class ThreadMultiplier final : public Multiplier {
 public:
  ThreadMultiplier(Builder& code, const ProductTiling& tiling)
      : code_(code),
        tiling_(tiling),
        rows_(tiling.rows / tiling.row_workers),
        columns_(tiling.columns / tiling.column_workers) {}

  /// Neighbouring threads read neighbouring rows of the tile, and yet each ends up with runs of four columns.
  Index column_of(const Index& row) const override {
    return row % (tiling_.columns / 4) * 4 + row / (tiling_.columns / 4);
  }

  void begin() override {
    const Value thread = code_.thread();
    place_ = {code_.let("down", thread / tiling_.column_workers % tiling_.row_workers),
              code_.let("across", thread % tiling_.column_workers),
              code_.let("layer", thread / (tiling_.column_workers * tiling_.row_workers))};
    sums_ = code_.registers("sums", Type::Float, int64_t{rows_} * columns_);
    code_.unrolled(int64_t{rows_} * columns_, [&](Value i) { code_.assign(sums_[i], 0); });
  }

  void multiply(const SharedTile& left, const SharedTile& right, const Ring& /*ring*/,
                const Builder::Block& refill) override {
    refill();
    code_.loop(0, tiling_.depth / 4 / tiling_.depth_workers, 1, [&](Value turn) {
      const Value chunk = code_.let("chunk", turn * tiling_.depth_workers + place_.layer);
      const Value b = code_.registers("b", Type::Words4, columns_);
      code_.unrolled(columns_, [&](Value j) {
        code_.assign(b[j], right.array[right.chunk_index(j * tiling_.column_workers + place_.across, chunk)]);
      });
      code_.unrolled(rows_, [&](Value i) {
        const Value a =
            code_.let("a", left.array[left.chunk_index(i * tiling_.row_workers + place_.down, chunk)]);
        for (int lane = 0; lane < 4; ++lane) {
          code_.unrolled(columns_, [&](Value j) {
            const Value sum = sums_[i * columns_ + j];
            const Value factor = unpack(code_, DType::Float32, a, lane);
            code_.assign(sum, sum + factor * unpack(code_, DType::Float32, b[j], lane));
          });
        }
      });
    });
  }

  void deliver(const Results& results, Value band) override {
    const int rows = rows_ / tiling_.bands;
    const int runs = columns_ / 4;
    code_.unrolled(rows, [&](Value i) {
      const Value row = place_.layer * tiling_.own_rows() + i * tiling_.row_workers + place_.down;
      code_.unrolled(runs, [&](Value run) {
        const Value first = code_.let("first", (band * rows + i) * columns_ + run);
        const std::array sums{sums_[first], sums_[first + runs], sums_[first + 2 * runs],
                              sums_[first + 3 * runs]};
        const Value chunk = run * tiling_.column_workers + place_.across;
        code_.assign(results.array[results.start + row * results.pitch + chunk],
                     pack(code_, DType::Float32, sums));
      });
    });
  }

 private:
  Builder& code_;
  ProductTiling tiling_;
  int rows_;
  int columns_;
  WorkerPlace place_;
  Value sums_;
};

/// What the two engines with matrix units share: a subgroup has some rows of matrices, side by side.
class MatrixMultiplier : public Multiplier {
 public:
  MatrixMultiplier(Emitter& emitter, const ProductTiling& tiling)
      : code_(emitter.code()),
        tiling_(tiling),
        units_(*emitter.context().target.matrices),
        dtype_(emitter.kernel().body[emitter.kernel().as<schedule::Contraction>().left].dtype),
        matrices_down_(tiling.rows / tiling.row_workers / units_.rows),
        width_(tiling.columns / tiling.column_workers) {}

 protected:
  void place_subgroup() {
    const Value subgroup = code_.make(Op::Subgroup);
    place_ = {code_.let("down", subgroup % tiling_.row_workers),
              code_.let("across", subgroup / tiling_.row_workers % tiling_.column_workers),
              tiling_.depth_workers == 1
                  ? 0
                  : code_.let("layer", subgroup / (tiling_.row_workers * tiling_.column_workers))};
  }
  Value top_of(Value matrix) const { return (matrix * tiling_.row_workers + place_.down) * units_.rows; }
  Value side() const { return place_.across * width_; }

  /// Delivers one row of matrices with a known layout. `element` counts through them from left to right.
  void deliver_pairs(const Results& results, Value top, const Builder::Formula& element) {
    const Value lane = code_.thread() % 32;
    const int own_rows = tiling_.own_rows();
    code_.unrolled(2, [&](Value half) {
      const Value row = code_.let("row", top + half * 8 + lane / 4);
      const Value chunk = results.start + (place_.layer * own_rows + row % own_rows) * results.pitch;
      const Value word = code_.let("word", chunk * 4 + side() + lane % 4 * 2);
      code_.unrolled(width_ / 8, [&](Value block) {
        const Value first = block * 4 + half * 2;
        const Value pair = pack(code_, DType::Float32, std::array{element(first), element(first + 1)});
        if (tiling_.splits == 1) return code_.emit(Op::StoreShared, {results.array, word + block * 8, pair});
        code_.emit(Op::StoreInCluster, {results.array, word, block * 8, pair, row / own_rows});
      });
    });
  }

  Builder& code_;
  ProductTiling tiling_;
  MatrixUnits units_;
  DType dtype_;
  int matrices_down_;
  int width_;
  WorkerPlace place_;
  Value sums_;
};

/// Each subgroup loads matrices from the tiles, and multiplies them.
class SubgroupMultiplier final : public MatrixMultiplier {
 public:
  using MatrixMultiplier::MatrixMultiplier;

  void begin() override {
    place_subgroup();
    const int count = matrices_down_ * matrices_across();
    sums_ = code_.registers("sums", Type::SumMatrix, count);
    code_.unrolled(count, [&](Value i) { code_.emit(Op::ClearMatrix, {sums_[i]}); });
  }

  void multiply(const SharedTile& left, const SharedTile& right, const Ring& /*ring*/,
                const Builder::Block& refill) override {
    const int chunks = units_.depth / 8;
    const int across = matrices_across();
    // A load as half precision rounds nothing.
    const DType loaded = tiling_.is_in_parts ? DType::Float16 : dtype_;
    const Op product = tiling_.is_in_parts ? Op::MultiplyInParts : Op::MultiplyMatrices;
    code_.unrolled(left.layout.chunks / chunks / tiling_.depth_workers, [&](Value turn) {
      const Value chunk = code_.let("chunk", (turn * tiling_.depth_workers + place_.layer) * chunks);
      const Value a = code_.registers("a", Type::LeftMatrix, matrices_down_);
      const Value b = code_.registers("b", Type::RightMatrix, across);
      code_.unrolled(matrices_down_, [&](Value i) {
        load_matrix(code_, Op::LoadMatrix, a[i], left, top_of(i), chunk, loaded);
      });
      code_.unrolled(across, [&](Value j) {
        load_matrix(code_, Op::LoadMatrix, b[j], right, side() + j * units_.columns, chunk, loaded);
      });
      code_.when(turn == 0, refill);
      code_.unrolled(matrices_down_, [&](Value i) {
        code_.unrolled(across, [&](Value j) {
          code_.emit(product, {sums_[i * across + j], a[i], b[j]}, dtype_);
        });
      });
    });
  }

  void deliver(const Results& results, Value band) override {
    const int down = matrices_down_ / tiling_.bands;
    const int across = matrices_across();
    code_.unrolled(down, [&](Value i) {
      const Value first = (band * down + i) * across;
      if (units_.has_known_layout) {
        return deliver_pairs(results, top_of(i), [&](Value element) {
          return code_.make(Op::MatrixElement, {sums_[first + element / 8], element % 8});
        });
      }
      const Value row = results.start + (place_.layer * tiling_.own_rows() + top_of(i)) * results.pitch;
      code_.unrolled(across, [&](Value j) {
        const Value chunk = place_.across * (width_ / 4) + j * (units_.columns / 4);
        code_.emit(Op::StoreMatrix, {sums_[first + j], results.array, row, chunk, results.pitch});
      });
    });
  }

 private:
  int matrices_across() const { return width_ / units_.columns; }
};

/// Each four subgroups take 64 rows of their columns, a whole step at a time.
class WarpgroupMultiplier final : public MatrixMultiplier {
 public:
  using MatrixMultiplier::MatrixMultiplier;

  void begin() override {
    place_subgroup();
    sums_ = code_.registers("sums", Type::Float, width_ / 2);
    code_.unrolled(width_ / 2, [&](Value i) { code_.assign(sums_[i], 0); });
    code_.emit(Op::PinSums, {sums_});
  }

  void multiply(const SharedTile& left, const SharedTile& right, const Ring& ring,
                const Builder::Block& refill) override {
    const Value left_start = code_.let("left", left.row_start(place_.down / 4 * 64));
    const Value right_start = code_.let("right", right.row_start(side()));
    code_.emit(Op::BeginProducts);
    code_.unrolled(left.layout.chunks / 2, [&](Value slice) {
      code_.emit(Op::MultiplyTiles, {sums_, left.array, left_start, right_start, slice * 2, true}, dtype_);
    });
    code_.emit(Op::CommitProducts);
    refill();
    // The next refill must not overwrite a stage that is still being read.
    code_.emit(Op::AwaitProducts, {}, ring.stages - ring.ahead == 1 ? 0 : 1);
  }

  void end() override {
    code_.emit(Op::AwaitProducts, {}, 0);
    code_.emit(Op::PinSums, {sums_});
  }

  void deliver(const Results& results, Value /*band*/) override {
    deliver_pairs(results, top_of(0), [&](Value element) { return sums_[element]; });
  }
};

}  // namespace

std::unique_ptr<Multiplier> Multiplier::make(Emitter& emitter, const ProductTiling& tiling) {
  switch (tiling.engine) {
    case Engine::Threads: return std::make_unique<ThreadMultiplier>(emitter.code(), tiling);
    case Engine::Subgroups: return std::make_unique<SubgroupMultiplier>(emitter, tiling);
    case Engine::Warpgroups: break;
  }
  return std::make_unique<WarpgroupMultiplier>(emitter, tiling);
}

void load_matrix(Builder& code, Op op, Value matrix, const SharedTile& tile, Value row, Value chunk,
                 DType dtype) {
  code.emit(op,
            {matrix, tile.array, tile.row_start(row), chunk, tile.layout.pitch(), tile.layout.is_swizzled},
            dtype);
}

}  // namespace ingot::gpu
