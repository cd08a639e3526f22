#include "gpu/writers/rows.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "gpu/writers/lanes.h"

namespace ingot::gpu {
namespace {

using schedule::Expr;
using schedule::Store;
using schedule::Substitution;

/// Narrow integers wrap once, at the end. That gives the same, and NVRTC 13.0 crashes on some chains of
/// wraps.
DType dtype_of_partials(DType dtype) { return register_type(dtype) == Type::Int ? DType::Int32 : dtype; }

/// Writes a Map or a Reduce. When a thread's share of a row is short, the column loop is unrolled: the row is
/// then read once however many reductions follow each other, and its weights are on their way before the
/// previous kernel has finished.
class RowWriter {
 public:
  RowWriter(Emitter& emitter, const RowTiling& tiling)
      : emitter_(emitter),
        code_(emitter.code()),
        kernel_(emitter.kernel()),
        tiling_(tiling),
        vectors_(kernel_.extents[kColumn] / tiling.columns),
        steps_(ceil_div(vectors_, tiling.lanes)) {
    find_phases();
  }

  Size write() {
    const Size workgroups = place_thread();
    reserve_totals();
    if (is_unrolled()) slices_ = column_slices(0, steps_.highest());
    const std::vector<Store> row_stores = stores_per_row();
    std::vector<ExprId> roots = roots_of(row_stores);
    if (is_unrolled()) {
      for (int phase = 0; phase < phases_; ++phase) {
        for (const Contribution& contribution : contributions(slices_, phase))
          roots.push_back(contribution.value);
      }
      for (const ExprId root : roots_of(stores_per_column(slices_))) roots.push_back(root);
    }
    emitter_.start_early_loads(roots);
    emitter_.start_loads(roots);

    for (int phase = 0; phase < phases_; ++phase) reduce(phase);
    if (has_column_stores()) for_columns([&](Slices& slices) { emitter_.store(stores_per_column(slices)); });
    code_.when(tiling_.lanes > 1 ? emitter_.index(lane_) == 0 : true, [&] { emitter_.store(row_stores); });
    return workgroups;
  }

 private:
  /// A Reduce of the kernel, for one of the thread's rows. Rows that share a reduction share one of these.
  struct Total {
    Partial partial;
    ExprId reduction;
    int row;
    int phase;
  };
  /// One element that the thread handles.
  struct Slice {
    int row;
    Substitution point;
    ExprId valid;
  };
  using Slices = std::deque<Slice>;
  struct Contribution {
    const Total* total;
    ExprId value;
    ExprId valid;
  };

  bool depends_on(ExprId id, schedule::Variable variable) const {
    return (kernel_.body.variables(id) >> variable & 1U) != 0;
  }
  bool is_per_column(const Store& store) const {
    return (kernel_.body.variables(store.index) >> kColumn & 1U) != 0;
  }
  bool has_column_stores() const {
    return std::any_of(kernel_.stores.begin(), kernel_.stores.end(),
                       [&](const Store& store) { return is_per_column(store); });
  }

  bool is_unrolled() const {
    constexpr int64_t kMaxElements = 256;
    constexpr int64_t kMaxSteps = 49;
    const int64_t most_steps = tiling_.lanes == 1 ? kMaxSteps : 16;
    return steps_.highest() <= most_steps &&
           steps_.highest() * tiling_.columns * tiling_.rows_of_thread() <= kMaxElements;
  }

  /// A reduction's phase is the number of reductions that must finish, one after another, before it starts.
  void find_phases() {
    std::vector<int> after(kernel_.body.size());
    for (ExprId id = 0; id < kernel_.body.size(); ++id) {
      kernel_.body[id].for_each_dependency(
          [&](ExprId dependency) { after[id] = std::max(after[id], after[dependency]); });
      if (kernel_.body[id].kind != Expr::Kind::Reduce) continue;
      reductions_.emplace_back(id, after[id]++);
      phases_ = std::max(phases_, after[id]);
    }
  }

