#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ingot {

/// Element types, numbered like PyTorch's ScalarType. Programs compute with the first group; the rest can
/// be held, copied, saved and loaded.
enum class DType : std::uint8_t {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Bool = 11,
  BFloat16 = 15,

  Complex32 = 8,
  Complex64 = 9,
  Complex128 = 10,
  QInt8 = 12,
  QUInt8 = 13,
  QInt32 = 14,
  QUInt4x2 = 16,
  QUInt2x4 = 17,
  Bits1x8 = 18,
  Bits2x4 = 19,
  Bits4x2 = 20,
  Bits8 = 21,
  Bits16 = 22,
  Float8E5M2 = 23,
  Float8E4M3FN = 24,
  Float8E5M2FNUZ = 25,
  Float8E4M3FNUZ = 26,
  UInt16 = 27,
  UInt32 = 28,
  UInt64 = 29,
  Float8E8M0FNU = 44,
  Float4E2M1FNx2 = 45,
};

std::size_t size_of(DType dtype);

/// PyTorch's name, such as "float16".
std::string_view name_of(DType dtype);

/// How the float32 operands of matrix products, convolutions and attention are rounded. Sums stay float32.
enum class Precision : std::uint8_t {
  Default,  // as the file asks: Float32, or on a GPU Float16 for an MPS program exported with use_fp16
  Float32,
  TF32,
  Float16,
  BFloat16,
  Int8,  // as Float32, but the CPU rounds the activations that meet 4-bit weights to 8 bits
};

/// `name` is "default", "fp32", "tf32", "fp16", "bf16" or "int8".
Precision precision_from_name(std::string_view name);

}  // namespace ingot
