#include "runtime/elements.h"

#include <cmath>
#include <cstring>

#include "core/fail.h"
#include "ingot_internal/tensors.h"

namespace ingot::runtime {
namespace {

bool is_wide_unsigned(DType dtype) {
  return dtype == DType::UInt16 || dtype == DType::UInt32 || dtype == DType::UInt64;
}

/// Also of the unsigned dtypes that NumPy has and no program computes with.
Scalar load_element(DType dtype, const std::byte* address) {
  if (!is_wide_unsigned(dtype)) return Scalar::load(dtype, address);
  std::uint64_t value = 0;
  std::memcpy(&value, address, size_of(dtype));
  return value >> 63 == 0 ? Scalar(value) : Scalar(static_cast<double>(value));
}

/// A float may be rounded, but not to infinity. Any other dtype must hold the very value.
bool survives(Scalar value, Scalar converted) {
  if (converted.is_float()) return std::isfinite(converted.to_double()) || !std::isfinite(value.to_double());
  return value.is_float() ? value.to_double() == converted.to_double() : value == converted;
}

}  // namespace

std::vector<Tensor> sample_inputs(std::span<const TensorSpec> specs, int integer) {
  std::vector<Tensor> inputs;
  std::uint32_t random = 1;
  for (const TensorSpec& spec : specs) {
    if (!is_computable(spec.dtype)) fail_unsupported("programs cannot compute with {}", name_of(spec.dtype));
    const Tensor& input = inputs.emplace_back(Tensor::empty(spec.dtype, spec.shape));
    const int64_t count = input.element_count();
    for (int64_t position = 0; position < count; ++position) {
      random = random * 1664525U + 1013904223U;
      const Scalar value = is_float(spec.dtype) ? Scalar(random * 0x1p-31 - 1) : Scalar(integer);
      value.store(spec.dtype, element_address(input, position));
    }
    if (spec.fixed_value) Scalar(*spec.fixed_value).store(spec.dtype, input.data());
  }
  return inputs;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  const Tensor source = tensor.to(Device::cpu());
  Tensor result = Tensor::empty(dtype, source.shape());
  const int64_t count = source.element_count();
  for (int64_t position = 0; position < count; ++position) {
    element_of(source, position).store(dtype, element_address(result, position));
  }
  return result;
}

Tensor converted_without_loss(const Tensor& input, DType dtype, std::size_t position) {
  Tensor result = Tensor::empty(dtype, input.shape());
  const auto* from = static_cast<const std::byte*>(input.data());
  auto* to = static_cast<std::byte*>(result.data());
  const std::int64_t count = input.element_count();
  for (std::int64_t i = 0; i < count; ++i, from += size_of(input.dtype()), to += size_of(dtype)) {
    const Scalar value = load_element(input.dtype(), from);
    value.store(dtype, to);
    if (survives(value, Scalar::load(dtype, to))) continue;
    fail("input {} is {} and must be {}, which cannot hold its element {}, {}", position,
         name_of(input.dtype()), name_of(dtype), i, to_string(value));
  }
  return result;
}

Number get_element(const Tensor& tensor, int64_t position) {
  const Scalar value = element_of(tensor, position);
  if (tensor.dtype() == DType::Bool) return value.to_bool();
  return value.is_float() ? Number(value.to_double()) : Number(value.to_int());
}

void set_element(const Tensor& tensor, int64_t position, Number value) {
  const Scalar scalar = std::visit([](auto number) { return Scalar(number); }, value);
  scalar.store(tensor.dtype(), element_address(tensor, position));
}

}  // namespace ingot::runtime
