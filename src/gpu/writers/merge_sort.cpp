#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "gpu/writers/ordered.h"
#include "gpu/writers/sort_tile.h"

namespace ingot::gpu {
namespace {

/// The neighbours that a thread takes where it walks along two runs.
constexpr int kStride = 8;

class MergeSortWriter {
 public:
  MergeSortWriter(Emitter& emitter, int threads, bool walks)
      : code_(emitter.code()),
        tile_(emitter, threads),
        threads_(threads),
        walks_(walks),
        orders_(tile_.orders()),
        columns_(tile_.columns()) {}

  Size write() {
    tile_.load([&](Value slot, Value order, Value /*exists*/) {
      code_.assign(orders_[spread(slot)], order);
      code_.assign(columns_[spread(slot)], slot % tile_.length());
    });
    if (walks_) sort_own();
    code_.loop_while(
        code_.integer(Type::Int, walks_ ? kStride : 1), [&](Value run) { return run < tile_.length(); },
        [](Value run) { return run * 2; }, [&](Value run) { walks_ ? merge_by_walking(run) : merge(run); },
        Unrolling::None);
    tile_.store([&](Value slot) { return SortTile::Element{columns_[spread(slot)], orders_[spread(slot)]}; });
    return tile_.workgroups();
  }

 private:
  /// Joins each two runs. An element's new place is its old one plus the number of those in the other run
  /// that precede it, which a search finds.
  void merge(Value run) {
    struct Element {
      Value order;
      Value column;
      Value place;
      Value is_later;
      Value other;
      Value count;
    };
    code_.emit(Op::SyncWorkgroup);
    std::vector<Element> elements;
    for (int first = 0; first < tile_.slots(); first += threads_) {
      const Value slot = code_.thread() + first;
      elements.push_back({code_.let("order", orders_[slot]), code_.let("column", columns_[slot]),
                          slot & code_.make(Op::BitNot, {run}), code_.let("is_later", (slot & run) != 0),
                          code_.let("other", ((slot ^ run) & (0 - run)) - 1), code_.variable("count", 0)});
    }
    const auto search = [&](Value step) {
      for (const Element& own : elements) {
        const Value found = code_.let("found", orders_[own.other + own.count + step]);
        code_.when(found < own.order || (own.is_later && found == own.order),
                   [&] { code_.assign(own.count, own.count + step); });
      }
    };
    code_.loop_while(
        run / 2, [](Value step) { return step > 0; }, [](Value step) { return step / 2; }, search,
        Unrolling::None);
    search(1);
    code_.emit(Op::SyncWorkgroup);
    for (const Element& own : elements) {
      code_.assign(orders_[own.place + own.count], own.order);
      code_.assign(columns_[own.place + own.count], own.column);
    }
  }

  Value spread(Value slot) const { return walks_ ? spread_over_banks(slot) : slot; }

  void put_own(std::span<const Value> orders, std::span<const Value> columns) {
    for (int i = 0; i < kStride; ++i) {
      code_.assign(orders_[spread(code_.thread() * kStride) + i], orders[i]);
      code_.assign(columns_[spread(code_.thread() * kStride) + i], columns[i]);
    }
  }

  /// Only neighbours change places, which keeps equal keys in order.
  void sort_own() {
    code_.emit(Op::SyncWorkgroup);
    std::array<Value, kStride> orders;
    std::array<Value, kStride> columns;
    for (int i = 0; i < kStride; ++i) {
      orders[i] = code_.let("order", orders_[spread(code_.thread() * kStride) + i]);
      columns[i] = code_.let("column", columns_[spread(code_.thread() * kStride) + i]);
    }
    for (int round = 0; round < kStride; ++round) {
      for (int i = round % 2; i + 1 < kStride; i += 2) {
        const Value swaps = code_.let("swaps", orders[i + 1] < orders[i]);
        for (std::array<Value, kStride>* values : {&orders, &columns}) {
          const Value earlier = (*values)[i];
          const Value later = (*values)[i + 1];
          (*values)[i] = code_.let("earlier", code_.select(swaps, later, earlier));
          (*values)[i + 1] = code_.let("later", code_.select(swaps, earlier, later));
        }
      }
    }
    put_own(orders, columns);
  }

