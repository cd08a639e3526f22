#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "gpu/writers/attention.h"
#include "gpu/writers/lanes.h"
#include "gpu/writers/tiles.h"

namespace ingot::gpu {
namespace {

/// How the lanes of a team share a row of the queries, keys or values.
struct TeamShape {
  TeamShape(const schedule::Kernel& kernel, int subgroup_size)
      : vector(static_cast<int>(16 / size_of(kernel.body[kernel.as<schedule::Attention>().keys].dtype))),
        vectors(ceil_div(std::max(kernel.extents[kDepth], kernel.extents[kColumn]), vector)),
        lanes(std::min(static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(vectors))), subgroup_size)),
        sums(static_cast<int>(ceil_div(kernel.extents[kColumn], int64_t{lanes} * vector)) * vector) {}

  /// In floats, of a subgroup's subtotals for one query: its columns, and the total of its weights.
  int subtotal_pitch() const { return sums * lanes + 1; }

  int vector;
  int64_t vectors;
  int lanes;
  /// Of each lane.
  int sums;
};

/// A few neighbouring threads form a team, which splits the head dim among its lanes and takes every so many
/// keys. Each team keeps a running softmax of its own, and the teams are merged at the end.
class QueryAttentionWriter {
 public:
  /// The workgroup takes `heads` consecutive batches.
  QueryAttentionWriter(Emitter& emitter, int threads, int heads)
      : emitter_(emitter),
        code_(emitter.code()),
        body_(emitter.body()),
        kernel_(emitter.kernel()),
        attention_(kernel_.as<schedule::Attention>()),
        subgroup_(emitter.context().device().subgroup_size),
        shape_(kernel_, subgroup_),
        threads_(threads),
        teams_(threads / shape_.lanes),
        heads_(heads) {
    const int64_t per_lane = ceil_div(shape_.vectors, shape_.lanes);
    keys_at_once_ = std::clamp<int64_t>((threads > 512 || heads > 2 ? 4 : 8) / per_lane, 1, 8);
    keys_at_once_ = std::min(keys_at_once_, ceil_div(kernel_.extents[kKey].typical(), teams_));
  }

  Size write() {
    const Size workgroups = place_thread();
    // A cache is mostly older than the previous kernel, so it can start its way from memory now.
    code_.scope([&] { emitter_.prefetch(reads_of(keys_at(heads_.front(), positions_of_round(0)))); });

    for (Head& head : heads_) start(head);
    const Size rounds = ceil_div(kernel_.extents[kKey], teams_ * keys_at_once_);
    const bool may_skip = rounds.highest() > 1;
    emitter_.loop(rounds, [&](const Index& round) { attend_to_round(round, may_skip); });
    merge_teams();
    return workgroups;
  }

 private:
  /// One query, and its running softmax.
  struct Head {
    Index batch;
    std::vector<ExprId> query;
    Value peak;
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

  Size place_thread() {
    const auto heads = static_cast<int64_t>(heads_.size());
    const Size groups = kernel_.extents[kBatch] / heads;
    const Value rows = code_.size(kernel_.extents[kRow]);
    row_ = emitter_.declare_index(emitter_.workgroup() % rows, kernel_.extents[kRow]);
    first_batch_ = emitter_.declare_index(emitter_.workgroup() / rows, groups) * heads;
    for (int64_t i = 0; i < heads; ++i) heads_[i].batch = first_batch_ + i;
    lane_ = emitter_.declare_index(code_.thread() % shape_.lanes, shape_.lanes);
    team_ = emitter_.declare_index(code_.thread() / shape_.lanes, teams_);
    return groups * kernel_.extents[kRow];
  }

  Partial declare_sum(std::string_view name, Value first) {
    return {code_.variable(name, first), DType::Float32, ir::ReduceOp::Sum};
  }

  void start(Head& head) {
    head.query = share_of_row({attention_.queries, kRow, kDepth}, head, row_, kNoExpr);
    emitter_.start_loads(head.query);
    head.peak = code_.variable("peak", minus_infinity(code_));
    for (int i = 0; i <= shape_.sums; ++i) head.sums.push_back(declare_sum("sum", code_.real(0)));
  }

