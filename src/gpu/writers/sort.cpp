#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "gpu/writers/ordered.h"

namespace ingot::gpu {
namespace {

/// The fewest elements of a workgroup.
constexpr int kLeastTile = 128;
/// The neighbours that a thread takes where it walks along two runs.
constexpr int kStride = 8;

int padded_length(const schedule::Kernel& kernel) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::max<int64_t>(kernel.extents[kColumn].highest(), 2)));
}

class SortWriter {
 public:
  SortWriter(Emitter& emitter, int threads, bool walks)
      : emitter_(emitter),
        code_(emitter.code()),
        kernel_(emitter.kernel()),
        sort_(kernel_.as<schedule::Sort>()),
        order_dtype_(schedule::order_dtype(kernel_.body[sort_.key].dtype)),
        threads_(threads),
        walks_(walks),
        length_(padded_length(kernel_)),
        tile_(std::max(length_, kLeastTile)),
        workgroups_(ceil_div(kernel_.extents[kRow], tile_ / length_)),
        orders_(code_.shared_array("orders", register_type(order_dtype_), tile_ + tile_ / 32)),
        columns_(code_.shared_array("columns", Type::Int, tile_ + tile_ / 32)) {}

  Size write() {
    for_elements([&](Value slot, const Index& row, const Index& column, ExprId exists) {
      const Value key = emitter_.value(emitter_.at({{kRow, row}, {kColumn, column}}, exists)(sort_.key));
      code_.assign(orders_[spread(slot)],
                   code_.select(emitter_.value(exists), order_of(key), highest_order()));
      code_.assign(columns_[spread(slot)], slot % length_);
    });
    if (walks_) sort_own();
    code_.loop_while(
        code_.integer(Type::Int, walks_ ? kStride : 1), [&](Value run) { return run < length_; },
        [](Value run) { return run * 2; }, [&](Value run) { walks_ ? merge_by_walking(run) : merge(run); },
        Unrolling::None);
    code_.emit(Op::SyncWorkgroup);
    for_elements([&](Value slot, const Index& row, const Index& column, ExprId exists) {
      const std::array results{
          emitter_.expr_for(DType::Int64,
                            code_.let("column", code_.convert(Type::Long, columns_[spread(slot)]))),
          emitter_.expr_for(order_dtype_, code_.let("order", orders_[spread(slot)]))};
      emitter_.store(emitter_.stores_at({{kRow, row}, {kColumn, column}}, results, exists));
    });
    return workgroups_;
  }

 private:
  void for_elements(const std::function<void(Value, const Index&, const Index&, ExprId)>& visit) {
    const int rows = tile_ / length_;
    code_.unrolled(tile_ / threads_, [&](Value pass) {
      const Value slot = code_.let("slot", pass * threads_ + code_.thread());
      const Emitter::Guarded row = emitter_.clamp(
          emitter_.declare_index(emitter_.workgroup() * rows + slot / length_, workgroups_ * rows),
          kernel_.extents[kRow]);
      const Emitter::Guarded column =
          emitter_.clamp(emitter_.declare_index(slot % length_, length_), kernel_.extents[kColumn]);
      visit(slot, row.index, column.index, emitter_.body().both(row.valid, column.valid));
    });
  }

  Value highest_order() {
    return code_.integer(register_type(order_dtype_), order_dtype_ == DType::Int64 ? INT64_MAX : INT32_MAX);
  }

  /// By the bits, since a GPU may take a tiny float for zero. Both zeros tie, and NaN is the greatest.
  Value order_of(Value key) {
    Value order = code_.convert(register_type(order_dtype_), key);
    if (is_real(key.type())) {
      const bool is_wide = key.type() == Type::Double;
      const Value bits =
          code_.let("bits", is_wide ? code_.reinterpret(Type::Long, key)
                                    : code_.convert(Type::Int, code_.reinterpret(Type::UInt, key)));
      const Value magnitude = code_.let("magnitude", bits & highest_order());
      const Value infinity = code_.integer(bits.type(), is_wide ? int64_t{0x7ff} << 52 : 0xff << 23);
      order = code_.select(magnitude > infinity, highest_order(),
                           code_.select(bits < 0, 0 - magnitude, magnitude));
    }
    return sort_.descending ? code_.make(Op::BitNot, {order}) : order;
  }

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
    for (int first = 0; first < tile_; first += threads_) {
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

  /// Keeps the threads' stretches of neighbours on different banks.
  Value spread(Value slot) const { return walks_ ? slot + slot / 32 : slot; }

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
    const Value right_order = code_.variable("right_order", order_at(least(right, tile_ - 1)));
    std::array<Value, kStride> orders;
    std::array<Value, kStride> columns;
    for (int i = 0; i < kStride; ++i) {
      const Value is_left =
          code_.let("is_left", right == middle + run || (left < middle && left_order <= right_order));
      const Value taken = code_.let("taken", code_.select(is_left, left, right));
      orders[i] = code_.let("order", code_.select(is_left, left_order, right_order));
      columns[i] = code_.let("column", columns_[spread(taken)]);
      const Value next = code_.let("next", order_at(least(taken + 1, tile_ - 1)));
      code_.assign(left_order, code_.select(is_left, next, left_order));
      code_.assign(right_order, code_.select(is_left, right_order, next));
      code_.assign(left, code_.select(is_left, left + 1, left));
      code_.assign(right, code_.select(is_left, right, right + 1));
    }
    code_.emit(Op::SyncWorkgroup);
    put_own(orders, columns);
  }

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  const schedule::Sort& sort_;
  DType order_dtype_;
  int threads_;
  bool walks_;
  /// Of a row, filled up to a power of two.
  int length_;
  int tile_;
  Size workgroups_;
  Value orders_;
  Value columns_;
};

}  // namespace

std::vector<Variant> sort_variants(const Context& context, const schedule::Kernel& kernel) {
  const auto most = static_cast<int>(std::bit_floor<unsigned>(context.device().max_workgroup_size));
  const int length = padded_length(kernel);
  const auto variant = [](int threads, bool walks) {
    return Variant{fmt::format("sort, {} threads{}", threads, walks ? ", walking" : ""),
                   {threads},
                   [=](Emitter& emitter) { return SortWriter(emitter, threads, walks).write(); }};
  };
  std::vector<Variant> variants{variant(std::min(std::max(length / 4, kLeastTile), most), false)};
  if (length < 32 * kStride || length / kStride > most) return variants;
  // Walking takes fewer instructions, but more of them in a row.
  const bool fills_device =
      kernel.extents[kRow].typical() * length >= 2048 * int64_t{context.device().processor_count};
  variants.insert(fills_device ? variants.begin() : variants.end(), variant(length / kStride, true));
  return variants;
}

}  // namespace ingot::gpu
