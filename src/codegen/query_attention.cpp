#include <algorithm>
#include <bit>

#include "codegen/kernels.h"
#include "codegen/lanes.h"
#include "codegen/scalar_text.h"
#include "codegen/tiles.h"

namespace ingot::codegen {
namespace {

using schedule::kBatch;
using schedule::kColumn;
using schedule::kDepth;
using schedule::kKey;
using schedule::kRow;

/// A few neighbouring threads form a team, which splits the head dim among its lanes and takes every so many
/// keys. Each team keeps a running softmax of its own, and the teams are merged at the end.
class QueryAttentionWriter {
 public:
  /// The workgroup takes `heads` consecutive batches.
  QueryAttentionWriter(Emitter& emitter, int threads, int heads)
      : emitter_(emitter),
        source_(emitter.source()),
        body_(emitter.body()),
        kernel_(emitter.kernel()),
        threads_(threads),
        heads_(heads) {
    vector_ = static_cast<int>(16 / size_of(kernel_.body[kernel_.right].dtype));
    const auto vectors = static_cast<std::uint64_t>(
        ceil_div(std::max(kernel_.extents[kDepth], kernel_.extents[kColumn]), vector_));
    lanes_ = std::min(static_cast<int>(std::bit_ceil(vectors)), emitter.context().device.subgroup_size);
    teams_ = threads / lanes_;
    const int64_t per_lane = ceil_div(static_cast<int64_t>(vectors), lanes_);
    keys_at_once_ = std::clamp<int64_t>((threads > 512 || heads > 2 ? 4 : 8) / per_lane, 1, 8);
    if (!emitter.context().varies(kernel_, kKey))
      keys_at_once_ = std::min(keys_at_once_, ceil_div(kernel_.extents[kKey], teams_));
  }

  int64_t write() {
    const int64_t workgroups = place_thread();
    // A cache is mostly older than the previous kernel, so it can start its way from memory now.
    emitter_.open("");
    emitter_.prefetch(reads_of(keys_of_round(heads_.front(), 0)));
    emitter_.close();
    source_.line("await_inputs();");

    for (Head& head : heads_) start(head);
    const int64_t rounds = ceil_div(kernel_.extents[kKey], teams_ * keys_at_once_);
    attend_to_round(emitter_.open_loop(rounds), rounds > 1 || emitter_.context().varies(kernel_, kKey));
    emitter_.close();
    merge_teams();
    return workgroups;
  }

 private:
  /// One query, and the names of its running softmax.
  struct Head {
    Index batch;
    std::vector<ExprId> query;
    std::string peak;
    /// One for each of the lane's columns, and last the total of the weights.
    std::vector<Partial> sums;
  };
  struct Key {
    ExprId keep;
    ExprId bias;
    ExprId matters;
    std::vector<ExprId> key;
    std::vector<ExprId> values;
  };

  int64_t place_thread() {
    const auto heads = static_cast<int64_t>(heads_.size());
    const int64_t groups = kernel_.extents[kBatch] / heads;
    const std::string rows = source_.number(kernel_.extents[kRow]);
    row_ = emitter_.declare_index(fmt::format("modulo(block, {})", rows), kernel_.extents[kRow]);
    first_batch_ = emitter_.declare_index(fmt::format("quotient(block, {})", rows), groups) * heads;
    for (int64_t i = 0; i < heads; ++i) heads_[i].batch = first_batch_ + i;
    lane_ = emitter_.declare_index(fmt::format("thread % {}", lanes_), lanes_);
    team_ = emitter_.declare_index(fmt::format("thread / {}", lanes_), teams_);
    return groups * kernel_.extents[kRow];
  }

  Partial declare_sum(const std::string& value) {
    Partial sum{source_.new_name('a'), DType::Float32, ir::ReduceOp::Sum};
    source_.line("float {} = {};", sum.name, value);
    return sum;
  }

