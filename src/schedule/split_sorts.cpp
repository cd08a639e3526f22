// A merge sort. Each element finds its own place by searching the runs that join its own, or, where there are
// very many, each thread finds where a stretch of the result begins and walks on from there.
#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "core/switches.h"
#include "schedule/draft.h"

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

class SortSplitter {
 public:
  SortSplitter(Draft& draft, const DraftKernel& whole)
      : draft_(draft),
        whole_(whole),
        sort_(whole.as<Sort>()),
        rows_(whole.extents[kRow]),
        columns_(whole.extents[kColumn]),
        order_dtype_(order_dtype(whole.body[sort_.key].dtype)),
        column_dtype_(columns_.highest() < INT32_MAX / 2 ? DType::Int32 : DType::Int64),
        wanted_(columns_.is_constant() && whole.wanted_columns > 0 ? whole.wanted_columns : INT64_MAX) {}

  void split(int64_t run_length) {
    for (const Store& store : whole_.stores) draft_.fillings[store.buffer] = Filling::Pieces;
    Runs runs = sort_runs(run_length);
    while (runs.total.highest() > runs.length) {
      // A wider merge saves launches, and a narrower one searches.
      constexpr int64_t kMostForWideMerges = 1 << 18;
      constexpr int64_t kLeastForWalking = 1 << 20;
      const int64_t elements = (rows_ * runs.total).typical();
      const int64_t most = elements <= kMostForWideMerges ? 4 : 2;
      const bool walks =
          wanted_ >= runs.total.highest() && (elements >= kLeastForWalking || is_disabled("thresholds"));
      runs = walks ? merge_by_walking(runs)
                   : merge(runs, std::min(most, ceil_div(runs.total.highest(), runs.length)));
    }
  }

 private:
  /// What is kept of `total` elements, once they are in runs of `length`.
  Runs kept_of(Size total, int64_t length) const {
    if (wanted_ >= length) return {-1, -1, length, total};
    const int64_t count = total;
    return {-1, -1, wanted_, count / length * wanted_ + std::min(count % length, wanted_)};
  }

  Runs allocate(Runs runs) {
    runs.orders = draft_.add_scratch(order_dtype_, rows_ * runs.total);
    runs.columns = draft_.add_scratch(column_dtype_, rows_ * runs.total);
    return runs;
  }

  DraftKernel& add_kernel(Algorithm algorithm) {
    DraftKernel& kernel = draft_.kernels.emplace_back();
    kernel.algorithm = algorithm;
    kernel.origins = whole_.origins;
    return kernel;
  }

  /// What fills the last run up. The sort is stable, so these stay behind the row's own elements.
  Scalar last_key() const {
    const DType dtype = whole_.body[sort_.key].dtype;
    if (!sort_.descending && is_float(dtype)) return std::numeric_limits<double>::quiet_NaN();
    return ir::identity_of(sort_.descending ? ir::ReduceOp::Max : ir::ReduceOp::Min, dtype);
  }

  Runs sort_runs(int64_t length) {
    const Runs runs = allocate(kept_of(columns_, length));
    const Size count = ceil_div(columns_, length);
    DraftKernel& kernel = add_kernel(sort_);
    kernel.extents[kRow] = rows_ * count;
    kernel.extents[kColumn] = length;
    Body& body = kernel.body;
    const Index row = kernel.variable(kRow) / count;
    const Index run = kernel.variable(kRow) % count;
    const Index column = run * length + kernel.variable(kColumn);
    const ExprId key =
        Substitution(whole_.body, body).bind(kRow, row).bind(kColumn, column % columns_)(sort_.key);
    std::get<Sort>(kernel.algorithm).key = body.apply(ElementOp::Select, body.in_range(column, columns_), key,
                                                      body.literal(body[key].dtype, last_key()));
    const Index place = run * runs.length + kernel.variable(kColumn);
    const ExprId is_kept =
        body.both(body.in_range(kernel.variable(kColumn), runs.length), body.in_range(place, runs.total));
    const ExprId source = body.apply(ElementOp::Add, body.position(run * length), body.result(DType::Int64));
    kernel.stores = {
        {runs.orders, row * runs.total + place, body.result(order_dtype_, kOrderResult), is_kept},
        {runs.columns, row * runs.total + place, body.cast(source, column_dtype_), is_kept}};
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
        const ExprId count = body.apply(ElementOp::Add, one.count, body.literal(column_dtype_, step));
        const ExprId exists = body.apply(ElementOp::Le, count, one.size);
        const Index last = one.start + Index::computed(count, 2 * runs.length + 1) - 1;
        probes.push_back(
            {count, exists, body.load(runs.orders, order_dtype_, row * runs.total + last, exists)});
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
    DraftKernel& kernel = add_kernel(Map{});
    kernel.extents[kRow] = rows_ * runs.total;
    Body& body = kernel.body;
    const Index element = kernel.variable(kRow);
    const Index row = element / runs.total;
    const Index group = element % runs.total / length;
    const Index own = element % runs.total / runs.length % ways;
    const ExprId order = body.load(runs.orders, order_dtype_, element);
    const ExprId column = body.load(runs.columns, column_dtype_, element);
    std::vector<Search> searches;
    for (int64_t turn = 1; turn < ways; ++turn) {
      const Index other = (own + turn) % ways;
      const Index start = group * length + other * runs.length;
      const ExprId left = body.cast(body.position(Index(runs.total) - start), column_dtype_);
      searches.push_back({start, body.apply(ElementOp::Min, left, body.literal(column_dtype_, runs.length)),
                          body.apply(ElementOp::Lt, body.position(other), body.position(own)),
                          body.literal(column_dtype_, 0)});
    }
    search(body, runs, row, order, searches);
    ExprId rank = body.cast(body.position(element % runs.total % runs.length), column_dtype_);
    for (const Search& one : searches) rank = body.apply(ElementOp::Add, rank, one.count);

    Runs merged = kept_of(runs.total, length);
    const ExprId is_kept = body.in_range(Index::computed(rank, length), merged.length);
    if (runs.total.highest() > length) {
      merged = allocate(merged);
      const Index place = row * merged.total + group * merged.length + Index::computed(rank, length);
      kernel.stores = {{merged.orders, place, order, is_kept}, {merged.columns, place, column, is_kept}};
      return merged;
    }
    store_results(kernel, row, Index::computed(rank, columns_), order, column, is_kept);
    return merged;
  }