  Size place_thread() {
    const int sets = tiling_.threads / tiling_.lanes;
    const Size groups = kernel_.extents[kRow] / tiling_.rows_of_thread();
    const Size workgroups = ceil_div(groups, sets);
    const Value thread = code_.thread();
    const Value set = tiling_.rows_adjacent ? thread % sets : thread / tiling_.lanes;
    const Value lane = tiling_.rows_adjacent ? thread / sets : thread % tiling_.lanes;
    if (tiling_.lanes > 1) lane_ = emitter_.declare_index(lane, tiling_.lanes);
    group_ =
        emitter_.clamp(emitter_.declare_index(emitter_.workgroup() * sets + set, workgroups * sets), groups);
    first_row_ = group_.index * tiling_.rows;
    if (const Strip& strip = tiling_.strip; strip.length > 1)
      first_row_ = first_row_ / strip.stride * (strip.stride * strip.length) + first_row_ % strip.stride;
    return workgroups;
  }

  void reserve_totals() {
    for (const auto& [id, phase] : reductions_) {
      const Expr& reduction = kernel_.body[id];
      ExprId stand_in = kNoExpr;
      for (int row = 0; row < tiling_.rows_of_thread(); ++row) {
        if (row == 0 || depends_on(id, kRow)) {
          const Value total = code_.reserve("total", register_type(reduction.dtype));
          totals_.push_back(
              {{total, dtype_of_partials(reduction.dtype), reduction.reduction}, id, row, phase});
          stand_in = emitter_.expr_for(reduction.dtype, total);
        }
        stand_ins_[{id, row}] = stand_in;
      }
    }
  }

  Substitution point(int row, const Index& column) {
    const Index place = first_row_ + (row / tiling_.rows * tiling_.strip.stride + row % tiling_.rows);
    Substitution point = emitter_.at({{kRow, place}, {kColumn, column}});
    for (const auto& reduction : reductions_)
      point.replace(reduction.first, stand_ins_.at({reduction.first, row}));
    return point;
  }

  Slices column_slices(const Index& first_step, int64_t count) {
    Slices slices;
    for (int64_t step = 0; step < count; ++step) {
      const Index wanted = (first_step + step) * tiling_.lanes + lane_;
      const Emitter::Guarded vector = emitter_.clamp(wanted, vectors_);
      for (int row = 0; row < tiling_.rows_of_thread(); ++row) {
        for (int column = 0; column < tiling_.columns; ++column) {
          slices.push_back({row, point(row, vector.index * tiling_.columns + column), vector.valid});
        }
      }
    }
    return slices;
  }

  void for_columns(const std::function<void(Slices&)>& visit) {
    if (is_unrolled()) return visit(slices_);
    constexpr int64_t kElementsInFlight = 32;
    const int64_t at_once =
        tiling_.strip.length > 1
            ? tiling_.strip.columns
            : std::clamp<int64_t>(kElementsInFlight / (tiling_.columns * tiling_.rows), 1, 8);
    emitter_.loop(ceil_div(steps_, at_once), [&](const Index& round) {
      Slices slices = column_slices(round * at_once, at_once);
      visit(slices);
    });
  }

  /// A complex product in a short sum is added as its two real ones, which takes one instruction for each.
  std::vector<ExprId> parts_of_term(const Total& total, Substitution& point) {
    using ir::ElementOp;
    constexpr int64_t kLongestSum = 64;
    const ExprId whole = kernel_.body[total.reduction].operands[0];
    const auto applies = [&](ExprId id, ElementOp op) {
      return kernel_.body[id].kind == Expr::Kind::Apply && kernel_.body[id].op == op;
    };
    const auto& operands = kernel_.body[whole].operands;
    const bool subtracts = applies(whole, ElementOp::Sub);
    if (total.partial.op != ir::ReduceOp::Sum || total.partial.dtype != DType::Float32 ||
        kernel_.extents[kColumn].highest() > kLongestSum || !(subtracts || applies(whole, ElementOp::Add)) ||
        !applies(operands[0], ElementOp::Mul) || !applies(operands[1], ElementOp::Mul)) {
      return {point(whole)};
    }
    const ExprId first = point(operands[0]);
    const ExprId second = point(operands[1]);
    return {first, subtracts ? emitter_.body().apply(ElementOp::Neg, second) : second};
  }

