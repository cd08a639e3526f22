#include "core/fail.h"
#include "core/types.h"

namespace ingot {
namespace {

enum class DLPackCode : std::uint8_t { Int = 0, UInt = 1, Float = 2, BFloat = 4, Complex = 5, Bool = 6 };

constexpr std::pair<DType, DLPackCode> kDLPackCodes[] = {
    {DType::Float32, DLPackCode::Float},      {DType::Float16, DLPackCode::Float},
    {DType::Float64, DLPackCode::Float},      {DType::BFloat16, DLPackCode::BFloat},
    {DType::Bool, DLPackCode::Bool},          {DType::Int8, DLPackCode::Int},
    {DType::Int16, DLPackCode::Int},          {DType::Int32, DLPackCode::Int},
    {DType::Int64, DLPackCode::Int},          {DType::UInt8, DLPackCode::UInt},
    {DType::UInt16, DLPackCode::UInt},        {DType::UInt32, DLPackCode::UInt},
    {DType::UInt64, DLPackCode::UInt},        {DType::Complex64, DLPackCode::Complex},
    {DType::Complex128, DLPackCode::Complex},
};

}  // namespace

DLPackType dlpack_type_of(DType dtype) {
  for (const auto& [known, code] : kDLPackCodes) {
    if (known == dtype)
      return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  }
  fail_unsupported("a {} tensor cannot be shared through DLPack", name_of(dtype));
}

DType dtype_from_dlpack(DLPackType type) {
  for (const auto& [dtype, code] : kDLPackCodes) {
    if (dlpack_type_of(dtype) == type) return dtype;
  }
  fail_unsupported("Ingot has no dtype for DLPack's code {} of {} bits", type.code, type.bits);
}

}  // namespace ingot
