#include "ops/promotion.h"

#include <array>

namespace ingot::ops {

ir::Value Operand::factor(DType dtype) const {
  const auto known = uniform_value(value);
  return known && value.rank() == 0 ? full(*value.graph, {dtype, {}}, *known) : to(dtype);
}

int category_of(DType dtype) { return is_float(dtype) ? 2 : static_cast<int>(dtype != DType::Bool); }

DType promote(DType first, DType second) {
  if (first == second) return first;
  if (category_of(first) != category_of(second))
    return category_of(first) > category_of(second) ? first : second;
  if (size_of(first) == size_of(second)) return is_float(first) ? DType::Float32 : DType::Int16;
  return size_of(first) > size_of(second) ? first : second;
}

DType promote(std::span<const Operand> operands) {
  // For tensors with dims, 0-dim tensors and numbers. Bool yields to everything.
  std::array tiers{DType::Bool, DType::Bool, DType::Bool};
  for (const Operand& operand : operands) {
    const DType dtype = operand.value.dtype();
    DType& tier = tiers[operand.is_number ? 2 : static_cast<int>(operand.value.rank() == 0)];
    tier = promote(tier, operand.is_number && is_float(dtype) ? DType::Float32 : dtype);
  }
  DType result = DType::Bool;
  for (const DType tier : tiers) {
    if (category_of(tier) > category_of(result)) result = tier;
  }
  return result;
}

DType number_dtype(DType dtype) {
  constexpr std::array kByCategory{DType::Bool, DType::Int64, DType::Float64};
  return kByCategory[category_of(dtype)];
}

}  // namespace ingot::ops
