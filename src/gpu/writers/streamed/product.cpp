#include "gpu/writers/streamed/product.h"

#include <algorithm>

#include "gpu/writers/pipeline.h"
#include "gpu/writers/streamed/barriers.h"
#include "gpu/writers/streamed/boxes.h"
#include "gpu/writers/streamed/register_epilogue.h"

namespace ingot::gpu {
namespace {

/// Whether the stores go on to compute with a Result that was rounded to half precision.
bool computes_with_rounded_result(const schedule::Kernel& kernel) {
  using Kind = schedule::Expr::Kind;
  const schedule::Body& body = kernel.body;
  bool found = false;
  for (ExprId id = 0; id < body.size(); ++id) {
    body[id].for_each_dependency([&](ExprId used) {
      found |= body[used].kind == Kind::Cast && body[body[used].operands[0]].kind == Kind::Result;
    });
  }
  return found;
}

class StreamedProductWriter {
 public:
  StreamedProductWriter(Emitter& emitter, const StreamTiling& tiling)
      : emitter_(emitter),
        code_(emitter.code()),
        kernel_(emitter.kernel()),
        tiling_(tiling),
        left_{kernel_.as<schedule::Contraction>().left, kRow, kDepth},
        right_{kernel_.as<schedule::Contraction>().right, kColumn, kDepth},
        left_boxes_(Boxes::of(kernel_, left_, {fetched_rows()})),
        right_boxes_(Boxes::of(kernel_, right_, {tiling.columns, true, tiling.cluster})),
        steps_(ceil_div(kernel_.extents[kDepth], kBoxWidth)),
        down_(ceil_div(kernel_.extents[kRow], tiling.rows * tiling.cluster)),
        across_(ceil_div(kernel_.extents[kColumn], tiling.columns)),
        jobs_(kernel_.extents[kBatch] * down_ * across_),
        clusters_(std::min<int64_t>(jobs_.highest(), tiling.most_workgroups / tiling.cluster)),
        stage_size_((tiling.rows + tiling.columns) * kBoxChunks),
        array_(code_.shared_array("tiles", Type::Words4, tiling.stages * stage_size_ + Barriers::kChunks)),
        barriers_(code_, array_, tiling.stages * stage_size_),
        ring_(barriers_,
              {tiling.stages, (has_boxes() ? 1 : 0) + (has_thread_copies() ? kWarpgroupThreads : 0),
               tiling.alternates ? 1 : 2, tiling.cluster}),
        turns_(barriers_, 2) {}

  Size write() {
    barriers_.init(tiling_.cluster);
    deal_jobs(
        code_, 2, producer_registers(),
        [&] { code_.when(has_thread_copies() ? true : code_.thread() == 0, [&] { produce(); }); },
        [&](Value team) { consume(team); });
    return clusters_ * tiling_.cluster;
  }

 private:
  /// The engine is slow to make zeros, and the sums of rows past the edge are never stored.
  int fetched_rows() const {
    return static_cast<int>(std::min<int64_t>(tiling_.rows, round_up(kernel_.extents[kRow].highest(), 8)));
  }
  bool has_boxes() const { return left_boxes_ || right_boxes_; }
  bool has_thread_copies() const { return !left_boxes_ || !right_boxes_; }
  int producer_registers() const { return has_thread_copies() ? 104 : 40; }
  int sums_of_thread() const { return tiling_.rows_of_team() * tiling_.columns / kWarpgroupThreads; }

  /// A job is a tile for each workgroup of a cluster. Those that run at one time lie in a block, so that the
  /// cache holds what they share.
  TilePlace place_of(Value job) {
    const int64_t band = 16 / tiling_.cluster;
    const Value down = code_.size(down_);
    const Value across = code_.size(across_);
    const Value in_batch =
        is_same(kernel_.extents[kBatch], 1) ? job : code_.let("in_batch", job % code_.size(down_ * across_));
    Value row = in_batch / across;
    Value column = in_batch % across;
    if (across_.typical() > band && down_.typical() > 1) {
      const Value top = code_.let("top", row / band * band);
      const Value height =
          code_.let("height", code_.make(Op::Binary, {down - top, band}, ir::ElementOp::Min));
      const Value in_band = code_.let("in_band", in_batch - top * across);
      row = top + in_band % height;
      column = in_band / height;
    }
    return {emitter_.declare_index(job / code_.size(down_ * across_), kernel_.extents[kBatch]),
            emitter_.declare_index(row * tiling_.cluster + emitter_.workgroup() % tiling_.cluster,
                                   down_ * tiling_.cluster),
            emitter_.declare_index(column, across_)};
  }

