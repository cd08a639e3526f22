#include "formats/checkpoint/dtypes.h"

#include <array>

namespace ingot::checkpoint {
namespace {

struct Spellings {
  DType dtype;
  std::string_view storage_class;
  std::string_view safetensors;
  std::string_view numpy;
};

constexpr auto kSpellings = std::to_array<Spellings>({
    {DType::Float32, "FloatStorage", "F32", "f4"},
    {DType::Float16, "HalfStorage", "F16", "f2"},
    {DType::BFloat16, "BFloat16Storage", "BF16", ""},
    {DType::Float64, "DoubleStorage", "F64", "f8"},
    {DType::Int64, "LongStorage", "I64", "i8"},
    {DType::Int32, "IntStorage", "I32", "i4"},
    {DType::Int16, "ShortStorage", "I16", "i2"},
    {DType::Int8, "CharStorage", "I8", "i1"},
    {DType::UInt8, "ByteStorage", "U8", "u1"},
    {DType::Bool, "BoolStorage", "BOOL", "b1"},
    {DType::Complex64, "ComplexFloatStorage", "C64", "c8"},
    {DType::Complex128, "ComplexDoubleStorage", "", "c16"},
    {DType::QInt8, "QInt8Storage", "", ""},
    {DType::QUInt8, "QUInt8Storage", "", ""},
    {DType::QInt32, "QInt32Storage", "", ""},
    {DType::QUInt4x2, "QUInt4x2Storage", "", ""},
    {DType::QUInt2x4, "QUInt2x4Storage", "", ""},
    {DType::UInt16, "", "U16", "u2"},
    {DType::UInt32, "", "U32", "u4"},
    {DType::UInt64, "", "U64", "u8"},
    {DType::Float8E4M3FN, "", "F8_E4M3", ""},
    {DType::Float8E5M2, "", "F8_E5M2", ""},
    {DType::Float8E4M3FNUZ, "", "F8_E4M3FNUZ", ""},
    {DType::Float8E5M2FNUZ, "", "F8_E5M2FNUZ", ""},
    {DType::Float8E8M0FNU, "", "F8_E8M0", ""},
    {DType::Float4E2M1FNx2, "", "F4", ""},
});

using SpellingColumn = std::string_view Spellings::*;

std::string_view spelling_of(DType dtype, SpellingColumn column) {
  for (const Spellings& row : kSpellings) {
    if (row.dtype == dtype) return row.*column;
  }
  return {};
}

std::optional<DType> dtype_spelled(std::string_view name, SpellingColumn column) {
  for (const Spellings& row : kSpellings) {
    if (!name.empty() && row.*column == name) return row.dtype;
  }
  return std::nullopt;
}

}  // namespace

std::string_view storage_class_of(DType dtype) { return spelling_of(dtype, &Spellings::storage_class); }

std::optional<DType> dtype_of_storage_class(std::string_view name) {
  return dtype_spelled(name, &Spellings::storage_class);
}

std::string_view safetensors_name_of(DType dtype) { return spelling_of(dtype, &Spellings::safetensors); }

std::optional<DType> dtype_of_safetensors_name(std::string_view name) {
  return dtype_spelled(name, &Spellings::safetensors);
}

std::optional<DType> dtype_of_numpy_code(std::string_view code) {
  return dtype_spelled(code, &Spellings::numpy);
}

}  // namespace ingot::checkpoint
