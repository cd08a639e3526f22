#include <algorithm>
#include <bit>

#include "codegen/kernels.h"
#include "codegen/lanes.h"
#include "codegen/scalar_text.h"
#include "codegen/tiles.h"

namespace ingot::codegen {
namespace {

/// A few neighbouring threads form a team, which splits the head dim among its lanes and takes every so many
/// keys. Each team keeps a running softmax of its own, and the teams are merged at the end.
class QueryAttentionWriter {
 public:
  QueryAttentionWriter(Emitter& emitter, int threads)
      : emitter_(emitter),
        source_(emitter.source()),
        body_(emitter.body()),
        kernel_(emitter.kernel()),
        threads_(threads) {
    const int64_t depth = kernel_.extents[schedule::kDepth];
    const int64_t columns = kernel_.extents[schedule::kColumn];
    vector_ = static_cast<int>(16 / size_of(kernel_.body[kernel_.right].dtype));
    const auto vectors = static_cast<std::uint64_t>(ceil_div(std::max(depth, columns), vector_));
    lanes_ = std::min(static_cast<int>(std::bit_ceil(vectors)), emitter.context().device.subgroup_size);
    teams_ = threads / lanes_;
    const int64_t per_lane = ceil_div(static_cast<int64_t>(vectors), lanes_);
    keys_at_once_ = std::clamp<int64_t>((threads > 512 ? 4 : 8) / per_lane, 1, 8);
    if (!emitter.context().varies(kernel_, schedule::kKey))
      keys_at_once_ = std::min(keys_at_once_, ceil_div(kernel_.extents[schedule::kKey], teams_));
  }

  int64_t write() {
    const TilePlace place = place_tile(emitter_, "block", 1, kernel_.extents[schedule::kColumn]);
    batch_ = place.batch;
    row_ = place.row_tile;
    lane_ = emitter_.declare_index(fmt::format("thread % {}", lanes_), lanes_);
    team_ = emitter_.declare_index(fmt::format("thread / {}", lanes_), teams_);

    // A cache is mostly older than the previous kernel, so it can start its way from memory now.
    emitter_.open("");
    emitter_.prefetch(reads_of(keys_of_round(0)));
    emitter_.close();
    source_.line("await_inputs();");

    query_ = share_of_row({kernel_.left, schedule::kRow, schedule::kDepth}, row_, kNoExpr);
    emitter_.start_loads(query_);
    source_.line("float peak = MINUS_INFINITY;");
    source_.line("float total = 0.0f;");
    for (int64_t i = 0; i < ceil_div(kernel_.extents[schedule::kColumn], int64_t{lanes_} * vector_) * vector_;
         ++i) {
      sums_.push_back({source_.new_name('a'), DType::Float32, ir::ReduceOp::Sum});
      source_.line("float {} = 0.0f;", sums_.back().name);
    }
    attend(
        keys_of_round(emitter_.open_loop(ceil_div(kernel_.extents[schedule::kKey], teams_ * keys_at_once_))));
    emitter_.close();
    merge_teams();
    return place.count;
  }

 private:
  struct Key {
    ExprId keep;
    ExprId bias;
    std::vector<ExprId> key;
    std::vector<ExprId> values;
  };

  /// This lane's elements of one row of an operand.
  std::vector<ExprId> share_of_row(const MatrixOperand& operand, const Index& row, ExprId mask) {
    std::vector<ExprId> share;
    for (int64_t first = 0; first < kernel_.extents[operand.inner]; first += int64_t{lanes_} * vector_) {
      const std::vector<ExprId> part =
          operand_elements(emitter_, operand, batch_, row, lane_ * vector_ + first, vector_, mask);
      share.insert(share.end(), part.begin(), part.end());
    }
    return share;
  }

  std::vector<Key> keys_of_round(const Index& round) {
    const ExprId masked = body_.literal(DType::Float32, lowest_value(DType::Float32));
    std::vector<Key> keys;
    for (int64_t i = 0; i < keys_at_once_; ++i) {
      const Emitter::Guarded key =
          emitter_.clamp((round * keys_at_once_ + i) * teams_ + team_, kernel_.extents[schedule::kKey]);
      schedule::Substitution point =
          emitter_.at({{schedule::kBatch, batch_}, {schedule::kRow, row_}, {schedule::kKey, key.index}});
      ExprId bias = point(kernel_.bias);
      if (key.valid != kNoExpr) bias = body_.apply(ir::ElementOp::Select, key.valid, bias, masked);
      const ExprId matters = body_.apply(ir::ElementOp::Ne, bias, masked);
      keys.push_back({point(kernel_.keep), bias,
                      share_of_row({kernel_.right, schedule::kKey, schedule::kDepth}, key.index, matters),
                      share_of_row({kernel_.values, schedule::kKey, schedule::kColumn}, key.index, matters)});
    }
    return keys;
  }

  static std::vector<ExprId> reads_of(const std::vector<Key>& keys) {
    std::vector<ExprId> reads;
    for (const Key& key : keys) {
      reads.insert(reads.end(), key.key.begin(), key.key.end());
      reads.insert(reads.end(), key.values.begin(), key.values.end());
    }
    return reads;
  }