  void for_jobs(Value skipped, int64_t stride, const std::function<void(const TilePlace&)>& body) {
    code_.loop(
        emitter_.workgroup() / tiling_.cluster + skipped * clusters_, code_.size(jobs_), stride * clusters_,
        [&](Value job) { body(place_of(job)); }, Unrolling::None);
  }

  Value left_start(Value stage) const { return stage * stage_size_; }
  Value right_start(Value stage) const { return stage * stage_size_ + tiling_.rows * kBoxChunks; }

  void produce() {
    const StageRing::Cursor cursor = ring_.start();
    for_jobs(0, 1, [&](const TilePlace& place) {
      if (left_boxes_) left_boxes_->select_batch(emitter_, place.batch);
      if (right_boxes_) right_boxes_->select_batch(emitter_, place.batch);
      const auto fill = [&](Value step) {
        ring_.await_empty(cursor);
        if (has_boxes()) copy_boxes(place, step, cursor);
        if (has_thread_copies()) copy_by_threads(place, emitter_.declare_index(step, steps_), cursor);
        ring_.advance(cursor);
      };
      code_.loop(0, code_.size(steps_), 1, fill, Unrolling::None);
    });
    if (tiling_.cluster == 1 && !has_thread_copies()) return;
    // Its own copies, and the teams of other workgroups, have yet to arrive at this one's barriers.
    const auto drain = [&](Value /*stage*/) {
      ring_.await_empty(cursor);
      ring_.advance(cursor);
    };
    code_.loop(0, tiling_.stages, 1, drain, Unrolling::None);
  }

  void copy_boxes(const TilePlace& place, Value step, const StageRing::Cursor& cursor) {
    const int rows = (left_boxes_ ? fetched_rows() : 0) + (right_boxes_ ? tiling_.columns : 0);
    code_.when(has_thread_copies() ? code_.thread() == 0 : true, [&] {
      code_.emit(Op::ArriveExpecting, {array_, ring_.full(cursor)}, rows * kBoxChunks * kChunkBytes);
      if (left_boxes_) {
        left_boxes_->copy(emitter_, array_, ring_.full(cursor), left_start(cursor.stage),
                          emitter_.index(place.row_tile * tiling_.rows), step * kBoxWidth);
      }
      if (right_boxes_) {
        right_boxes_->copy(emitter_, array_, ring_.full(cursor), right_start(cursor.stage),
                           emitter_.index(place.column_tile * tiling_.columns), step * kBoxWidth);
      }
    });
  }

  void copy_by_threads(const TilePlace& place, const Index& step, const StageRing::Cursor& cursor) {
    bool is_async = true;
    const auto copy = [&](const MatrixOperand& operand, int rows, Value start, const auto& outer) {
      const TileLayout layout{.rows = rows, .chunks = kBoxChunks, .is_swizzled = true};
      is_async &= copy_tile(emitter_, kWarpgroupThreads, {operand, place.batch, layout, outer, true}, step,
                            {array_, start, layout});
    };
    if (!left_boxes_) {
      copy(left_, tiling_.rows, left_start(cursor.stage),
           [&](const Index& /*step*/, const Index& row) { return place.row_tile * tiling_.rows + row; });
    }
    if (!right_boxes_) {
      const int quarter = tiling_.columns / 4;
      copy(right_, tiling_.columns, right_start(cursor.stage), [&](const Index& /*step*/, const Index& row) {
        return place.column_tile * tiling_.columns + row % quarter / 2 * 8 + row / quarter * 2 + row % 2;
      });
    }
    if (is_async) return code_.emit(Op::ArriveAfterCopies, {array_, ring_.full(cursor)});
    code_.emit(Op::CommitCopies);
    code_.emit(Op::AwaitCopies, {}, 0);
    code_.emit(Op::Arrive, {array_, ring_.full(cursor)});
  }

