// A merge sort. Each element finds its own place by searching the runs that join its own, or, where there are
// very many, each thread finds where a stretch of the result begins and walks on from there.
#include <algorithm>
#include <bit>

#include "core/switches.h"
#include "schedule/split_sorts.h"

namespace ingot::schedule {
namespace {

using ir::ElementOp;

/// Sorted runs of each row, one after another. Only the last may be short.
struct Runs {
  BufferId orders;
  BufferId columns;
  int64_t length;
  /// The elements of a row in all.
  Size total;
};

class Merger {
 public:
  explicit Merger(const LongSort& sort) : sort_(sort) {}

  void split(int64_t run_length) {
    Runs runs = sort_runs(run_length);
    while (runs.total.highest() > runs.length) {
      // A wider merge saves launches, and a narrower one searches.
      constexpr int64_t kMostForWideMerges = 1 << 18;
      constexpr int64_t kLeastForWalking = 1 << 20;
      const int64_t elements = (sort_.rows * runs.total).typical();
      const int64_t most = elements <= kMostForWideMerges ? 4 : 2;
      const bool walks =
          sort_.wanted >= runs.total.highest() && (elements >= kLeastForWalking || is_disabled("thresholds"));
      runs = walks ? merge_by_walking(runs)
                   : merge(runs, std::min(most, ceil_div(runs.total.highest(), runs.length)));
    }
  }

 private:
  /// What is kept of `total` elements, once they are in runs of `length`.
  Runs kept_of(Size total, int64_t length) const {
    if (sort_.wanted >= length) return {-1, -1, length, total};
    const int64_t count = total;
    return {-1, -1, sort_.wanted, count / length * sort_.wanted + std::min(count % length, sort_.wanted)};
  }

  Runs allocate(Runs runs) {
    runs.orders = sort_.draft.add_scratch(sort_.order_dtype, sort_.rows * runs.total);
    runs.columns = sort_.draft.add_scratch(sort_.column_dtype, sort_.rows * runs.total);
    return runs;
  }

  Runs sort_runs(int64_t length) {
    const Runs runs = allocate(kept_of(sort_.columns, length));
    const Size count = ceil_div(sort_.columns, length);
    DraftKernel& kernel = sort_.sort_stretches(length);
    Body& body = kernel.body;
    const Index row = kernel.variable(kRow) / count;
    const Index run = kernel.variable(kRow) % count;
    const Index place = run * runs.length + kernel.variable(kColumn);
    const ExprId is_kept =
        body.both(body.in_range(kernel.variable(kColumn), runs.length), body.in_range(place, runs.total));
    const ExprId source = body.apply(ElementOp::Add, body.position(run * length), body.result(DType::Int64));
    kernel.stores = {
        {runs.orders, row * runs.total + place, body.result(sort_.order_dtype, kOrderResult), is_kept},
        {runs.columns, row * runs.total + place, body.cast(source, sort_.column_dtype), is_kept}};
    return runs;
  }

  /// The search of another run for the elements that precede one's own.
  struct Search {
    Index start;
    ExprId size;
    ExprId is_earlier;
    ExprId count;
  };

  /// The searches take their steps together, so that their loads overlap.
  void search(Body& body, const Runs& runs, const Index& row, ExprId order,
              std::span<Search> searches) const {
    for (auto step = static_cast<int64_t>(std::bit_floor<std::uint64_t>(runs.length)); step > 0; step /= 2) {
      struct Probe {
        ExprId count;
        ExprId exists;
        ExprId order;
      };
      std::vector<Probe> probes;
      for (const Search& one : searches) {
        const ExprId count = body.apply(ElementOp::Add, one.count, body.literal(sort_.column_dtype, step));
        const ExprId exists = body.apply(ElementOp::Le, count, one.size);
        const Index last = one.start + Index::computed(count, 2 * runs.length + 1) - 1;
        probes.push_back(
            {count, exists, body.load(runs.orders, sort_.order_dtype, row * runs.total + last, exists)});
      }
      for (std::size_t i = 0; i < searches.size(); ++i) {
        const ExprId precedes =
            body.apply(ElementOp::Or, body.apply(ElementOp::Lt, probes[i].order, order),
                       body.both(searches[i].is_earlier, body.apply(ElementOp::Eq, probes[i].order, order)));
        searches[i].count = body.apply(ElementOp::Select, body.both(probes[i].exists, precedes),
                                       probes[i].count, searches[i].count);
      }
    }
  }

