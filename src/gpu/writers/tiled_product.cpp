#include "gpu/writers/tiled_product.h"

#include <algorithm>
#include <optional>

#include "gpu/writers/epilogue.h"
#include "gpu/writers/multipliers.h"

namespace ingot::gpu {
namespace {

class TiledProductWriter {
 public:
  TiledProductWriter(Emitter& emitter, const ProductTiling& tiling)
      : emitter_(emitter),
        code_(emitter.code()),
        kernel_(emitter.kernel()),
        product_(kernel_.as<schedule::Contraction>()),
        tiling_(tiling),
        all_steps_(ceil_div(kernel_.extents[kDepth], tiling.depth)),
        own_steps_(ceil_div(all_steps_, tiling.splits)),
        layout_(emitter.context().target, tiling, kernel_.body[product_.left].dtype, own_steps_.highest()),
        array_(code_.shared_array("tiles", Type::Words4, layout_.size)),
        multiplier_(Multiplier::make(emitter, tiling)) {}

  Size write() {
    if (tiling_.splits > 1) code_.emit(Op::ArriveInCluster);
    place_workgroup();
    const std::unique_ptr<Pipeline> pipeline = make_pipeline();
    std::optional<Epilogue> whole;
    if (tiling_.bands == 1) whole.emplace(epilogue_of(emitter_.declare_index(split_, tiling_.splits)));
    // What the stores read would otherwise be waited for at the very end, but it takes up registers.
    const bool is_short = layout_.ring.stages > 0 && own_steps_.typical() <= 4;
    const bool reads_ahead = whole && whole->rounds() <= (is_short ? 4 : 2);

    if (layout_.ring.stages > 0 && reads_only_constants(product_.right)) {
      pipeline->start_early(kRight, steps_);
      prefetch_rest_of_weights();
    }
    if (reads_ahead) emitter_.start_early_loads(whole->roots());
    pipeline->start(steps_);
    if (reads_ahead) emitter_.start_loads(whole->roots());

    multiplier_->begin();
    pipeline->run(steps_,
                  [&](Value /*step*/, std::span<const SharedTile> tiles, const Builder::Block& refill) {
                    multiplier_->multiply(tiles[kLeft], tiles[kRight], layout_.ring, refill);
                  });
    multiplier_->end();
    code_.unrolled(tiling_.bands, [&](Value band) {
      finish(whole ? *whole : epilogue_of(emitter_.declare_index(band, tiling_.bands)), band);
    });
    return place_.count * tiling_.splits;
  }

 private:
  enum Stream : std::size_t { kLeft, kRight };

  void place_workgroup() {
    split_ = code_.let("split", emitter_.workgroup() % tiling_.splits);
    const Value each = code_.size(own_steps_);
    const Value first = code_.let("first_step", split_ * each);
    const bool is_even = is_multiple(all_steps_, tiling_.splits);
    const Value count =
        is_even ? each : code_.make(Op::Binary, {each, code_.size(all_steps_) - first}, ir::ElementOp::Min);
    steps_ = {first, code_.let("steps", count)};
    place_ = place_tile(emitter_, emitter_.workgroup() / tiling_.splits, tiling_.rows, tiling_.columns);
  }

  std::unique_ptr<Pipeline> make_pipeline() {
    const auto row_of = [this](const Index& /*step*/, const Index& row) {
      return place_.row_tile * tiling_.rows + row;
    };
    const auto column_of = [this](const Index& /*step*/, const Index& row) {
      return place_.column_tile * tiling_.columns + multiplier_->column_of(row);
    };
    return Pipeline::make(
        emitter_,
        {.threads = layout_.threads,
         .streams = {{{product_.left, kRow, kDepth}, place_.batch, layout_.left, row_of, true},
                     {{product_.right, kColumn, kDepth}, place_.batch, layout_.right, column_of, true}},
         .step_limit = all_steps_,
         .ring = layout_.ring,
         .array = array_});
  }

  bool reads_only_constants(ExprId root) const {
    const std::vector<bool> used = kernel_.body.reachable({root});
    for (ExprId id = 0; id < kernel_.body.size(); ++id) {
      const schedule::Expr& expr = kernel_.body[id];
      if (used[id] && expr.kind == schedule::Expr::Kind::Load &&
          emitter_.context().plan.buffers[expr.buffer].kind != schedule::Buffer::Kind::Constant) {
        return false;
      }
    }
    return true;
  }