  /// Joins each two runs with fewer searches: one finds where the thread's results begin in both, and it
  /// walks on from there.
  void merge_by_walking(Value run) {
    const auto least = [&](Value a, Value b) { return code_.make(Op::Binary, {a, b}, ir::ElementOp::Min); };
    const auto order_at = [&](Value slot) { return orders_[spread(code_.let("slot", slot))]; };
    code_.emit(Op::SyncWorkgroup);
    const Value start = code_.let("start", code_.thread() * kStride & (0 - run * 2));
    const Value middle = code_.let("middle", start + run);
    // The places in the two runs add up to this.
    const Value both = code_.let("both", code_.thread() * kStride + middle);
    const Value highest = code_.let("highest", least(code_.thread() * kStride, middle));
    const Value left = code_.variable("left", both - least(both - start, middle + run));
    const auto search = [&](Value step) {
      code_.when(left + step <= highest, [&] {
        code_.when(order_at(left + step - 1) <= order_at(both - left - step),
                   [&] { code_.assign(left, left + step); });
      });
    };
    code_.loop_while(
        run, [](Value step) { return step > 0; }, [](Value step) { return step / 2; }, search,
        Unrolling::None);

    const Value right = code_.variable("right", both - left);
    const Value left_order = code_.variable("left_order", order_at(left));
    const Value right_order = code_.variable("right_order", order_at(least(right, tile_.slots() - 1)));
    std::array<Value, kStride> orders;
    std::array<Value, kStride> columns;
    for (int i = 0; i < kStride; ++i) {
      const Value is_left =
          code_.let("is_left", right == middle + run || (left < middle && left_order <= right_order));
      const Value taken = code_.let("taken", code_.select(is_left, left, right));
      orders[i] = code_.let("order", code_.select(is_left, left_order, right_order));
      columns[i] = code_.let("column", columns_[spread(taken)]);
      const Value next = code_.let("next", order_at(least(taken + 1, tile_.slots() - 1)));
      code_.assign(left_order, code_.select(is_left, next, left_order));
      code_.assign(right_order, code_.select(is_left, right_order, next));
      code_.assign(left, code_.select(is_left, left + 1, left));
      code_.assign(right, code_.select(is_left, right, right + 1));
    }
    code_.emit(Op::SyncWorkgroup);
    put_own(orders, columns);
  }

  Builder& code_;
  SortTile tile_;
  int threads_;
  bool walks_;
  Value orders_;
  Value columns_;
};

}  // namespace

std::vector<Variant> merge_sort_variants(const Context& context, const schedule::Kernel& kernel) {
  const auto most = static_cast<int>(std::bit_floor<unsigned>(context.device().max_workgroup_size));
  const int length = padded_length(kernel);
  const auto variant = [](int threads, bool walks) {
    return Variant{fmt::format("sort, {} threads{}", threads, walks ? ", walking" : ""),
                   {threads},
                   [=](Emitter& emitter) { return MergeSortWriter(emitter, threads, walks).write(); }};
  };
  std::vector<Variant> variants{variant(std::min(std::max(length / 4, SortTile::kLeastSlots), most), false)};
  if (length < 32 * kStride || length / kStride > most) return variants;
  // Walking takes fewer instructions, but more of them in a row.
  const bool fills_device =
      kernel.extents[kRow].typical() * length >= 2048 * int64_t{context.device().processor_count};
  variants.insert(fills_device ? variants.begin() : variants.end(), variant(length / kStride, true));
  return variants;
}

}  // namespace ingot::gpu