  std::vector<Contribution> contributions(Slices& slices, int phase) {
    std::vector<Contribution> result;
    schedule::Body& body = emitter_.body();
    // Quantised terms with one scale are summed first, and scaled once.
    std::map<std::tuple<const Total*, ExprId, ExprId>, std::size_t> groups;
    for (Slice& slice : slices) {
      for (const Total& total : totals_) {
        if (total.phase != phase || total.row != slice.row) continue;
        const schedule::QuantizedProduct* term = kernel_.quantization.product(total.reduction);
        if (term == nullptr) {
          for (const ExprId part : parts_of_term(total, slice.point))
            result.push_back({&total, part, slice.valid});
          continue;
        }
        const ExprId activation = slice.point(term->activation);
        const ExprId product = body.apply(ir::ElementOp::Mul, activation, slice.point(term->weight.steps));
        const auto [group, is_new] =
            groups.try_emplace({&total, slice.point(term->weight.scale), slice.valid}, result.size());
        if (is_new) {
          result.push_back({&total, product, slice.valid});
        } else {
          result[group->second].value = body.apply(ir::ElementOp::Add, product, result[group->second].value);
        }
      }
    }
    for (const auto& [key, place] : groups)
      result[place].value = body.apply(ir::ElementOp::Mul, result[place].value, std::get<1>(key));
    return result;
  }

  void accumulate(Slices& slices, int phase) {
    const std::vector<Contribution> parts = contributions(slices, phase);
    std::vector<ExprId> roots;
    roots.reserve(parts.size());
    for (const Contribution& part : parts) roots.push_back(part.value);
    emitter_.start_loads(roots);
    emitter_.evaluate(roots);
    for (const Contribution& part : parts) {
      const Value term = emitter_.value(part.value);
      code_.when(emitter_.value(part.valid), [&] { part.total->partial.fold_in(code_, term); });
    }
  }

  void reduce(int phase) {
    std::vector<Partial> partials;
    for (const Total& total : totals_) {
      if (total.phase != phase) continue;
      const Partial& partial = partials.emplace_back(total.partial);
      code_.declare(partial.variable,
                    literal(code_, partial.dtype, ir::identity_of(partial.op, partial.dtype)));
    }
    for_columns([&](Slices& slices) { accumulate(slices, phase); });
    const LaneSet lanes{tiling_.threads, tiling_.lanes,
                        tiling_.rows_adjacent ? tiling_.threads / tiling_.lanes : 1};
    combine_lanes(emitter_, lanes, partials, phase + 1 == phases_ && !has_column_stores());
    for (const Total& total : totals_) {
      const Partial& partial = total.partial;
      const DType dtype = kernel_.body[total.reduction].dtype;
      if (total.phase == phase && partial.dtype != dtype)
        code_.assign(partial.variable, cast(code_, partial.dtype, dtype, partial.variable));
    }
  }

  std::vector<Store> stores_per_column(Slices& slices) {
    std::vector<Store> stores;
    for (Slice& slice : slices) {
      for (const Store& store : kernel_.stores) {
        if (!is_per_column(store)) continue;
        stores.push_back(
            emitter_.store_at(slice.point, store, emitter_.body().both(group_.valid, slice.valid)));
      }
    }
    return stores;
  }

  std::vector<Store> stores_per_row() {
    std::vector<Store> stores;
    for (int row = 0; row < tiling_.rows_of_thread(); ++row) {
      Substitution at_row = point(row, 0);
      for (const Store& store : kernel_.stores) {
        if (!is_per_column(store)) stores.push_back(emitter_.store_at(at_row, store, group_.valid));
      }
    }
    return stores;
  }

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  RowTiling tiling_;
  Size vectors_;
  Size steps_;
  std::vector<std::pair<ExprId, int>> reductions_;
  int phases_ = 0;
  std::vector<Total> totals_;
  std::map<std::pair<ExprId, int>, ExprId> stand_ins_;
  Index lane_;
  Emitter::Guarded group_;
  Index first_row_;
  Slices slices_;
};

}  // namespace

Size write_rows(Emitter& emitter, const RowTiling& tiling) { return RowWriter(emitter, tiling).write(); }

}  // namespace ingot::gpu