  /// With few row tiles each weight is used about once, and comes from main memory. The row tiles share the
  /// job of fetching into the cache what the ring of stages has no room for.
  void prefetch_rest_of_weights() {
    constexpr int64_t kMostRowTiles = 16;
    const int ahead = layout_.ring.ahead;
    const Size row_tiles = ceil_div(kernel_.extents[kRow], tiling_.rows);
    if (own_steps_.highest() == ahead || row_tiles.typical() > kMostRowTiles) return;
    const Value first_line = emitter_.index(place_.row_tile) * layout_.threads + code_.thread();
    const Value lines = (steps_.count - ahead) * tiling_.columns;
    code_.loop(first_line, lines, code_.size(row_tiles * layout_.threads), [&](Value line) {
      const Index step = emitter_.declare_index(steps_.first + ahead + line / tiling_.columns, all_steps_);
      const Index across = emitter_.declare_index(line % tiling_.columns, tiling_.columns);
      const Index column =
          emitter_.clamp(place_.column_tile * tiling_.columns + across, kernel_.extents[kColumn]).index;
      emitter_.prefetch(operand_elements(emitter_, {product_.right, kColumn, kDepth}, place_.batch, column,
                                         step * tiling_.depth, 1));
    });
  }

  /// Of a band's or a split's rows.
  Epilogue epilogue_of(const Index& share) {
    return {emitter_,
            layout_.threads,
            {place_.batch, place_.row_tile * tiling_.rows + share * tiling_.own_rows(), tiling_.own_rows(),
             place_.column_tile * tiling_.columns, tiling_.columns}};
  }

  /// The parts are summed in a fixed order, so that every call gives the same bits.
  void finish(Epilogue epilogue, Value band) {
    emitter_.start_loads(epilogue.roots());
    if (tiling_.splits > 1) {
      code_.emit(Op::AwaitCluster);
    } else {
      code_.when(layout_.ring.stages > 0 ? true : band > 0, [&] { code_.emit(Op::SyncWorkgroup); });
    }
    const int part_size = tiling_.own_rows() * layout_.result_pitch;
    multiplier_->deliver(
        {array_, split_ * (tiling_.depth_workers * part_size) + layout_.result_start, layout_.result_pitch},
        band);
    if (tiling_.splits > 1) code_.emit(Op::ArriveInCluster);
    code_.emit(tiling_.splits > 1 ? Op::AwaitCluster : Op::SyncWorkgroup);

    epilogue.write([&](const Index& row, const Index& column, int count) {
      const Value first = emitter_.index(row * layout_.result_pitch) + layout_.result_start;
      const Value across = emitter_.index(column);
      std::vector<Value> sums = read_floats(code_, array_, first, across, count);
      for (int part = 1; part < tiling_.splits * tiling_.depth_workers; ++part) {
        const std::vector<Value> terms = read_floats(code_, array_, first + part * part_size, across, count);
        for (int i = 0; i < count; ++i) sums[i] = sums[i] + terms[i];
      }
      return sums;
    });
  }

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  const schedule::Contraction& product_;
  ProductTiling tiling_;
  Size all_steps_;
  Size own_steps_;
  ProductLayout layout_;
  Value array_;
  std::unique_ptr<Multiplier> multiplier_;
  Value split_;
  Steps steps_;
  TilePlace place_;
};

Ring ring_for(const ProductTiling& tiling, int64_t steps) {
  const bool on_warpgroups = tiling.engine == Engine::Warpgroups;
  const int stages = static_cast<int>(std::min<int64_t>(tiling.stages, steps));
  // With a spare stage, one warpgroup product may still be running when the next is issued.
  const int resting = steps <= tiling.stages ? 0 : on_warpgroups && stages >= 4 ? 2 : 1;
  return {stages, std::max(stages - resting, 1), on_warpgroups};
}

}  // namespace

ProductLayout::ProductLayout(const Target& target, const ProductTiling& tiling, DType dtype, int64_t steps)
    : threads(tiling.workers() * (tiling.engine == Engine::Threads ? 1 : target.capabilities.subgroup_size)),
      ring(ring_for(tiling, steps)) {
  const auto bytes = static_cast<int>(size_of(dtype));
  left = {.rows = tiling.rows,
          .chunks = tiling.depth * bytes / kChunkBytes,
          .widening = tiling.engine == Engine::Threads ? 4 / bytes : 1,
          .is_swizzled = ring.stages > 0};
  right = left;
  right.rows = tiling.columns;
  const int operands = std::max(ring.stages, 1) * (left.size() + right.size());
  // Other workgroups deliver their parts while this one may still multiply, so those need room of their own.
  result_start = tiling.splits > 1 ? operands : 0;
  // The spare chunks keep what a subgroup writes at once, pairs or whole chunks, on different banks.
  const bool writes_pairs = tiling.engine != Engine::Threads && target.matrices->has_known_layout;
  result_pitch = tiling.columns / 4 + (writes_pairs ? 2 : 1);
  size = std::max(operands,
                  result_start + tiling.splits * tiling.depth_workers * tiling.own_rows() * result_pitch);
}

Size write_tiled_product(Emitter& emitter, const ProductTiling& tiling) {
  return TiledProductWriter(emitter, tiling).write();
}

}  // namespace ingot::gpu