  void start(Head& head) {
    head.query = share_of_row({kernel_.left, kRow, kDepth}, head, row_, kNoExpr);
    emitter_.start_loads(head.query);
    head.peak = source_.new_name('a');
    source_.line("float {} = MINUS_INFINITY;", head.peak);
    const int64_t columns = ceil_div(kernel_.extents[kColumn], int64_t{lanes_} * vector_) * vector_;
    for (int64_t i = 0; i <= columns; ++i) head.sums.push_back(declare_sum("0.0f"));
  }

  /// This lane's elements of one row of an operand.
  std::vector<ExprId> share_of_row(const MatrixOperand& operand, const Head& head, const Index& row,
                                   ExprId mask) {
    std::vector<ExprId> share;
    for (int64_t first = 0; first < kernel_.extents[operand.inner]; first += int64_t{lanes_} * vector_) {
      const std::vector<ExprId> part =
          operand_elements(emitter_, operand, head.batch, row, lane_ * vector_ + first, vector_, mask);
      share.insert(share.end(), part.begin(), part.end());
    }
    return share;
  }

  std::vector<Emitter::Guarded> positions_of_round(const Index& round) {
    std::vector<Emitter::Guarded> positions;
    for (int64_t i = 0; i < keys_at_once_; ++i)
      positions.push_back(
          emitter_.clamp((round * keys_at_once_ + i) * teams_ + team_, kernel_.extents[kKey]));
    return positions;
  }

  std::vector<Key> keys_of_round(const Head& head, const Index& round) {
    return keys_at(head, positions_of_round(round));
  }

