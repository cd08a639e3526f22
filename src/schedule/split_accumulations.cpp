// Once the updates are sorted by their targets, each thread takes a stretch of them. A target belongs to the
// stretch in which its updates begin. Any later stretch sums its part into a carry, and the carries, which
// are sorted too, are the updates of the next round. So no two threads write one element, and sums have a
// fixed order.
#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "schedule/draft.h"

namespace ingot::schedule {
namespace {

using ir::ElementOp;

constexpr int64_t kStretch = 32;
constexpr int64_t kUpdatesOfPart = 128;

class AccumulationSplitter {
 public:
  AccumulationSplitter(Draft& draft, const DraftKernel& whole)
      : draft_(draft),
        whole_(whole),
        store_(whole.stores[0]),
        combine_(whole.as<Accumulate>().combine),
        dtype_(whole.body[store_.value].dtype),
        wide_(is_half(dtype_) ? DType::Float32 : dtype_),
        rows_(whole.extents[kRow]),
        columns_(whole.extents[kColumn]),
        elements_(draft.buffers[store_.buffer].element_count),
        target_dtype_(elements_.highest() <= INT32_MAX ? DType::Int32 : DType::Int64) {
    for (const Index::Term& term : store_.index.terms()) {
      if ((whole.body.variables(Index::of(term)) >> kColumn & 1U) != 0) target_ = target_ + Index::of(term);
    }
    target_ = target_ + store_.index.constant();
    has_own_targets_ = (whole.body.variables(target_) >> kRow & 1U) != 0;
  }

  void split() {
    if ((elements_ * ceil_div(columns_, kUpdatesOfPart)).typical() <= (rows_ * columns_).typical())
      return split_into_parts();
    sort_targets();
    Round round{columns_, 1, [this](Body& body, const Index& row, const Index& place, ExprId mask) {
                  return update_at(body, row, place, mask);
                }};
    for (;;) {
      accumulate_owned(round);
      if (round.count.highest() <= kStretch) return;
      round = carry_over(round);
    }
  }

 private:
  struct Round {
    Size count;
    /// Between its targets in the sorted list.
    int64_t stride;
    std::function<ExprId(Body&, const Index& row, const Index& place, ExprId mask)> update;
  };
  /// One update, as a kernel over the stretches of a round sees it.
  struct Point {
    Index row;
    Index place;
    ExprId exists;
    ExprId target;
    /// Its target's updates began in an earlier stretch.
    ExprId is_carried;
  };

  DraftKernel& add_kernel(Algorithm algorithm, Size rows, Size columns) {
    DraftKernel& kernel = draft_.kernels.emplace_back();
    kernel.algorithm = algorithm;
    kernel.origins = whole_.origins;
    kernel.extents[kRow] = rows;
    kernel.extents[kColumn] = columns;
    return kernel;
  }

  /// Where there are few targets, each part of the updates has a copy of them all, and nothing is sorted.
  void split_into_parts() {
    const Size parts = ceil_div(columns_, kUpdatesOfPart);
    const BufferId copies = draft_.add_scratch(wide_, elements_ * parts);
    const BufferId totals = draft_.add_scratch(wide_, elements_);
    draft_.fillings[copies] = Filling::Updates;

    DraftKernel& clearing = add_kernel(Map{}, elements_ * parts, 1);
    clearing.stores = {
        {copies, clearing.variable(kRow), clearing.body.literal(wide_, ir::identity_of(combine_, wide_))}};

    DraftKernel& adding = add_kernel(Accumulate{combine_}, rows_ * parts, kUpdatesOfPart);
    // Neighbouring threads read neighbouring updates.
    const Index row = has_own_targets_ ? adding.variable(kRow) / parts : adding.variable(kRow) % rows_;
    const Index part = has_own_targets_ ? adding.variable(kRow) % parts : adding.variable(kRow) / rows_;
    const Index column = adding.variable(kColumn) * parts + part;
    Substitution update(whole_.body, adding.body);
    update.bind(kRow, row).bind(kColumn, column % columns_);
    adding.stores = {{copies, part * elements_ + update(store_.index),
                      adding.body.cast(update(store_.value), wide_), adding.body.in_range(column, columns_)}};

    DraftKernel& joining = add_kernel(Reduction{}, elements_, parts);
    const ExprId term =
        joining.body.load(copies, wide_, joining.variable(kColumn) * elements_ + joining.variable(kRow));
    joining.stores = {{totals, joining.variable(kRow), joining.body.reduce(combine_, term)}};

    DraftKernel& folding = add_kernel(Accumulate{combine_}, elements_, 1);
    const Index element = folding.variable(kRow);
    folding.stores = {
        {store_.buffer, element, folding.body.cast(folding.body.load(totals, wide_, element), dtype_)}};
  }

  Index list_of(const Index& row) const { return has_own_targets_ ? row * columns_ : 0; }

  OrderBits bits_of_targets() const {
    const int end = std::bit_width<std::uint64_t>(std::max<int64_t>(elements_.highest() - 1, 1));
    const bool is_aligned = is_same(target_.constant(), 0) && !target_.is_constant();
    const int first = is_aligned ? std::countr_zero<std::uint64_t>(target_.common_factor()) : 0;
    return {std::min(first, end - 1), std::max(end - first, 1), false};
  }

