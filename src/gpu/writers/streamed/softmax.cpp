#include "gpu/writers/streamed/softmax.h"

#include <numbers>

#include "gpu/writers/attention.h"

namespace ingot::gpu {
namespace {

constexpr LaneSet kLanesOfRow{32, 4, 1};

/// Element `i` of a lane's row, in an array of sums.
Value element_of(Value sums, int row, Value i) { return sums[i / 2 * 4 + i % 2 + 2 * row]; }

bool is_literal(const schedule::Kernel& kernel, ExprId id, double value) {
  return kernel.body[id].kind == schedule::Expr::Kind::Literal &&
         kernel.body[id].literal.to_double() == value;
}

}  // namespace

RegisterSoftmax::RegisterSoftmax(Emitter& emitter, Index batch, std::span<const Emitter::Guarded, 2> rows,
                                 Value scores, int keys, const VisibleKeys& visible)
    : emitter_(emitter),
      code_(emitter.code()),
      attention_(emitter.kernel().as<schedule::Attention>()),
      batch_(std::move(batch)),
      scores_(scores),
      keys_(keys),
      visible_(visible) {
  for (const Emitter::Guarded& row : rows) {
    rows_.push_back({row.index,
                     {code_.variable("peak", minus_infinity(code_)), DType::Float32, ir::ReduceOp::Max},
                     {code_.variable("total", code_.real(0)), DType::Float32, ir::ReduceOp::Sum},
                     code_.variable("decay", code_.real(0))});
  }
}

Value RegisterSoftmax::score(int row, int i) const { return element_of(scores_, row, i); }

void RegisterSoftmax::weigh(Value step) {
  const schedule::Kernel& kernel = emitter_.kernel();
  const Value first = code_.let("first_key", step * keys_);
  const auto weigh_masked = [&] {
    const Index first_key = emitter_.declare_index(step, ceil_div(kernel.extents[kKey], keys_)) * keys_ +
                            emitter_.declare_index(code_.thread() % 4, 4) * 2;
    for (int row = 0; row < 2; ++row) apply_masks(row, first_key);
    for (int row = 0; row < 2; ++row) weigh_row(row, true);
  };
  const auto weigh_plain = [&] {
    for (int row = 0; row < 2; ++row) weigh_row(row, false);
  };
  if (!is_literal(kernel, attention_.keep, 1) || !(attention_.options.scale > 0) ||
      visible_.unbiased_end.known() == 0) {
    return code_.scope(weigh_masked);
  }
  if (is_literal(kernel, attention_.bias, 0) && is_multiple(kernel.extents[kKey], keys_))
    return code_.scope(weigh_plain);
  code_.when(visible_.unbiased_first <= first && first + keys_ <= visible_.unbiased_end, weigh_plain,
             weigh_masked);
}

void RegisterSoftmax::apply_masks(int row, const Index& first_key) {
  std::vector<ExprId> roots;
  for (int i = 0; i < keys_ / 4; ++i) {
    const Index key = first_key + (i / 2 * 8 + i % 2);
    const ExprId is_key = emitter_.is_inside(key, kKey);
    schedule::Substitution point =
        emitter_.at({{kBatch, batch_}, {kRow, rows_[row].query}, {kKey, key}}, is_key);
    roots.insert(roots.end(), {is_key, point(attention_.keep), point(attention_.bias)});
  }
  emitter_.start_loads(roots);
  for (int i = 0; i < keys_ / 4; ++i) {
    const auto own = std::span(roots).subspan(3 * static_cast<std::size_t>(i));
    const Value scaled = score_of(emitter_, score(row, i), own[1], own[2]);
    code_.assign(score(row, i), code_.select(emitter_.value(own[0]), scaled, minus_infinity(code_)));
  }
}

/// Products that are not scaled yet take one instruction for that and for the shift.
void RegisterSoftmax::weigh_row(int row, bool is_scaled) {
  const Row& own = rows_[row];
  const int count = keys_ / 4;
  const double scale = attention_.options.scale;
  // Two chains, so that neither waits for its own last result.
  const auto fold = [&](ir::ReduceOp op) {
    const std::array chains{Partial{code_.variable("chain", score(row, 0)), DType::Float32, op},
                            Partial{code_.variable("chain", score(row, 1)), DType::Float32, op}};
    code_.loop(
        1, count / 2, 1,
        [&](Value pair) {
          for (int i = 0; i < 2; ++i) chains[i].fold_in(code_, element_of(scores_, row, pair * 2 + i));
        },
        Unrolling::Whole);
    chains[0].fold_in(code_, chains[1].variable);
    return chains[0].variable;
  };
  const Value old_peak = code_.let("old_peak", own.peak.variable);
  const Value highest = fold(ir::ReduceOp::Max);
  own.peak.fold_in(code_, is_scaled ? highest : highest * code_.real(scale));
  combine_lanes(emitter_, kLanesOfRow, {&own.peak, 1});
  const Value shift = shift_for(code_, own.peak.variable);
  code_.assign(own.decay, weight_of(code_, old_peak, shift));
  const Value doublings = code_.let("doublings", shift * code_.real(-std::numbers::log2e));
  code_.unrolled(count, [&](Value i) {
    const Value element = element_of(scores_, row, i);
    code_.assign(element, is_scaled
                              ? weight_of(code_, element, shift)
                              : code_.make(Op::PowerOfTwo,
                                           {element * code_.real(scale * std::numbers::log2e) + doublings}));
  });
  const Value total = fold(ir::ReduceOp::Sum);
  code_.assign(own.total.variable, own.total.variable * own.decay + total);
}

void RegisterSoftmax::rescale(Value sums, int columns) {
  code_.unrolled(columns / 4, [&](Value i) {
    for (int row = 0; row < 2; ++row)
      code_.assign(element_of(sums, row, i), element_of(sums, row, i) * rows_[row].decay);
  });
}

std::array<Value, 2> RegisterSoftmax::final_factors() {
  std::array<Value, 2> factors;
  for (int row = 0; row < 2; ++row) {
    const Partial& total = rows_[row].total;
    combine_lanes(emitter_, kLanesOfRow, {&total, 1});
    factors[row] = code_.let(
        "factor", unless_all_masked(emitter_, total.variable, code_.make(Op::Reciprocal, {total.variable})));
  }
  return factors;
}

}  // namespace ingot::gpu
