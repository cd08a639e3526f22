#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "gpu/writers/ordered.h"

namespace ingot::gpu {
namespace {

/// The fewest elements of a workgroup.
constexpr int kLeastTile = 128;

int padded_length(const schedule::Kernel& kernel) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::max<int64_t>(kernel.extents[kColumn].highest(), 2)));
}

class SortWriter {
 public:
  SortWriter(Emitter& emitter, int threads)
      : emitter_(emitter),
        code_(emitter.code()),
        kernel_(emitter.kernel()),
        sort_(kernel_.as<schedule::Sort>()),
        order_dtype_(schedule::order_dtype(kernel_.body[sort_.key].dtype)),
        threads_(threads),
        length_(padded_length(kernel_)),
        tile_(std::max(length_, kLeastTile)),
        workgroups_(ceil_div(kernel_.extents[kRow], tile_ / length_)),
        orders_(code_.shared_array("orders", register_type(order_dtype_), tile_)),
        columns_(code_.shared_array("columns", Type::Int, tile_)) {}

  Size write() {
    for_elements([&](Value slot, const Index& row, const Index& column, ExprId exists) {
      const Value key = emitter_.value(emitter_.at({{kRow, row}, {kColumn, column}}, exists)(sort_.key));
      code_.assign(orders_[slot], code_.select(emitter_.value(exists), order_of(key), highest_order()));
      code_.assign(columns_[slot], slot % length_);
    });
    code_.loop_while(
        code_.integer(Type::Int, 1), [&](Value run) { return run < length_; },
        [](Value run) { return run * 2; }, [&](Value run) { merge(run); }, Unrolling::None);
    code_.emit(Op::SyncWorkgroup);
    for_elements([&](Value slot, const Index& row, const Index& column, ExprId exists) {
      const std::array results{
          emitter_.expr_for(DType::Int64, code_.let("column", code_.convert(Type::Long, columns_[slot]))),
          emitter_.expr_for(order_dtype_, code_.let("order", orders_[slot]))};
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

  Emitter& emitter_;
  Builder& code_;
  const schedule::Kernel& kernel_;
  const schedule::Sort& sort_;
  DType order_dtype_;
  int threads_;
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
  const int threads = std::min(std::max(padded_length(kernel) / 4, kLeastTile), most);
  return {{fmt::format("sort, {} threads", threads), {threads}, [threads](Emitter& emitter) {
             return SortWriter(emitter, threads).write();
           }}};
}

}  // namespace ingot::gpu