  void sort_targets() {
    const Size lists = has_own_targets_ ? rows_ : Size(1);
    targets_ = draft_.add_scratch(target_dtype_, lists * columns_);
    if (whole_.as<Accumulate>().is_sorted) {
      DraftKernel& copy = add_kernel(Map{}, lists * columns_, 1);
      const Index place = copy.variable(kRow);
      const Index target = Substitution(whole_.body, copy.body)
                               .bind(kRow, place / columns_)
                               .bind(kColumn, place % columns_)(target_);
      copy.stores = {{targets_, place, copy.body.cast(copy.body.position(target), target_dtype_)}};
      return;
    }
    sources_ = draft_.add_scratch(DType::Int64, lists * columns_);
    DraftKernel& kernel = add_kernel({}, lists, columns_);
    Body& body = kernel.body;
    const Index target = Substitution(whole_.body, body).bind(kRow, kernel.variable(kRow))(target_);
    kernel.algorithm = Sort{body.cast(body.position(target), target_dtype_)};
    kernel.differing_bits = bits_of_targets();
    const Index place = list_of(kernel.variable(kRow)) + kernel.variable(kColumn);
    kernel.stores = {{targets_, place, body.result(target_dtype_, kOrderResult)},
                     {sources_, place, body.result(DType::Int64)}};
  }

  ExprId update_at(Body& body, const Index& row, const Index& place, ExprId mask) const {
    const Index source =
        sources_ < 0
            ? place % columns_
            : Index::computed(body.load(sources_, DType::Int64, list_of(row) + place, mask), columns_);
    // A bad index has failed the call by now, and stands for a valid one.
    return body.cast(Substitution(whole_.body, body).bind(kRow, row).bind(kColumn, source)(store_.value),
                     wide_);
  }

  Point point_of(DraftKernel& kernel, const Round& round) const {
    Body& body = kernel.body;
    const Index row = kernel.variable(kRow) % rows_;
    const Index first = kernel.variable(kRow) / rows_ * kStretch;
    const Index place = first + kernel.variable(kColumn);
    const auto target_at = [&](const Index& where) {
      return body.load(targets_, target_dtype_, list_of(row) + where * round.stride,
                       body.in_range(where, round.count));
    };
    const ExprId target = target_at(place);
    const ExprId is_carried = body.both(body.in_range(first - 1, round.count),
                                        body.apply(ElementOp::Eq, target, target_at(first - 1)));
    return {row, place, body.in_range(place, round.count), target, is_carried};
  }

  void accumulate_owned(const Round& round) {
    DraftKernel& kernel = add_kernel(whole_.algorithm, ceil_div(round.count, kStretch) * rows_, kStretch);
    Body& body = kernel.body;
    const Point point = point_of(kernel, round);
    const Index rest = Substitution(whole_.body, body).bind(kRow, point.row)(store_.index - target_);
    kernel.stores = {{store_.buffer, rest + Index::computed(point.target, elements_),
                      body.cast(round.update(body, point.row, point.place, point.exists), dtype_),
                      body.both(point.exists, body.apply(ElementOp::Not, point.is_carried))}};
  }

  Round carry_over(const Round& round) {
    const Size stretches = ceil_div(round.count, kStretch);
    const BufferId carries = draft_.add_scratch(wide_, stretches * rows_);
    DraftKernel& kernel = add_kernel(Reduction{}, stretches * rows_, kStretch);
    Body& body = kernel.body;
    const Point point = point_of(kernel, round);
    const ExprId counts = body.both(point.exists, point.is_carried);
    const ExprId term =
        body.apply(ElementOp::Select, counts, round.update(body, point.row, point.place, counts),
                   body.literal(wide_, ir::identity_of(combine_, wide_)));
    kernel.stores = {{carries, kernel.variable(kRow), body.reduce(combine_, term)}};
    return {stretches, round.stride * kStretch,
            [this, carries](Body& next, const Index& row, const Index& place, ExprId mask) {
              return next.load(carries, wide_, place * rows_ + row, mask);
            }};
  }

  Draft& draft_;
  const DraftKernel& whole_;
  const Store& store_;
  ir::ReduceOp combine_;
  DType dtype_;
  DType wide_;
  Size rows_;
  Size columns_;
  Size elements_;
  DType target_dtype_;
  /// The part of the store's index that differs between the updates of a row.
  Index target_;
  bool has_own_targets_ = false;
  BufferId targets_ = -1;
  BufferId sources_ = -1;
};

}  // namespace

void split_long_accumulations(Draft& draft, const Capabilities& device) {
  constexpr int64_t kMostUpdatesInOrder = 128;
  constexpr int64_t kRowsThatFillProcessor = 512;
  for (DraftKernel& kernel : std::exchange(draft.kernels, {})) {
    if (kernel.is<Accumulate>() && kernel.extents[kColumn].typical() > kMostUpdatesInOrder &&
        kernel.extents[kRow].typical() < kRowsThatFillProcessor * device.processor_count) {
      AccumulationSplitter(draft, kernel).split();
    } else {
      draft.kernels.push_back(std::move(kernel));
    }
  }
}

}  // namespace ingot::schedule