  void attend(const std::vector<Key>& keys) {
    emitter_.start_loads(reads_of(keys));
    std::vector<Partial> scores;
    for (const Key& key : keys) {
      ExprId dot = body_.literal(DType::Float32, 0);
      for (std::size_t i = 0; i < query_.size(); ++i) {
        const ExprId product = body_.apply(ir::ElementOp::Mul, body_.cast(query_[i], DType::Float32),
                                           body_.cast(key.key[i], DType::Float32));
        dot = i == 0 ? product : body_.apply(ir::ElementOp::Add, dot, product);
      }
      scores.push_back({source_.new_name('a'), DType::Float32, ir::ReduceOp::Sum});
      source_.line("float {} = {};", scores.back().name, emitter_.value(dot));
    }
    combine_lanes(emitter_, {threads_, lanes_, 1}, scores);

    source_.line("const float old_peak = peak;");
    for (std::size_t k = 0; k < keys.size(); ++k) {
      const std::string keep = emitter_.value(keys[k].keep);
      const std::string bias = emitter_.value(keys[k].bias);
      source_.line("{0} = ({1} ? {0} * {2} : 0.0f) + {3};", scores[k].name, keep,
                   literal_text(DType::Float32, kernel_.attention.scale), bias);
      source_.line("peak = op_max(peak, {});", scores[k].name);
    }
    rescale();
    for (std::size_t k = 0; k < keys.size(); ++k) {
      source_.line("{0} = softmax_exp({0} - shift);", scores[k].name);
      source_.line("total += {};", scores[k].name);
      emitter_.evaluate(keys[k].values);
      for (std::size_t i = 0; i < sums_.size(); ++i) {
        source_.line("{} += {} * {};", sums_[i].name, scores[k].name, emitter_.value(keys[k].values[i]));
      }
    }
  }

  /// Moves the running sums from `old_peak` to `peak`.
  void rescale() {
    source_.line("const float shift = peak == MINUS_INFINITY ? 0.0f : peak;");
    source_.line("const float decay = softmax_exp(old_peak - shift);");
    source_.line("total *= decay;");
    for (const Partial& sum : sums_) source_.line("{} *= decay;", sum.name);
  }

  void merge_teams() {
    const LaneSet teams{threads_, teams_, lanes_};
    source_.line("const float old_peak = peak;");
    combine_lanes(emitter_, teams, std::array{Partial{"peak", DType::Float32, ir::ReduceOp::Max}});
    rescale();
    sums_.push_back({"total", DType::Float32, ir::ReduceOp::Sum});
    sum_across(teams);
  }

  /// Subgroups sum by shuffles. Their subtotals then meet in shared memory, one thread to a column.
  void sum_across(const LaneSet& teams) {
    const int subgroup = emitter_.context().device.subgroup_size;
    const int subgroups = threads_ / subgroup;
    const int64_t columns = kernel_.extents[schedule::kColumn];
    const int64_t pitch = static_cast<int64_t>(sums_.size() - 1) * lanes_ + 1;
    combine_lanes(emitter_, {threads_, subgroup / lanes_, teams.stride}, sums_);
    const std::string array = source_.new_shared_array("float", 4, subgroups * pitch);
    source_.open(fmt::format("if (thread % {} < {})", subgroup, lanes_));
    source_.line("const int first = thread / {} * {};", subgroup, pitch);
    for (int i = 0; i + 1 < sums_.size(); ++i) {
      source_.line("{}[first + thread % {} * {} + {}] = {};", array, lanes_, vector_,
                   i / vector_ * lanes_ * vector_ + i % vector_, sums_[i].name);
    }
    source_.line("if (thread % {} == 0) {}[first + {}] = total;", lanes_, array, pitch - 1);
    source_.close();
    source_.line("sync_workgroup();");

    emitter_.open(fmt::format("for (int column = thread; column < {}; column += {})", columns, threads_));
    source_.line("float sum = 0.0f;");
    source_.line("total = 0.0f;");
    source_.open(fmt::format("UNROLL for (int part = 0; part < {}; ++part)", subgroups));
    source_.line("sum += {}[part * {} + column];", array, pitch);
    source_.line("total += {}[part * {} + {}];", array, pitch, pitch - 1);
    source_.close();
    source_.line("sum = {}sum / total;", kernel_.attention.zero_masked_rows ? "total == 0.0f ? 0.0f : " : "");
    const Index column = emitter_.declare_index("column", columns);
    emitter_.store(
        emitter_.stores_at({{schedule::kBatch, batch_}, {schedule::kRow, row_}, {schedule::kColumn, column}},
                           emitter_.named(DType::Float32, "sum")));
    emitter_.close();
  }

  Emitter& emitter_;
  Source& source_;
  schedule::Body& body_;
  const schedule::Kernel& kernel_;
  int threads_;
  int vector_;
  int lanes_;
  int teams_;
  int64_t keys_at_once_;
  Index batch_;
  Index row_;
  Index lane_;
  Index team_;
  std::vector<ExprId> query_;
  std::vector<Partial> sums_;
};

}  // namespace

int64_t write_query_attention(Emitter& emitter, int threads) {
  return QueryAttentionWriter(emitter, threads).write();
}

}  // namespace ingot::codegen
