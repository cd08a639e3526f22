#pragma once

#include <optional>
#include <string_view>

#include "ingot/dtype.h"

// What each format calls the dtypes. A name is empty where a format lacks the dtype.
namespace ingot::checkpoint {

/// As "FloatStorage".
std::string_view storage_class_of(DType dtype);
std::optional<DType> dtype_of_storage_class(std::string_view name);
/// As "F32".
std::string_view safetensors_name_of(DType dtype);
std::optional<DType> dtype_of_safetensors_name(std::string_view name);
/// From "f4", say.
std::optional<DType> dtype_of_numpy_code(std::string_view code);

constexpr bool is_complex(DType dtype) {
  return dtype == DType::Complex32 || dtype == DType::Complex64 || dtype == DType::Complex128;
}

}  // namespace ingot::checkpoint