  Runs merge_by_walking(const Runs& runs) {
    constexpr int64_t kStride = 8;
    Runs merged{-1, -1, 2 * runs.length, runs.total};
    const bool is_last = runs.total.highest() <= merged.length;
    if (!is_last) merged = allocate(merged);
    const Size stretches = ceil_div(runs.total, kStride);
    DraftKernel& kernel = add_kernel(Map{});
    kernel.extents[kRow] = rows_ * stretches;
    Body& body = kernel.body;
    const Index row = kernel.variable(kRow) / stretches;
    const Index stretch = kernel.variable(kRow) % stretches;
    const auto number = [&](const Index& value) { return body.cast(body.position(value), column_dtype_); };
    const auto plus = [&](ExprId a, int64_t b) {
      return body.apply(ElementOp::Add, a, body.literal(column_dtype_, b));
    };
    const auto load = [&](BufferId buffer, DType dtype, ExprId place, ExprId mask) {
      return body.load(buffer, dtype, row * runs.total + Index::computed(place, runs.total), mask);
    };
    const auto order_at = [&](ExprId place, ExprId mask) {
      return load(runs.orders, order_dtype_, place, mask);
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
      const ExprId column = load(runs.columns, column_dtype_, taken, exists);
      if (is_last) {
        store_results(kernel, row, is_multiple(runs.total, kStride) ? place : place % columns_, order, column,
                      exists);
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

  void store_results(DraftKernel& kernel, const Index& row, const Index& rank, ExprId order, ExprId column,
                     ExprId mask) const {
    Body& body = kernel.body;
    Substitution copy(whole_.body, body);
    copy.bind(kRow, row).bind(kColumn, rank);
    for (ExprId id = 0; id < whole_.body.size(); ++id) {
      if (whole_.body[id].kind != Expr::Kind::Result) continue;
      copy.replace(
          id, is_same(whole_.body[id].extent, int{kOrderResult}) ? order : body.cast(column, DType::Int64));
    }
    for (const Store& store : whole_.stores)
      kernel.stores.push_back({store.buffer, copy(store.index), copy(store.value), mask});
  }

  Draft& draft_;
  const DraftKernel& whole_;
  const Sort& sort_;
  Size rows_;
  Size columns_;
  DType order_dtype_;
  DType column_dtype_;
  int64_t wanted_;
};

}  // namespace

void split_long_sorts(Draft& draft, const Capabilities& device) {
  constexpr int64_t kRunLength = 1024;
  constexpr int64_t kMostBytesOfElement = 13;
  const int64_t longest_unsplit =
      2 * kRunLength * kMostBytesOfElement <= device.shared_memory_bytes ? 2 * kRunLength : kRunLength;
  for (DraftKernel& kernel : std::exchange(draft.kernels, {})) {
    if (kernel.is<Sort>() && kernel.extents[kColumn].highest() > longest_unsplit) {
      SortSplitter(draft, kernel).split(kRunLength);
    } else {
      draft.kernels.push_back(std::move(kernel));
    }
  }
}

}  // namespace ingot::schedule