  /// This lane's elements of one row of an operand.
  std::vector<ExprId> share_of_row(const MatrixOperand& operand, const Head& head, const Index& row,
                                   ExprId mask) {
    std::vector<ExprId> share;
    for (int64_t first = 0; first < kernel_.extents[operand.inner];
         first += int64_t{shape_.lanes} * shape_.vector) {
      const std::vector<ExprId> part = operand_elements(emitter_, operand, head.batch, row,
                                                        lane_ * shape_.vector + first, shape_.vector, mask);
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

  std::vector<Key> keys_at(const Head& head, const std::vector<Emitter::Guarded>& positions) {
    const ExprId masked = body_.literal(DType::Float32, lowest_value(DType::Float32));
    std::vector<Key> keys;
    for (const Emitter::Guarded& key : positions) {
      schedule::Substitution point = emitter_.at({{kBatch, head.batch}, {kRow, row_}, {kKey, key.index}});
      ExprId bias = point(attention_.bias);
      if (key.valid != kNoExpr) bias = body_.apply(ir::ElementOp::Select, key.valid, bias, masked);
      const ExprId matters = body_.apply(ir::ElementOp::Ne, bias, masked);
      keys.push_back({point(attention_.keep), bias, matters,
                      share_of_row({attention_.keys, kKey, kDepth}, head, key.index, matters),
                      share_of_row({attention_.values, kKey, kColumn}, head, key.index, matters)});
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
    const Partial vote{code_.variable("any", emitter_.value(any)), DType::Bool, ir::ReduceOp::Max};
    combine_lanes(emitter_, {threads_, subgroup_ / shape_.lanes, shape_.lanes}, {&vote, 1});
    code_.when(code_.make(Op::Not, {vote.variable}), [&] { code_.emit(Op::Continue); });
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
      scores.push_back(declare_sum("product", emitter_.value(dot)));
    }
    combine_lanes(emitter_, {threads_, shape_.lanes, 1}, scores);
    return scores;
  }

  void attend(const Head& head, const std::vector<Key>& keys, const std::vector<Partial>& products) {
    const Value old_peak = code_.let("old_peak", head.peak);
    std::vector<Value> scores;
    for (std::size_t k = 0; k < keys.size(); ++k) {
      scores.push_back(
          code_.let("score", score_of(emitter_, products[k].variable, keys[k].keep, keys[k].bias)));
      code_.assign(head.peak, maximum(code_, head.peak, scores[k]));
    }
    const Value shift = rescale(head, old_peak);
    for (std::size_t k = 0; k < keys.size(); ++k) {
      const Value weight = code_.let("weight", weight_of(code_, scores[k], shift));
      head.sums.back().fold_in(code_, weight);
      const std::vector<Value> values = emitter_.values(keys[k].values);
      for (std::size_t i = 0; i < values.size(); ++i) head.sums[i].fold_in(code_, weight * values[i]);
    }
  }

  /// Moves the running sums from `old_peak` to the head's peak, and returns what to subtract from scores.
  Value rescale(const Head& head, Value old_peak) {
    const Value shift = shift_for(code_, head.peak);
    const Value decay = code_.let("decay", weight_of(code_, old_peak, shift));
    for (const Partial& sum : head.sums) code_.assign(sum.variable, sum.variable * decay);
    return shift;
  }

  void merge_teams() {
    std::vector<Value> old_peaks;
    std::vector<Partial> peaks;
    for (const Head& head : heads_) {
      old_peaks.push_back(code_.let("old_peak", head.peak));
      peaks.push_back({head.peak, DType::Float32, ir::ReduceOp::Max});
    }
    combine_lanes(emitter_, {threads_, teams_, shape_.lanes}, peaks);
    for (std::size_t i = 0; i < heads_.size(); ++i) rescale(heads_[i], old_peaks[i]);
    const Value subtotals = share_subtotals();
    code_.loop(code_.thread(), std::ssize(heads_) * int64_t{kernel_.extents[kColumn]}, threads_,
               [&](Value item) { finish(subtotals, item); });
  }

  /// Subgroups sum by shuffles, and leave their subtotals in shared memory.
  Value share_subtotals() {
    const int subgroups = threads_ / subgroup_;
    const int pitch = shape_.subtotal_pitch();
    for (const Head& head : heads_)
      combine_lanes(emitter_, {threads_, subgroup_ / shape_.lanes, shape_.lanes}, head.sums);
    const Value subtotals =
        code_.shared_array("subtotals", Type::Float, std::ssize(heads_) * subgroups * pitch);
    const Value lane = code_.thread() % shape_.lanes;
    for (int head = 0; head < heads_.size(); ++head) {
      code_.when(code_.thread() % subgroup_ < shape_.lanes, [&] {
        const Value first = code_.let("first", (code_.thread() / subgroup_ + head * subgroups) * pitch);
        for (int i = 0; i < shape_.sums; ++i) {
          const int column = i / shape_.vector * shape_.lanes * shape_.vector + i % shape_.vector;
          code_.assign(subtotals[first + lane * shape_.vector + column], heads_[head].sums[i].variable);
        }
        code_.when(lane == 0,
                   [&] { code_.assign(subtotals[first + (pitch - 1)], heads_[head].sums.back().variable); });
      });
    }
    code_.emit(Op::SyncWorkgroup);
    return subtotals;
  }

  /// Sums the subtotals of one column of one head, and stores the result.
  void finish(Value subtotals, Value item) {
    const int subgroups = threads_ / subgroup_;
    const int pitch = shape_.subtotal_pitch();
    const int64_t columns = kernel_.extents[kColumn];
    const Value head = code_.let("head", heads_.size() == 1 ? 0 : item / columns);
    const Value column = code_.let("column", item - head * columns);
    Value peak = heads_.front().peak;
    for (int other = 1; other < heads_.size(); ++other)
      peak = code_.select(head == other, heads_[other].peak, peak);
    const Partial sum = declare_sum("sum", code_.real(0));
    const Partial total = declare_sum("total", code_.real(0));
    code_.unrolled(subgroups, [&](Value part) {
      const Value first = (head * subgroups + part) * pitch;
      sum.fold_in(code_, subtotals[first + column]);
      total.fold_in(code_, subtotals[first + (pitch - 1)]);
    });
    if (!attention_.is_partial) {
      code_.assign(sum.variable, unless_all_masked(emitter_, total.variable, sum.variable / total.variable));
    }
    const Index batch =
        first_batch_ + (heads_.size() == 1 ? 0 : emitter_.declare_index(head, std::ssize(heads_)));
    const std::array results{emitter_.expr_for(DType::Float32, sum.variable),
                             emitter_.expr_for(DType::Float32, code_.let("peak", peak)),
                             emitter_.expr_for(DType::Float32, total.variable)};
    emitter_.store(emitter_.stores_at(
        {{kBatch, batch}, {kRow, row_}, {kColumn, emitter_.declare_index(column, columns)}}, results));
  }

  Emitter& emitter_;
  Builder& code_;
  schedule::Body& body_;
  const schedule::Kernel& kernel_;
  const schedule::Attention& attention_;
  int subgroup_;
  TeamShape shape_;
  int threads_;
  int teams_;
  std::vector<Head> heads_;
  int64_t keys_at_once_;
  Index first_batch_;
  Index row_;
  Index lane_;
  Index team_;
};

/// How many consecutive batches, up to four, read the same keys.
int heads_per_key(const schedule::Kernel& kernel) {
  for (const int heads : {4, 3, 2}) {
    if (!is_multiple(kernel.extents[kBatch], heads)) continue;
    schedule::Body body;
    const auto key_of = [&](int head) {
      const Index batch = Index::variable(kBatch, kernel.extents[kBatch] / heads) * heads + head;
      return schedule::Substitution(kernel.body, body)
          .bind(kBatch, batch)(kernel.as<schedule::Attention>().keys);
    };
    if (key_of(0) == key_of(heads - 1)) return heads;
  }
  return 1;
}

}  // namespace

std::vector<Variant> query_attention_variants(const Context& context, const schedule::Kernel& kernel) {
  const Capabilities& device = context.device();
  const TeamShape shape(kernel, device.subgroup_size);
  std::vector<Variant> variants;
  const auto add = [&](int threads, int heads) {
    // A subgroup leaves its subtotals and its teams' peaks in shared memory, in arrays of whole chunks.
    const int64_t floats = int64_t{shape.subtotal_pitch() + shape.lanes} * threads / device.subgroup_size + 8;
    if (threads > device.max_workgroup_size || 4 * floats * heads > device.shared_memory_bytes) return;
    const std::string sharing = heads > 1 ? fmt::format(", {} heads", heads) : "";
    variants.push_back(
        {fmt::format("query attention, {} threads{}", threads, sharing), {threads}, [=](Emitter& emitter) {
           return QueryAttentionWriter(emitter, threads, heads).write();
         }});
  };
  // Sharing saves loads but leaves fewer workgroups, so it is for kernels that have many.
  const bool has_many = kernel.as<schedule::Attention>().is_partial ||
                        kernel.extents[kBatch].typical() > device.processor_count;
  if (const int heads = heads_per_key(kernel); has_many && heads > 1) {
    for (const int threads : {256, 128}) add(threads, heads);
    if (heads == 4) add(256, 2);
  }
  for (const int threads : has_many ? std::vector{256, 128, 512} : std::vector{512, 256, 1024, 128})
    add(threads, 1);
  for (int threads = 64; variants.empty() && threads >= device.subgroup_size; threads /= 2) add(threads, 1);
  return variants;
}

}  // namespace ingot::gpu
