#include "ops/promotion.h"

#include <array>

namespace ingot::ops {

ir::Value wide_factor(const Operand& operand, DType dtype) {
  if (!is_half(dtype)) return operand.to(dtype);
  const bool is_finer = operand.value.rank() == 0 && operand.value.dtype() != dtype;
  return cast(is_finer ? operand.value : operand.to(dtype), DType::Float32);
}

std::pair<ir::Value, ir::Value> factors(const Operand& a, const Operand& b, DType dtype) {
  const ir::Value first = a.to(dtype);
  if (!is_half(dtype) || b.value.rank() > 0 || b.value.dtype() == dtype) return {first, b.to(dtype)};
  // A Full of half precision holds its value as float32.
  if (const auto known = uniform_value(b.value)) return {first, full(*first.graph, {dtype, {}}, *known)};
  return {cast(first, DType::Float32), wide_factor(b, dtype)};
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
