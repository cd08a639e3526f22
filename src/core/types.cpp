#include "core/types.h"

#include <algorithm>
#include <array>

#include "core/fail.h"

namespace ingot {
namespace {

struct DTypeFacts {
  DType dtype;
  std::string_view name;
  std::size_t size;
};

constexpr std::size_t kComputableCount = 10;
constexpr auto kDTypes = std::to_array<DTypeFacts>({
    {DType::Float32, "float32", 4},
    {DType::Float16, "float16", 2},
    {DType::Int64, "int64", 8},
    {DType::Bool, "bool", 1},
    {DType::BFloat16, "bfloat16", 2},
    {DType::Int32, "int32", 4},
    {DType::UInt8, "uint8", 1},
    {DType::Int8, "int8", 1},
    {DType::Int16, "int16", 2},
    {DType::Float64, "float64", 8},
    {DType::Complex32, "complex32", 4},
    {DType::Complex64, "complex64", 8},
    {DType::Complex128, "complex128", 16},
    {DType::QInt8, "qint8", 1},
    {DType::QUInt8, "quint8", 1},
    {DType::QInt32, "qint32", 4},
    {DType::QUInt4x2, "quint4x2", 1},
    {DType::QUInt2x4, "quint2x4", 1},
    {DType::Bits1x8, "bits1x8", 1},
    {DType::Bits2x4, "bits2x4", 1},
    {DType::Bits4x2, "bits4x2", 1},
    {DType::Bits8, "bits8", 1},
    {DType::Bits16, "bits16", 2},
    {DType::Float8E5M2, "float8_e5m2", 1},
    {DType::Float8E4M3FN, "float8_e4m3fn", 1},
    {DType::Float8E5M2FNUZ, "float8_e5m2fnuz", 1},
    {DType::Float8E4M3FNUZ, "float8_e4m3fnuz", 1},
    {DType::UInt16, "uint16", 2},
    {DType::UInt32, "uint32", 4},
    {DType::UInt64, "uint64", 8},
    {DType::Float8E8M0FNU, "float8_e8m0fnu", 1},
    {DType::Float4E2M1FNx2, "float4_e2m1fn_x2", 1},
});

const DTypeFacts& facts_of(DType dtype) {
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.dtype == dtype) return facts;
  }
  fail("{} is not the code of a dtype", static_cast<int>(dtype));
}

}  // namespace

std::size_t size_of(DType dtype) { return facts_of(dtype).size; }

std::string_view name_of(DType dtype) { return facts_of(dtype).name; }

bool is_computable(DType dtype) { return &facts_of(dtype) < &kDTypes[kComputableCount]; }

std::optional<DType> dtype_from_code(int64_t scalar_type) {
  for (const DTypeFacts& facts : kDTypes) {
    if (static_cast<int64_t>(facts.dtype) == scalar_type) return facts.dtype;
  }
  return std::nullopt;
}

std::optional<DType> dtype_from_name(std::string_view name) {
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.name == name) return facts.dtype;
  }
  return std::nullopt;
}

int64_t element_count(const Shape& shape) {
  // Zeros are left out of the product so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", to_string(shape));
    empty |= extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) || count > kMaxElements) {
      fail("shape {} has more than 2^48 elements", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(extent);
  }
  return text + "]";
}

std::string to_string(const TensorType& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

Precision precision_from_name(std::string_view name) {
  if (name == "default") return Precision::Default;
  if (name == "fp32") return Precision::Float32;
  if (name == "tf32") return Precision::TF32;
  if (name == "fp16") return Precision::Float16;
  if (name == "bf16") return Precision::BFloat16;
  if (name == "int8") return Precision::Int8;
  fail("'{}' is not a precision; use default, fp32, tf32, fp16, bf16 or int8", name);
}

}  // namespace ingot