  std::vector<Key> keys_at(const Head& head, const std::vector<Emitter::Guarded>& positions) {
    const ExprId masked = body_.literal(DType::Float32, lowest_value(DType::Float32));
    std::vector<Key> keys;
    for (const Emitter::Guarded& key : positions) {
      schedule::Substitution point = emitter_.at({{kBatch, head.batch}, {kRow, row_}, {kKey, key.index}});
      ExprId bias = point(kernel_.bias);
      if (key.valid != kNoExpr) bias = body_.apply(ir::ElementOp::Select, key.valid, bias, masked);
      const ExprId matters = body_.apply(ir::ElementOp::Ne, bias, masked);
      keys.push_back({point(kernel_.keep), bias, matters,
                      share_of_row({kernel_.right, kKey, kDepth}, head, key.index, matters),
                      share_of_row({kernel_.values, kKey, kColumn}, head, key.index, matters)});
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

  /// Heads with the same keys and mask ask for the same expressions, which are then loaded once.
  void attend_to_round(const Index& round, bool may_skip) {
    const std::vector<Emitter::Guarded> positions = positions_of_round(round);
    std::vector<std::vector<Key>> keys;
    for (const Head& head : heads_)
      emitter_.start_loads(reads_of(keys.emplace_back(keys_at(head, positions))));
    if (may_skip) skip_if_masked(keys);
    std::vector<std::vector<Partial>> scores;
    for (std::size_t i = 0; i < heads_.size(); ++i) scores.push_back(products(heads_[i], keys[i]));
    for (std::size_t i = 0; i < heads_.size(); ++i) attend(heads_[i], keys[i], scores[i]);
  }

  /// A whole subgroup decides, because its lanes go on to exchange values.
  void skip_if_masked(const std::vector<std::vector<Key>>& keys) {
    ExprId any = body_.literal(DType::Bool, false);
    for (const std::vector<Key>& of_head : keys) {
      for (const Key& key : of_head) any = body_.apply(ir::ElementOp::Or, any, key.matters);
    }
    const Partial vote{source_.new_name('a'), DType::Bool, ir::ReduceOp::Max};
    source_.line("bool {} = {};", vote.name, emitter_.value(any));
    combine_lanes(emitter_, {threads_, emitter_.context().device.subgroup_size / lanes_, lanes_}, {&vote, 1});
    source_.line("if (!{}) continue;", vote.name);
  }

  std::vector<Partial> products(const Head& head, const std::vector<Key>& keys) {
    std::vector<Partial> scores;
    for (const Key& key : keys) {
      ExprId dot = kNoExpr;
      for (std::size_t i = 0; i < head.query.size(); ++i) {
        const ExprId product = body_.apply(ir::ElementOp::Mul, body_.cast(head.query[i], DType::Float32),
                                           body_.cast(key.key[i], DType::Float32));
        dot = i == 0 ? product : body_.apply(ir::ElementOp::Add, dot, product);
      }
      scores.push_back(declare_sum(emitter_.value(dot)));
    }
    combine_lanes(emitter_, {threads_, lanes_, 1}, scores);
    return scores;
  }

  void attend(const Head& head, const std::vector<Key>& keys, const std::vector<Partial>& scores) {
    const std::string old_peak = remember_peak(head);
    for (std::size_t k = 0; k < keys.size(); ++k) {
      const std::string keep = emitter_.value(keys[k].keep);
      const std::string bias = emitter_.value(keys[k].bias);
      source_.line("{0} = ({1} ? {0} * {2} : 0.0f) + {3};", scores[k].name, keep,
                   literal_text(DType::Float32, kernel_.attention.scale), bias);
      source_.line("{0} = op_max({0}, {1});", head.peak, scores[k].name);
    }
    const std::string shift = rescale(head, old_peak);
    for (std::size_t k = 0; k < keys.size(); ++k) {
      source_.line("{0} = softmax_exp({0} - {1});", scores[k].name, shift);
      source_.line("{} += {};", head.sums.back().name, scores[k].name);
      emitter_.evaluate(keys[k].values);
      for (std::size_t i = 0; i < keys[k].values.size(); ++i)
        source_.line("{} += {} * {};", head.sums[i].name, scores[k].name, emitter_.value(keys[k].values[i]));
    }
  }

  std::string remember_peak(const Head& head) {
    std::string name = source_.new_name('t');
    source_.line("const float {} = {};", name, head.peak);
    return name;
  }

  /// Moves the running sums from `old_peak` to the head's peak, and returns what to subtract from scores.
  std::string rescale(const Head& head, const std::string& old_peak) {
    std::string shift = source_.new_name('t');
    const std::string decay = source_.new_name('t');
    source_.line("const float {0} = {1} == MINUS_INFINITY ? 0.0f : {1};", shift, head.peak);
    source_.line("const float {} = softmax_exp({} - {});", decay, old_peak, shift);
    for (const Partial& sum : head.sums) source_.line("{} *= {};", sum.name, decay);
    return shift;
  }

  void merge_teams() {
    std::vector<std::string> old_peaks;
    std::vector<Partial> peaks;
    for (const Head& head : heads_) {
      old_peaks.push_back(remember_peak(head));
      peaks.push_back({head.peak, DType::Float32, ir::ReduceOp::Max});
    }
    combine_lanes(emitter_, {threads_, teams_, lanes_}, peaks);
    for (std::size_t i = 0; i < heads_.size(); ++i) rescale(heads_[i], old_peaks[i]);
    sum_across_teams();
  }

  /// Subgroups sum by shuffles. Their subtotals then meet in shared memory, one thread to a column.
  void sum_across_teams() {
    const int subgroup = emitter_.context().device.subgroup_size;
    const int subgroups = threads_ / subgroup;
    const auto heads = static_cast<int64_t>(heads_.size());
    const int64_t columns = kernel_.extents[kColumn];
    const auto sums = static_cast<int>(heads_.front().sums.size() - 1);
    const int pitch = sums * lanes_ + 1;
    for (const Head& head : heads_) combine_lanes(emitter_, {threads_, subgroup / lanes_, lanes_}, head.sums);
    const std::string array = source_.new_shared_array("float", 4, heads * subgroups * pitch);
    for (int64_t head = 0; head < heads; ++head) {
      source_.open(fmt::format("if (thread % {} < {})", subgroup, lanes_));
      source_.line("const int first = ({} + thread / {}) * {};", head * subgroups, subgroup, pitch);
      for (int i = 0; i < sums; ++i) {
        source_.line("{}[first + thread % {} * {} + {}] = {};", array, lanes_, vector_,
                     i / vector_ * lanes_ * vector_ + i % vector_, heads_[head].sums[i].name);
      }
      source_.line("if (thread % {} == 0) {}[first + {}] = {};", lanes_, array, pitch - 1,
                   heads_[head].sums.back().name);
      source_.close();
    }
    source_.line("sync_workgroup();");

    emitter_.open(fmt::format("for (int item = thread; item < {}; item += {})", heads * columns, threads_));
    source_.line("const int head = {};", heads == 1 ? "0" : fmt::format("item / {}", columns));
    source_.line("const int column = item - head * {};", columns);
    source_.line("float peak = {};", heads_.front().peak);
    for (int64_t head = 1; head < heads; ++head)
      source_.line("if (head == {}) peak = {};", head, heads_[head].peak);
    source_.line("float sum = 0.0f;");
    source_.line("float total = 0.0f;");
    source_.open(fmt::format("UNROLL for (int part = 0; part < {}; ++part)", subgroups));
    source_.line("sum += {}[(head * {} + part) * {} + column];", array, subgroups, pitch);
    source_.line("total += {}[(head * {} + part) * {} + {}];", array, subgroups, pitch, pitch - 1);
    source_.close();
    store_results();
    emitter_.close();
  }

  void store_results() {
    if (!kernel_.is_partial)
      source_.line("sum = {}sum / total;",
                   kernel_.attention.zero_masked_rows ? "total == 0.0f ? 0.0f : " : "");
    const Index head = heads_.size() == 1 ? 0 : emitter_.declare_index("head", std::ssize(heads_));
    const Index column = emitter_.declare_index("column", kernel_.extents[kColumn]);
    const std::array results{emitter_.named(DType::Float32, "sum"), emitter_.named(DType::Float32, "peak"),
                             emitter_.named(DType::Float32, "total")};
    emitter_.store(
        emitter_.stores_at({{kBatch, first_batch_ + head}, {kRow, row_}, {kColumn, column}}, results));
  }

  Emitter& emitter_;
  Source& source_;
  schedule::Body& body_;
  const schedule::Kernel& kernel_;
  int threads_;
  std::vector<Head> heads_;
  int vector_;
  int lanes_;
  int teams_;
  int64_t keys_at_once_;
  Index first_batch_;
  Index row_;
  Index lane_;
  Index team_;
};

/// How many consecutive batches, up to four, read the same keys.
int heads_per_key(const schedule::Kernel& kernel) {
  for (const int heads : {4, 3, 2}) {
    if (kernel.extents[kBatch] % heads != 0) continue;
    schedule::Body body;
    const auto key_of = [&](int head) {
      const Index batch = Index::variable(kBatch, kernel.extents[kBatch] / heads) * heads + head;
      return schedule::Substitution(kernel.body, body).bind(kBatch, batch)(kernel.right);
    };
    if (key_of(0) == key_of(heads - 1)) return heads;
  }
  return 1;
}

}  // namespace

std::vector<Variant> query_attention_variants(const Context& context, const schedule::Kernel& kernel) {
  const Capabilities& device = context.device;
  const int64_t subtotal_bytes = (round_up(kernel.extents[kColumn], 64) * 2 + 64) * int64_t{sizeof(float)};
  std::vector<Variant> variants;
  const auto add = [&](int threads, int heads) {
    const bool fits = subtotal_bytes * heads * threads / device.subgroup_size <= device.shared_memory_bytes;
    if (threads > device.max_workgroup_size || (!fits && (threads > 128 || heads > 1))) return;
    const std::string sharing = heads > 1 ? fmt::format(", {} heads", heads) : "";
    variants.push_back(
        {fmt::format("query attention, {} threads{}", threads, sharing), threads,
         [=](Emitter& emitter) { return QueryAttentionWriter(emitter, threads, heads).write(); }});
  };
  // Sharing saves loads but leaves fewer workgroups, so it is for kernels that have many.
  const bool has_many = kernel.is_partial || context.typical(kernel, kBatch) > device.processor_count;
  if (const int heads = heads_per_key(kernel); has_many && heads > 1) {
    for (const int threads : {256, 128}) add(threads, heads);
    if (heads == 4) add(256, 2);
  }
  for (const int threads : has_many ? std::vector{256, 128, 512} : std::vector{512, 256, 1024, 128})
    add(threads, 1);
  return variants;
}

}  // namespace ingot::codegen
