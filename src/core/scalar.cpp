#include "core/scalar.h"

#include <cstring>
#include <limits>

#include "core/fail.h"
#include "core/half.h"

namespace ingot {
namespace {

template <class T>
T read_unaligned(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void write_unaligned(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

[[noreturn]] void fail_not_computable(DType dtype) {
  fail_unsupported("Ingot can store {} but not compute with it", name_of(dtype));
}

}  // namespace

Scalar Scalar::load(DType dtype, const void* address) {
  switch (dtype) {
    case DType::Bool: return read_unaligned<std::uint8_t>(address) != 0;
    case DType::UInt8: return read_unaligned<std::uint8_t>(address);
    case DType::Int8: return read_unaligned<std::int8_t>(address);
    case DType::Int16: return read_unaligned<std::int16_t>(address);
    case DType::Int32: return read_unaligned<std::int32_t>(address);
    case DType::Int64: return read_unaligned<int64_t>(address);
    case DType::Float16: return float16_to_float(read_unaligned<std::uint16_t>(address));
    case DType::BFloat16: return bfloat16_to_float(read_unaligned<std::uint16_t>(address));
    case DType::Float32: return read_unaligned<float>(address);
    case DType::Float64: return read_unaligned<double>(address);
    default: fail_not_computable(dtype);
  }
}

void Scalar::store(DType dtype, void* address) const {
  const auto single = [&] { return is_float_ ? static_cast<float>(to_double()) : static_cast<float>(bits_); };
  switch (dtype) {
    case DType::Bool: return write_unaligned(address, static_cast<std::uint8_t>(to_bool()));
    case DType::UInt8:
    case DType::Int8: return write_unaligned(address, static_cast<std::uint8_t>(to_int()));
    case DType::Int16: return write_unaligned(address, static_cast<std::uint16_t>(to_int()));
    case DType::Int32: return write_unaligned(address, static_cast<std::uint32_t>(to_int()));
    case DType::Int64: return write_unaligned(address, to_int());
    case DType::Float16: return write_unaligned(address, float_to_float16(single()));
    case DType::BFloat16: return write_unaligned(address, float_to_bfloat16(single()));
    case DType::Float32: return write_unaligned(address, single());
    case DType::Float64: return write_unaligned(address, to_double());
    default: fail_not_computable(dtype);
  }
}

int64_t Scalar::to_int() const {
  if (!is_float_) return bits_;
  const double value = to_double();
  return value >= -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value)
                                            : std::numeric_limits<int64_t>::min();
}

Scalar Scalar::cast(DType dtype) const {
  int64_t element = 0;
  store(dtype, &element);
  return load(dtype, &element);
}

std::string to_string(Scalar value) {
  return value.is_float() ? fmt::format("{}", value.to_double()) : std::to_string(value.to_int());
}

Scalar lowest_value(DType dtype) {
  if (is_float(dtype)) return -std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool || dtype == DType::UInt8) return 0;
  return -highest_value(dtype).to_int() - 1;
}

Scalar highest_value(DType dtype) {
  if (is_float(dtype)) return std::numeric_limits<double>::infinity();
  if (dtype == DType::Bool) return 1;
  if (dtype == DType::UInt8) return 255;
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
}

}  // namespace ingot