  void consume(Value team) {
    const StageRing::Cursor cursor = ring_.start();
    if (tiling_.alternates) {
      turns_.join(team);
      ring_.skip(cursor, team * code_.size(steps_));
    }
    const Value top = tiling_.alternates ? 0 : team * tiling_.rows_of_team();
    for_jobs(tiling_.alternates ? team : 0, tiling_.alternates ? 2 : 1, [&](const TilePlace& place) {
      std::vector<Value> sums;
      for (int block = 0; block < tiling_.rows_of_team() / kWarpgroupRows; ++block) {
        sums.push_back(code_.registers("sums", Type::Float, tiling_.columns / 2));
        code_.unrolled(tiling_.columns / 2, [&](Value i) { code_.assign(sums.back()[i], 0); });
        code_.emit(Op::PinSums, {sums.back()});
      }
      RegisterEpilogue epilogue = epilogue_of(place, top, sums);
      constexpr int kRegistersAtWork = 64;
      epilogue.start_loads(252 - producer_registers() / 2 - sums_of_thread() - kRegistersAtWork);
      if (tiling_.alternates) turns_.take();
      const Value last_stage = start_products(sums, top, cursor);
      if (tiling_.alternates) turns_.pass();
      code_.emit(Op::AwaitProducts, {}, 0);
      for (const Value block : sums) code_.emit(Op::PinSums, {block});
      ring_.release(last_stage);
      epilogue.write();
      if (tiling_.alternates) ring_.skip(cursor, code_.size(steps_));
    });
  }

  /// Returns the stage that the last of them are still reading.
  Value start_products(const std::vector<Value>& sums, Value top, const StageRing::Cursor& cursor) {
    const DType dtype = kernel_.body[left_.expr].dtype;
    const Value previous = code_.variable("previous_stage", 0);
    const auto multiply = [&](Value step) {
      ring_.await_full(cursor);
      if (has_thread_copies()) code_.emit(Op::PublishCopies);
      const Value left = code_.let("left", left_start(cursor.stage) + top * kBoxChunks);
      const Value right = code_.let("right", right_start(cursor.stage));
      code_.emit(Op::BeginProducts);
      code_.unrolled(kBoxChunks / 2, [&](Value slice) {
        for (int block = 0; block < sums.size(); ++block) {
          code_.emit(
              Op::MultiplyTiles,
              {sums[block], array_, left + block * kWarpgroupRows * kBoxChunks, right, slice * 2, true},
              dtype);
        }
      });
      code_.emit(Op::CommitProducts);
      code_.emit(Op::AwaitProducts, {}, 1);
      code_.when(step > 0, [&] { ring_.release(previous); });
      code_.assign(previous, cursor.stage);
      ring_.advance(cursor);
    };
    code_.loop(0, code_.size(steps_), 1, multiply, Unrolling::None);
    return previous;
  }

  RegisterEpilogue epilogue_of(const TilePlace& place, Value top, const std::vector<Value>& sums) {
    constexpr int kRun = 8;
    const Value thread = code_.thread();
    const Index first_row = place.row_tile * tiling_.rows +
                            emitter_.declare_index(top / tiling_.rows_of_team(), tiling_.alternates ? 1 : 2) *
                                tiling_.rows_of_team() +
                            emitter_.declare_index(thread / 32 % 4, 4) * 16 +
                            emitter_.declare_index(thread / 4 % 8, 8);
    std::vector<Emitter::Guarded> rows;
    for (int row = 0; row < 2 * sums.size(); ++row)
      rows.push_back(
          emitter_.clamp(first_row + (row / 2 * kWarpgroupRows + row % 2 * 8), kernel_.extents[kRow]));
    const Index first_column =
        place.column_tile * tiling_.columns + emitter_.declare_index(thread % 4, 4) * kRun;
    const int groups = tiling_.columns / (4 * kRun);
    // ptxas would move such a rounding above the wait for the products, and then run those one by one.
    const bool adds_zero = computes_with_rounded_result(kernel_);
    RegisterEpilogue epilogue(emitter_, place.batch, kRun);
    for (int group = 0; group < groups; ++group) {
      epilogue.add(rows, first_column + group * 4 * kRun, [=](int row) {
        std::vector<Value> run(kRun);
        for (int i = 0; i < kRun; ++i)
          run[i] = sums[row / 2][(i / 2 * groups + group) * 4 + row % 2 * 2 + i % 2];
        for (Value& result : run) result = adds_zero ? result + 0 : result;
        return run;
      });
    }
    return epilogue;
  }

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  StreamTiling tiling_;
  MatrixOperand left_;
  MatrixOperand right_;
  std::optional<Boxes> left_boxes_;
  std::optional<Boxes> right_boxes_;
  Size steps_;
  /// Jobs along the rows, along the columns, and in all.
  Size down_;
  Size across_;
  Size jobs_;
  int64_t clusters_;
  int stage_size_;
  Value array_;
  Barriers barriers_;
  StageRing ring_;
  Turns turns_;
};

}  // namespace

Size write_streamed_product(Emitter& emitter, const StreamTiling& tiling) {
  return StreamedProductWriter(emitter, tiling).write();
}

}  // namespace ingot::gpu