  Runs merge(const Runs& runs, int64_t ways) {
    const int64_t length = ways * runs.length;
    DraftKernel& kernel = sort_.add_kernel(Map{});
    kernel.extents[kRow] = sort_.rows * runs.total;
    Body& body = kernel.body;
    const Index element = kernel.variable(kRow);
    const Index row = element / runs.total;
    const Index group = element % runs.total / length;
    const Index own = element % runs.total / runs.length % ways;
    const ExprId order = body.load(runs.orders, sort_.order_dtype, element);
    const ExprId column = body.load(runs.columns, sort_.column_dtype, element);
    std::vector<Search> searches;
    for (int64_t turn = 1; turn < ways; ++turn) {
      const Index other = (own + turn) % ways;
      const Index start = group * length + other * runs.length;
      const ExprId left = body.cast(body.position(Index(runs.total) - start), sort_.column_dtype);
      searches.push_back({start,
                          body.apply(ElementOp::Min, left, body.literal(sort_.column_dtype, runs.length)),
                          body.apply(ElementOp::Lt, body.position(other), body.position(own)),
                          body.literal(sort_.column_dtype, 0)});
    }
    search(body, runs, row, order, searches);
    ExprId rank = body.cast(body.position(element % runs.total % runs.length), sort_.column_dtype);
    for (const Search& one : searches) rank = body.apply(ElementOp::Add, rank, one.count);

    Runs merged = kept_of(runs.total, length);
    const ExprId is_kept = body.in_range(Index::computed(rank, length), merged.length);
    if (runs.total.highest() > length) {
      merged = allocate(merged);
      const Index place = row * merged.total + group * merged.length + Index::computed(rank, length);
      kernel.stores = {{merged.orders, place, order, is_kept}, {merged.columns, place, column, is_kept}};
      return merged;
    }
    sort_.store_results(kernel, row, Index::computed(rank, sort_.columns), order, column, is_kept);
    return merged;
  }

  Runs merge_by_walking(const Runs& runs) {
    constexpr int64_t kStride = 8;
    Runs merged{-1, -1, 2 * runs.length, runs.total};
    const bool is_last = runs.total.highest() <= merged.length;
    if (!is_last) merged = allocate(merged);
    const Size stretches = ceil_div(runs.total, kStride);
    DraftKernel& kernel = sort_.add_kernel(Map{});
    kernel.extents[kRow] = sort_.rows * stretches;
    Body& body = kernel.body;
    const Index row = kernel.variable(kRow) / stretches;
    const Index stretch = kernel.variable(kRow) % stretches;
    const auto number = [&](const Index& value) {
      return body.cast(body.position(value), sort_.column_dtype);
    };
    const auto plus = [&](ExprId a, int64_t b) {
      return body.apply(ElementOp::Add, a, body.literal(sort_.column_dtype, b));
    };
    const auto load = [&](BufferId buffer, DType dtype, ExprId place, ExprId mask) {
      return body.load(buffer, dtype, row * runs.total + Index::computed(place, runs.total), mask);
    };
    const auto order_at = [&](ExprId place, ExprId mask) {
      return load(runs.orders, sort_.order_dtype, place, mask);
    };
    const ExprId first = number(stretch * kStride);
    const ExprId start = number(stretch / (merged.length / kStride) * merged.length);
    const ExprId middle = body.apply(ElementOp::Min, plus(start, runs.length), number(runs.total));
    const ExprId end = body.apply(ElementOp::Min, plus(start, merged.length), number(runs.total));
    // The places in the two runs add up to this.
    const ExprId both = body.apply(ElementOp::Add, first, middle);
    const ExprId highest = body.apply(ElementOp::Min, first, middle);
    ExprId left = body.apply(ElementOp::Max, start, body.apply(ElementOp::Sub, both, end));
    for (int64_t step = runs.length; step > 0; step /= 2) {
      const ExprId further = plus(left, step);
      const ExprId exists = body.apply(ElementOp::Le, further, highest);
      const ExprId precedes = body.apply(ElementOp::Le, order_at(plus(further, -1), exists),
                                         order_at(body.apply(ElementOp::Sub, both, further), exists));
      left = body.apply(ElementOp::Select, body.both(exists, precedes), further, left);
    }

    ExprId right = body.apply(ElementOp::Sub, both, left);
    ExprId left_order = order_at(left, body.apply(ElementOp::Lt, left, middle));
    ExprId right_order = order_at(right, body.apply(ElementOp::Lt, right, end));
    for (int64_t i = 0; i < kStride; ++i) {
      const Index place = stretch * kStride + i;
      const ExprId exists = is_multiple(runs.total, kStride) ? kNoExpr : body.in_range(place, runs.total);
      const ExprId is_left = body.apply(ElementOp::Or, body.apply(ElementOp::Le, end, right),
                                        body.both(body.apply(ElementOp::Lt, left, middle),
                                                  body.apply(ElementOp::Le, left_order, right_order)));
      const auto either = [&](ExprId if_left, ExprId if_right) {
        return body.apply(ElementOp::Select, is_left, if_left, if_right);
      };
      const ExprId taken = either(left, right);
      const ExprId order = either(left_order, right_order);
      const ExprId column = load(runs.columns, sort_.column_dtype, taken, exists);
      if (is_last) {
        sort_.store_results(kernel, row, is_multiple(runs.total, kStride) ? place : place % sort_.columns,
                            order, column, exists);
      } else {
        kernel.stores.push_back({merged.orders, row * runs.total + place, order, exists});
        kernel.stores.push_back({merged.columns, row * runs.total + place, column, exists});
      }
      const ExprId after = plus(taken, 1);
      const ExprId next = order_at(after, body.apply(ElementOp::Lt, after, end));
      left_order = either(next, left_order);
      right_order = either(right_order, next);
      left = either(after, left);
      right = either(right, after);
    }
    return merged;
  }

  const LongSort& sort_;
};

}  // namespace

void split_by_merging(const LongSort& sort, int64_t run_length) { Merger(sort).split(run_length); }

}  // namespace ingot::schedule
