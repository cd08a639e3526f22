#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include "ingot_internal/types.h"

/// In Python a dtype is its PyTorch name, such as "float16".
template <>
struct nanobind::detail::type_caster<ingot::DType> {
  NB_TYPE_CASTER(ingot::DType, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::string_view name;
    const auto dtype = try_cast(source, name) ? ingot::dtype_from_name(name) : std::nullopt;
    if (dtype) value = *dtype;
    return dtype.has_value();
  }

  static handle from_cpp(ingot::DType dtype, rv_policy policy, cleanup_list* cleanup) noexcept {
    return make_caster<std::string_view>::from_cpp(ingot::name_of(dtype), policy, cleanup);
  }
};
