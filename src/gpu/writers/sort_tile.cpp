#include "gpu/writers/sort_tile.h"

#include <algorithm>
#include <array>
#include <bit>

namespace ingot::gpu {

int padded_length(const schedule::Kernel& kernel) {
  return static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::max<int64_t>(kernel.extents[kColumn].highest(), 2)));
}

SortTile::SortTile(Emitter& emitter, int threads)
    : emitter_(emitter),
      code_(emitter.code()),
      kernel_(emitter.kernel()),
      key_dtype_(kernel_.body[kernel_.as<schedule::Sort>().key].dtype),
      threads_(threads),
      length_(padded_length(kernel_)),
      slots_(std::max(length_, kLeastSlots)),
      workgroups_(ceil_div(kernel_.extents[kRow], slots_ / length_)),
      orders_(code_.shared_array("orders", register_type(schedule::order_dtype(key_dtype_)),
                                 slots_ + slots_ / 32)),
      columns_(code_.shared_array("columns", Type::Int, slots_ + slots_ / 32)) {}

void SortTile::load(const std::function<void(Value, Value, Value)>& take) {
  for_slots([&](Value slot, const Index& row, const Index& column, ExprId mask) {
    const Value key =
        emitter_.value(emitter_.at({{kRow, row}, {kColumn, column}}, mask)(kernel_.as<schedule::Sort>().key));
    const Value exists = emitter_.value(mask);
    take(slot, code_.let("order", code_.select(exists, order_of(key), highest_order())), exists);
  });
}

void SortTile::store(const std::function<Element(Value)>& element_at) {
  code_.emit(Op::SyncWorkgroup);
  for_slots([&](Value slot, const Index& row, const Index& column, ExprId exists) {
    const Element element = element_at(slot);
    const std::array results{
        emitter_.expr_for(DType::Int64, code_.let("column", code_.convert(Type::Long, element.column))),
        emitter_.expr_for(schedule::order_dtype(key_dtype_), code_.let("order", element.order))};
    emitter_.store(emitter_.stores_at({{kRow, row}, {kColumn, column}}, results, exists));
  });
}

void SortTile::for_slots(const std::function<void(Value, const Index&, const Index&, ExprId)>& visit) {
  const int rows = slots_ / length_;
  code_.unrolled(slots_ / threads_, [&](Value pass) {
    const Value slot = code_.let("slot", pass * threads_ + code_.thread());
    const Emitter::Guarded row = emitter_.clamp(
        emitter_.declare_index(emitter_.workgroup() * rows + slot / length_, workgroups_ * rows),
        kernel_.extents[kRow]);
    const Emitter::Guarded column =
        emitter_.clamp(emitter_.declare_index(slot % length_, length_), kernel_.extents[kColumn]);
    visit(slot, row.index, column.index, emitter_.body().both(row.valid, column.valid));
  });
}

Value SortTile::highest_order() {
  const bool is_wide = size_of(key_dtype_) == 8;
  return is_wide ? code_.integer(Type::Long, INT64_MAX) : code_.integer(Type::Int, INT32_MAX);
}

/// By the bits, since a GPU may take a tiny float for zero. Both zeros tie, and NaN is the greatest.
Value SortTile::order_of(Value key) {
  const Type type = register_type(schedule::order_dtype(key_dtype_));
  Value order = code_.convert(type, key);
  if (is_float(key_dtype_)) {
    const int64_t highest = INT64_MAX >> (64 - 8 * size_of(key_dtype_));
    const int fraction_bits = key_dtype_ == DType::Float64   ? 52
                              : key_dtype_ == DType::Float32 ? 23
                              : key_dtype_ == DType::Float16 ? 10
                                                             : 7;
    const Value bits =
        code_.let("bits", type == Type::Long ? code_.reinterpret(type, key)
                                             : code_.convert(type, pack(code_, key_dtype_, {&key, 1})));
    const Value magnitude = code_.let("magnitude", bits & code_.integer(type, highest));
    const Value infinity = code_.integer(type, highest >> fraction_bits << fraction_bits);
    order = code_.select(magnitude > infinity, code_.integer(type, highest),
                         code_.select(bits != magnitude, 0 - magnitude, magnitude));
  }
  return kernel_.as<schedule::Sort>().descending ? code_.make(Op::BitNot, {order}) : order;
}

}  // namespace ingot::gpu
